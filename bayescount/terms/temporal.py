"""Effects of time: `ar1(t, by=g)` and `rw(t, order=1, by=g)`.

Each series has a level for every step from its first time to its last, observed or not. A time
outside that range is a new level, which follows from its neighbours by the same process.
"""

import functools
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd
from scipy import sparse

from bayescount.arrays import Array, Namespace, Tensor
from bayescount.errors import DataError, DataWarning, FormulaError, emit_warning
from bayescount.formula.columns import format_first_rows
from bayescount.formula.design import is_factor
from bayescount.formula.evaluation import Evaluator
from bayescount.formula.parsing import CallSyntax, Side
from bayescount.terms import intrinsic
from bayescount.terms.base import CORRELATION, POSITIVE, ParameterSpec
from bayescount.terms.latent import LatentTerm, NewLevels, TermDesign, register_term
from bayescount.terms.time_grid import TimeGrid

_FREE_STEP_COUNT, _MAX_STEPS_PER_ROW = 20_000, 100
_MIN_ADJACENT_FRACTION = 0.1  # of consecutive observed times that are one step apart
_MAX_SECOND_ORDER_LENGTH = 2000  # the condition number of its precision grows as length^4


@dataclass(frozen=True, eq=False)
class TimeTerm(LatentTerm):
    """Series i has `lengths[i]` levels, from step `starts[i]` of the `grid`."""

    grid: TimeGrid
    series_labels: list[str]  # empty without `by=`
    starts: Array
    lengths: Array

    @classmethod
    def _learn_series(cls, part: str, syntax: CallSyntax, data: Evaluator) -> list[Any]:
        """Return the fields of this class."""
        (time,), by = syntax.arguments, syntax.get_expression("by")
        grid, levels = TimeGrid.learn(time, data), data.read_levels(by) if by else None
        series = np.zeros(len(data.frame), np.int64) if levels is None else levels.codes
        starts, stops = _find_ranges(grid.read_steps(time, data), series)
        lengths, names = stops - starts + 1, [] if levels is None else list(levels.categories)
        if lengths.max() < 2:
            raise DataError(
                f"{syntax.name} needs a series of two or more times, but each has one value of "
                f"{time.name!r}. Remove it."
            )
        _check_step_count(syntax, lengths, len(series))
        labels = grid.format_steps(np.repeat(starts, lengths) + _number_within(lengths))
        if names:
            labels = [
                f"{name}:{label}"
                for name, label in zip(np.repeat(names, lengths), labels, strict=True)
            ]
        return [part, syntax, labels, grid, names, starts, lengths]

    @property
    def order(self) -> int:
        """The number of earlier steps that a step depends on."""
        return 1

    def build_design(self, data: Evaluator, level_policy: str) -> TermDesign:
        """A new series begins at its earliest time in these rows, and has no fitted levels."""
        time, values = self.syntax.arguments[0], np.ones((1, 1, len(data.frame)))
        steps, series = self.grid.read_steps(time, data), self._read_series(data, level_policy)
        first, last = _find_ranges(steps, series, max(series.max() + 1, len(self.starts)))
        starts = np.r_[self.starts, first[len(self.starts) :]]
        lengths = np.pad(self.lengths, (0, len(starts) - len(self.starts)))
        offsets, positions = np.cumsum(lengths) - lengths, steps - starts[series]
        is_before, is_after = positions < 0, positions >= lengths[series]
        if not (is_new := is_before | is_after).any():
            return TermDesign((offsets[series] + positions)[None], values)
        if level_policy == "known":
            rows = format_first_rows(np.asarray(data.read_levels(time)), is_new, data.frame.index)
            raise DataError(
                f"{time.name!r} has a time outside the series of {self.syntax.name}: {rows}. Only "
                "predict, predict_pmf and simulate forecast."
            )
        # Each series has two extensions: backwards from its first level, and on from its last.
        counts = np.maximum(np.r_[starts - first, last - starts - lengths + 1], 0)
        _check_step_count(self.syntax, counts, len(steps))
        firsts, depths = self.level_count + np.cumsum(counts) - counts, _number_within(counts)
        extensions = np.repeat(np.arange(len(counts)), counts)[:, None]
        ends, directions = np.r_[offsets, offsets + lengths - 1], np.repeat([-1, 1], len(lengths))
        lags = depths[:, None] - np.arange(1, self.order + 1)  # below 0 for a fitted level
        parents = np.where(
            lags >= 0,
            firsts[extensions] + lags,
            ends[extensions] + directions[extensions] * (lags + 1),
        )
        parents[lags < -np.tile(lengths, 2)[extensions]] = -1
        distances = np.where(is_before, -positions - 1, positions - lengths[series])
        levels = np.where(
            is_new,
            firsts[series + len(lengths) * is_after] + distances,
            offsets[series] + positions,
        )
        return TermDesign(levels[None], values, NewLevels(parents, depths))

    def describe_levels(self) -> str:
        series = f", in {len(self.lengths):,} series" * bool(self.series_labels)
        return f"{self.level_count:,} steps of {self.grid.describe_step()}{series}"

    def collect_notes(self, data: Evaluator) -> list[str]:
        """Warn of times that are probably not on the steps that the user has in mind."""
        time, levels = self.syntax.arguments[0], np.unique(self.build_design(data, "known").levels)
        if self.grid.unit == "number" and _is_calendar_code(data.evaluate_numeric(time, "time")):
            return [
                f"{time.name!r} looks like calendar codes, such as 202312 and 202401, which "
                f"{self.syntax.name} takes to be 89 steps apart. Convert it to dates."
            ]
        gaps = np.diff(levels)[_number_within(self.lengths)[levels[1:]] > 0]
        if np.mean(gaps == 1) >= _MIN_ADJACENT_FRACTION:
            return []
        return [
            f"A step of {self.syntax.name} is {self.grid.describe_step()}, but the times in "
            f"{time.name!r} are typically {np.median(gaps):g} steps apart. Its parameters and "
            "their priors are for one step. Divide the numbers by their spacing, or round the "
            "dates to it, as with .dt.to_period('M')."
        ]

    def _read_series(self, data: Evaluator, level_policy: str) -> Array:
        if (by := self.syntax.get_expression("by")) is None:
            return np.zeros(len(data.frame), np.int64)
        levels = data.read_levels(by)
        codes = pd.Index(self.series_labels).get_indexer(levels.categories)
        if (is_unseen := codes < 0).any():
            rows = format_first_rows(levels, is_unseen[levels.codes], data.frame.index)
            message = f"{by.name!r} has a series that {self.syntax.name} was not fitted to: {rows}."
            self._report_new_series(message, level_policy)
            codes[is_unseen] = len(self.series_labels) + np.arange(is_unseen.sum())
        return codes[levels.codes]

    def _report_new_series(self, message: str, level_policy: str) -> None:
        if level_policy == "known":
            raise DataError(f"{message} Only predict, predict_pmf and simulate take new series.")
        emit_warning(
            f"{message} It is taken to be a new series. If it is not, check its spelling.",
            DataWarning,
        )

    def _build_differences(self, order: int) -> sparse.csr_array:
        """The differences of this `order` within each series: (differences, levels)."""
        differences = sparse.eye_array(self.level_count, format="csr")
        for _ in range(order):
            differences = differences[1:] - differences[:-1]
        return differences[np.flatnonzero(_number_within(self.lengths)[order:] >= order)]


@register_term("ar1", takes_labels=True)
@dataclass(frozen=True, eq=False)
class Ar1Term(TimeTerm):
    """v_t = rho v_(t-1) + sqrt(1 - rho^2) e_t, which is stationary with variance 1."""

    @classmethod
    def learn(cls, part: str, syntax: CallSyntax, data: Evaluator) -> list[Self]:
        syntax.check_arguments(1, ("by",))
        return [cls(*cls._learn_series(part, syntax, data))]

    def get_parameter_specs(self) -> list[ParameterSpec]:
        return [
            ParameterSpec(self.format_name(f"sd({self.label})"), POSITIVE),
            ParameterSpec(self.format_name(f"rho({self.label})"), CORRELATION, start=0.5),
        ]

    def build_precision(self) -> list[sparse.sparray]:
        """Q = (I + rho^2 (N - I) - rho A) / (1 - rho^2), for adjacency A and neighbour counts N."""
        laplacian = (differences := self._build_differences(1)).T @ differences
        counts = sparse.diags_array(laplacian.diagonal())
        identity = sparse.eye_array(self.level_count)
        return [identity, counts - identity, counts - laplacian]

    def compute_precision_weights(self, xp: Namespace, working: Sequence[Tensor]) -> list[Tensor]:
        rho = working[1]
        precision = 1 / ((1 - rho) * (1 + rho))
        return [precision, rho * rho * precision, -rho * precision]

    def compute_log_determinant(self, xp: Namespace, working: Sequence[Tensor]) -> Tensor:
        return (len(self.lengths) - self.level_count) * xp.log((1 - working[1]) * (1 + working[1]))

    def compute_transition(self, parameters: Array, new: NewLevels) -> tuple[Array, Array]:
        weights = np.tanh(parameters[:, 1, None, None]) * (new.parents >= 0)
        return weights, np.sqrt(np.maximum(1 - weights[..., 0] ** 2, 1e-12))


@register_term("rw", takes_labels=True)
@dataclass(frozen=True, eq=False)
class RandomWalkTerm(TimeTerm):
    """The differences of some order are independent, with precision `_scale`.

    Each series sums to 0. At order 2 its linear trend is a fixed column, and is 0 here. The scale
    makes the geometric mean of the levels' variances 1 (Sorbye and Rue, 2014).
    """

    @classmethod
    def learn(cls, part: str, syntax: CallSyntax, data: Evaluator) -> list[Self]:
        term = cls(*cls._learn_series(part, syntax, data))
        if term.lengths.min() <= term.order:
            name = f" {term.series_labels[term.lengths.argmin()]!r}" if term.series_labels else ""
            raise DataError(
                f"{syntax.name} needs {term.order + 1} or more steps in each series, but the "
                f"series{name} has {term.lengths.min()}. Remove it, or use ar1()."
            )
        if term.order == 2 and term.lengths.max() > _MAX_SECOND_ORDER_LENGTH:
            raise DataError(
                f"{syntax.name} has a series of {term.lengths.max():,} steps; at order=2 the limit "
                f"is {_MAX_SECOND_ORDER_LENGTH:,}, beyond which floats lose its precision. Use "
                f"longer steps, or s({syntax.arguments[0].source}, k=50)."
            )
        return [term]

    @classmethod
    def add_fixed_terms(cls, syntax: CallSyntax, side: Side, data: Evaluator) -> Side:
        syntax.check_arguments(1, ("order", "by"))
        if (order := dict(syntax.options).get("order", 1)) not in (1, 2):
            raise FormulaError(f"In {syntax.name}, order= must be 1 or 2.")
        if order == 1:
            return side
        trend, by = syntax.arguments[0].wrap_in("center"), syntax.get_expression("by")
        if by and not is_factor(data.evaluate_expression(by)):
            by = by.wrap_in("C")
        if frozenset(filter(None, (by, *syntax.arguments))) in map(frozenset, side.terms):
            return side
        return side.add_implied_terms([(by, trend) if by else (trend,)], is_hidden=False)

    @property
    def order(self) -> int:
        return int(dict(self.syntax.options).get("order", 1))

    def get_parameter_specs(self) -> list[ParameterSpec]:
        return [ParameterSpec(self.format_name(f"sd({self.label})"), POSITIVE)]

    def build_precision(self) -> list[sparse.sparray]:
        differences = self._build_differences(self.order)
        return [intrinsic.add_ridge(self._scale * (differences.T @ differences))]

    def build_constraints(self) -> Array:
        series = np.repeat(np.arange(len(self.lengths)), self.lengths)
        trend = _number_within(self.lengths) if self.order == 2 else None
        return intrinsic.build_constraints(series, self.syntax.name, trend)

    def compute_log_determinant(self, xp: Namespace, working: Sequence[Tensor]) -> Tensor:
        return self._log_determinant

    def compute_transition(self, parameters: Array, new: NewLevels) -> tuple[Array, Array]:
        weights = np.broadcast_to([[1.0], [2.0, -1.0]][self.order - 1], (1, *new.parents.shape))
        return weights, np.full(weights.shape[:2], self._scale**-0.5)

    def _report_new_series(self, message: str, level_policy: str) -> None:
        raise DataError(f"{message} A random walk has no distribution for a new series; ar1() has.")

    @functools.cached_property
    def _scale(self) -> float:
        log_total = 0.0
        for length, count in zip(*np.unique(self.lengths, return_counts=True), strict=True):
            log_total += count * np.log(_compute_walk_variances(int(length), self.order)).sum()
        return float(np.exp(log_total / self.level_count))

    @functools.cached_property
    def _log_determinant(self) -> float:
        cholesky = intrinsic.factorize_precision(self.precision_matrices[0], self.constraints)
        return cholesky.compute_log_determinant()


def _compute_walk_variances(length: int, order: int) -> Array:
    """The variances of P K e, where K sums increments `order` times and P removes polynomials.

    With the orthonormal polynomials U, they are diag(K K') - 2 diag(U U' K K') + diag(U U' K K' U
    U').
    """
    polynomials = np.linalg.qr(np.vander(np.linspace(-1, 1, length), order)).Q
    products, path = polynomials[::-1], np.ones(length)
    for _ in range(order):
        products = np.cumsum(products, axis=0)
    products = products[::-1]
    for _ in range(order):
        products = np.cumsum(products, axis=0)
    path = path if order == 1 else np.cumsum(path)
    projected = polynomials @ (polynomials.T @ products)
    return np.cumsum(path**2) + np.vecdot(polynomials, projected - 2 * products)


def _is_calendar_code(times: Array) -> bool:
    """Whether `times` look like YYYYMM, YYYYWW or YYYYMMDD, and span more than one prefix."""
    prefixes, suffixes = np.divmod(times, 100)
    has_year = ((prefixes >= 1800) & (prefixes < 2200)) | (
        (prefixes >= 180000) & (prefixes < 220000)
    )
    return bool(np.ptp(prefixes) and (has_year & (suffixes >= 1) & (suffixes <= 53)).all())


def _find_ranges(steps: Array, series: Array, count: int = 0) -> tuple[Array, Array]:
    """The first and the last step of each series. One without rows has an empty range."""
    count = max(count, int(series.max()) + 1)
    first, last = np.full(count, 2**60), np.full(count, -(2**60))
    np.minimum.at(first, series, steps)
    np.maximum.at(last, series, steps)
    return first, last


def _number_within(lengths: Array) -> Array:
    """Count from 0 within consecutive runs of these `lengths`."""
    return np.arange(lengths.sum()) - np.repeat(np.cumsum(lengths) - lengths, lengths)


def _check_step_count(syntax: CallSyntax, lengths: Array, row_count: int) -> None:
    if (count := lengths.sum(dtype=float)) > (
        limit := _FREE_STEP_COUNT + _MAX_STEPS_PER_ROW * row_count
    ):
        raise DataError(
            f"{syntax.name} would need {count:,.0f} steps for {row_count:,} rows, since an absent "
            f"time counts as a step; the limit is {limit:,}. Check {syntax.arguments[0].name!r} "
            "for a wrong value, or round it to longer steps."
        )
