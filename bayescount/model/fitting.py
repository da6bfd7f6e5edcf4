"""From a specification to a fit, by each method."""

import secrets
from numbers import Integral
from typing import Any

import numpy as np

from bayescount.errors import ArgumentError, FitError, emit_warning
from bayescount.estimates.draws import Draws
from bayescount.estimates.mode import Mode
from bayescount.optimization.mode import find_mode
from bayescount.results import Fit
from bayescount.results.deviance import estimate_scale
from bayescount.results.simulation import create_generator
from bayescount.samplers.base import SamplingResult
from bayescount.samplers.diagnostics import diagnose_draws
from bayescount.samplers.selection import sample_posterior
from bayescount.specification import Specification


def fit_mode(model: Specification, method: str) -> Fit:
    """Find the MLE or the MAP."""
    if model.family.full_likelihood_family and method == "mle":
        return _fit_quasi_likelihood(model)
    model.family.require_distribution("A MAP estimate")
    optimum = find_mode(model.flat_model if method == "mle" else model)
    return Fit(Mode(model, "mle" if model.choices.is_flat else method, optimum))


def _fit_quasi_likelihood(model: Specification) -> Fit:
    optimum = find_mode(model.flat_model)
    if model.df_resid < 1:
        raise FitError("The scale cannot be estimated with a coefficient for every observation.")
    scale = estimate_scale(model, optimum.coefficients)
    errors = f"scaled by the Pearson dispersion, {scale:.4g}, with t tests"
    optimum = optimum._replace(root=optimum.root * np.sqrt(scale))
    return Fit(Mode(model, "mle", optimum, model.df_resid, errors))


def fit_posterior(
    model: Specification, sampler: str, draws: int, chains: int, random_seed: Any
) -> Fit:
    """Sample the posterior."""
    model.family.require_distribution("A posterior, unlike method='mle',")
    seed = resolve_random_seed(random_seed)
    sampling = sample_posterior(model, sampler, draws, chains, create_generator(seed))
    return Fit(Draws(model, "posterior", sampling), seed)


def sample_prior(model: Specification, draws: int, random_seed: Any) -> Fit:
    """Sample the prior."""
    model.family.require_distribution("A prior")
    seed, layout = resolve_random_seed(random_seed), model.layout
    rng, working = create_generator(seed), np.empty((draws, layout.size))
    for block, indices in model.parameterization.blocks:
        if not block.distribution.is_proper:
            raise ArgumentError(
                f"The prior of {model.parameters[indices[0]]} is flat, and a flat prior cannot be "
                "drawn from. Use the default priors, or proper ones of your own."
            )
        values = block.distribution.compute_quantiles(rng.uniform(size=(draws, len(indices))))
        # A prior such as Gamma(0.001, 0.001) has half of its mass below the smallest float.
        values = np.clip(values, 1e-100, 1e100) if block.is_logged else values
        working[:, indices] = block.to_working(values)
    for term, columns in layout.effect_slices.items():
        parameters = working[:, layout.parameter_slices[term]]
        effects = term.sample_scores(parameters, rng) @ term.compute_scale_matrix(parameters).mT
        working[:, columns] = effects.reshape(draws, -1)
    coefficients = model.parameterization.from_working(working)[None]
    sampling = SamplingResult(
        coefficients, diagnose_draws(layout.to_summary_scale(coefficients)), "prior"
    )
    return Fit(Draws(model, "prior", sampling), seed)


def emit_fit_warnings(fit: Fit) -> Fit:
    """Warn of anything that makes the fit unreliable, and return it."""
    for message, category in fit._estimate.collect_warnings():
        emit_warning(message, category)
    return fit


def resolve_random_seed(random_seed: Any) -> int:
    """Return an integer for the fit to record, so that even an unseeded fit can be reproduced."""
    if random_seed is None:
        return secrets.randbits(32)
    rng = create_generator(random_seed)
    return int(random_seed if isinstance(random_seed, Integral) else rng.integers(2**32))
