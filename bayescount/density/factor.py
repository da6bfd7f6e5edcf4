"""Splitting a posterior into factors that share no parameter. A hurdle has two, the rest one."""

import functools
from dataclasses import dataclass, replace

import numpy as np

from bayescount.arrays import Array
from bayescount.data.row_batch import RowBatch
from bayescount.density.layout import Layout
from bayescount.density.likelihood import Likelihood
from bayescount.density.transforms import Parameterization
from bayescount.families import Family


@dataclass(frozen=True, eq=False)
class PosteriorFactor:
    """An independent factor of the posterior: a submodel with some of the terms and rows."""

    family: Family
    parameterization: Parameterization
    rows: RowBatch  # with the working designs, under the names that `family` gives its parts
    parts: dict[str, str]  # the whole model's name for each of those
    indices: Array  # of its coefficients among the whole model's
    row_indices: Array  # of its rows among the whole model's

    @property
    def layout(self) -> Layout:
        """The order of its coefficients."""
        return self.parameterization.layout

    @property
    def parameter_indices(self) -> Array:
        """The indices of its parameters among the whole model's."""
        return self.indices[: self.layout.parameter_count]

    @functools.cached_property
    def likelihood(self) -> Likelihood:
        """The log-likelihood of its working coefficients."""
        return Likelihood(self.family, self.rows)

    def select_rows(self, indices: Array, weight_scale: float = 1.0) -> "PosteriorFactor":
        """Return the factor with the rows at `indices`, whose weights are scaled."""
        rows = self.rows.select_rows(indices)
        rows = replace(rows, weight=rows.weight * weight_scale)
        return replace(self, rows=rows, row_indices=self.row_indices[indices])


def split_factors(
    family: Family, parameterization: Parameterization, rows: RowBatch
) -> list[PosteriorFactor]:
    """Build the factors of a model whose `rows` have the raw designs."""
    layout, rows, factors = parameterization.layout, parameterization.transform_rows(rows), []
    for likelihood_factor in family.factorize_likelihood(rows.response):
        names = {model_part: part for part, model_part in likelihood_factor.parts.items()}
        subset = Layout(term for term in layout.terms if term.part in names)
        latent = {}
        for term, effects in subset.effect_slices.items():
            design, shift = rows.latent[term.name], effects.start - layout.effect_slices[term].start
            latent[term.name] = design._replace(
                part=names[term.part], indices=design.indices + shift
            )
        factor_rows = replace(
            rows,
            part_slices={part: subset.part_slices[x] for x, part in names.items()},
            matrices={part: rows.matrices[x] for x, part in names.items() if x in rows.matrices},
            offsets={part: rows.offsets[x] for x, part in names.items() if x in rows.offsets},
            latent=latent,
        ).select_rows(likelihood_factor.rows)
        factor_rows = replace(factor_rows, response=likelihood_factor.response)
        priors = replace(parameterization, layout=subset)
        indices, row_indices = (
            layout.find_indices(subset),
            np.arange(rows.row_count)[likelihood_factor.rows],
        )
        factor = PosteriorFactor(
            likelihood_factor.family,
            priors,
            factor_rows,
            likelihood_factor.parts,
            indices,
            row_indices,
        )
        weight = factor.rows.weight
        factors.append(factor if weight.all() else factor.select_rows(np.flatnonzero(weight)))
    return factors
