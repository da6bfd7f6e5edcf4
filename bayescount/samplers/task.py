"""The state that the samplers of one factor of the posterior share."""

import functools
import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from bayescount.arrays import Array
from bayescount.arrays.newton import OptimizationResult
from bayescount.density.base import LogDensity
from bayescount.density.joint import ParameterDensity
from bayescount.samplers.mass_matrix import MassMatrix
from bayescount.samplers.mode_jumps import ModeJumps
from bayescount.samplers.proposal import AdaptiveProposal

# An exact transition, from points (walkers, size) and their log densities to new points.
type Transition = Callable[[Array, Array], Array]

MAX_PROPOSAL_EFFECTS = 40  # each effect's slight skew adds to the variance of the log weights
_TARGET_EFFICIENCIES = (0.85, 0.7, 0.55, 0.55, 0.55)  # by round; later rounds have more points
_FREE_CELL_COUNT = 2**14  # walkers times rows, up to which call overhead outweighs arithmetic
_MIN_DRAWS_PER_WALKER = 125  # about the length of the warm-up
_SECONDS_PER_CALL, _SECONDS_PER_CELL = 5e-4, 5e-8  # of a gradient, on a nominal core


class InitialState(NamedTuple):
    """Where the gradient samplers start."""

    mass_matrix: MassMatrix
    z: Array  # (walkers, size)
    jump: Transition | None  # between modes, if there are several


@dataclass(eq=False)
class SamplingTask:
    """A request for `chain_count` chains of `draw_count` draws from `density`."""

    density: LogDensity
    marginal: ParameterDensity  # of the parameters alone; `density` itself without latent terms
    modes: list[OptimizationResult]  # of the parameters, in order of mass
    chain_count: int
    draw_count: int
    rng: np.random.Generator
    is_automatic: bool  # whether another sampler can follow one that fails
    leapfrog_count: float = 0.0  # for each transition of the last HMC run

    @property
    def effect_count(self) -> int:
        """The number of group effects, which follow the parameters in `z`."""
        return self.density.factor.layout.effect_count

    @property
    def has_independent_levels(self) -> bool:
        """Whether no term is a series or a map, for which `density` is poorly conditioned."""
        return all(term.is_independent for term in self.density.factor.layout.latent_terms)

    @property
    def walker_count(self) -> int:
        """The number of Markov chains that move together. A reported chain is several of them."""
        free_count = _FREE_CELL_COUNT // (self.chain_count * self.density.cost)
        return self.chain_count * max(min(free_count, self.draw_count // _MIN_DRAWS_PER_WALKER), 1)

    @property
    def walker_length(self) -> int:
        """The number of draws that each walker makes."""
        return math.ceil(self.draw_count * self.chain_count / self.walker_count)

    def join_walkers(self, values: Array) -> Array:
        """Concatenate (walkers, walker_length, ...) to (chains, draws, ...)."""
        return values.reshape(self.chain_count, -1, *values.shape[2:])[:, : self.draw_count]

    def estimate_gradient_cost(self, point_count: int) -> float:
        """Nominal seconds for one gradient call. Unlike a clock, it keeps a seed reproducible."""
        return _SECONDS_PER_CALL + _SECONDS_PER_CELL * point_count * self.density.cost

    @functools.cached_property
    def mode_jumps(self) -> ModeJumps:
        """The normal approximations at the modes."""
        return ModeJumps(self.density, self.modes, self.rng)

    @functools.cached_property
    def proposal(self) -> AdaptiveProposal:
        """An independence proposal, adapted to the density."""
        proposal = AdaptiveProposal(self.density, self.marginal, self.modes, self.rng)
        proposal.adapt_mixture(_TARGET_EFFICIENCIES)
        return proposal

    @functools.cached_property
    def initial_state(self) -> InitialState:
        """A start from the adapted proposal or, with too many effects for one, from the modes."""
        source = self.proposal if self.effect_count <= MAX_PROPOSAL_EFFECTS else self.mode_jumps
        jump = source.move_points if len(self.modes) > 1 else None
        starts = source.sample_starts(self.walker_count)
        return InitialState(source.build_mass_matrix(), starts, jump)
