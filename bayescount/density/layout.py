"""The order of a vector of coefficients: the terms' parameters, then the latent terms' effects."""

from collections.abc import Iterable

import numpy as np
import pandas as pd
from scipy import linalg, sparse

from bayescount.arrays import Array
from bayescount.arrays.blocks import build_slices
from bayescount.data.row_batch import RowBatch
from bayescount.terms.base import Domain, Term
from bayescount.terms.group import GroupTerm
from bayescount.terms.latent import LatentTerm


class Layout:
    """The slices of `terms`, among which the latent ones come last. Effects lie level by level."""

    def __init__(self, terms: Iterable[Term]) -> None:
        specs = {term: term.get_parameter_specs() for term in terms}
        self.terms = tuple(specs)
        self.latent_terms = tuple(x for x in specs if isinstance(x, LatentTerm))
        self.group_terms = tuple(x for x in specs if isinstance(x, GroupTerm))
        self.parameter_count = sum(map(len, specs.values()))
        self.parameter_slices = build_slices({term: len(x) for term, x in specs.items()})
        effect_counts = {x: x.level_count * x.column_count for x in self.latent_terms}
        self.effect_slices = build_slices(effect_counts, start=self.parameter_count)
        self.effect_count = sum(effect_counts.values())
        self.size = self.parameter_count + self.effect_count

        self.names: dict[str, list[str]] = {}  # of the parameters in each part of the summary
        self.domain_indices: dict[Domain, list[int]] = {}
        self.is_scalar = np.zeros(self.parameter_count, dtype=bool)  # multiplies no column
        self.is_shown = np.array([not x.is_hidden for y in specs.values() for x in y], dtype=bool)
        for term, term_specs in specs.items():
            self.names.setdefault(term.summary_part, []).extend(x.name for x in term_specs)
            for index, spec in enumerate(term_specs, start=self.parameter_slices[term].start):
                if spec.domain:
                    self.domain_indices.setdefault(spec.domain, []).append(index)
                    self.is_scalar[index] = True
        self.part_slices = build_slices({part: len(x) for part, x in self.names.items()})

    def get_effects(self, term: LatentTerm, coefficients: Array) -> Array:
        """Return a term's effects among `coefficients` (..., size), as (..., levels, columns)."""
        shape = (*coefficients.shape[:-1], term.level_count, term.column_count)
        return coefficients[..., self.effect_slices[term]].reshape(shape)

    def get_levels(self, term: LatentTerm, effect_indices: Array) -> Array:
        """Return the level of each of these effects of `term`."""
        return (effect_indices - self.effect_slices[term].start) // term.column_count

    def build_membership(self, term: LatentTerm, batches: Iterable[RowBatch]) -> sparse.csr_array:
        """Build the matrix (levels, rows) of the weight of each row in its level of a group."""
        pairs = ((rows.latent[term.name].indices[0, 0], rows.weight) for rows in batches)
        indices, weights = map(np.concatenate, zip(*pairs, strict=True))
        coordinates = self.get_levels(term, indices), np.arange(len(indices))
        return sparse.csr_array((weights, coordinates), (term.level_count, len(indices)))

    def build_constraints(self) -> Array:
        """Build the latent terms' constraints on all the effects: (constraints, effects)."""
        blocks = (np.kron(x.constraints, np.eye(x.column_count)) for x in self.latent_terms)
        return linalg.block_diag(*blocks)

    def find_indices(self, subset: "Layout") -> Array:
        """Find the index here of each coefficient in the layout of some of the terms."""
        slices = [self.parameter_slices[term] for term in subset.terms]
        return np.r_[*slices, *(self.effect_slices[term] for term in subset.latent_terms)]

    def to_summary_scale(self, coefficients: Array) -> Array:
        """Return the parameters among `coefficients`, with the links of their domains inverted."""
        values = coefficients[..., : self.parameter_count].copy()
        for domain, indices in self.domain_indices.items():
            values[..., indices] = domain.inverse_link(values[..., indices])
        return values

    def from_summary_scale(self, values: Array) -> Array:
        """Invert `to_summary_scale`. Any effects that follow the parameters are kept."""
        coefficients = values.copy()
        for domain, indices in self.domain_indices.items():
            coefficients[..., indices] = domain.link(values[..., indices])
        return coefficients

    def build_parameter_index(self) -> pd.MultiIndex:
        """Build the (part, term) of each parameter."""
        pairs = [(part, name) for part, names in self.names.items() for name in names]
        # With levels in order of appearance, `.loc[part]` raises no warning about sorting.
        factorized = (pd.factorize(np.array(x, dtype=object)) for x in zip(*pairs, strict=True))
        codes, levels = zip(*factorized, strict=True)
        return pd.MultiIndex(levels, codes, names=["part", "term"], verify_integrity=False)

    def build_effect_index(self) -> pd.MultiIndex:
        """Build the (part, factor, level, term) of each effect."""
        labels = [
            (term.part, term.label, level, column)
            for term in self.latent_terms
            for level in term.level_labels
            for column in term.column_names
        ]
        return pd.MultiIndex.from_tuples(labels, names=["part", "factor", "level", "term"])
