"""Fitting, checking and cross-validation of one candidate family."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import pandas as pd

from bayescount import checks
from bayescount.analysis.problem import capture_warnings
from bayescount.analysis.structure import STRUCTURE_ROWS, CheckResults, StructureColumns, run_checks
from bayescount.errors import BayescountWarning
from bayescount.model.fitting import emit_fit_warnings, fit_posterior
from bayescount.progress import show_progress
from bayescount.results import Fit
from bayescount.specification import Specification


class SamplingOptions(NamedTuple):
    """The arguments of `Model.fit` that every candidate shares."""

    draws: int
    chains: int
    seed: int
    progressbar: bool


@dataclass(frozen=True, eq=False)
class Candidate:
    """A posterior fit with its predictive checks and LOO result."""

    fit: Fit
    check_results: CheckResults
    loo: Any
    deferred_warnings: tuple[tuple[str, type[BayescountWarning]], ...]  # (message, category)

    @property
    def checks(self) -> pd.DataFrame:
        """The table of checks."""
        return self.check_results.table

    @property
    def parameter_count(self) -> int:
        """The number of parameters, excluding the effects of individual groups."""
        return len(self.fit._specification.parameters)

    @property
    def failed_checks(self) -> list[str]:
        """The names of the failed checks, plus "convergence" if the fit has warnings."""
        names = [name for name, passed in self.checks["passed"].items() if passed is False]
        return names + ["convergence"] * bool(self.fit._estimate.collect_warnings())

    @property
    def family_failures(self) -> list[str]:
        """Those of `failed_checks` that count against the family."""
        return [name for name in self.failed_checks if name not in STRUCTURE_ROWS]

    @property
    def structure_failures(self) -> list[str]:
        """Those of `failed_checks` that count against the formula."""
        return [name for name in self.failed_checks if name in STRUCTURE_ROWS]

    @property
    def is_testable(self) -> bool:
        """Whether at least one check could have failed."""
        return bool(self.checks["passed"].notna().any())

    @property
    def is_underdispersed(self) -> bool:
        """Whether the dispersion check failed because the data are underdispersed."""
        check = self.checks.loc["dispersion"]
        return check["passed"] is False and check["message"].startswith("Underdispersion")


def evaluate_candidate(
    model: Specification, options: SamplingOptions, columns: StructureColumns
) -> Candidate:
    """Fit, check and cross-validate `model`. The public functions reproduce it from the seed."""
    draws, chains, seed, progressbar = options
    with capture_warnings() as captured:
        with show_progress(progressbar):
            fit = emit_fit_warnings(fit_posterior(model, "auto", draws, chains, seed))
        check_results, loo = run_checks(fit, columns, seed), checks.loo(fit)
    categories: dict[str, Any] = {str(warning.message): warning.category for warning in captured}
    return Candidate(fit, check_results, loo, tuple(categories.items()))
