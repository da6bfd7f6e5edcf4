"""Forward-mode automatic differentiation to second order.

A row's log-likelihood depends on at most three linear predictors, so each operation costs a few
array operations, and nothing has to be compiled before the first fit.
"""

from __future__ import annotations

from collections.abc import Callable, Hashable
from typing import Any

from bayescount.arrays import Tensor

type Derivatives = dict[Any, Tensor]

_ONE = 1.0  # dx/dx, compared by identity to skip multiplications by it


class Jet:
    """An elementwise value with its derivatives with respect to named inputs.

    `first[a]` is d/da, and `second[a, b]`, for `a <= b`, is d^2/(da db). A missing key means zero.
    `second` is None when only first derivatives are required.
    """

    __slots__ = ("first", "second", "value")
    __array_ufunc__ = None  # makes `array * jet` call `Jet.__rmul__`

    def __init__(self, value: Tensor, first: Derivatives, second: Derivatives | None) -> None:
        self.value = value
        self.first = first
        self.second = second

    @classmethod
    def create_variable(cls, name: Hashable, value: Tensor, order: int) -> Jet:
        """Create the independent variable `name`, with derivatives up to `order` (1 or 2)."""
        return cls(value, {name: _ONE}, {} if order == 2 else None)

    def apply_chain_rule(
        self, value: Tensor, slope: Tensor, curvature: Callable[[], Tensor]
    ) -> Jet:
        """Apply the chain rule for f, given f = `value`, f' = `slope` and f'' = `curvature()`."""
        first = _scale_derivatives(self.first, slope)
        if self.second is None:
            return Jet(value, first, None)
        # The curvature is applied first: where it is 0, a squared slope may overflow.
        scaled_first = _scale_derivatives(self.first, curvature())
        pairs = ((a, b) for a in self.first for b in self.first if a <= b)
        outer = {(a, b): scaled_first[a] * self.first[b] for a, b in pairs}
        return Jet(value, first, _add_derivatives(_scale_derivatives(self.second, slope), outer))

    def __add__(self, other: Tensor) -> Jet:
        if not isinstance(other, Jet):
            return Jet(self.value + other, self.first, self.second)
        second = None if self.second is None else _add_derivatives(self.second, other.second or {})
        return Jet(self.value + other.value, _add_derivatives(self.first, other.first), second)

    def __mul__(self, other: Tensor) -> Jet:
        if not isinstance(other, Jet):
            second = None if self.second is None else _scale_derivatives(self.second, other)
            return Jet(self.value * other, _scale_derivatives(self.first, other), second)
        left, right = self * other.value, other * self.value
        second = None
        if left.second is not None:
            second = _add_derivatives(left.second, right.second or {})
            for a, u in self.first.items():
                for b, v in other.first.items():
                    product = 2 * u * v if a == b else u * v
                    second = _add_derivatives(second, {(min(a, b), max(a, b)): product})
        return Jet(left.value, _add_derivatives(left.first, right.first), second)

    __radd__ = __add__
    __rmul__ = __mul__

    def __neg__(self) -> Jet:
        return self * -1.0

    def __sub__(self, other: Tensor) -> Jet:
        return self + -other

    def __rsub__(self, other: Tensor) -> Jet:
        return -self + other

    def __truediv__(self, other: Tensor) -> Jet:
        return self * (1 / other)

    def __rtruediv__(self, other: Tensor) -> Jet:
        inverse = 1 / self.value
        return self.apply_chain_rule(inverse, -(inverse**2), lambda: 2 * inverse**3) * other

    def __lt__(self, other: float) -> Tensor:
        return self.value < other

    def __gt__(self, other: float) -> Tensor:
        return self.value > other


def _scale_derivatives(derivatives: Derivatives, factor: Tensor) -> Derivatives:
    return {key: factor if d is _ONE else d * factor for key, d in derivatives.items()}


def _add_derivatives(left: Derivatives, right: Derivatives) -> Derivatives:
    return left | {key: left[key] + d if key in left else d for key, d in right.items()}
