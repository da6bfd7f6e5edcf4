"""The loops over rows. They work in batches, so that no array of all draws by all rows exists."""

import functools
import itertools
import operator
from collections.abc import Callable, Generator, Iterable, Iterator
from typing import Any

import numpy as np

from bayescount.arrays import Array
from bayescount.arrays.blocks import split_blocks
from bayescount.arrays.threads import map_in_threads
from bayescount.data.row_batch import RowBatch
from bayescount.progress import start_stage

MIN_THREADED_CELLS = 2**16  # rows times points, from which a sum gains from threads
_DERIVATIVE_CELLS = 16  # the numbers in use for each row while it is differentiated
_PARTITIONS_PER_TASK = 4


class RowSource:
    """Rows that are visited in batches. This source holds them in memory."""

    def __init__(self, rows: RowBatch) -> None:
        self._rows, self.row_count = rows, rows.row_count

    def select_rows(self, indices: Array | slice) -> "RowSource":
        """Return the source of the rows at `indices`."""
        return RowSource(self._rows.select_rows(indices))

    def iter_batches(self, cells_per_row: float) -> Iterator[RowBatch]:
        """Yield the rows in order, for work that uses `cells_per_row` numbers for each."""
        blocks = split_blocks(self.row_count, cells_per_row)
        return iter([self._rows]) if len(blocks) == 1 else map(self._rows.select_rows, blocks)

    def map_batches[T](
        self, function: Callable[[RowBatch], T], cells_per_row: float, description: str
    ) -> Generator[T]:
        """Apply `function` to each batch, on all cores. `description` labels the progress line."""

        def apply_function(block: slice) -> T:
            return function(self._rows.select_rows(block))

        return map_blocks(apply_function, self.row_count, cells_per_row, description)

    def map_unique_rows(
        self, function: Callable[[RowBatch], Array], cells_per_row: float, description: str
    ) -> Array:
        """Compute an array (..., rows) by batches, in which a repeated row is evaluated once."""
        unique_rows, inverse_indices = self._rows.collapse_rows()
        results = RowSource(unique_rows).map_batches(function, cells_per_row, description)
        return np.concatenate(list(results), axis=-1)[..., inverse_indices]

    def map_reduce(
        self, function: Callable[[RowBatch], tuple[Any, ...]], point_count: int = 1
    ) -> tuple[Any, ...]:
        """Sum the arrays that `function` returns for each partition, at `point_count` points.

        The partitions are the same in every call, so they keep what they cache.
        """

        def reduce_partitions(partitions: Iterable[RowBatch]) -> tuple[Any, ...]:
            return add_tuples(map(function, partitions))

        if len(self._partitions) == 1 or self.row_count * point_count < MIN_THREADED_CELLS:
            return reduce_partitions(self._partitions)
        tasks = itertools.batched(self._partitions, max(_PARTITIONS_PER_TASK // point_count, 1))
        return add_tuples(map_in_threads(reduce_partitions, tasks))

    @functools.cached_property
    def _partitions(self) -> list[RowBatch]:
        return list(self.iter_batches(_DERIVATIVE_CELLS))


def add_tuples(tuples: Iterable[tuple[Any, ...]]) -> tuple[Any, ...]:
    """Add one or more tuples, element by element."""
    return functools.reduce(lambda left, right: tuple(map(operator.add, left, right)), tuples)


def map_blocks[T](
    function: Callable[[slice], T], length: int, cells_per_item: float, description: str
) -> Generator[T]:
    """Apply `function` to each block of `range(length)`, on all cores, and report progress."""
    advance, blocks = start_stage(description, total=length), split_blocks(length, cells_per_item)
    for block, result in zip(blocks, map_in_threads(function, blocks), strict=True):
        advance(block.stop - block.start)
        yield result
