"""Comparison of models at their modes, to avoid unnecessary sampling."""

import math
from collections.abc import Collection, Mapping, Sequence
from typing import NamedTuple, cast

import pandas as pd

from bayescount.analysis.candidates import Candidate
from bayescount.analysis.problem import Problem, capture_warnings
from bayescount.analysis.selection import ELPD_THRESHOLD, select_model
from bayescount.estimates.mode import Mode
from bayescount.families import get_family
from bayescount.model.fitting import fit_mode
from bayescount.progress import iter_with_progress
from bayescount.results import Fit

_ELPD_TOLERANCE = 2  # for the error of a log-likelihood difference as an estimate of an elpd one


class ScoredMode(NamedTuple):
    """A fit at the mode, with any latent effects integrated out of its likelihood."""

    fit: Fit
    elpd: float  # -AIC / 2, whose differences estimate those of the elpd
    parameter_count: int


def fit_scored_mode(problem: Problem, family: str) -> ScoredMode | None:
    """Find the MAP, or the MLE where a prior is not smooth. Return None if that fails."""
    try:
        with capture_warnings():
            model = problem.build_specification(family)
            is_smooth = all(x.distribution.is_smooth for x, _ in model.parameterization.blocks)
            fit = fit_mode(model, "map" if is_smooth else "mle")
    except Exception:  # a posterior can exist without a mode; if not, sampling reports the cause
        return None
    optimum, count = cast(Mode, fit._estimate).optimum, model.layout.parameter_count
    return ScoredMode(fit, optimum.loglik - count, count) if optimum.converged else None


def score_modes(problem: Problem, families: Sequence[str]) -> dict[str, ScoredMode]:
    """Score each of `families` that has a mode."""
    return {
        name: mode
        for name in iter_with_progress("Comparing the families at their modes", families)
        if (mode := fit_scored_mode(problem, name))
    }


def select_next_family(
    scores: Mapping[str, ScoredMode], candidates: Mapping[str, Candidate], errors: Collection[str]
) -> str | None:
    """Select the family to sample next, or None if the modes rule out the rest.

    Of the families within ELPD_THRESHOLD of the best, it is the simplest. Once one of them passes
    the checks of distribution, the search ends.
    """
    scores = {name: score for name, score in scores.items() if name not in errors}
    # Laplace's approximation can far overstate the likelihood of a hurdle's 0/1 part, where each
    # row has an effect of its own. So a hurdle can be a contender, but rules out no other family.
    reliable = (score.elpd for name, score in scores.items() if not name.startswith("hurdle_"))
    minimum = max(reliable, default=-math.inf) - ELPD_THRESHOLD
    contenders = [name for name, score in scores.items() if score.elpd >= minimum]
    sampled = [candidates[name] for name in contenders if name in candidates]
    if not all(candidate.family_failures for candidate in sampled):
        return None

    def get_sort_key(name: str) -> tuple[int, bool, float]:
        # As in `select_model`, negbinomial1 needs a clear lead over negbinomial.
        return scores[name].parameter_count, name.endswith("negbinomial1"), -scores[name].elpd

    return min((x for x in contenders if x not in candidates), key=get_sort_key, default=None)


def list_alternatives(families: Sequence[str]) -> list[str]:
    """List the families with the other variance function that `families` lacks."""
    alternatives = (get_family(name).alternative for name in families)
    return [name for name in alternatives if name and name not in families]


def screen_alternatives(
    problem: Problem,
    tried: list[str],
    candidates: Mapping[str, Candidate],
    comparison: pd.DataFrame,
) -> dict[str, bool]:
    """Map each untried alternative of a `tried` family to whether it could be recommended.

    A family and its alternative have the same number of parameters, so their log-likelihoods at
    the mode differ by about as much as their elpds. A mode costs a few percent of a posterior.
    """
    selection = select_model(comparison)
    recommended = comparison.loc[selection.recommended]
    is_contender = {}
    for name in tried:
        alternative = get_family(name).alternative
        if alternative is None or alternative in tried:
            continue
        if name not in candidates:
            is_contender[alternative] = True
            continue
        is_larger = candidates[name].parameter_count > recommended["parameters"]
        required_elpd = recommended["elpd"] + (
            ELPD_THRESHOLD if selection.adequate and is_larger else 0
        )
        estimated_elpd = comparison.loc[name, "elpd"] + _compute_loglik_gain(
            problem, name, alternative
        )
        is_contender[alternative] = bool(estimated_elpd > required_elpd - _ELPD_TOLERANCE)
    return is_contender


def _compute_loglik_gain(problem: Problem, name: str, alternative: str) -> float:
    """Return loglik(`alternative`) - loglik(`name`) at the modes, or infinity if unavailable."""
    baseline, other = (fit_scored_mode(problem, family) for family in (name, alternative))
    return other.elpd - baseline.elpd if baseline and other else math.inf
