"""Predictive checks: statistics of the data compared with those of simulated replicates."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from bayescount.arrays import Array
from bayescount.checks import hints, replicates
from bayescount.checks.corrected_replicates import simulate_corrected_statistics
from bayescount.checks.replicates import ReplicateStatistics
from bayescount.checks.result import Check, CheckStatistic, format_number
from bayescount.errors import ArgumentError, require_choice, require_integer
from bayescount.progress import show_progress
from bayescount.results import Fit
from bayescount.results.fit import require_fit
from bayescount.results.simulation import create_generator


def dispersion(
    fit: Fit, *, n: int = 1000, groups: str = "fitted", random_seed: Any = None
) -> Check:
    """Check for overdispersion or underdispersion relative to the model.

    The statistic is the mean of (y - E y)^2 / Var y, and its p-value is corrected for the fitted
    parameters.

    Examples
    --------
    >>> fit = bc.Model("Days ~ Eth", bc.datasets.load("quine"), "poisson").fit(random_seed=1)
    >>> bc.checks.dispersion(fit, random_seed=1).passed
    False
    """
    return compute_standard_statistics(fit, n, random_seed, groups)["dispersion"].build_check()


def zeros(fit: Fit, *, n: int = 1000, groups: str = "fitted", random_seed: Any = None) -> Check:
    """Check the number of zeros against that in `n` replicates.

    Examples
    --------
    >>> fit = bc.Model("art ~ ment", bc.datasets.load("biochemists"), "poisson").fit("mle")
    >>> print(bc.checks.zeros(fit, random_seed=1))
    More zeros than the model allows: the number of zeros is 275, where ...
    """
    return compute_standard_statistics(fit, n, random_seed, groups)["zeros"].build_check()


def statistic(
    fit: Fit,
    function: Callable[[Array], float],
    *,
    n: int = 1000,
    groups: str = "fitted",
    random_seed: Any = None,
) -> Check:
    """Check any statistic: `function` takes all the responses, and returns one number.

    Examples
    --------
    >>> fit = bc.Model("Days ~ Eth", bc.datasets.load("quine"), "poisson").fit("mle")
    >>> bc.checks.statistic(fit, np.max, random_seed=1).observed
    81.0
    """
    return compute_custom_statistic(fit, function, n, random_seed, groups).build_check()


def compute_standard_statistics(
    fit: Fit, n: int, random_seed: Any, groups: str = "fitted"
) -> dict[str, CheckStatistic]:
    """Compute the statistic of each standard check from one set of `n` replicates."""
    _check_arguments(fit, n)
    require_choice("value for groups", groups, ("fitted", "new"))
    model, rng = fit._specification, create_generator(random_seed)
    has_new_effects = groups == "new" and bool(model.layout.group_terms)
    is_binary = model.family.has_trials and bool(
        model.rows.trials is None or np.all(model.rows.trials == 1)
    )
    is_correctable = fit.method != "prior" and fit._estimate.residual_fraction > 0
    with show_progress():
        if is_correctable and not (is_binary or has_new_effects):
            plain, corrected = simulate_corrected_statistics(fit, n, rng)
        else:
            plain = corrected = replicates.simulate_statistics(fit, n, groups, rng)
    check_statistics = {
        "dispersion": _build_dispersion_statistic(fit, plain, corrected),
        "zeros": _build_zeros_statistic(fit, plain, corrected),
        "shape": _build_shape_statistic(fit, corrected),
    }
    if is_binary and not has_new_effects:
        reason = "the mean of 0/1 data fixes their spread and their share of zeros"
        return {
            name: replace(item, trivial_pass_reason=reason)
            for name, item in check_statistics.items()
        }
    return check_statistics


def compute_custom_statistic(
    fit: Fit, function: Callable[[Array], float], n: int, random_seed: Any, groups: str = "fitted"
) -> CheckStatistic:
    """Evaluate the user's `function` on the data and on `n` replicates."""
    _check_arguments(fit, n)
    model = fit._specification
    observed = (
        function(model.y[model.observation_rows].astype(np.int64)) if callable(function) else None
    )
    if np.ndim(observed) or np.asarray(observed).dtype.kind not in "biuf":
        raise ArgumentError(
            "The statistic must be a function from an array of responses to one number, such as "
            "np.max."
        )
    with show_progress():
        replicated = replicates.evaluate_on_replicates(
            fit, function, n, groups, create_generator(random_seed)
        )
    if np.isnan(np.r_[observed, replicated].astype(float)).any():
        raise ArgumentError(
            "The statistic is NaN on the data or on a replicate. Define it for every set of "
            "counts, including one that is all zeros."
        )
    name = getattr(function, "__name__", "<")
    hint = hints.get_shape_hint(model.family, model.y)
    return CheckStatistic(
        np.asarray(observed, dtype=float),
        replicated,
        "the statistic" if name.startswith("<") else f"the statistic {name!r}",
        f"Higher than the model allows: {hint}",
        f"Lower than the model allows: {hint}",
    )


def _check_arguments(fit: Fit, n: int) -> None:
    require_fit(fit, "A check")._specification.family.require_distribution("A predictive check")
    require_integer("n", n, minimum=200)  # with fewer, an adjusted p-value cannot fall below 0.05


def _build_dispersion_statistic(
    fit: Fit, plain: ReplicateStatistics, corrected: ReplicateStatistics
) -> CheckStatistic:
    family = fit._specification.family
    low_message = (
        "Underdispersion, less spread than the model expects: "
        f"{hints.get_underdispersion_hint(family)}"
    )
    # Given a fitted theta, a slightly low statistic shows the wrong tail, not too wide a family.
    is_typical = np.mean(plain.replicated_dispersion <= plain.observed_dispersion) >= 0.025
    if "dispersion" in family.parts and is_typical:
        low_message = f"A shorter tail than the model expects: {hints.get_short_tail_hint(family)}"
    return CheckStatistic(
        corrected.observed_dispersion,
        corrected.replicated_dispersion,
        "the mean squared Pearson residual",
        "Overdispersion, more spread than the model allows: "
        f"{hints.get_overdispersion_hint(family)}",
        low_message,
        None
        if fit._estimate.residual_fraction
        else "the model has a parameter for every observation",
        plain.replicated_dispersion,
    )


def _build_zeros_statistic(
    fit: Fit, plain: ReplicateStatistics, corrected: ReplicateStatistics
) -> CheckStatistic:
    family, observed = fit._specification.family, plain.observed_bin_counts[0]
    fewer_zeros_hint = hints.get_zero_deficit_hint(
        family, fit._specification.y, plain.replicated_bin_counts[:, 0].mean()
    )
    reason = None
    if family.min_count > 0:
        reason = "a truncated model has no zeros"
    elif "zero" in family.parts and fit.method != "prior":
        reason = "the zero part is fitted to the zeros"
    return CheckStatistic(
        observed,
        (plain if reason else corrected).replicated_bin_counts[:, 0],
        "the number of zeros",
        f"More zeros than the model allows: {hints.get_zero_excess_hint(family)}",
        f"Fewer zeros than the model expects: {fewer_zeros_hint}",
        reason,
        plain.replicated_bin_counts[:, 0],
    )


def _build_shape_statistic(fit: Fit, statistics: ReplicateStatistics) -> CheckStatistic:
    expected = statistics.replicated_bin_counts.mean(axis=0)
    # One count in a rare bin must not fail the check.
    scale = np.maximum(statistics.replicated_bin_counts.var(axis=0), 1.0)
    chi_squared_terms = (statistics.observed_bin_counts - expected) ** 2 / scale
    hint = hints.get_shape_hint(fit._specification.family, fit._specification.y, expected[0])
    worst_index = int(chi_squared_terms.argmax())
    low = statistics.bin_edges[worst_index]
    high = np.r_[statistics.bin_edges[1:] - 1, np.inf][worst_index]
    bin_label = (
        f"{low} or more" if np.isinf(high) else low if low == high else f"{low} to {high:.0f}"
    )
    return CheckStatistic(
        np.asarray(chi_squared_terms.sum()),
        ((statistics.replicated_bin_counts - expected) ** 2 / scale).sum(axis=1),
        "the chi-squared distance of the frequencies",
        f"The wrong shape, with {statistics.observed_bin_counts[worst_index]:.0f} counts of "
        f"{bin_label} against {format_number(expected[worst_index])} expected: {hint}",
        None,
    )
