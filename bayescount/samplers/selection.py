"""Choosing a sampler: the runs of a plan are tried in order, until one passes its diagnostics."""

import numpy as np

from bayescount.arrays.memory import require_memory
from bayescount.density.base import LogDensity
from bayescount.density.factor import PosteriorFactor
from bayescount.density.laplace import LaplaceDensity, build_parameter_density
from bayescount.density.layout import Layout
from bayescount.density.reparameterized import ReparameterizedDensity
from bayescount.errors import ArgumentError
from bayescount.optimization.boundaries import require_proper_posterior
from bayescount.optimization.identifiability import check_identifiability
from bayescount.optimization.search import find_local_maxima
from bayescount.samplers.base import Chains, Sampler, SamplingResult
from bayescount.samplers.diagnostics import Diagnostics, diagnose_draws
from bayescount.samplers.gibbs import GibbsSampler
from bayescount.samplers.hmc import HamiltonianSampler
from bayescount.samplers.independence import IndependenceSampler
from bayescount.samplers.latent import LatentSampler
from bayescount.samplers.nuts import NutsSampler
from bayescount.samplers.task import SamplingTask
from bayescount.specification import Specification

# For each value of `sampler=`, the samplers to try and the attempts to make with each.
PLANS: dict[str, dict[type[Sampler], tuple[int, ...]]] = {
    "auto": {
        LatentSampler: (0, 1),
        GibbsSampler: (0, 1),
        IndependenceSampler: (0, 1),
        HamiltonianSampler: (0, 1),
        NutsSampler: (1,),
    },
    "independence": {IndependenceSampler: (0, 1)},
    "gibbs": {GibbsSampler: (0, 1)},
    "latent": {LatentSampler: (0, 1)},
    "hmc": {HamiltonianSampler: (0, 1)},
    "nuts": {NutsSampler: (0, 1)},
}
RETRY_BUDGET = 60.0  # nominal seconds, for all the runs of `auto` after its first with gradients
_DEFAULT_DRAW_COUNT = 4000


def sample_posterior(
    model: Specification, sampler: str, draws: int, chains: int, rng: np.random.Generator
) -> SamplingResult:
    """Draw from the posterior, one independent factor of it at a time."""
    require_memory(5 * chains * draws * model.layout.size, "These draws", "Ask for fewer draws.")
    if _lacks_terms(sampler, model.layout):
        raise ArgumentError(
            f"sampler={sampler!r} moves the levels of a group term, such as (1 | site), and this "
            "model has none. Use sampler='auto'."
        )
    factors, results = model.build_factors(), []
    if model.rows.weight.all():  # a refit without some rows can leave a term to its prior
        check_identifiability(model, factors)
    for factor in factors:
        marginal = build_parameter_density(factor, has_jacobian=True)
        modes = find_local_maxima(marginal, model.outlier_weights)
        require_proper_posterior(model, factor, modes[0])
        density: LogDensity = marginal
        if isinstance(marginal, LaplaceDensity):
            density = ReparameterizedDensity(marginal, modes[0])
        plan = "auto" if _lacks_terms(sampler, factor.layout) else sampler  # as in a hurdle's part
        task = SamplingTask(density, marginal, modes, chains, draws, rng, plan == "auto")
        results.append(_run_plan(task, plan))
    return _merge_results(results, factors, model.layout)


def _lacks_terms(sampler: str, layout: Layout) -> bool:
    return not {"gibbs": layout.group_terms, "latent": layout.latent_terms}.get(sampler, True)


def _run_plan(task: SamplingTask, plan: str) -> SamplingResult:
    """The first run that passes or, if none does, the one that comes closest."""
    failures: list[tuple[float, SamplingResult]] = []
    budget = RETRY_BUDGET if task.is_automatic else np.inf
    reason = "it was asked for"
    if task.is_automatic:  # unless an earlier sampler runs, and gives another reason
        reason = f"{task.effect_count:,} group effects are too many for one proposal"
    for sampler_type, attempts in PLANS[plan].items():
        if task.is_automatic and not sampler_type.supports_density(task):
            continue
        sampler, result, next_reason = sampler_type(task), None, reason
        for attempt in attempts:
            if (cost := sampler.estimate_cost(attempt)) > budget:
                break
            if skip_reason := sampler.run_warmup(attempt, result):
                next_reason = skip_reason
                break
            budget -= cost
            result = _diagnose_chains(task, sampler.draw_samples(attempt), sampler.name, reason)
            if (severity := _measure_failure(result)) is None:
                return result
            failures.append((severity, result))
            details = f", with {result.weights}" if result.weights else ""
            next_reason = f"the {sampler.label} sampler failed its diagnostics{details}"
        reason = next_reason
    _, best = min(failures, key=lambda failure: failure[0])
    if len(failures) == 1:
        return best
    return best._replace(reason=f"the best of {len(failures)} runs that failed their diagnostics")


def _diagnose_chains(task: SamplingTask, chains: Chains, name: str, reason: str) -> SamplingResult:
    """Convert the chains to the factor's coefficients, and diagnose its parameters."""
    factor, coefficients = task.density.factor, np.empty_like(chains.z)
    for chain, z in zip(coefficients, chains.z, strict=True):
        working = z if chains.is_working else task.density.constrain_points(z)
        chain[:] = factor.parameterization.from_working(working)
    diagnostics = diagnose_draws(factor.layout.to_summary_scale(coefficients))
    reason = chains.description or reason
    return SamplingResult(coefficients, diagnostics, name, reason, chains.weights, chains.diverging)


def _measure_failure(result: SamplingResult) -> float | None:
    """The largest factor by which a run misses a standard, or None if it meets them all."""
    # No sampler can make a short run pass; its fit is returned with a warning.
    fraction = min(result.coefficients[..., 0].size / _DEFAULT_DRAW_COUNT, 1.0)
    effects = result.diagnose_effects()
    severities = [
        *result.diagnostics.compute_severities(fraction),
        *effects.diagnostics.compute_severities(fraction / effects.tolerance),
    ]
    # These have no natural scale. Ten divergences, or a weight of 100, count as half of the ESS.
    if result.diverging is not None and result.diverging.any():
        severities.append(1 + result.diverging.sum() / 10)
    if result.weights and not result.weights.are_reliable:
        severities.append(1 + result.weights.largest / 100)
    return float(max(severities)) if max(severities) > 1 else None


def _merge_results(
    results: list[SamplingResult], factors: list[PosteriorFactor], layout: Layout
) -> SamplingResult:
    """Join independent factors. The sampler that is reported is the most general one used."""
    if len(results) == 1:
        return results[0]
    coefficients = np.empty((*results[0].coefficients.shape[:2], layout.size))
    diagnostics = np.empty((3, layout.parameter_count))
    for factor, result in zip(factors, results, strict=True):
        coefficients[..., factor.indices] = result.coefficients
        diagnostics[:, factor.parameter_indices] = result.diagnostics
    weights = [x.weights for x in results if x.weights is not None]
    diverging = [x.diverging for x in results if x.diverging is not None]
    reported = max(results, key=lambda x: (list(PLANS).index(x.sampler), x.weights or ()))
    return SamplingResult(
        coefficients,
        Diagnostics(*diagnostics),
        reported.sampler,
        reported.reason,
        max(weights, key=lambda x: (not x.are_reliable, x), default=None),
        np.any(diverging, axis=0) if diverging else None,
    )
