"""Products with the design of all of a factor's latent terms.

Each row has the same number of non-zero entries. A sparse entry, such as a group's, refers to an
effect that varies by row. A dense entry, such as a spline's, refers to the same effect in all rows.
`loadings` (entries, rows) holds their values: the sparse entries first, then the dense by part.
"""

import itertools

import numpy as np
from scipy import sparse

from bayescount.arrays import Array
from bayescount.arrays.blocks import build_slices
from bayescount.data.row_batch import RowBatch
from bayescount.density.layout import Layout


class LatentMatrix:
    """The structure of the matrix A, whose row for part p adds A_p v to that part's eta."""

    def __init__(self, layout: Layout, rows: RowBatch, parts: tuple[str, ...]) -> None:
        designs = {term: rows.latent[term.name] for term in layout.latent_terms}
        ranks = {
            term: (x.is_dense, x.is_dense and parts.index(x.part)) for term, x in designs.items()
        }
        self.designs = {term: designs[term] for term in sorted(designs, key=ranks.__getitem__)}
        self.entry_slices = build_slices(
            {t: x.values[..., :1].size for t, x in self.designs.items()}
        )
        entries = [(t, x, i) for t, x in self.designs.items() for i, _ in x.iter_entries()]
        self.size, self.entry_terms = layout.effect_count, [term for term, _, _ in entries]
        self.entry_parts = np.array([parts.index(design.part) for _, design, _ in entries])
        self._count = count = sum(not design.is_dense for _, design, _ in entries)
        indices = [x - layout.parameter_count for _, _, x in entries]
        self.sparse_indices = np.array(indices[:count], dtype=np.int64).reshape(
            count, rows.row_count
        )
        self._dense_indices = np.array(indices[count:], dtype=np.int64).ravel()
        self.used_parts = sorted(set(self.entry_parts.tolist()))
        dense_parts = self.entry_parts[count:].tolist()
        self._dense_slices = build_slices(
            {p: dense_parts.count(p) for p in sorted(set(dense_parts))}
        )

        # The entries of A' W A: sparse by sparse for each row, dense by dense, and then each sparse
        # entry's effects by the dense ones, in both triangles.
        blocks: list[tuple[Array, Array]] = [(self.sparse_indices[:, None], self.sparse_indices)]
        blocks.append((self._dense_indices[:, None], self._dense_indices))
        self._indicators = []
        for entry_indices in self.sparse_indices if dense_parts else ():
            effects, codes = np.unique(entry_indices, return_inverse=True)
            self._indicators.append(sparse.eye_array(len(effects), format="csc")[:, codes])
            blocks += [
                (effects[:, None], self._dense_indices),
                (self._dense_indices, effects[:, None]),
            ]
        pairs = [np.reshape(np.broadcast_arrays(*block), (2, -1)) for block in blocks]
        self.gram_indices, self._ends = np.hstack(pairs), np.cumsum([x.shape[1] for x in pairs])

    def gather_effects(self, vector: Array) -> Array:
        """Return the element of `vector` that each entry refers to: (entries, rows)."""
        result = np.empty((len(self.entry_parts), self.sparse_indices.shape[1]))
        result[: self._count] = vector[self.sparse_indices]
        result[self._count :] = vector[self._dense_indices, None]
        return result

    def multiply_vector(self, loadings: Array, vector: Array) -> dict[int, Array]:
        """Compute A_p `vector` for each part that has latent terms."""
        dense, values = loadings[self._count :], vector[self._dense_indices]
        shifts = {part: values[x] @ dense[x] for part, x in self._dense_slices.items()}
        for part, row, indices in zip(
            self.entry_parts, loadings, self.sparse_indices, strict=False
        ):
            shifts[part] = shifts.get(part, 0.0) + row * vector[indices]
        return shifts

    def multiply_transposed(self, loadings: Array, slopes: Array) -> Array:
        """Compute the sum of A_p' g_p, for g = `slopes` (parts, rows)."""
        products = loadings[: self._count] * slopes[self.entry_parts[: self._count]]
        result = 1.0 * np.bincount(self.sparse_indices.ravel(), products.ravel(), self.size)
        for part, entries in self._dense_slices.items():
            result[self._dense_indices[entries]] = loadings[self._count :][entries] @ slopes[part]
        return result

    def compute_gram(self, loadings: Array, weights: Array) -> Array:
        """Compute A' W A at `gram_indices`, for W = `weights` (parts, parts, rows)."""
        parts, (rows, dense) = self.entry_parts[: self._count], np.split(loadings, [self._count])
        square = np.empty((len(dense), len(dense)))
        for (p, a), (q, b) in itertools.combinations_with_replacement(
            self._dense_slices.items(), 2
        ):
            square[a, b] = (dense[a] * weights[p, q]) @ dense[b].T
            square[b, a] = square[a, b].T
        blocks = [weights[parts[:, None], parts] * rows[:, None] * rows, square]
        for part, row, indicator in zip(parts, rows, self._indicators, strict=False):
            weighted = [dense[x] * (weights[part, q] * row) for q, x in self._dense_slices.items()]
            blocks += [indicator @ np.vstack(weighted).T] * 2
        return np.concatenate([block.ravel() for block in blocks])

    def multiply_inverse(self, loadings: Array, inverse: Array) -> dict[int, Array]:
        """Compute S A_q' (entries, rows) for each part q, from S at `gram_indices`."""
        count, (rows, dense) = self._count, np.split(loadings, [self._count])
        sparse_block, square, *cross = np.split(inverse, self._ends[:-1])
        results = {part: np.zeros(loadings.shape) for part in self.used_parts}
        for part, x in self._dense_slices.items():
            results[part][count:] = square.reshape(len(dense), -1)[:, x] @ dense[x]
        for entry, part in enumerate(self.entry_parts[:count]):
            results[part][:count] += sparse_block.reshape(count, *rows.shape)[entry] * rows[entry]
            if cross:
                by_row = cross[2 * entry].reshape(-1, len(dense))[self._indicators[entry].indices].T
                results[part][count:] += by_row * rows[entry]
                for other, x in self._dense_slices.items():
                    results[other][entry] += np.einsum("ai,ai->i", by_row[x], dense[x])
        return results
