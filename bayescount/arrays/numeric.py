"""The `xp` namespace for NumPy arrays and `Jet`s: functions with their first two derivatives."""

from collections.abc import Callable

import numpy as np
from scipy import special

from bayescount.arrays import Array, Tensor
from bayescount.arrays.jet import Derivatives, Jet

_SQRT_TWO_OVER_PI = np.sqrt(2 / np.pi)


def _make_differentiable(
    function: Callable[[Tensor], Tensor],
    slope: Callable[[Tensor, Tensor], Tensor],
    curvature: Callable[[Tensor, Tensor, Tensor], Tensor],
) -> Callable[[Tensor], Tensor]:
    """Extend `function` to Jets. The derivatives may reuse its value `f` and its slope `d`."""

    def apply(x: Tensor) -> Tensor:
        if not isinstance(x, Jet):
            return function(x)
        f = function(x.value)
        d = slope(x.value, f)
        return x.apply_chain_rule(f, d, lambda: curvature(x.value, f, d))

    return apply


# Without AVX-512, NumPy's `log1p` and `expm1` take three times as long as `log` and `exp`, and
# these functions dominate the run time of a fit.


def _log1p(x: Tensor) -> Tensor:
    """log(1 + x), with a correction for the rounding error of the addition."""
    total = 1.0 + x
    return np.log(total) + (x - (total - 1.0)) / total


def _softplus(x: Tensor) -> Tensor:
    """log(1 + exp(x))."""
    x = np.asarray(x)
    if x.max(initial=0.0) > 700:
        return np.maximum(x, _log1p(np.exp(np.minimum(x, 700.0))))
    # For x > -8, the addition preserves thirteen digits.
    return np.log(1.0 + np.exp(x)) if x.min(initial=0.0) > -8 else _log1p(np.exp(x))


def _log1mexp(x: Tensor) -> Tensor:
    """log(1 - exp(x)), for negative x."""
    x = np.asarray(x)
    return np.log(1.0 - np.exp(x) if x.max(initial=-1.0) < -1e-3 else -np.expm1(x))


exp = _make_differentiable(np.exp, lambda x, f: f, lambda x, f, d: f)
log = _make_differentiable(np.log, lambda x, f: 1 / x, lambda x, f, d: -d * d)
log1p = _make_differentiable(_log1p, lambda x, f: 1 / (1 + x), lambda x, f, d: -d * d)
absolute = _make_differentiable(np.abs, lambda x, f: np.sign(x), lambda x, f, d: 0.0)
softplus = _make_differentiable(
    _softplus, lambda x, f: np.exp(x - f), lambda x, f, d: d * np.exp(-f)
)
log1mexp = _make_differentiable(_log1mexp, lambda x, f: -np.exp(x - f), lambda x, f, d: d * (1 - d))
gammaln = _make_differentiable(
    special.gammaln, lambda x, f: special.digamma(x), lambda x, f, d: special.zeta(2, x)
)
log_ndtr = _make_differentiable(
    special.log_ndtr,
    lambda x, f: _SQRT_TWO_OVER_PI / special.erfcx(-x / np.sqrt(2)),
    lambda x, f, d: np.where(x < -1e4, -1.0, -d * (x + d)),  # x + d cancels far in the lower tail
)


def clip(x: Tensor, lower: float, upper: float) -> Tensor:
    """Clip `x` to [lower, upper]. Return `x` itself, without a copy, if it is within the bounds."""
    value = np.asarray(x.value if isinstance(x, Jet) else x, dtype=float)
    if lower <= value.min(initial=upper) and value.max(initial=lower) <= upper:
        return x
    clipped = np.clip(value, lower, upper)
    if not isinstance(x, Jet):
        return clipped
    return x.apply_chain_rule(clipped, 1.0 * (clipped == value), lambda: 0.0)


def compiled(kernel: Callable[[Array, Array, int], Array], x: Tensor, y: Tensor) -> list[Tensor]:
    """Evaluate two smooth functions of (x, y), and their derivatives, with a Numba kernel.

    `kernel(x, y, term_count)` maps two vectors (n,) to an array (2, term_count, n). The terms are
    the first 1, 3 or 6 of: the value, and the derivatives by x, y, xx, xy and yy.
    """
    from bayescount.arrays.interpolation import interpolate_rows  # Numba is slow to import

    jet = next((z for z in (x, y) if isinstance(z, Jet)), None)
    term_count = 1 if jet is None else 3 if jet.second is None else 6
    x_values, y_values = (np.asarray(z.value if isinstance(z, Jet) else z, float) for z in (x, y))
    shape = np.broadcast_shapes(x_values.shape, y_values.shape)
    # y is often constant along a row of x, as theta is constant within a posterior draw.
    column_count = max(shape[-1], 1) if shape and y_values.shape[-1:] in ((), (1,)) else 1
    table = interpolate_rows(
        lambda xs, ys: kernel(xs, ys, term_count).reshape(2 * term_count, len(xs)),
        np.broadcast_to(x_values, shape).flatten().reshape(-1, column_count),
        np.broadcast_to(y_values, shape).reshape(-1, column_count)[:, 0],
    ).reshape(2, term_count, *shape)
    if jet is None:
        return list(table[:, 0])
    # A Taylor polynomial in increments with value 0 has the same derivatives as the function.
    dx, dy = (z - z.value if isinstance(z, Jet) else 0.0 for z in (x, y))
    monomials = [1.0, dx, dy] + ([dx * dx / 2, dx * dy, dy * dy / 2] if term_count == 6 else [])
    return [
        sum(monomial * term for monomial, term in zip(monomials, output_terms, strict=True))
        for output_terms in table
    ]


def branch(
    condition: Tensor, then: Callable[[], Tensor], otherwise: Callable[[], Tensor]
) -> Tensor:
    """A lazy `where`: a branch that no element selects is not evaluated.

    Both branches must have the shape of the result, and finite derivatives everywhere: in a
    PyTensor graph, a NaN in the unselected branch propagates to the gradient.
    """
    true_count = np.count_nonzero(condition)
    if true_count == np.size(condition):
        return then()
    if true_count == 0:
        return otherwise()
    a, b = then(), otherwise()
    if not isinstance(a, Jet):
        return np.where(condition, a, b)

    def select_derivatives(left: Derivatives, right: Derivatives) -> Derivatives:
        return {k: np.where(condition, left.get(k, 0.0), right.get(k, 0.0)) for k in left | right}

    second = None if a.second is None else select_derivatives(a.second, b.second)
    return Jet(np.where(condition, a.value, b.value), select_derivatives(a.first, b.first), second)
