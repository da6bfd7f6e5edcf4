"""Splitting work into blocks that fit in a core's cache, and finding repeated rows."""

from collections.abc import Iterable

import numpy as np
import pandas as pd

from bayescount.arrays import Array

# The numbers that one block keeps in use: 1 MB. On arrays of this size, NumPy's overhead for a
# call is small beside the arithmetic.
BLOCK_CELL_COUNT = 2**17


def split_range(length: int, size: int) -> list[slice]:
    """Split `range(length)` into slices of at most `size` items, and at least 1."""
    size = max(size, 1)
    return [slice(start, min(start + size, length)) for start in range(0, length, size)]


def split_blocks(length: int, cells_per_item: float) -> list[slice]:
    """Split `range(length)` into blocks, for work that uses `cells_per_item` numbers an item."""
    return split_range(length, int(BLOCK_CELL_COUNT / max(cells_per_item, 1)))


def build_slices[K](lengths: dict[K, int], start: int = 0) -> dict[K, slice]:
    """Build consecutive slices of these `lengths`."""
    return {key: slice(start, start := start + length) for key, length in lengths.items()}


def find_unique_rows(columns: Iterable[Array], row_count: int) -> tuple[Array, Array]:
    """Return the index of one copy of each unique row, and the inverse indices, as `np.unique`.

    If a sample of many rows has no repeat, too few repeat to be worth finding, and all are kept.
    """
    if row_count > 50_000:
        columns = list(columns)
        sample = np.random.default_rng(0).choice(row_count, 4 * int(row_count**0.5), replace=False)
        if len(find_unique_rows((x[sample] for x in columns), len(sample))[0]) == len(sample):
            return np.arange(row_count), np.arange(row_count)
    inverse_indices, unique_count = np.zeros(row_count, dtype=np.int64), min(row_count, 1)
    for column in columns:
        if unique_count == row_count:
            break
        codes, values = pd.factorize(column, use_na_sentinel=False)
        inverse_indices, pairs = pd.factorize(inverse_indices * len(values) + codes)
        unique_count = len(pairs)
    unique_indices = np.empty(unique_count, dtype=np.int64)
    unique_indices[inverse_indices] = np.arange(row_count)
    return unique_indices, inverse_indices
