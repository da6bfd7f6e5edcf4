import numpy as np
import pytest

from bayescount.arrays.blocks import find_unique_rows, split_range


@pytest.mark.parametrize(
    ("length", "size", "expected"),
    [(5, 2, [[0, 1], [2, 3], [4]]), (2, 9, [[0, 1]]), (2, 0, [[0], [1]]), (0, 3, [])],
)
def test_slices_cover_the_range_in_order(length, size, expected):
    assert [list(range(s.start, s.stop)) for s in split_range(length, size)] == expected


@pytest.mark.parametrize("column_count", [1, 3, 80])
def test_distinct_agrees_with_numpy(column_count):
    matrix = np.tile(np.random.default_rng(1).integers(3, size=(100, column_count)), (2, 1))
    unique_indices, inverse_indices = find_unique_rows(matrix.T, len(matrix))
    assert len(unique_indices) == len(np.unique(matrix, axis=0))
    np.testing.assert_array_equal(matrix[unique_indices][inverse_indices], matrix)


def test_nans_are_equal_and_adjacent_floats_are_distinct():
    _, inverse_indices = find_unique_rows([np.array([np.nan, 1.0, np.nan, np.nextafter(1, 2)])], 4)
    assert inverse_indices.tolist() == [0, 1, 0, 2]


@pytest.mark.parametrize(("length", "count"), [(0, 0), (4, 1)])
def test_rows_without_columns_are_all_equal(length, count):
    unique_indices, inverse_indices = find_unique_rows([], length)
    assert (len(unique_indices), inverse_indices.tolist()) == (count, [0] * length)
