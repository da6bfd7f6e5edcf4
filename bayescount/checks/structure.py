"""What the checks of structure share: their null distributions, outcomes and columns."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from scipy import special

from bayescount.checks.result import SIGNIFICANCE_LEVEL, Check, build_verdict, describe_statistic
from bayescount.checks.suggestions import Suggestion
from bayescount.errors import ArgumentError, DataError
from bayescount.formula.columns import ColumnValues, get_missing_mask, select_columns
from bayescount.formula.evaluation import Evaluator
from bayescount.formula.expression import Expression
from bayescount.specification import Specification
from bayescount.specification.agreement import select_model_rows

_SKEWNESS_RANGE = (1e-3, 8.0)


class Statistic(NamedTuple):
    """An observed value, and the moments of its null distribution, taken to be a shifted gamma."""

    observed: float
    mean: float
    sd: float
    skewness: float

    def compute_p_value(self, is_two_sided: bool = False) -> float:
        """Compute the probability of the upper tail, or twice that of the smaller one."""
        shape, z = self._shape, (self.observed - self.mean) / self.sd
        upper = special.gammaincc(shape, max(shape + z * math.sqrt(shape), 0.0))
        # A gamma has a lower bound, which the statistic has not, so the lower tail is normal.
        return float(min(2 * min(upper, special.ndtr(z)), 1.0) if is_two_sided else upper)

    def compute_limits(self) -> tuple[float, float]:
        """Compute the range that holds 95% of the null distribution."""
        z = (special.gammaincinv(self._shape, [0.025, 0.975]) - self._shape) / self._shape**0.5
        lower, upper = self.mean + self.sd * z
        return float(lower), float(upper)

    @property
    def _shape(self) -> float:
        return 4 / float(np.clip(self.skewness, *_SKEWNESS_RANGE)) ** 2


class ScoreTest(NamedTuple):
    """One statistic of a check, with what to report if it fails."""

    statistic: Statistic
    subject: str
    diagnosis: str
    suggestion: Suggestion
    is_two_sided: bool = False

    @property
    def p_value(self) -> float:
        """The p-value of this statistic alone."""
        return self.statistic.compute_p_value(self.is_two_sided)


@dataclass(frozen=True)
class StructureEvidence:
    """The tests of one check, combined by Sidak's method. Without any, `empty_reason` says why."""

    tests: Sequence[ScoreTest]
    empty_reason: str
    prefers_first: bool = False  # report the first test, unless only another one fails

    @property
    def trivial_pass_reason(self) -> str | None:
        """Why there was nothing to test, if so."""
        return None if self.tests else self.empty_reason

    @property
    def p_value(self) -> float:
        """The probability that the smallest of the tests' p-values is at least as small."""
        return min(map(self._adjust_p_value, self.tests), default=1.0)

    def build_check(self, p_value: float | None = None) -> Check:
        """Build the Check, using the multiplicity-adjusted `p_value` if one is given."""
        p_value = self.p_value if p_value is None else p_value
        if not self.tests:
            verdict = build_verdict(self, p_value, "", "")
            return Check(math.nan, math.nan, math.nan, math.nan, p_value, *verdict)
        test = self._select_test()
        statistic, (lower, upper) = test.statistic, test.statistic.compute_limits()
        description = describe_statistic(test.subject, statistic.observed, lower, upper)
        failure = f"{test.diagnosis}: {test.suggestion.hint}"
        passed, message = build_verdict(self, p_value, description, failure)
        formula, term = (None, None) if passed else (test.suggestion.formula, test.suggestion.term)
        fields = statistic.observed, statistic.mean, lower, upper, p_value
        return Check(*fields, passed, message, formula, term)

    def _adjust_p_value(self, test: ScoreTest) -> float:
        return float(-special.expm1(len(self.tests) * special.log1p(-test.p_value)))

    def _select_test(self) -> ScoreTest:
        first_fails = self._adjust_p_value(self.tests[0]) < SIGNIFICANCE_LEVEL
        if self.prefers_first and (first_fails or self.p_value >= SIGNIFICANCE_LEVEL):
            return self.tests[0]
        # P-values that underflow to 0 are ordered by their standardised statistics.
        return min(
            self.tests,
            key=lambda x: (x.p_value, (x.statistic.mean - x.statistic.observed) / x.statistic.sd),
        )


def describe_residuals(part: str) -> str:
    """Name the residuals of `part` in a message."""
    return "residuals" if part == "main" else f"{part} part's residuals"


def read_model_column(model: Specification, name: Any, data: Any, argument: str) -> ColumnValues:
    """Read the column `name` in the model's rows. `argument` is the parameter that named it."""
    if not isinstance(name, str):
        raise ArgumentError(
            f"{argument} must be the name of a column, not a {type(name).__name__}."
        )
    column = select_columns(select_model_rows(model, data), [name])
    if (is_missing := get_missing_mask(column)[name]).any():
        raise DataError(
            f"The column {name!r} has missing values, first in row {is_missing.idxmax()}. Fill "
            "them in, or drop those rows before fitting."
        )
    values = Evaluator(column).evaluate_expression(Expression.from_column(name))
    assert not isinstance(values, dict)
    return values
