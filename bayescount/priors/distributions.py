"""Prior distributions, with PyMC's names and parameterisations."""

import functools
import inspect
import math
from collections.abc import Callable
from dataclasses import dataclass
from numbers import Real
from typing import Any, NamedTuple

import numpy as np

from bayescount.arrays import Tensor
from bayescount.arrays import numeric as xp
from bayescount.errors import ArgumentError, format_items, require_choice


class Distribution(NamedTuple):
    """A distribution with fixed parameters."""

    log_density: Callable[[Tensor], Tensor]  # up to a constant, inside the support
    scipy: tuple[Any, ...]  # its name in scipy.stats, then its arguments there; () if improper
    lower: float = -np.inf
    upper: float = np.inf
    is_smooth: bool = True  # whether the density is twice differentiable at its mode

    @property
    def is_proper(self) -> bool:
        """Whether its density integrates to 1."""
        return bool(self.scipy)

    def compute_quantiles(self, probability: Tensor) -> Tensor:
        """The inverse of its distribution function."""
        from scipy import stats

        name, *arguments = self.scipy
        untruncated = getattr(stats, name)(*arguments)
        low, high = untruncated.cdf([self.lower, self.upper])
        if low < 0.5:
            return untruncated.ppf(low + probability * (high - low))
        low, high = untruncated.sf([self.lower, self.upper])  # in the tail the CDF rounds to 1
        return untruncated.isf(low + probability * (high - low))


def _square(x: Tensor) -> Tensor:
    return x * x


def _build_normal(mu: float = 0, sigma: float = 1) -> Distribution:
    return Distribution(lambda x: _square(x - mu) * (-0.5 / sigma**2), ("norm", mu, sigma))


def _build_student_t(nu: float, mu: float = 0, sigma: float = 1) -> Distribution:
    return Distribution(
        lambda x: xp.log1p(_square(x - mu) / (nu * sigma**2)) * (-(nu + 1) / 2),
        ("t", nu, mu, sigma),
    )


def _build_logistic(mu: float = 0, s: float = 1) -> Distribution:
    return Distribution(lambda x: (x - mu) / s - 2 * xp.softplus((x - mu) / s), ("logistic", mu, s))


def _build_laplace(mu: float, b: float) -> Distribution:
    return Distribution(lambda x: xp.absolute(x - mu) / -b, ("laplace", mu, b), is_smooth=False)


def _build_log_normal(mu: float = 0, sigma: float = 1) -> Distribution:
    def log_density(x: Tensor) -> Tensor:
        log_x = xp.log(x)
        return _build_normal(mu, sigma).log_density(log_x) - log_x

    return Distribution(log_density, ("lognorm", sigma, 0, math.exp(mu)), lower=0)


def _build_gamma(alpha: float, beta: float) -> Distribution:
    return Distribution(
        lambda x: (alpha - 1) * xp.log(x) - beta * x, ("gamma", alpha, 0, 1 / beta), 0
    )


def _build_inverse_gamma(alpha: float, beta: float = 1) -> Distribution:
    return Distribution(
        lambda x: -(alpha + 1) * xp.log(x) - beta / x, ("invgamma", alpha, 0, beta), 0
    )


def _build_uniform(lower: float = 0, upper: float = 1) -> Distribution:
    return Distribution(lambda x: 0 * x, ("uniform", lower, upper - lower), lower, upper)


def _build_beta(alpha: float, beta: float) -> Distribution:
    def log_density(x: Tensor) -> Tensor:
        return (alpha - 1) * xp.log(x) + (beta - 1) * xp.log(1 - x)

    return Distribution(log_density, ("beta", alpha, beta), 0, 1)


def _build_flat() -> Distribution:
    return Distribution(lambda x: 0 * x, ())


# Where `lower` and `upper` truncate the SciPy distribution, draws come from the truncated one.
_DISTRIBUTIONS: dict[str, Callable[..., Distribution]] = {
    "Normal": _build_normal,
    "StudentT": _build_student_t,
    "Cauchy": lambda alpha, beta: _build_student_t(1, alpha, beta),
    "Logistic": _build_logistic,
    "Laplace": _build_laplace,
    "Uniform": _build_uniform,
    "TruncatedNormal": lambda mu=0, sigma=1, lower=-np.inf, upper=np.inf: _build_normal(
        mu, sigma
    )._replace(lower=lower, upper=upper),
    "HalfNormal": lambda sigma=1: _build_normal(0, sigma)._replace(lower=0),
    "HalfStudentT": lambda nu, sigma=1: _build_student_t(nu, 0, sigma)._replace(lower=0),
    "HalfCauchy": lambda beta: _build_student_t(1, 0, beta)._replace(lower=0),
    "LogNormal": _build_log_normal,
    "Exponential": lambda lam=1: _build_gamma(1, lam),
    "Gamma": _build_gamma,
    "InverseGamma": _build_inverse_gamma,
    "Beta": _build_beta,
    "Flat": _build_flat,
    "HalfFlat": lambda: _build_flat()._replace(lower=0),
}


@dataclass(frozen=True, init=False, repr=False)
class Prior:
    """A prior distribution, with the name and the parameters that it has in PyMC.

    Parameters
    ----------
    name : str
        Normal, StudentT, Cauchy, Logistic, Laplace, Uniform, TruncatedNormal, HalfNormal,
        HalfStudentT, HalfCauchy, LogNormal, Exponential, Gamma, InverseGamma, Beta, Flat or
        HalfFlat.
    **parameters : float
        A scalar value for each parameter of the distribution.

    Examples
    --------
    >>> print(bc.Prior("Normal", mu=0, sigma=0.5))
    Normal(mu=0, sigma=0.5)
    """

    name: str
    parameters: tuple[tuple[str, float], ...]

    def __init__(self, name: str, /, **parameters: float) -> None:
        require_choice("prior distribution", name, _DISTRIBUTIONS)
        signature = inspect.signature(_DISTRIBUTIONS[name])
        try:
            bound = signature.bind(**parameters)
        except TypeError as error:
            raise ArgumentError(
                f"The {name} prior takes {format_items(signature.parameters) or 'no parameters'}: "
                f"{error}."
            ) from None
        bound.apply_defaults()
        for key, value in parameters.items():
            _check_parameter(name, key, value)
        object.__setattr__(self, "name", name)
        finite_parameters = ((k, float(x)) for k, x in bound.arguments.items() if math.isfinite(x))
        object.__setattr__(self, "parameters", tuple(finite_parameters))
        if not get_distribution(self).lower < get_distribution(self).upper:
            raise ArgumentError(f"In {self}, lower must be below upper.")

    def __str__(self) -> str:
        return f"{self.name}({', '.join(f'{key}={x:.4g}' for key, x in self.parameters)})"

    def __repr__(self) -> str:
        return f"Prior({', '.join([repr(self.name), *(f'{k}={x}' for k, x in self.parameters)])})"


@functools.lru_cache(maxsize=256)
def get_distribution(prior: Prior) -> Distribution:
    """The density and the support of a prior."""
    return _DISTRIBUTIONS[prior.name](**dict(prior.parameters))


def _check_parameter(name: str, key: str, value: object) -> None:
    may_be_infinite = name == "TruncatedNormal" and key in ("lower", "upper")
    if not isinstance(value, Real) or math.isnan(value) or (math.isinf(value) > may_be_infinite):
        raise ArgumentError(f"{key} of the {name} prior must be one finite number, not {value!r}.")
    is_location = key in ("mu", "lower", "upper") or (name, key) == ("Cauchy", "alpha")
    if not is_location and float(value) <= 0:
        raise ArgumentError(f"{key} of the {name} prior must be above 0, not {value!r}.")
