"""Forward selection, at the modes, among the terms that failed checks of structure call for."""

import math
from typing import NamedTuple

from bayescount.analysis.candidates import Candidate
from bayescount.analysis.problem import Problem, capture_warnings
from bayescount.analysis.screening import ScoredMode, fit_scored_mode
from bayescount.analysis.structure import find_suggestions
from bayescount.checks import Check
from bayescount.errors import BayescountError
from bayescount.progress import iter_with_progress

MAX_ADDED_TERMS = 4
# A term that gains less is often a false alarm, whose poorly identified posterior is slow to
# sample.
_MIN_AIC_DECREASE = 4


class TermSearch(NamedTuple):
    """The revised problem, which is the original one if there are no `steps`."""

    problem: Problem
    steps: list[Check]  # the failed check behind each added term, in order
    rejections: list[str]  # a sentence for each term that was tried in the last round


class _Trial(NamedTuple):
    check: Check
    problem: Problem
    mode: ScoredMode | None  # None if the search for it failed


def search_terms(problem: Problem, candidate: Candidate, seed: int) -> TermSearch:
    """Add the suggested term that lowers the marginal AIC most, check again, and repeat.

    One fault can fail several checks, as clustering also gives autocorrelation within each group,
    so a round adds one term. The family stays that of `candidate`.
    """
    family, suggestions = candidate.fit.family, candidate.check_results.suggestions
    steps, rejections = list[Check](), list[str]()
    mode = fit_scored_mode(problem, family)
    while suggestions and len(steps) < MAX_ADDED_TERMS:
        trials, rejections = [], []
        for check in iter_with_progress("Trying further terms", suggestions):
            try:
                revised = problem.replace_formula(str(check.suggested_formula))
            except BayescountError as error:
                rejections.append(f"{check.suggested_term} could not be added. {error}")
            else:
                trials.append(_Trial(check, revised, fit_scored_mode(revised, family)))
        best = _select_trial(trials, mode)
        if best is None:
            rejections += [
                f"{trial.check.suggested_term} was tried, but does not lower the AIC by "
                f"{_MIN_AIC_DECREASE}."
                for trial in trials
            ]
            break
        problem, mode, rejections = best.problem, best.mode, []
        steps.append(best.check)
        with capture_warnings():
            suggestions = find_suggestions(mode.fit, problem.columns, seed) if mode else []
    return TermSearch(problem, steps, rejections)


def _select_trial(trials: list[_Trial], baseline: ScoredMode | None) -> _Trial | None:
    """Select the best mode if it clearly beats `baseline`, or else a trial without a mode."""
    scores = {index: trial.mode.elpd for index, trial in enumerate(trials) if trial.mode}
    required_elpd = baseline.elpd + _MIN_AIC_DECREASE / 2 if baseline else -math.inf
    if scores and max(scores.values()) > required_elpd:
        return trials[max(scores, key=scores.__getitem__)]
    # A posterior can exist without a mode, and LOO then judges the term.
    return next((trial for trial in trials if trial.mode is None), None)
