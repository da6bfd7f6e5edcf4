"""The parameters of the covariance of a group term's k columns, in two forms.

The working form is the k log standard deviations on the standardised design, then the partial
correlations, mapped to (0, 1). Independent beta priors on those make an LKJ prior (Lewandowski,
Kurowicka and Joe, 2009). Fits hold log standard deviations and the atanh of the correlations, on
the raw design.
"""

import itertools
from collections.abc import Sequence

import numpy as np

from bayescount.arrays import Array, Namespace, Tensor

type Triangle = list[list[Tensor]]  # the rows of a lower triangular matrix, up to the diagonal


def list_column_pairs(column_count: int) -> list[tuple[int, int]]:
    """List the (column, later column) of each correlation."""
    return list(itertools.combinations(range(column_count), 2))


def compute_square_root(xp: Namespace, x: Tensor) -> Tensor:
    """Compute the square root, from functions that every namespace has."""
    return xp.exp(0.5 * xp.log(x))


def compute_inner_product(left: Sequence[Tensor], right: Sequence[Tensor]) -> Tensor:
    """Sum the products of the pairs that both sequences have, of which there is at least one."""
    first, *others = (a * b for a, b in zip(left, right, strict=False))
    return sum(others, first)


def compute_cholesky_factor(xp: Namespace, working: Sequence[Tensor], size: int) -> Triangle:
    """Compute the Cholesky factor of the covariance, from the working parameters."""
    rows: Triangle = [[] for _ in range(size)]
    remainders = [xp.exp(log_sd) for log_sd in working[:size]]
    for (_, i), fraction in zip(list_column_pairs(size), working[size:], strict=True):
        rows[i].append(remainders[i] * (2 * fraction - 1))
        complement = compute_square_root(xp, 4 * fraction * (1 - fraction) + 1e-300)
        remainders[i] = remainders[i] * complement
    return [[*row, last] for row, last in zip(rows, remainders, strict=True)]


def compute_sds_and_correlations(xp: Namespace, factor: Triangle, basis: Array) -> list[Tensor]:
    """Describe the covariance R R', where R = `basis` times `factor`."""
    columns = [[row[j] for row in factor[j:]] for j in range(len(factor))]
    root = [[compute_inner_product(x, row[j:]) for j, x in enumerate(columns)] for row in basis]
    sds = [compute_square_root(xp, compute_inner_product(row, row)) for row in root]
    pairs = list_column_pairs(len(root))
    return [*sds, *(compute_inner_product(root[j], root[i]) / (sds[j] * sds[i]) for j, i in pairs)]


def compute_symmetric_root(parameters: Array, size: int) -> Array:
    """Compute a root (..., size, size) of the covariance from a fit's form. It may be singular."""
    correlation = np.broadcast_to(np.eye(size), (*parameters.shape[:-1], size, size)).copy()
    j, i = np.triu_indices(size, 1)
    correlation[..., j, i] = correlation[..., i, j] = np.tanh(parameters[..., size:])
    values, vectors = np.linalg.eigh(correlation)
    root = (vectors * np.sqrt(np.maximum(values, 0.0))[..., None, :]) @ vectors.mT
    return np.exp(parameters[..., :size, None]) * root


def compute_working_parameters(root: Array) -> Array:
    """Compute the working parameters of the covariance `root @ root.T`."""
    lower = np.linalg.qr(root.mT, mode="r").mT
    lower *= np.sign(np.diagonal(lower, axis1=-2, axis2=-1))[..., None, :]
    remainders = np.sqrt(np.cumsum(lower[..., ::-1] ** 2, axis=-1)[..., ::-1])
    j, i = np.triu_indices(root.shape[-1], 1)
    partial_correlations = lower[..., i, j] / remainders[..., i, j]
    return np.concatenate([np.log(remainders[..., 0]), (partial_correlations + 1) / 2], axis=-1)
