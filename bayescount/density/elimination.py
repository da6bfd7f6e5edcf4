"""A quadratic expansion of the likelihood, from which the latent terms are eliminated in turn."""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from bayescount.arrays import Array
from bayescount.density.conditional import ConditionalDensity
from bayescount.density.factor import PosteriorFactor
from bayescount.terms.latent import LatentTerm

_MAX_ROTATED_COUNT = 500  # effects; a rotation costs their square
_MAX_DENSE_SIZE = 2**16  # entries; below this a dense product is faster than a sparse one


class LevelExpansion(NamedTuple):
    """The log-likelihood of one term's effects b, level by level: about t' b - b' C b / 2.

    t is `shift - coupling @ coefficients`, which involves the fixed coefficients and the effects of
    later terms. Earlier terms are integrated out, which couples crossed levels. So b holds the
    effects along the columns of `rotation`, which undoes that and leaves an independent prior as it
    is.
    """

    term: LatentTerm
    information: Array  # C: (levels, columns, columns)
    shift: Array
    coupling: sparse.csr_array | Array
    rotation: Array | None


@np.errstate(all="ignore")
def eliminate_terms(
    factor: PosteriorFactor, conditional: ConditionalDensity, point: Array
) -> list[LevelExpansion]:
    """Expand at the working coefficients `point`, and eliminate the largest group term first."""
    layout, information = factor.layout, _build_joint_information(conditional, point)
    shift = information @ point + factor.likelihood.compute_derivatives(point, order=1).gradient
    expansions, is_remaining = [], np.ones(layout.size)
    terms = sorted(
        conditional.designs, key=lambda x: (not x.is_group, -x.level_count * x.column_count)
    )
    for term in terms:
        effects, identity = layout.effect_slices[term], np.eye(term.column_count)
        effect_indices = layout.get_effects(term, np.arange(layout.size))
        rotation = _find_rotation(information, effect_indices) if term.is_independent else None
        if rotation is not None:
            before, after = map(sparse.eye_array, (effects.start, layout.size - effects.stop))
            transform = sparse.block_diag([before, np.kron(rotation, identity), after], "csr")
            information = sparse.csr_array(transform.T @ information @ transform)
            shift = shift @ transform
        rows, columns = np.broadcast_arrays(effect_indices[:, :, None], effect_indices[:, None, :])
        blocks = information[rows.ravel(), columns.ravel()].reshape(rows.shape)
        values, vectors = np.linalg.eigh(blocks)
        blocks = (vectors * np.maximum(values, 0.0)[:, None]) @ vectors.mT
        is_remaining[effects] = 0.0
        coupling = sparse.csr_array(information[effects].multiply(is_remaining))
        is_small = np.prod(coupling.shape) < _MAX_DENSE_SIZE
        stored = coupling.toarray() if is_small else coupling
        expansions.append(LevelExpansion(term, blocks, shift[effects], stored, rotation))

        scale = term.compute_scale_matrix(point[layout.parameter_slices[term]])
        levels = np.arange(len(blocks) + 1)
        covariances = scale @ np.linalg.solve(identity + scale.T @ blocks @ scale, scale.T)
        multiplier = coupling.T @ sparse.bsr_array((covariances, levels[:-1], levels)).tocsr()
        information = information - multiplier @ coupling
        shift = shift - multiplier @ shift[effects]
    return expansions


def _build_joint_information(conditional: ConditionalDensity, point: Array) -> sparse.csr_array:
    """The likelihood's information on the effects, and between them and the fixed coefficients."""
    rows, pattern, size = conditional.rows, conditional.pattern, conditional.layout.parameter_count
    information = conditional.differentiate_rows(rows.compute_predictors(point)).information
    design = np.vstack([x for design in conditional.designs.values() for x in design.values])
    no_prior = np.zeros(conditional.prior_indices.shape[1])
    values = conditional.assemble_information(information, design, no_prior)
    effects = sparse.csr_array((values, (pattern.rows, pattern.columns)), (pattern.size,) * 2)
    effects.eliminate_zeros()
    cross = np.zeros((size, pattern.size))
    for part, weights in zip(conditional.parts, information, strict=True):
        for index in conditional.matrix.used_parts:
            latent = rows.get_latent_matrix(conditional.parts[index], len(point))
            weighted = weights[index, :, None] * rows.get_matrix(part)
            cross[rows.part_slices[part]] += (latent @ weighted)[size:].T
    return sparse.block_array(
        [[None, sparse.csr_array(cross)], [sparse.csr_array(cross.T), effects]], format="csr"
    )


def _find_rotation(information: sparse.csr_array, effect_indices: Array) -> Array | None:
    """The principal axes of the levels' first effects, if the data couple those."""
    first_effects = information[effect_indices[:, 0]][:, effect_indices[:, 0]]
    if first_effects.nnz <= len(effect_indices) or effect_indices.size > _MAX_ROTATED_COUNT:
        return None
    return np.linalg.eigh(first_effects.toarray())[1]
