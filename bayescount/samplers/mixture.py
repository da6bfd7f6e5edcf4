"""A mixture of multivariate t distributions, and its fit to weighted points.

The fit is importance-weighted EM, as in Cappé et al. (2008), "Adaptive importance sampling in
general mixture classes". It only sets the sampler's speed: Metropolis steps keep the draws exact.
"""

import functools
import math
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from bayescount.arrays import Array

_WIDE_PROPORTION = 0.05  # of proposals, from a wider copy of the envelope
_CAUCHY_PROPORTION = 0.01  # from independent Cauchy distributions


@dataclass(frozen=True, eq=False)
class StudentT:
    """A multivariate t with the scale matrix `root @ root.T`."""

    mean: Array
    root: Array
    df: float

    @functools.cached_property
    def _whitening(self) -> Array:
        return np.linalg.inv(self.root).T

    @functools.cached_property
    def _log_volume(self) -> float:
        return np.linalg.slogdet(self.root)[1]

    def whiten_points(self, z: Array) -> Array:
        """These points in coordinates where the scale matrix is the identity."""
        return (z - self.mean) @ self._whitening

    def sample_points(self, rng: np.random.Generator, count: int) -> Array:
        """Draw `count` points."""
        normal = rng.standard_normal((count, len(self.mean))) @ self.root.T
        return self.mean + normal * np.sqrt(self.df / rng.chisquare(self.df, (count, 1)))

    def perturb_points(self, rng: np.random.Generator, z: Array, step: float) -> Array:
        """A reversible move from each point that leaves this distribution as it is.

        It is a Crank-Nicolson step for the normal distribution whose scale is drawn given the
        point. A `step` of 1 forgets all of the point but that scale.
        """
        count, size = z.shape
        squared_norms = _compute_squared_norms(self.whiten_points(z))
        variance = (self.df + squared_norms) / rng.chisquare(self.df + size, count)
        noise = np.sqrt(variance)[:, None] * rng.standard_normal(z.shape) @ self.root.T
        return self.mean + np.sqrt(1 - step**2) * (z - self.mean) + step * noise

    def compute_log_density(self, z: Array) -> Array:
        """The log density at each point."""
        squared_norms = _compute_squared_norms(self.whiten_points(z))
        return _compute_t_log_density(squared_norms, self.df, len(self.mean)) - self._log_volume

    def fit_points(self, z: Array, weights: Array) -> Self:
        """One EM step towards weighted points `z` (points, size), shrunk by its sampling noise."""
        size, weights = len(self.mean), weights / weights.sum()
        whitened, noise = self.whiten_points(z), weights @ weights
        squared_norms = _compute_squared_norms(whitened)
        # Heavier tails than the best fit cost little, and lighter ones can cost the whole run.
        df = max(
            (df for df in (3, 4, 6, 9, 14, 22, 35, 60, 100) if df <= 14 + 2 * size),
            key=lambda df: weights @ _compute_t_log_density(squared_norms, df, size),
        )
        em_weights = weights * (df + size) / (df + squared_norms)
        em_weights /= em_weights.sum()
        shift = em_weights @ whitened
        change = (whitened.T * em_weights) @ whitened - np.outer(shift, shift) - np.eye(size)
        shift *= _compute_shrinkage(shift @ shift, size * noise)
        shrinkage = _compute_shrinkage((change**2).sum(), size * (size + 1) * noise)
        change *= min(shrinkage, 1 - noise**0.5)
        root = self.root @ np.linalg.cholesky(np.eye(size) * (1 + 1e-9) + change)
        return replace(self, mean=self.mean + self.root @ shift, root=root, df=df)


@dataclass(frozen=True, eq=False)
class Cauchy:
    """Independent Cauchy distributions.

    Along one axis a multivariate t falls faster than independent t priors do. These do not, and a
    likelihood of counts is at most 1, so a small proportion of them bounds the importance weights.
    """

    mean: Array
    scale: Array

    def sample_points(self, rng: np.random.Generator, count: int) -> Array:
        """Draw `count` points."""
        return self.mean + self.scale * rng.standard_cauchy((count, len(self.mean)))

    def compute_log_density(self, z: Array) -> Array:
        """The log density at each point."""
        terms = np.log1p(((z - self.mean) / self.scale) ** 2)
        return -terms.sum(axis=1) - np.log(np.pi * self.scale).sum()


@dataclass(frozen=True, eq=False)
class Mixture:
    """A mixture of `components` in these `proportions`, and two small defensive components."""

    components: tuple[StudentT, ...]
    proportions: Array

    @functools.cached_property
    def envelope(self) -> StudentT:
        """One heavy-tailed t that spans all the components."""
        pairs = list(zip(self.proportions, self.components, strict=True))
        mean = self.proportions @ np.array([t.mean for t in self.components])
        spans = [np.sqrt(x) * np.column_stack([t.root, t.mean - mean]) for x, t in pairs]
        return StudentT(mean, np.linalg.qr(np.hstack(spans).T, mode="r").T, 3)

    @functools.cached_property
    def _all_components(self) -> tuple[list[StudentT | Cauchy], Array]:
        wide = replace(self.envelope, root=1.3 * self.envelope.root)
        cauchy = Cauchy(wide.mean, np.linalg.norm(self.envelope.root, axis=1))
        defensive = [_WIDE_PROPORTION, _CAUCHY_PROPORTION]
        proportions = np.r_[self.proportions * (1 - sum(defensive)), defensive]
        return [*self.components, wide, cauchy], proportions

    def sample_points(self, rng: np.random.Generator, count: int) -> Array:
        """Draw `count` independent points."""
        components, proportions = self._all_components
        counts = rng.multinomial(count, proportions)
        parts = [c.sample_points(rng, count) for c, count in zip(components, counts, strict=True)]
        return np.concatenate(parts)[rng.permutation(count)]

    def compute_log_density(self, z: Array) -> Array:
        """The log density at each point."""
        components, proportions = self._all_components
        log_densities = np.array([component.compute_log_density(z) for component in components])
        maximum = log_densities.max(axis=0)
        return maximum + np.log(proportions @ np.exp(log_densities - maximum))

    def fit_points(self, z: Array, weights: Array) -> "Mixture":
        """One EM step towards these weighted points."""
        log_densities = np.array([x.compute_log_density(z) for x in self.components])
        ratios = np.exp(log_densities - log_densities.max(axis=0))
        responsibilities = self.proportions[:, None] * ratios
        responsibilities *= weights / responsibilities.sum(axis=0)
        indices = np.flatnonzero(responsibilities.sum(axis=1) > 1e-6 * weights.sum())
        # A minimum proportion keeps proposals in thin tails, where the weights can be large.
        proportions = responsibilities[indices].sum(axis=1) / weights.sum() + 0.02
        components = tuple(self.components[k].fit_points(z, responsibilities[k]) for k in indices)
        return Mixture(components, proportions / proportions.sum())

    def add_component(self, z: Array, weights: Array) -> "Mixture":
        """Add a component over these weighted points, where the mixture is too low."""
        initial = replace(self.envelope, mean=np.average(z, axis=0, weights=weights), df=4)
        proportions = np.r_[0.85 * self.proportions, 0.15]
        return Mixture((*self.components, initial.fit_points(z, weights)), proportions)


def _compute_squared_norms(whitened: Array) -> Array:
    return np.einsum("ij,ij->i", whitened, whitened)


def _compute_t_log_density(squared_norms: Array, df: float, size: int) -> Array:
    constant = math.lgamma((df + size) / 2) - math.lgamma(df / 2) - size / 2 * np.log(df * np.pi)
    return constant - (df + size) / 2 * np.log1p(squared_norms / df)


def _compute_shrinkage(observed: float, noise: float) -> float:
    """The James-Stein factor for an estimate whose squared size is `noise` by chance alone."""
    return 1 - noise / max(observed, noise)
