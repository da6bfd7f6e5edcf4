"""How a revised formula differs from the user's, in its predictions and in its effects."""

import functools
from dataclasses import dataclass

import numpy as np
import pandas as pd

from bayescount import checks
from bayescount.analysis.candidates import Candidate
from bayescount.checks import Check
from bayescount.report.effects import compute_ratios
from bayescount.results import Fit


@dataclass(frozen=True, eq=False)
class FormulaChange:
    """The step from the recommended fit of the user's formula to that of the revised one."""

    original: Fit
    revised: Fit
    steps: list[Check]  # the failed check behind each added term
    elpd_gain: float
    standard_error: float  # of `elpd_gain`
    is_loo_reliable: bool

    @classmethod
    def from_candidates(
        cls, original: Candidate, revised: Candidate, steps: list[Check]
    ) -> "FormulaChange":
        """Compare the candidates by LOO, and keep the `steps` whose terms `revised` has."""
        table = checks.compare({"original": original.loo, "revised": revised.loo})
        # A term of the zero part is lost if the new family has none.
        kept_steps = [x for x in steps if str(x.suggested_term) in revised.fit.formula]
        return cls(
            original.fit,
            revised.fit,
            kept_steps,
            elpd_gain=float(table.loc["revised", "elpd"] - table.loc["original", "elpd"]),
            standard_error=float(table["dse"].max()),
            is_loo_reliable=not (original.loo.warning or revised.loo.warning),
        )

    @property
    def terms(self) -> list[str]:
        """The added terms."""
        return [str(step.suggested_term) for step in self.steps]

    @functools.cached_property
    def effect_changes(self) -> pd.DataFrame:
        """See `Analysis.effect_changes`. Average effects, unlike coefficients, suit any family."""
        original, revised = compute_ratios([self.original, self.revised])
        before, after = (np.log(x["upper"] / x["lower"]) for x in (original, revised))
        tables = {"original": original, "revised": revised.assign(width_ratio=after / before)}
        return pd.concat(tables, axis="columns", names=["formula", None])
