"""The changes of variables between the three forms of a vector.

`z` is unbounded, and is what optimisers and samplers move. Working coefficients multiply the
standardised designs, and carry the priors. The coefficients of a fit multiply the raw designs.
"""

import functools
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
from scipy import linalg

from bayescount.arrays import Array
from bayescount.data.row_batch import RowBatch
from bayescount.density.layout import Layout
from bayescount.priors.blocks import PriorBlock, TermPriors
from bayescount.terms.base import Term


@dataclass(frozen=True, eq=False)
class Parameterization:
    """The priors of the terms of `layout`, which define the working coefficients and `z`."""

    layout: Layout
    priors: dict[str, TermPriors]  # by the name of the term

    @functools.cached_property
    def blocks(self) -> list[tuple[PriorBlock, Array]]:
        """Every block of priors, with its indices in the vector."""
        return [
            (block, columns.start + block.indices)
            for term, columns in self.layout.parameter_slices.items()
            for block in self.priors[term.name].blocks
        ]

    def tabulate_blocks(self, get_value: Callable[[PriorBlock], object]) -> Array:
        """Return an attribute of each parameter's block, as one array over the parameters."""
        values = [np.broadcast_to(np.asarray(get_value(x)), len(i)) for x, i in self.blocks]
        return np.concatenate(values)[np.argsort(np.concatenate([i for _, i in self.blocks]))]

    def unconstrain(self, working: Array, margin: float = 0.1) -> Array:
        """Convert working parameters to `z`, keeping `margin` units inside the priors' support."""
        z = np.empty((*working.shape[:-1], self.layout.parameter_count))
        for block, indices in self.blocks:
            z[..., indices] = block.unconstrain(block.to_values(working[..., indices]), margin)
        return z

    def compute_log_priors(self, working: Array) -> Array:
        """Compute the log prior of the values at working parameters; -inf outside its support."""
        total = np.zeros(working.shape[:-1])
        for block, indices in self.blocks:
            prior, values = block.distribution, block.to_values(working[..., indices])
            if prior.is_proper:
                is_inside = (prior.lower <= values) & (values <= prior.upper)
                total += np.where(is_inside, prior.log_density(values), -np.inf).sum(axis=-1)
        return total

    def from_working(self, working: Array) -> Array:
        """Convert working coefficients (..., size) to those of a fit."""
        return self._convert_terms(working, lambda x: x.from_working, lambda x: x.basis)

    def to_working(self, coefficients: Array) -> Array:
        """Invert `from_working`."""
        return self._convert_terms(coefficients, lambda x: x.to_working, lambda x: x.inverse_basis)

    def transform_rows(self, rows: RowBatch) -> RowBatch:
        """Return `rows` with the designs that working coefficients multiply."""
        matrices = {}
        for part, raw in rows.matrices.items():
            priors = self.priors[part]
            matrices[part] = raw @ priors.basis if priors.matrix is None else priors.matrix
        latent = {
            name: design._replace(values=self.priors[name].basis.T @ design.values)
            for name, design in rows.latent.items()
        }
        return replace(rows, matrices=matrices, latent=latent)

    def build_basis(self) -> Array:
        """Build the matrix of `from_working` on fixed coefficients, and 1 on other parameters."""
        bases = [self.priors[x.name].basis for x in self.layout.terms if x.summary_part != "group"]
        return linalg.block_diag(*bases, np.eye(len(self.layout.names.get("group", ()))))

    def compute_units(self) -> Array:
        """Compute the change in each of a fit's coefficients that moves its eta by about 1."""
        layout, block_units = self.layout, self.tabulate_blocks(lambda block: block.unit)
        units = np.ones(layout.size)
        units[: layout.parameter_count] = np.abs(self.build_basis()) @ block_units
        units[np.flatnonzero(layout.is_scalar)] = 1.0
        for term, effects in layout.effect_slices.items():
            sd_units = np.resize(block_units[layout.parameter_slices[term]], term.column_count)
            units[effects] = np.tile(abs(self.priors[term.name].basis) @ sd_units, term.level_count)
        return units

    def _convert_terms(
        self,
        vectors: Array,
        get_converter: Callable[[Term], Callable[[Array, TermPriors], Array]],
        get_basis: Callable[[TermPriors], Array],
    ) -> Array:
        result = np.empty(vectors.shape)
        for term, columns in self.layout.parameter_slices.items():
            convert = get_converter(term)
            result[..., columns] = convert(vectors[..., columns], self.priors[term.name])
        for term, columns in self.layout.effect_slices.items():
            effects = self.layout.get_effects(term, vectors) @ get_basis(self.priors[term.name]).T
            result[..., columns] = effects.reshape(*vectors.shape[:-1], -1)
        return result
