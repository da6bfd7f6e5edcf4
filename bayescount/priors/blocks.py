"""Prior blocks, and the change of variables between a parameter's value and its `z`."""

import functools
from dataclasses import dataclass

import numpy as np
from scipy import special

from bayescount.arrays import Array, Tensor
from bayescount.arrays import numeric as xp
from bayescount.priors.distributions import Distribution, Prior, get_distribution


@dataclass(frozen=True, eq=False)
class PriorBlock:
    """Independent parameters with one prior. Each block is one free variable of the PyMC model.

    The prior is on a parameter's value. Optimisers and samplers move `z`, which is unbounded and
    of order 1. The likelihood takes the working parameter: the value, or its log if `is_logged`.
    """

    name: str
    part: str  # of the summary
    indices: Array  # among the parameters of its term
    prior: Prior
    is_given: bool  # by the user, on the scale of the summary, and not on the standardised design
    unit: Array  # the change in each value that moves the linear predictor by about 1
    start: Array  # working parameters from which to search for the mode
    is_logged: bool = False

    @functools.cached_property
    def distribution(self) -> Distribution:
        """The density and the support of its prior."""
        return get_distribution(self.prior)

    @property
    def is_scalar(self) -> bool:
        """Whether it is one number, such as theta, and not a vector of coefficients."""
        return self.is_logged or self.part == "group"

    @property
    def is_bounded(self) -> bool:
        """Whether its support has a finite limit."""
        return self.distribution.lower > -np.inf or self.distribution.upper < np.inf

    def constrain(self, z: Tensor) -> tuple[Tensor, Tensor]:
        """Return the values, and the log of their derivative by `z` up to a constant."""
        lower, upper = self.distribution.lower, self.distribution.upper
        if not self.is_bounded:
            return self.unit * z, 0.0
        if upper == np.inf:
            return lower + self.unit * xp.exp(z), z
        if lower == -np.inf:
            return upper - self.unit * xp.exp(z), z
        log_fraction = -xp.softplus(-z)
        return lower + (upper - lower) * xp.exp(log_fraction), 2 * log_fraction - z

    def unconstrain(self, values: Array, margin: float) -> Array:
        """Invert `constrain`, after moving each value `margin` units inside the support."""
        lower, upper = self.distribution.lower, self.distribution.upper
        if not self.is_bounded:
            return values / self.unit
        if np.isinf(upper - lower):
            distances = np.minimum(values - lower, upper - values)
            return np.log(np.maximum(distances / self.unit, margin))
        margins = margin * np.minimum(self.unit / (upper - lower), 1.0)
        return special.logit(np.clip((values - lower) / (upper - lower), margins, 1 - margins))

    def to_working(self, values: Tensor) -> Tensor:
        """Convert values to working parameters."""
        return xp.log(values) if self.is_logged else values

    def to_values(self, working: Array) -> Array:
        """Convert working parameters to values."""
        return np.exp(working) if self.is_logged else working


@dataclass(frozen=True, eq=False)
class TermPriors:
    """The priors of one term. The coefficients of its columns are `basis` times working ones."""

    blocks: tuple[PriorBlock, ...]
    basis: Array
    matrix: Array | None = None  # the raw design times `basis`, if it is known without that product

    @functools.cached_property
    def inverse_basis(self) -> Array:
        """The inverse of `basis`."""
        return np.linalg.inv(self.basis)
