"""Converting whole numbers, or regular dates, to steps of time."""

from typing import NamedTuple, Self

import numpy as np
import pandas as pd

from bayescount.arrays import Array
from bayescount.errors import DataError, format_count
from bayescount.formula.columns import format_first_rows, format_level
from bayescount.formula.evaluation import Evaluator
from bayescount.formula.expression import Expression

_TICKS = {
    "day": 86_400 * 10**6,
    "hour": 3600 * 10**6,
    "minute": 60 * 10**6,
    "second": 10**6,
    "microsecond": 1,
}


class TimeGrid(NamedTuple):
    """Step k is at `origin + k * step`, in ticks of `unit`.

    The unit is "number", "month", or a microsecond of "local" or of "absolute" time. The step of
    numbers is 1, and that of dates is the longest that fits all the training rows.
    """

    unit: str
    origin: int
    step: int

    @classmethod
    def learn(cls, time: Expression, data: Evaluator) -> Self:
        """Find the grid of the training rows."""
        dates, unit = data.evaluate_expression(time), "number"
        if isinstance(dates, pd.DatetimeIndex):
            # Days and months vary in length, so times that share a clock time count by the
            # calendar.
            is_daily = dates.tz is None or len(set(dates.unique().time)) == 1
            unit = "local" if is_daily else "absolute"
            is_monthly = (dates.day == np.minimum(dates.day.max(), dates.days_in_month)).all()
            unit = "month" if is_monthly and len(set(dates.unique().time)) == 1 else unit
        ticks = _read_ticks(time, data, unit)
        step = 1 if unit == "number" else max(int(np.gcd.reduce(ticks - ticks.min())), 1)
        return cls(unit, int(ticks.min()), step)

    def read_steps(self, time: Expression, data: Evaluator) -> Array:
        """Read the step of each row."""
        steps, remainders = np.divmod(_read_ticks(time, data, self.unit) - self.origin, self.step)
        if remainders.any():
            first, second = self.format_steps(np.arange(2))
            rows = format_first_rows(
                np.asarray(data.read_levels(time)), remainders != 0, data.frame.index
            )
            raise DataError(
                f"{time.name!r} has dates between the steps of the series, which are {first}, "
                f"{second} and so on: {rows}. Use dates on those steps."
            )
        return steps

    def describe_step(self) -> str:
        """Describe the length of a step."""
        if self.unit in ("number", "month"):
            return "1" if self.unit == "number" else format_count(self.step, "month")
        name = next(name for name, ticks in _TICKS.items() if self.step % ticks == 0)
        return format_count(self.step // _TICKS[name], name)

    def format_steps(self, steps: Array) -> list[str]:
        """Format the time of each step. A month is written without its day."""
        ticks = self.origin + self.step * steps
        if self.unit in ("number", "month"):
            return (ticks if self.unit == "number" else ticks.astype("M8[M]")).astype(str).tolist()
        dates = pd.DatetimeIndex(
            ticks.astype("M8[us]"), tz="UTC" if self.unit == "absolute" else None
        )
        return list(map(format_level, dates))


def _read_ticks(time: Expression, data: Evaluator, unit: str) -> Array:
    values = data.evaluate_expression(time)
    if isinstance(values, pd.DatetimeIndex):
        naive = values.tz_convert(None) if unit == "absolute" else values.tz_localize(None)
        return naive.to_numpy().astype("M8[M]" if unit == "month" else "M8[us]").astype(np.int64)
    if isinstance(values, pd.Categorical):
        raise DataError(
            f"The time {time.name!r} must be whole numbers or dates, but is text or a factor, "
            "whose levels have no spacing. Convert it; for ISO text, write as.Date() around it."
        )
    numbers = data.evaluate_numeric(time, "time")
    if (
        is_invalid := (np.abs(numbers - np.round(numbers)) > 1e-6) | (np.abs(numbers) > 2**53)
    ).any():
        raise DataError(
            f"The time {time.name!r} must be in whole steps, or be dates, but holds "
            f"{format_first_rows(numbers, is_invalid, data.frame.index)}. Multiply it by the "
            "number of steps in a unit, as in round(12 * year), or use s() for a continuous time."
        )
    return np.round(numbers).astype(np.int64)
