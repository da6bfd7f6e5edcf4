"""The weighted sum over rows of the log-likelihood, and of its derivatives."""

import functools
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from bayescount.arrays import Array, Namespace, Tensor, numeric
from bayescount.arrays.blocks import split_blocks
from bayescount.arrays.jet import Jet
from bayescount.arrays.newton import Expansion
from bayescount.data.row_batch import RowBatch
from bayescount.data.row_source import RowSource, add_tuples
from bayescount.families import Family, Predictors

_TEMPORARY_COUNT = 4  # the arrays in use at once while a log-pmf is evaluated
_MAX_STACK_SIZE = 32  # points in a block; with more, each would have too few rows


class RowDerivatives(NamedTuple):
    """Each row's log-likelihood and its derivatives by the linear predictors of some parts."""

    values: Array  # (rows,)
    slopes: Array  # (parts, rows)
    information: Array  # (parts, parts, rows): the negative second derivatives

    @classmethod
    def from_jet(cls, jet: Jet, parts: tuple[str, ...]) -> "RowDerivatives":
        """Arrange a Jet of order 2 by `parts`."""
        slopes = np.zeros((len(parts), *jet.value.shape))
        information = np.zeros((len(parts), *slopes.shape))
        for part, slope in jet.first.items():
            slopes[parts.index(part)] = slope
        for pair, curvature in (jet.second or {}).items():
            a, b = map(parts.index, pair)
            information[a, b] = information[b, a] = -curvature
        return cls(jet.value, slopes, information)


@dataclass(frozen=True, eq=False)
class Summand:
    """sum_i weight_i function(y_i, eta_i), for some terms of the log-pmf."""

    function: Callable[[Namespace, Tensor, Predictors], Tensor]
    rows: RowBatch

    @functools.cached_property
    def source(self) -> RowSource:
        """Its rows, for loops over them."""
        return RowSource(self.rows)

    def select_rows(self, indices: Array) -> "Summand":
        """Return the sum over the rows at `indices`."""
        return Summand(self.function, self.rows.select_rows(indices))

    def evaluate_rows(self, rows: RowBatch, coefficients: Array, order: int = 0) -> Tensor:
        """Evaluate each row's term: an array, or a Jet of `order` if it depends on a predictor."""
        eta = rows.compute_predictors(coefficients)
        return self.function(numeric, rows.response, build_jets(eta, order) if order else eta)

    def compute_values(self, points: Array) -> Array:
        """Compute the sum at each of `points` (points, size)."""
        totals = np.zeros(len(points))
        for rows in self.source.iter_batches(_TEMPORARY_COUNT * min(len(points), _MAX_STACK_SIZE)):
            for block in split_blocks(len(points), _TEMPORARY_COUNT * rows.row_count):
                totals[block] += self.evaluate_rows(rows, points[block]) @ rows.weight
        return totals

    def compute_derivatives(self, coefficients: Array, order: int) -> tuple[Tensor, ...]:
        """Compute the sum and its derivatives, which are 0 where they vanish or exceed `order`."""
        size = coefficients.shape[-1]

        def expand_batch(rows: RowBatch) -> tuple[Tensor, ...]:
            jet = self.evaluate_rows(rows, coefficients, order)
            if not isinstance(jet, Jet):
                return jet @ rows.weight, 0.0, 0.0
            slopes = {part: slope * rows.weight for part, slope in jet.first.items()}
            curvatures = {pair: x * rows.weight for pair, x in (jet.second or {}).items()}
            hessian = rows.compute_hessian(curvatures, size) if curvatures else 0.0
            return jet.value @ rows.weight, rows.compute_gradient(slopes, size), hessian

        return self.source.map_reduce(expand_batch, coefficients.size // max(size, 1) or 1)


class SummandTotal:
    """The sum of some summands, as a function of the coefficients."""

    def __init__(self, summands: list[Summand]) -> None:
        self.summands = [summand for summand in summands if summand.rows.row_count]
        self.cost = max(sum(x.rows.row_count for x in summands), 1)  # rows in one evaluation

    def compute_values(self, points: Array) -> Array:
        """Compute the sum at each of `points` (points, size)."""
        return sum((x.compute_values(points) for x in self.summands), np.zeros(len(points)))

    def compute_derivatives(self, coefficients: Array, order: int = 2) -> Expansion:
        """Compute the sum and its derivatives. Order 1 takes a stack of points too."""
        size = coefficients.shape[-1] if order == 2 else 0
        zero = 0.0, np.zeros(coefficients.shape), np.zeros((size, size))
        expansions = (summand.compute_derivatives(coefficients, order) for summand in self.summands)
        return Expansion(*add_tuples([zero, *expansions]))


class Likelihood(SummandTotal):
    """The log-likelihood, as the family's `log_kernel` plus its `log_free`, each on unique rows.

    `free` holds the costly gamma functions. It depends on few columns, so it has few unique rows.
    `kernels` is `kernel`, split into the positive counts and the zeros if there is a zero part.
    """

    def __init__(self, family: Family, rows: RowBatch, collapses_rows: bool = True) -> None:
        def merge_repeats(rows: RowBatch) -> RowBatch:
            return rows.collapse_rows()[0] if collapses_rows else rows

        self.family = family
        # With effects in the dispersion part, no term of the log-pmf is free of the effects.
        is_split = all(design.part != "dispersion" for design in rows.latent.values())
        function = family.log_kernel if is_split else family.logpmf
        self.kernel = Summand(function, merge_repeats(rows).compress_matrices())
        free_rows = merge_repeats(_drop_main_parts(self.kernel.rows))
        self.free = SummandTotal([Summand(family.log_free, free_rows)] if is_split else [])
        self.kernels = [self.kernel]
        if "zero" in family.parts:  # only zeros, or only positive counts, take one branch of it
            is_zero = self.kernel.rows.response == 0
            masks = filter(np.any, (~is_zero, is_zero))
            self.kernels = [self.kernel.select_rows(np.flatnonzero(mask)) for mask in masks]
        super().__init__([*self.kernels, *self.free.summands])

    def compute_kernels(self, points: Array) -> Array:
        """Compute the unweighted kernel (points, rows) of the rows of each of `kernels` in turn."""
        cell_count = _TEMPORARY_COUNT * len(points)
        batches = (rows for x in self.kernels for rows in x.source.iter_batches(cell_count))
        return np.hstack([self.kernel.evaluate_rows(rows, points) for rows in batches])

    def compute_expected_information(self, coefficients: Array) -> Array:
        """Compute a GLM's expected information on its main part, with 0 for theta."""

        def assemble_batch(rows: RowBatch) -> tuple[Array]:
            eta = rows.compute_predictors(coefficients)
            weights = self.family.compute_expected_information(eta)
            return (
                rows.compute_hessian({("main", "main"): weights * rows.weight}, len(coefficients)),
            )

        return self.kernel.source.map_reduce(assemble_batch)[0]


def build_jets(eta: Predictors, order: int) -> Predictors:
    """Make each linear predictor an input to differentiate by, under the name of its part."""
    main, zero, dispersion = (
        None if value is None else Jet.create_variable(part, value, order)
        for part, value in zip(eta._fields[:3], eta, strict=False)
    )
    return Predictors(main, zero, dispersion, eta.trials)


def _drop_main_parts(rows: RowBatch) -> RowBatch:
    """Keep what `log_free` depends on: the response, the trials and the dispersion part."""
    fields: dict[str, Any] = {
        name: {part: x for part, x in getattr(rows, name).items() if part == "dispersion"}
        for name in ("part_slices", "matrices", "offsets", "compressed")
    }
    return replace(rows, **fields, latent={})
