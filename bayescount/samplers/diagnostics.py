"""Whether draws can be trusted, by ArviZ's measures."""

from typing import NamedTuple

import numpy as np
from scipy import special

from bayescount.arrays import Array
from bayescount.arrays.blocks import split_blocks

MAX_R_HAT = 1.01
MIN_ESS = 400
_SPLIT_CHAIN_DF = 7  # of the variance between the halves of four chains
_SUSPECT_COUNT = 8  # of effects, for each screening statistic
_BATCHES_PER_CHAIN = (2, 20)


class Diagnostics(NamedTuple):
    """The effective sample sizes and the rank-normalised R-hat of each parameter."""

    ess_bulk: Array
    ess_tail: Array
    r_hat: Array

    def compute_severities(self, fraction: float = 1.0) -> Array:
        """The factor by which each quantity misses `fraction` of the standard; 1 still passes."""
        with np.errstate(divide="ignore"):
            ess_shortfalls = MIN_ESS * fraction / np.minimum(self.ess_bulk, self.ess_tail)
        r_hat_excesses = (self.r_hat - 1) * fraction / (MAX_R_HAT - 1)
        return np.fmax(np.nan_to_num(ess_shortfalls, nan=np.inf), r_hat_excesses)

    def find_failures(self, fraction: float = 1.0) -> Array:
        """Mark the quantities that miss the standard, or that `fraction` of it."""
        return self.compute_severities(fraction) > 1


def diagnose_draws(draws: Array) -> Diagnostics:
    """Diagnose an array of chains by draws by parameters."""
    from arviz_stats.base import array_stats

    by_parameter = np.ascontiguousarray(np.moveaxis(draws, 2, 0))
    # R-hat compares chains, so the two halves of a lone chain stand in for them.
    half = draws.shape[1] // 2
    chains = by_parameter if len(draws) > 1 else by_parameter[:, 0, : 2 * half].reshape(-1, 2, half)
    with np.errstate(all="ignore"):  # a stuck chain has no variance, and NaN fails the standard
        return Diagnostics(
            array_stats.ess(by_parameter, method="bulk"),
            array_stats.ess(by_parameter, method="tail", prob=(0.05, 0.95)),
            array_stats.rhat(chains),
        )


class EffectDiagnostics(NamedTuple):
    """The diagnostics of the group effects that mix worst, at `indices` among all the effects."""

    indices: Array
    diagnostics: Diagnostics
    tolerance: float  # R-hat - 1 may be this many times a parameter's limit, and ESS this much less

    def find_failures(self) -> Array:
        """Mark those that miss the standard for their number."""
        return self.diagnostics.find_failures(1 / self.tolerance)


def diagnose_effects(draws: Array) -> EffectDiagnostics:
    """Diagnose an array of chains by draws by group effects.

    R-hat - 1 is about proportional to a chi-squared variable over the ESS. The tolerance is the
    factor by which that variable's 95% limit grows when it is to hold for all the effects at once.
    ArviZ takes a millisecond for each effect, so it sees those with the worst batch means.
    """
    count = draws.shape[2]
    if not count:
        return EffectDiagnostics(np.arange(0), Diagnostics(*np.empty((3, 0))), 1.0)
    blocks = split_blocks(count, draws[..., 0].size / 4)  # wide, as NumPy is slow on short rows
    ratios = np.hstack([_compute_batch_ratios(draws[..., block]) for block in blocks])
    indices = np.unique(np.argsort(ratios, axis=1)[:, -_SUSPECT_COUNT:])  # NaN sorts last
    joint_limit, single_limit = special.chdtri(_SPLIT_CHAIN_DF, [0.05 / count, 0.05])
    tolerance = joint_limit / single_limit
    return EffectDiagnostics(indices, diagnose_draws(draws[..., indices]), tolerance)


def _compute_batch_ratios(draws: Array) -> Array:
    """Compute variances of batch means over those of draws, as statistics by effects.

    Half chains correspond to R-hat, and short batches to the ESS. Each is taken for the draws, for
    their absolute deviations, and for an indicator of each tail.
    """
    chain_count, draw_count, effect_count = draws.shape
    ratios = []
    with np.errstate(all="ignore"):
        scores = ((draws - draws.mean(axis=(0, 1))) / draws.std(axis=(0, 1))).astype(np.float32)
        for values in (scores, np.abs(scores), scores < -1.5, scores > 1.5):
            variances = np.maximum(values.var(axis=(0, 1), dtype=np.float32), 1e-6)
            for batch_count in _BATCHES_PER_CHAIN:
                length = max(draw_count // batch_count, 1)
                batches = values[:, : draw_count - draw_count % length]
                means = batches.reshape(chain_count, -1, length, effect_count).mean(axis=2)
                ratios.append(means.var(axis=(0, 1)) / variances)
    return np.array(ratios)


class WeightDiagnostics(NamedTuple):
    """The upper tail of a set of importance weights."""

    pareto_k: float
    largest: float  # as a multiple of their mean

    def __str__(self) -> str:
        return f"Pareto k {self.pareto_k:.2f}, largest weight {self.largest:.1f}"

    @property
    def are_reliable(self) -> bool:
        """Whether no weight is large enough to hold a chain for many steps.

        Below a Pareto k of 0.5 the weights' variance is finite. But k ignores scale: for a nearly
        perfect proposal it describes negligible variation, and is often above 1 with every
        weight under 5.
        """
        return self.pareto_k < 0.5 or self.largest < 10


def diagnose_weights(log_weights: Array) -> WeightDiagnostics:
    """Measure the upper tail of these weights."""
    from arviz_stats.base import array_stats

    relative = log_weights[np.isfinite(log_weights)]
    relative = relative - relative.max(initial=-np.inf)
    if np.count_nonzero(relative > -700) < 50:
        return WeightDiagnostics(np.inf, np.inf)
    with np.errstate(all="ignore"):
        k = array_stats.psislw(-relative)[1]  # it takes log-likelihoods, and negates them
    return WeightDiagnostics(float(k), len(log_weights) / np.exp(relative).sum())
