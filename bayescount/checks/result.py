"""Results of checks: p-values, messages and display."""

import html
import textwrap
from dataclasses import dataclass
from typing import Protocol

import numpy as np
import pandas as pd

from bayescount.arrays import Array
from bayescount.results.display import LINE_WIDTH, format_floats

SIGNIFICANCE_LEVEL = 0.05


@dataclass(frozen=True)
class Check:
    """The result of a check.

    Attributes
    ----------
    observed : float
        The statistic of the data.
    expected, lower, upper : float
        Its mean under the model, and the range that holds 95% of its values.
    p_value : float
        The probability of a value at least as extreme, given the fitted parameters.
    passed : bool or None
        True where `p_value` is 0.05 or more; None instead of True where the model could hardly
        have failed.
    message : str
        What was found and, after a failure, what to try.
    suggested_formula, suggested_term : str or None
        After a failed check of structure, the formula to try and the term that it adds.
    """

    observed: float
    expected: float
    lower: float
    upper: float
    p_value: float
    passed: bool | None
    message: str
    suggested_formula: str | None = None
    suggested_term: str | None = None

    def __str__(self) -> str:
        return self.message


class Evidence(Protocol):
    """The outcome of a check, before any adjustment for other checks."""

    @property
    def p_value(self) -> float:
        """The p-value of the check on its own."""

    @property
    def trivial_pass_reason(self) -> str | None:
        """Why the model could hardly have failed, if so."""

    def build_check(self, p_value: float | None = None) -> Check:
        """Build the Check, using the multiplicity-adjusted `p_value` if one is given."""


@dataclass(frozen=True)
class CheckStatistic:
    """A statistic of the data and of its replicates, with the failure message for each tail."""

    observed: Array  # one value, or one for each replicate's draw
    replicated: Array
    subject: str
    high_message: str
    low_message: str | None  # None for a one-sided check
    trivial_pass_reason: str | None = None
    uncorrected: Array | None = None  # `replicated`, before a correction for the fitted parameters

    @property
    def p_value(self) -> float:
        """The Monte Carlo p-value, from tail probabilities (1 + count) / (1 + n), so never 0."""
        above, below = ((1 + mask.sum()) / (1 + mask.size) for mask in self._tail_masks)
        return float(above if self.low_message is None else min(2 * min(above, below), 1.0))

    @property
    def _tail_masks(self) -> tuple[Array, Array]:
        is_tied = np.isclose(self.replicated, self.observed, rtol=1e-9, atol=0.0)
        above, below = self.replicated > self.observed, self.replicated < self.observed
        return above | is_tied, below | is_tied

    def build_check(self, p_value: float | None = None) -> Check:
        """Build the Check, using the multiplicity-adjusted `p_value` if one is given."""
        p_value = self.p_value if p_value is None else p_value
        plain = self.replicated if self.uncorrected is None else self.uncorrected
        observed, limits = float(np.mean(self.observed)), _compute_limits(plain)
        description = describe_statistic(self.subject, observed, *limits)
        corrected_range = format_range(*_compute_limits(self.replicated))
        if corrected_range != format_range(*limits):
            description += f", or {corrected_range} given its fitted parameters"
        above, below = self._tail_masks
        is_high = above.sum() < below.sum() or self.low_message is None
        failure = str(self.high_message if is_high else self.low_message)
        verdict = build_verdict(self, p_value, description, failure)
        return Check(observed, float(plain.mean()), *limits, p_value, *verdict)


def build_verdict(
    evidence: Evidence, p_value: float, description: str, failure: str
) -> tuple[bool | None, str]:
    """Return `passed` and `message` at the adjusted `p_value`. `failure` is "diagnosis: hint"."""
    if p_value < SIGNIFICANCE_LEVEL:
        diagnosis, _, hint = failure.partition(": ")
        return False, f"{diagnosis}: {description}. {hint}".strip()
    if reason := evidence.trivial_pass_reason:
        return None, f"Passes by construction, which is no evidence: {reason}."
    if evidence.p_value < SIGNIFICANCE_LEVEL:
        return True, f"Borderline, but within chance for several checks: {description}."
    return True, f"No sign of misfit: {description}."


def describe_statistic(subject: str, observed: float, lower: float, upper: float) -> str:
    """Describe a statistic beside its expected range."""
    range_text = format_range(lower, upper)
    return f"{subject} is {format_number(observed)}, where the model expects {range_text}"


def format_range(lower: float, upper: float) -> str:
    """Format a range, or one number if its limits print alike."""
    return " to ".join(dict.fromkeys(map(format_number, (lower, upper))))


def _compute_limits(replicated: Array) -> tuple[float, float]:
    lower, upper = np.quantile(replicated, [0.025, 0.975], method="inverted_cdf")
    return float(lower), float(upper)


class CheckTable(pd.DataFrame):
    """A DataFrame that prints its messages in full. Indexing returns a plain DataFrame."""

    def __repr__(self) -> str:
        if "message" not in self:
            return super().__repr__()
        messages = (
            textwrap.fill(f"{name}: {message}", LINE_WIDTH, subsequent_indent="  ")
            for name, message in self["message"].items()
        )
        return "\n".join([self._format_numbers().to_string(), "", *messages])

    def _repr_html_(self) -> str:
        if "message" not in self:
            return super()._repr_html_()
        items = "".join(
            f"<li><b>{html.escape(str(name))}</b>: {html.escape(str(message))}</li>"
            for name, message in self["message"].items()
        )
        return f"{self._format_numbers().to_html(border=0)}<ul>{items}</ul>"

    def _format_numbers(self) -> pd.DataFrame:
        """Format the columns that the messages do not cover."""
        text_columns = ["message", "suggested_formula", "suggested_term"]
        return format_floats(self.drop(columns=text_columns, errors="ignore"))


def format_number(value: float) -> str:
    """Format `value` for a message: 3 significant digits, or an integer from 100 up."""
    return f"{value:,.0f}" if 100 <= abs(value) < 1e15 else f"{value:.3g}"
