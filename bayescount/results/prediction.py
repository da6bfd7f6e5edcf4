"""Predictions, with their intervals."""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse, special

from bayescount.arrays import Array, numeric
from bayescount.data.row_batch import RowBatch
from bayescount.data.row_source import RowSource
from bayescount.errors import ArgumentError, get_interval_probabilities, require_choice
from bayescount.estimates.base import Estimate, Interval
from bayescount.families import Family, Predictors
from bayescount.families.links import IDENTITY, LOGIT, Link
from bayescount.specification import Specification
from bayescount.specification.reading import NewRows

KINDS = ("mean", "mu", "zero", "link", "observation")
_COLUMNS = ["estimate", "lower", "upper"]
_REPLICATE_COUNT = 4000  # behind a predictive interval
_STEP = 1e-4  # in a linear predictor, for central differences


class Quantity(NamedTuple):
    """A prediction: `linked` is on a scale without limits, and `link` converts it back."""

    linked: Callable[[Predictors], Array]
    link: Link
    is_per_trial: bool = False


def get_quantity(family: Family, kind: str) -> Quantity:
    """Return the quantity behind any kind of prediction but `observation`."""
    if kind == "zero" and "zero" not in family.parts:
        raise ArgumentError(
            f"A {family.name} model has no zero part. For the probability that the response is "
            "0, use predict_pmf(values=[0])."
        )
    return {
        "mean": Quantity(lambda eta: family.compute_link_mean(numeric, eta), family.link, True),
        "mu": Quantity(lambda eta: eta.main, family.link),
        "zero": Quantity(lambda eta: eta.zero, LOGIT),
        "link": Quantity(lambda eta: eta.main, IDENTITY),
    }[kind]


def predict_rows(
    estimate: Estimate, newdata: Any, kind: str, ci_prob: float, groups: str
) -> pd.DataFrame:
    """Compute the estimate and the limits for each row."""
    require_choice("kind of prediction", kind, KINDS)
    model, probabilities = estimate.model, get_interval_probabilities(ci_prob)
    new = _read_rows(model, newdata, groups, with_trials=kind in ("mean", "observation"))
    rng = np.random.default_rng(0)  # so that repeated calls agree
    if kind != "observation":
        quantity = get_quantity(model.family, kind)
        arguments = estimate, new, quantity, ci_prob, groups, rng
        return _build_table(new, lambda: _compute_limits(*arguments), _COLUMNS)
    model.family.require_distribution("A predictive interval")
    count = max(_REPLICATE_COUNT, len(estimate.predictive_points))
    points = estimate.sample_coefficients(count, rng)
    points = estimate.append_new_levels(points, new.new_levels, rng)
    ranks = np.ceil(np.array([0.5, *probabilities]) * len(points) - 1).astype(int)

    def simulate_quantiles(rows: RowBatch) -> Array:
        batch_rng = np.random.default_rng(1)  # batches share no generator, so their order is free
        responses = model.family.sample(batch_rng, rows.compute_predictors(points))
        return np.sort(responses.T)[:, ranks].T

    return _build_table(new, lambda: _map_rows(new.rows, simulate_quantiles, points), _COLUMNS)


def _compute_limits(
    estimate: Estimate,
    new: NewRows,
    quantity: Quantity,
    ci_prob: float,
    groups: str,
    rng: np.random.Generator,
) -> Array:
    """The estimates and the limits (3, rows), from an interval on the scale of the link."""
    model = estimate.model
    averaged = [term.name for term in model.layout.group_terms if groups == "average"]
    new_levels = {term: x for term, x in new.new_levels.items() if term.name not in averaged}
    points = estimate.extend_points(new_levels, rng)
    effect_rows = new.rows.drop_latent_terms(averaged)

    def compute_linked(rows: RowBatch, stack: Array, shifts: dict[str, float]) -> Array:
        if not averaged:
            return quantity.linked(rows.compute_predictors(stack).add_shifts(shifts))
        eta = rows.drop_latent_terms(averaged).compute_predictors(stack).add_shifts(shifts)
        return _average_over_groups(model, rows, stack, eta, quantity)

    def summarize_batch(rows: RowBatch) -> Array:
        return np.array(estimate.compute_interval(compute_linked(rows, points, {}), ci_prob))

    def compute_gradients() -> sparse.csr_array:
        function = functools.partial(compute_linked, new.rows, points[:1])
        return differentiate_by_effects(function, effect_rows, points.shape[1])

    interval = Interval(*_map_rows(new.rows, summarize_batch, points))
    if effect_rows.latent:
        interval = estimate.widen_interval(interval, ci_prob, compute_gradients, new_levels)
    trials = new.rows.trials if quantity.is_per_trial and new.rows.trials is not None else 1.0
    limits = np.array([interval.estimate, interval.lower, interval.upper])
    return quantity.link.inverse(limits) * trials


def differentiate_by_effects(
    function: Callable[[dict[str, float]], Array], rows: RowBatch, size: int
) -> sparse.csr_array:
    """Differentiate each row's `function`, of shifts in eta, by the effects: (rows, `size`)."""
    gradients = sparse.csr_array((rows.row_count, size))
    for part in dict.fromkeys(design.part for design in rows.latent.values()):
        slopes = (function({part: _STEP}) - function({part: -_STEP})) / (2 * _STEP)
        gradients += sparse.diags_array(slopes.ravel()) @ rows.get_latent_matrix(part, size).T
    return gradients


def _average_over_groups(
    model: Specification, rows: RowBatch, points: Array, eta: Predictors, quantity: Quantity
) -> Array:
    """Average over the population of groups, from the `eta` of a group whose effects are 0.

    The parts' effects are independent and a mean is a product of parts, so each part needs only a
    quadrature of its own.
    """
    (compute_linked, link, _), variances = quantity, dict[str, Any]()
    for term in model.layout.group_terms:
        root = term.compute_covariance_root(points[:, model.layout.parameter_slices[term]])
        variance = ((root.mT @ rows.latent[term.name].values[0]) ** 2).sum(axis=1)
        variances[term.part] = variances.get(term.part, 0.0) + variance
    total = typical = compute_linked(eta)
    for part, variance in variances.items():
        # Under a wide normal, a logistic curve is nearly a step, and then needs many nodes.
        nodes, weights = special.roots_hermitenorm(min(12 + 6 * int(variance.max() + 1), 200))
        sd = np.sqrt(variance)
        values = (link.inverse(compute_linked(eta.add_shifts({part: sd * node}))) for node in nodes)
        average = sum(weight * x for weight, x in zip(weights, values, strict=True)) / weights.sum()
        total = total + link.apply(average) - typical
    return total


def predict_pmf(estimate: Estimate, newdata: Any, values: Any, groups: str) -> pd.DataFrame:
    """Compute the probability of each of `values` in each row."""
    model, family = estimate.model, estimate.model.family
    family.require_distribution("A probability")
    if values is None:
        maximum = model.y.max() if model.rows.trials is None else model.rows.trials.max()
        if maximum > 10_000:
            raise ArgumentError(f"The counts run up to {maximum:,.0f}. Name the counts in values=.")
        values = np.arange(family.min_count, max(maximum, 1) + 1)
    counts = np.atleast_1d(np.asarray(values))
    is_numbers = counts.ndim == 1 and counts.dtype.kind in "biuf" and np.isfinite(counts).all()
    if not is_numbers or (counts != np.floor(counts)).any():
        raise ArgumentError(f"values must be whole numbers, such as range(10), not {values!r}.")
    new, points = _read_rows(model, newdata, groups, with_trials=True), estimate.predictive_points
    if new.new_levels:
        repeated = np.repeat(points, -(-_REPLICATE_COUNT // len(points)), axis=0)
        rng = np.random.default_rng(0)
        points = estimate.append_new_levels(repeated, new.new_levels, rng)

    def compute_probabilities(rows: RowBatch) -> Array:
        eta, table = rows.compute_predictors(points), np.zeros((len(counts), rows.row_count))
        for probabilities, count in zip(table, counts.astype(float), strict=True):
            if np.any(is_possible := family.is_in_support(count, eta)):
                y = np.where(is_possible, count, family.min_count)
                probabilities[:] = is_possible * np.exp(family.logpmf(numeric, y, eta)).mean(axis=0)
        return table

    columns = pd.Index(counts.astype(np.int64), name=model.response.name)
    return _build_table(new, lambda: _map_rows(new.rows, compute_probabilities, points), columns)


def _read_rows(model: Specification, newdata: Any, groups: str, with_trials: bool) -> NewRows:
    """Each row is predicted on its own, so all unseen levels of a term can be one new level."""
    require_choice("value for groups", groups, ("fitted", "new", "average", "typical"))
    new = model.read_new_rows(newdata, "merged" if groups == "fitted" else "one", with_trials)
    if groups != "typical":
        return new
    rows = new.rows.drop_latent_terms([term.name for term in model.layout.group_terms])
    return new._replace(
        rows=rows, new_levels={x: y for x, y in new.new_levels.items() if not x.is_group}
    )


def _map_rows(rows: RowBatch, function: Callable[[RowBatch], Array], points: Array) -> Array:
    return RowSource(rows).map_unique_rows(function, len(points), "Predicting")


def _build_table(new: NewRows, compute_columns: Callable[[], Array], columns: Any) -> pd.DataFrame:
    """Tabulate the columns of the complete rows, if there are any. Other rows get NaN."""
    table = np.full((len(new.index), len(columns)), np.nan)
    if new.is_complete.any():
        table[new.is_complete] = compute_columns().T
    return pd.DataFrame(table, index=new.index, columns=columns)
