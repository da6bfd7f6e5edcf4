"""Rows of data as arrays: from coefficients to linear predictors, and derivatives back."""

import functools
from collections.abc import Callable, Collection, Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import NamedTuple, Self

import numpy as np
from scipy import sparse

from bayescount.arrays import Array, Tensor
from bayescount.arrays.blocks import find_unique_rows
from bayescount.arrays.compressed import CompressedMatrix
from bayescount.families import Predictors


class LatentDesign(NamedTuple):
    """A latent term's sparse design: a row adds `values * coefficients[indices]` to its `part`.

    Both arrays have shape (levels in a row, columns of the term, rows). If it `is_dense`, every row
    has the same levels, and the last axis of `indices` has length 1.
    """

    part: str
    indices: Array
    values: Array
    is_dense: bool = False

    def select_rows(self, select: Callable[[Array], Array]) -> "LatentDesign":
        """Return the design of the rows that `select` takes from the last axis of an array."""
        indices = self.indices if self.is_dense else select(self.indices)
        return self._replace(indices=indices, values=select(self.values))

    def get_dense_block(self) -> tuple[Array, Array]:
        """Return the indices (entries,) and the values (entries, rows) of a dense design."""
        return self.indices.ravel(), self.values.reshape(self.indices.size, self.values.shape[2])

    def iter_entries(self) -> Iterator[tuple[Array, Array]]:
        """Yield the indices and the values of each non-zero entry of a row, over all the rows."""
        for indices, values in zip(self.indices, self.values, strict=True):
            yield from zip(indices, values, strict=True)


@dataclass(frozen=True, eq=False)
class RowBatch:
    """Rows in memory. Rows to predict for have no `response`, `frequency` or `weight`."""

    row_count: int
    part_slices: dict[str, slice]  # of each part's fixed coefficients
    matrices: dict[str, Array]  # a part without one has a single value that all rows share
    offsets: dict[str, Array]
    trials: Array | None = None
    latent: dict[str, LatentDesign] = field(default_factory=dict)  # by the name of the term
    response: Tensor = None
    frequency: Tensor = None  # the number of observations that a row stands for
    weight: Tensor = None  # the factor on its log-likelihood: its frequency, unless reweighted
    compressed: dict[str, CompressedMatrix] = field(default_factory=dict)  # of some `matrices`

    def compress_matrices(self) -> Self:
        """Return the same rows, on which products are faster if a factor has many levels."""
        compressed = {part: CompressedMatrix.from_dense(x) for part, x in self.matrices.items()}
        return replace(self, compressed={part: x for part, x in compressed.items() if x})

    def select_rows(self, indices: Array | slice) -> Self:
        """Return the rows at `indices`."""

        def select_last_axis(array: Tensor) -> Tensor:
            if array is None:
                return None
            return array[..., indices] if isinstance(indices, slice) else array.take(indices, -1)

        return type(self)(
            len(range(self.row_count)[indices] if isinstance(indices, slice) else indices),
            self.part_slices,
            {part: matrix[indices] for part, matrix in self.matrices.items()},
            {part: offset[indices] for part, offset in self.offsets.items()},
            select_last_axis(self.trials),
            {name: x.select_rows(select_last_axis) for name, x in self.latent.items()},
            select_last_axis(self.response),
            select_last_axis(self.frequency),
            select_last_axis(self.weight),
            {part: matrix.select_rows(indices) for part, matrix in self.compressed.items()},
        )

    def drop_latent_terms(self, names: Collection[str]) -> Self:
        """Return the rows with the effects of these terms at 0."""
        return replace(self, latent={x: self.latent[x] for x in self.latent if x not in names})

    def iter_columns(self) -> Iterator[Array]:
        """Yield each column that the rows' distributions depend on."""
        for matrix in self.matrices.values():
            yield from matrix.T
        yield from self.offsets.values()
        for design in self.latent.values():
            for indices, values in design.iter_entries():
                yield from (values,) if design.is_dense else (indices, values)
        yield from () if self.trials is None else (self.trials,)

    def find_unique_rows(self) -> tuple[Array, Array]:
        """Return the indices of the rows that differ in a column or `response`, and the inverse."""
        columns = [*([] if self.response is None else [self.response]), *self.iter_columns()]
        return find_unique_rows(columns, self.row_count)

    def collapse_rows(self) -> tuple[Self, Array]:
        """Return the unique rows, each with the weight of all its copies, and inverse indices."""
        unique_indices, inverse_indices = self.find_unique_rows()
        if len(unique_indices) == self.row_count:
            return self, inverse_indices
        counts = self.frequency, self.weight
        frequency, weight = (x if x is None else np.bincount(inverse_indices, x) for x in counts)
        unique_rows = self.select_rows(unique_indices)
        return replace(unique_rows, frequency=frequency, weight=weight), inverse_indices

    def compute_predictors(self, coefficients: Array) -> Predictors:
        """Compute each part's eta: (rows,) for one vector, or (points, rows) for a stack."""
        eta = {}
        for part, columns in self.part_slices.items():
            eta[part] = coefficients[..., columns]
            if part in self.compressed:
                eta[part] = self.compressed[part].multiply_vectors(eta[part])
            elif part in self.matrices:
                eta[part] = eta[part] @ self.matrices[part].T
            if part in self.offsets:
                eta[part] += self.offsets[part]
        for design in self.latent.values():
            if design.is_dense:
                indices, values = design.get_dense_block()
                eta[design.part] += coefficients[..., indices] @ values
                continue
            for indices, values in design.iter_entries():
                eta[design.part] += coefficients.take(indices, axis=-1) * values
        return Predictors(**eta, trials=1.0 if self.trials is None else self.trials)

    def get_matrix(self, part: str) -> Array:
        """Return X, the derivative of a part's eta by its fixed coefficients."""
        return self.matrices[part] if part in self.matrices else np.ones((self.row_count, 1))

    def get_latent_matrix(self, part: str, size: int, has_dense: bool = True) -> sparse.csc_array:
        """Return Z', the derivative of a part's eta by the effects, with shape (size, rows)."""
        if (key := (part, size, has_dense)) not in self._latent_matrices:
            designs = [
                x for x in self.latent.values() if x.part == part and has_dense >= x.is_dense
            ]
            entries = [np.broadcast_arrays(*y) for x in designs for y in x.iter_entries()]
            indices, values = (np.column_stack(x).ravel() for x in zip(*entries, strict=True))
            arrays = values, indices, len(entries) * np.arange(self.row_count + 1)
            self._latent_matrices[key] = sparse.csc_array(arrays, (size, self.row_count))
        return self._latent_matrices[key]

    def compute_gradient(self, slopes: Mapping[str, Array], size: int) -> Array:
        """Convert derivatives by each part's eta (..., rows) to those by `size` coefficients."""
        gradient = np.zeros((*next(iter(slopes.values())).shape[:-1], size))
        for part, slope in slopes.items():
            gradient[..., self.part_slices[part]] = self._multiply_matrix(slope, part)
            designs = [design for design in self.latent.values() if design.part == part]
            for indices, values in (x.get_dense_block() for x in designs if x.is_dense):
                gradient[..., indices] = slope @ values.T
            if not all(design.is_dense for design in designs):
                gradient += (self.get_latent_matrix(part, size, has_dense=False) @ slope.T).T
        return gradient

    def compute_hessian(self, curvatures: Mapping[tuple[str, str], Array], size: int) -> Array:
        """Assemble X_a' diag(curvatures[a, b]) X_b, from one entry for each pair of parts."""
        hessian = np.zeros((size, size))
        for pair, curvature in curvatures.items():
            a, b = sorted(pair, key=self.compressed.__contains__)
            if a == b and a in self.compressed:
                block = self.compressed[a].compute_gram(curvature)
            else:
                block = self._multiply_matrix(self.get_matrix(a).T * curvature, b)
            hessian[self.part_slices[b], self.part_slices[a]] = block.T
            hessian[self.part_slices[a], self.part_slices[b]] = block
        return hessian

    def _multiply_matrix(self, left: Array, part: str) -> Array:
        if part in self.compressed:
            return self.compressed[part].multiply_transposed(left)
        return left @ self.matrices[part] if part in self.matrices else left.sum(-1, keepdims=True)

    @functools.cached_property
    def _latent_matrices(self) -> dict[tuple[str, int, bool], sparse.csc_array]:
        return {}
