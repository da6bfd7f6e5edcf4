import numpy as np
import pytest

from bayescount.arrays.linear_algebra import compute_null_space, find_affected_elements

A, B, C = np.random.default_rng(1).normal(size=(3, 40))


@pytest.mark.parametrize(
    ("columns", "dimension", "aliased"),
    [
        ([A, 1e9 * B, 1e-9 * C], 0, [False, False, False]),
        ([A, B, A + 1e-3 * C], 0, [False, False, False]),
        ([A, B, C, A - 2 * C], 1, [True, False, True, True]),
        ([A, 0 * B], 1, [False, True]),
        ([A, A, B, -B, C], 2, [True, True, True, True, False]),
    ],
)
def test_null_space_identifies_aliased_columns(columns, dimension, aliased):
    matrix = np.column_stack(columns)
    directions = compute_null_space(matrix)
    assert directions.shape == (len(columns), dimension)
    np.testing.assert_allclose(matrix @ directions, 0, atol=1e-12)
    assert find_affected_elements(directions, np.eye(len(columns))).tolist() == aliased


def test_combination_orthogonal_to_direction_is_not_flagged():
    direction, sum_and_difference = np.array([[1.0], [-1.0]]), np.array([[1.0, 1.0], [1.0, -1.0]])
    assert find_affected_elements(direction, sum_and_difference).tolist() == [False, True]
