"""The rule that selects the recommended candidate."""

import math
from collections.abc import Mapping
from typing import NamedTuple

import pandas as pd

from bayescount import checks
from bayescount.analysis.candidates import Candidate
from bayescount.analysis.structure import STRUCTURE_ROWS

# An elpd difference must exceed both thresholds: below 4, its standard error is unreliable.
ELPD_THRESHOLD = 4
_STANDARD_ERROR_THRESHOLD = 2
THRESHOLD_TEXT = (
    f"more than both {ELPD_THRESHOLD} elpd and {_STANDARD_ERROR_THRESHOLD} standard errors"
)


class Selection(NamedTuple):
    """The recommended family, and whether it satisfies the selection rule, whatever the formula."""

    recommended: str
    adequate: bool


def rank_candidates(candidates: Mapping[str, Candidate]) -> pd.DataFrame:
    """Return the LOO comparison, best first, with `parameters`, `failed` and `beaten` columns."""
    comparison = checks.compare({name: candidate.loo for name, candidate in candidates.items()})
    ranked = [candidates[name] for name in comparison.index]
    return comparison.assign(
        parameters=[candidate.parameter_count for candidate in ranked],
        failed=[", ".join(candidate.failed_checks) for candidate in ranked],
        beaten=get_beaten_mask(comparison),
    )


def get_beaten_mask(comparison: pd.DataFrame) -> pd.Series:
    """Flag the models whose elpd difference from the best exceeds both thresholds."""
    elpd_deficit = comparison["elpd"].max() - comparison["elpd"]
    return (elpd_deficit > ELPD_THRESHOLD) & (
        elpd_deficit > _STANDARD_ERROR_THRESHOLD * comparison["dse"]
    )


def list_family_failures(failed: str) -> list[str]:
    """List the checks in a `failed` cell that count against the family, and not the formula."""
    return [name for name in failed.split(", ") if name and name not in STRUCTURE_ROWS]


def select_model(comparison: pd.DataFrame) -> Selection:
    """Select the simplest family that fails no check and is not beaten, else the best by LOO.

    Checks of structure are ignored, so that a wider family is never chosen to hide a missing term.
    """
    has_failures = comparison["failed"].map(list_family_failures).astype(bool)
    eligible = comparison[~has_failures & ~comparison["beaten"]]
    if eligible.empty:
        return Selection(comparison["elpd"].idxmax(), adequate=False)
    simplest = eligible[eligible["parameters"] == eligible["parameters"].min()]
    return Selection(_drop_tied_alternatives(simplest["elpd"]).idxmax(), adequate=True)


def _drop_tied_alternatives(elpd: pd.Series) -> pd.Series:
    """Drop each negbinomial1 whose elpd exceeds its negbinomial's by at most ELPD_THRESHOLD.

    Where the mean varies little they are the same model, and the random seed would decide.
    """
    alternatives = [name for name in elpd.index if name.endswith("negbinomial1")]
    differences = {
        name: elpd[name] - elpd.get(name.removesuffix("1"), -math.inf) for name in alternatives
    }
    return elpd.drop(
        [name for name, difference in differences.items() if difference <= ELPD_THRESHOLD]
    )
