"""Simulated data, and the covariance of each term's effects by dense algebra from its definition.

A kernel takes the training rows, any rows, and the term's parameters on the scale of the summary.
It returns the prior covariance of the term between the latter rows.
"""

import numpy as np
import pandas as pd
from scipy import linalg, special, stats

import bayescount as bc

# Components A-E and F-H, and the island I. E has no rows.
GRAPH = {"A": ["B", "C"], "B": ["C"], "C": ["D"], "D": ["E"], "F": ["G"], "G": ["H"], "I": []}
COMPONENTS = ("ABCDE", "FGH", "I")
AREAS = list("".join(COMPONENTS))


def simulate_data(row_count=150):
    """Series g has the times g to 17 + g, none of which is 8 or 9."""
    rng = np.random.default_rng(3)
    g, t = np.arange(row_count) % 3, np.arange(row_count) // 3 % 18
    data = pd.DataFrame({"g": g, "t": np.where(np.isin(t + g, [8, 9]), 7, t + g)})
    data["x"] = rng.choice([0, 0.3, 1, 1.2, 2, 2.6, 3], row_count)
    data["z"], data["f"] = rng.normal(size=row_count), rng.choice(["a", "b"], row_count)
    data["area"] = rng.choice([x for x in AREAS if x != "E"], row_count)
    by_area = dict(zip(AREAS, [1.0, 0.3, 0.7, -0.6, 0, 0.0, -0.2, -0.9, 0.2], strict=True))
    eta = 1.2 + 0.3 * data["z"] + 0.5 * np.sin(2 * data["x"]) + 0.6 * np.sin(data["t"] / 2.5)
    data["y"] = rng.poisson(np.exp(eta + data["area"].map(by_area)))
    return data


def build_model(formula, family="poisson", data=None, **options):
    data = simulate_data() if data is None else data
    return bc.Model(formula, data, family, **{"graphs": {"area": GRAPH}} | options)


def compute_geometric_mean(values):
    return np.exp(np.log(values).mean())


def compute_ar1_kernel(training, rows, sd, rho, by=None):
    t, series = rows["t"].to_numpy(), rows[by].to_numpy() if by else np.zeros(len(rows))
    return sd**2 * rho ** np.abs(t - t[:, None]) * (series == series[:, None])


def compute_walk_kernel(training, rows, sd, order=1, by=None):
    """Summed noise, less its least-squares polynomial over the steps of the training series."""
    times, kernel, variances = np.arange(-10, 40), np.zeros((len(rows), len(rows))), []
    paths, polynomials = np.linalg.matrix_power(np.tri(len(times)), order), np.vander(times, order)
    for label, series in training.groupby(by) if by else [(None, training)]:
        is_fitted = (times >= series["t"].min()) & (times <= series["t"].max())
        root = paths - polynomials @ np.linalg.lstsq(polynomials[is_fitted], paths[is_fitted])[0]
        variances.extend((root[is_fitted] ** 2).sum(axis=1))
        root = root[rows["t"] - times[0]] * ((rows[[by]] == label).to_numpy() if by else 1)
        kernel += root @ root.T
    return sd**2 * kernel / compute_geometric_mean(variances)


def compute_area_kernel(training, rows, sd, mixing=1.0):
    adjacency = pd.DataFrame(0.0, AREAS, AREAS)
    for area, others in GRAPH.items():
        adjacency.loc[area, others] = adjacency.loc[others, area] = 1.0
    blocks = []
    for component in map(list, COMPONENTS):
        block = adjacency.loc[component, component].to_numpy()
        block = np.linalg.pinv(np.diag(block.sum(axis=1)) - block) if block.any() else np.eye(1)
        blocks.append(block / compute_geometric_mean(block.diagonal()))
    kernel = mixing * linalg.block_diag(*blocks) + (1 - mixing) * np.eye(len(AREAS))
    indices = pd.Index(AREAS).get_indexer(rows["area"])
    return sd**2 * kernel[np.ix_(indices, indices)]


def compute_spline_kernel(training, rows, sd, period=None):
    """The smoothing spline's (Wahba, 1990), less the line or the mean, at the training rows."""
    x = rows["x"].to_numpy()
    distances = np.abs(x - x[:, None])
    kernel = -((distances / period * (1 - distances / period)) ** 2) if period else distances**3
    free = np.vander(x, 1 if period else 2)
    projection = np.eye(len(x)) - free @ np.linalg.pinv(free)
    kernel = projection @ kernel @ projection
    return sd**2 * kernel / compute_geometric_mean(kernel.diagonal())


def compute_laplace(y, offset, kernel):
    """Return a Poisson model's log marginal, and the mode and the variance of eta in each row.

    `offset` and `kernel` may have further rows than `y`, which are predicted.
    """
    values, vectors = np.linalg.eigh(kernel)
    is_positive = values > 1e-11 * values[-1]
    root = vectors[:, is_positive] * np.sqrt(values[is_positive])
    design, identity = root[: len(y)], np.eye(root.shape[1])
    scores = np.linalg.solve(
        design.T @ design + identity, (np.log(y + 0.5) - offset[: len(y)]) @ design
    )
    for _ in range(10):
        mu = np.exp(offset[: len(y)] + design @ scores)
        information = design.T * mu @ design + identity
        scores += np.linalg.solve(information, (y - mu) @ design - scores)
    value = stats.poisson.logpmf(y, mu).sum() - scores @ scores / 2
    variances = np.vecdot(root, np.linalg.solve(information, root.T).T)
    return value - np.linalg.slogdet(information)[1] / 2, offset + root @ scores, variances


def get_link(name):
    """Return the function that makes a parameter unbounded, and its inverse."""
    links = {"rho": (np.arctanh, np.tanh), "mixing": (special.logit, special.expit)}
    return links.get(name.partition("(")[0], (np.log, np.exp))
