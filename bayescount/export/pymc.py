"""The PyMC model. It runs the same likelihood as the package's own samplers, as a graph."""

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pymc.distributions.transforms import Transform

from bayescount.arrays import Array, Tensor, symbolic
from bayescount.data.row_batch import RowBatch
from bayescount.export import variables
from bayescount.export.variables import FINGERPRINT, OBSERVATION
from bayescount.families import Predictors
from bayescount.priors.blocks import PriorBlock
from bayescount.specification import Specification
from bayescount.terms.covariance import compute_inner_product
from bayescount.terms.latent import LatentTerm


class RescalingTransform(Transform):
    """Lets samplers move a coefficient in units that change the linear predictor by about 1.

    Without it, the usual jitter of 1 on the slope of an income would overflow.
    """

    name = "rescaled"
    ndim_supp = 0

    def __init__(self, unit: Array) -> None:
        self.unit = unit

    def forward(self, value: Tensor, *inputs: Tensor) -> Tensor:
        return value / self.unit

    def backward(self, value: Tensor, *inputs: Tensor) -> Tensor:
        return value * self.unit

    def log_jac_det(self, value: Tensor, *inputs: Tensor) -> Tensor:
        return pt.zeros_like(value) + np.log(self.unit)


def build_pymc_model(model: Specification) -> pm.Model:
    """Build a new PyMC model, with one free variable for each block of priors."""
    model.family.require_distribution("A PyMC model")
    rows = model.parameterization.transform_rows(model.rows).select_rows(model.observation_rows)
    coords = variables.collect_coordinates(model) | {OBSERVATION: np.arange(rows.row_count)}
    with pm.Model(coords=coords, model=None) as pymc_model:
        pm.Data(FINGERPRINT, variables.compute_fingerprint(model))  # for `with_draws` to verify
        eta = {part: _add_fixed_term(model, part, rows) for part in model.family.parts}
        parameters: list[Tensor] = []
        for term in model.layout.latent_terms:
            term_parameters, shift = _add_latent_term(model, term, rows)
            parameters += term_parameters
            eta[term.part] += shift
        if parameters:
            pm.Deterministic("group", pt.stack(parameters), dims="group_term")
        if rows.trials is not None:
            eta["trials"] = pt.as_tensor(rows.trials)
        _add_response(model, eta, rows.response)
    return pymc_model


def _add_fixed_term(model: Specification, part: str, rows: RowBatch) -> Tensor:
    """Add a part's fixed coefficients, and return their linear predictor."""
    priors = model.parameterization.priors[part]
    values = [_add_variable(block) for block in priors.blocks]
    if part not in rows.matrices:
        return pt.log(values[0])
    if not values:  # a part of latent terms alone
        return pt.as_tensor(rows.offsets.get(part, np.zeros(rows.row_count)))
    working = pt.concatenate(values)[np.argsort(np.concatenate([x.indices for x in priors.blocks]))]
    for name, mask in variables.split_part(model, part).items():
        pm.Deterministic(name, pt.dot(priors.basis[mask], working), dims=f"{name}_term")
    eta = pt.dot(rows.matrices[part], working)
    return eta + rows.offsets[part] if part in rows.offsets else eta


def _add_latent_term(
    model: Specification, term: LatentTerm, rows: RowBatch
) -> tuple[list[Tensor], Tensor]:
    """Add a latent term. Returns its parameters, and what it adds to each observation's eta."""
    priors = model.parameterization.priors[term.name]
    dims = list(variables.get_effect_coordinates(term))
    working = [(pt.log if x.is_logged else pt.as_tensor)(_add_variable(x)) for x in priors.blocks]
    scale = term.compute_scale(symbolic, working)
    if term.is_group:
        diagonal = pt.stack([row[-1] for row in scale])
        sds = variables.compute_score_scales(symbolic, model, term, diagonal)
        scores = pm.Normal(f"{term.name}_score", 0.0, sds, dims=dims) / sds
    elif term.is_independent:
        scores = pm.Normal(f"{term.name}_score", dims=dims)
    else:
        scores = term.project_levels(_add_dependent_scores(term, pt.stack(working), dims))
    columns = [scores[:, j] for j in range(term.column_count)]
    effects = pt.stack([compute_inner_product(row, columns) for row in scale], axis=1)
    pm.Deterministic(f"{term.name}_effect", pt.dot(effects, priors.basis.T), dims=dims)
    first, design = model.layout.effect_slices[term].start, rows.latent[term.name]
    if design.is_dense:
        indices, values = design.get_dense_block()
        shift = pt.dot(effects.ravel()[indices - first], values)
    else:
        shift = sum(effects.ravel()[x - first] * values for x, values in design.iter_entries())
    return term.compute_parameters(symbolic, working, priors.basis), shift


def _add_dependent_scores(term: LatentTerm, working: Tensor, dims: list[str]) -> Tensor:
    """Add the scores V, whose columns are N(0, Q^-1), at a cost linear in the entries of Q.

    Under constraints, Q applies to their projection, and the rest of them is standard normal.
    """

    def sample_scores(vector: Array, rng: np.random.Generator, size: object) -> Array:
        noise = rng.standard_normal((len(term.constraints), term.column_count))
        return term.sample_scores(vector[None], rng)[0] + term.constraints.T @ noise

    def logp(free_scores: Tensor, vector: Tensor) -> Tensor:
        scores = term.project_levels(free_scores)
        parameters = [vector[j] for j in range(len(term.get_parameter_specs()))]
        matrices = term.precision_matrices
        forms = [pt.sum(scores[x.row] * scores[x.col] * x.data[:, None]) for x in matrices]
        constant = term.compute_log_determinant(symbolic, parameters)
        constant -= term.level_count * np.log(2 * np.pi)
        weights = term.compute_precision_weights(symbolic, parameters)
        quadratic = compute_inner_product(weights, forms) + pt.sum((free_scores - scores) ** 2)
        return (term.column_count * constant - quadratic) / 2

    return pm.CustomDist(
        f"{term.name}_score",
        working,
        logp=logp,
        random=sample_scores,
        support_point=lambda rv, size, vector: pt.zeros((term.level_count, term.column_count)),
        signature=f"(p)->({term.level_count},{term.column_count})",
        dims=dims,
    )


def _add_variable(block: PriorBlock) -> Tensor:
    shape = () if block.is_scalar else (len(block.indices),)
    options = {}
    if block.is_given and not block.is_bounded:
        options["default_transform"] = RescalingTransform(block.unit)
    if block.prior.name == "Flat" and block.start.any():
        # `pm.Flat` starts at 0, far from the intercept of a rate, and a model with an `initval`
        # cannot compute its log-likelihood.
        return pm.CustomDist(
            block.name,
            block.start,
            logp=lambda value, start: pt.zeros_like(value),
            support_point=lambda rv, size, start: start,
            shape=shape,
            **options,
        )
    distribution = getattr(pm, block.prior.name)
    return distribution(block.name, **dict(block.prior.parameters), shape=shape, **options)


def _add_response(model: Specification, eta: dict[str, Tensor], response: Array) -> None:
    family = model.family

    def logp(y: Tensor, *values: Tensor) -> Tensor:
        predictors = Predictors(**dict(zip(eta, values, strict=True)))
        log_pmf = family.logpmf(symbolic, y.astype("float64"), predictors)
        return pt.switch(family.is_in_support(y, predictors), log_pmf, -np.inf)

    def random(*values: Array, rng: np.random.Generator, size: tuple[int, ...] | None) -> Array:
        shape = np.broadcast_shapes(size or (), *map(np.shape, values))
        arrays = (np.broadcast_to(value, shape) for value in values)
        return family.sample(rng, Predictors(**dict(zip(eta, arrays, strict=True))))

    pm.CustomDist(
        variables.get_observed_name(model),
        *eta.values(),
        logp=logp,
        random=random,
        dtype="int64",
        class_name=family.name,
        observed=response.astype(np.int64),
        dims=OBSERVATION,
    )
