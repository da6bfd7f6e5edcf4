"""Smooths, series and areas written by hand in PyMC, with no code from bayescount.

Each is non-centred, which is the form that NUTS samples best on these data.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy import interpolate, linalg, stats

import bayescount as bc
from benchmarks.problems import Problem, load_reference_data

COEFFICIENT_SD = 5
THETA_PRIOR = {"mu": 1, "sigma": 2}


def create_sd(label):
    import pymc as pm

    return pm.HalfStudentT(f"sd({label})", nu=4, sigma=1)


def compute_geometric_mean(values):
    return np.exp(np.log(values).mean())


def compute_typical_sd(laplacian):
    """The geometric mean of the sds of a connected intrinsic field that sums to 0."""
    size = len(laplacian)
    return compute_geometric_mean(np.linalg.inv(laplacian + 1 / size).diagonal() - 1 / size) ** 0.5


def build_smooth(data, column):
    """A natural cubic spline through its values at the knots, with a penalty on its curvature."""
    import pymc as pm

    x = data[column].to_numpy(dtype=float)
    knots = np.quantile(np.unique(x), np.linspace(0, 1, 10))
    spline = interpolate.CubicSpline(knots, np.eye(10), bc_type="natural")
    curvatures = spline(np.linspace(knots[0], knots[-1], 20_001), 2)
    centered = linalg.null_space(spline(x).sum(axis=0)[None])
    values, vectors = np.linalg.eigh(centered.T @ curvatures.T @ curvatures @ centered)
    basis, line = spline(x) @ centered @ vectors[:, 1:] / np.sqrt(values[1:]), x - x.mean()
    residuals = basis - np.outer(line, line @ basis) / (line @ line)
    basis /= np.sqrt(compute_geometric_mean((residuals**2).sum(axis=1)))
    robust_sd = min(x.std(ddof=1), stats.iqr(x) / 1.349)
    slope = pm.StudentT(f"slope_{column}", nu=4, sigma=2.5) * line / robust_sd
    return slope + create_sd(f"s({column})") * (basis @ pm.Normal(f"z_{column}", shape=8))


def build_ar1(data):
    """v_t = sum_s rho^(t - s) e_s, where e_0 has variance 1 and the others 1 - rho^2."""
    import pymc as pm
    from pytensor.tensor.signal import convolve1d

    rho, size = pm.Uniform("rho(ar1(t))", -1, 1), len(data)
    steps = np.arange(size)
    innovations = pm.Normal("z", shape=size) * pm.math.where(steps, pm.math.sqrt(1 - rho**2), 1)
    return create_sd("ar1(t)") * convolve1d(rho**steps, innovations)[:size]


def build_random_walk(data):
    import pymc as pm

    differences = np.diff(np.eye(len(data)), axis=0)
    path = pm.math.concatenate([np.zeros(1), pm.Normal("z", shape=len(data) - 1).cumsum()])
    return (
        create_sd("rw(t)") * (path - path.mean()) / compute_typical_sd(differences.T @ differences)
    )


def build_spatial_field(data, edges):
    """The scaled ICAR field on a connected graph, whose areas are the rows in order."""
    import pymc as pm

    first, second = np.searchsorted(data["area"], edges.to_numpy().T)
    laplacian = np.zeros((len(data), len(data)))
    laplacian[first, second] = laplacian[second, first] = -1
    first, second = np.nonzero(np.triu(laplacian))
    laplacian -= np.diag(laplacian.sum(axis=1))
    field = pm.ZeroSumNormal("z_spatial", sigma=1e3, shape=len(data))  # flat, but for its sum
    pm.Potential("neighbors", -0.5 * ((field[first] - field[second]) ** 2).sum())
    return field / compute_typical_sd(laplacian)


def build_icar(data, edges):
    return create_sd("icar(area)") * build_spatial_field(data, edges)


def build_bym2(data, edges):
    import pymc as pm

    mixing = pm.Uniform("mixing(bym2(area))", 0, 1)
    spatial = pm.math.sqrt(mixing) * build_spatial_field(data, edges)
    independent = pm.math.sqrt(1 - mixing) * pm.Normal("z", shape=len(data))
    return create_sd("bym2(area)") * (spatial + independent)


class Case(NamedTuple):
    """`build_effects` takes the data, and the edges if there are any."""

    data: str
    response: str
    predictors: tuple[str, ...]
    terms: str
    build_effects: Callable
    family: str = "poisson"
    exposure: str | None = None

    def load_problem(self, has_fixed_priors=False):
        """With `has_fixed_priors`, the priors are those of `build_pymc_model`."""
        data, options = load_reference_data(self.data), {"exposure": self.exposure}
        if "area" in self.terms:
            options["graphs"] = {"area": load_reference_data(f"{self.data}_edges")}
        if self.data == "nmes1988":
            data = data.assign(insurance=1 * (data["insurance"] == "yes"))
        if has_fixed_priors:
            normal = bc.Prior("Normal", mu=0, sigma=COEFFICIENT_SD)
            options["priors"] = {"Intercept": normal, "main": normal}
            if self.family == "negbinomial":
                options["priors"]["theta"] = bc.Prior("LogNormal", **THETA_PRIOR)
        formula = f"{self.response} ~ {' + '.join(self.predictors)} + {self.terms}"
        return Problem(formula, data, self.family, options)

    def build_pymc_model(self, problem):
        """Build the model. `link` is its linear predictor at about ten rows."""
        import pymc as pm

        data, edges = problem.data, problem.options.get("graphs", {}).values()
        with pm.Model() as model:
            eta = pm.Normal("Intercept", 0, COEFFICIENT_SD) + self.build_effects(data, *edges)
            for name in self.predictors:
                eta += pm.Normal(name, 0, COEFFICIENT_SD) * data[name].to_numpy(dtype=float)
            eta += np.log(data[self.exposure].to_numpy()) if self.exposure else 0
            pm.Deterministic("link", eta[:: len(data) // 10])
            y = data[self.response].to_numpy()
            if self.family == "binomial":
                pm.Bernoulli("y", logit_p=eta, observed=y)
            elif self.family == "poisson":
                pm.Poisson("y", pm.math.exp(eta), observed=y)
            else:
                theta = pm.LogNormal("theta", **THETA_PRIOR)
                pm.NegativeBinomial("y", mu=pm.math.exp(eta), alpha=theta, observed=y)
        return model


def add_smooths(*columns):
    return lambda data: sum(build_smooth(data, column) for column in columns)


CASES = {
    "scotland_bym2": Case(
        "scotland", "cases", ("aff",), "bym2(area)", build_bym2, exposure="expected"
    ),
    "scotland_icar": Case(
        "scotland", "cases", ("aff",), "icar(area)", build_icar, exposure="expected"
    ),
    "nyc_bym2": Case(
        "nyc", "events", ("fragmentation",), "bym2(area)", build_bym2, exposure="population"
    ),
    "seatbelts_ar1": Case("seatbelts", "VanKilled", ("law",), "ar1(t)", build_ar1),
    "seatbelts_rw": Case("seatbelts", "VanKilled", ("law",), "rw(t)", build_random_walk),
    "birthwt_smooth": Case(
        "birthwt", "low", ("smoke",), "s(age) + s(lwt)", add_smooths("age", "lwt"), "binomial"
    ),
    "nmes_smooth": Case(
        "nmes1988",
        "visits",
        ("chronic", "insurance"),
        "s(age) + s(school)",
        add_smooths("age", "school"),
        "negbinomial",
    ),
}
