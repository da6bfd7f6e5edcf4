"""The choice of a family for one formula."""

from collections.abc import Iterable, Mapping, Sequence

import pandas as pd

from bayescount.analysis import screening
from bayescount.analysis.candidate_families import get_additional_families, get_initial_families
from bayescount.analysis.candidates import Candidate, SamplingOptions, evaluate_candidate
from bayescount.analysis.problem import Problem
from bayescount.analysis.selection import rank_candidates, select_model
from bayescount.families import get_family
from bayescount.progress import iter_with_progress


class FamilySearch:
    """The families that were tried for `problem`. Construction runs the search.

    Attributes
    ----------
    initial_families : list of str
        The `requested_families`, or else those that suit the response.
    added_families : dict
        The others that were sampled, each with its reason.
    unsampled_families : list of str
        Those that their modes ruled out.
    """

    def __init__(
        self, problem: Problem, requested_families: Sequence[str], options: SamplingOptions
    ) -> None:
        self.problem, self.options = problem, options
        self.is_user_specified = bool(requested_families)
        self.initial_families = list(requested_families) or get_initial_families(problem.full_model)
        self.added_families: dict[str, str] = {}
        self.unsampled_families: list[str] = []
        self.candidates: dict[str, Candidate] = {}
        self.errors: dict[str, Exception] = {}

        is_screened = not requested_families and problem.is_slow_to_sample
        if is_screened and len(self.initial_families) > 1:
            self._sample_best_modes()
        else:
            self._sample_families(self.initial_families)
        if not self.candidates:
            # The data are invalid, and the simplest family gives the clearest error.
            raise self.errors[self.initial_families[0]]
        if not requested_families:
            if not is_screened:
                self._add_alternatives()
            comparison = rank_candidates(self.candidates)
            ranked = {name: self.candidates[name] for name in comparison.index}
            self._add_families(get_additional_families(ranked, select_model(comparison).adequate))
        self.comparison: pd.DataFrame = rank_candidates(self.candidates)
        self.selection = select_model(self.comparison)

    @property
    def selected(self) -> Candidate:
        """The candidate of the recommended family."""
        return self.candidates[self.selection.recommended]

    def _sample_best_modes(self) -> None:
        """Sample the families in their order at the modes, until one is adequate."""
        self.initial_families += screening.list_alternatives(self.initial_families)
        simplest, scores = self.initial_families[0], dict[str, screening.ScoredMode]()
        # Modes with both a zero part and a theta cost the most, and are needed only if one of
        # those extensions improves on the simplest family, or if that fails a check.
        widest = [name for name in self.initial_families if len(get_family(name).parts) > 2]
        narrower = [name for name in self.initial_families if name not in widest]
        for names in (narrower, widest):
            scores |= screening.score_modes(self.problem, names)
            self._sample_families(name for name in names if name not in scores)
            if names is narrower and screening.select_next_family(scores, {}, ()) == simplest:
                self._sample_families([simplest])
                if simplest in self.candidates and not self.candidates[simplest].family_failures:
                    break
        while name := screening.select_next_family(scores, self.candidates, self.errors):
            self._sample_families([name])
        tried = {*self.candidates, *self.errors}
        self.unsampled_families = [name for name in self.initial_families if name not in tried]

    def _add_alternatives(self) -> None:
        is_contender = screening.screen_alternatives(
            self.problem, self.initial_families, self.candidates, rank_candidates(self.candidates)
        )
        self.unsampled_families = [name for name in is_contender if not is_contender[name]]
        reason = "a comparison at the mode did not rule out the linear variance function"
        self._add_families({name: reason for name in is_contender if is_contender[name]})

    def _add_families(self, reasons: Mapping[str, str]) -> None:
        untried = {name: reason for name, reason in reasons.items() if name not in self.errors}
        self._sample_families(untried)
        self.added_families |= {x: untried[x] for x in untried if x not in self.initial_families}
        self.unsampled_families = [name for name in self.unsampled_families if name not in untried]

    def _sample_families(self, names: Iterable[str]) -> None:
        for name in iter_with_progress("Fitting and checking the candidates", list(names)):
            try:
                model = self.problem.build_specification(name)
                self.candidates[name] = evaluate_candidate(
                    model, self.options, self.problem.columns
                )
            except Exception as error:  # one family's failure must not abort the analysis
                self.errors[name] = error
