"""The namespace for PyTensor graphs. It has the same names as `numeric`."""

from collections.abc import Callable
from typing import Any

import numba
import pytensor.tensor as pt
from pytensor.gradient import DisconnectedType, grad_not_implemented
from pytensor.graph import Apply, Op
from pytensor.link.numba.dispatch import numba_funcify

from bayescount.arrays import Array, Tensor

exp = pt.exp
log = pt.log
log1p = pt.log1p
absolute = pt.abs
softplus = pt.softplus
log1mexp = pt.log1mexp
gammaln = pt.gammaln
clip = pt.clip


def branch(
    condition: Tensor, then: Callable[[], Tensor], otherwise: Callable[[], Tensor]
) -> Tensor:
    """Select `then()` or `otherwise()` elementwise."""
    return pt.switch(condition, then(), otherwise())


def log_ndtr(x: Tensor) -> Tensor:
    """The log of the standard normal CDF, through the tail that does not underflow."""
    distance = pt.switch(x < 0, -x, x)  # unlike `abs`, this has a nonzero derivative at 0
    log_tail = pt.log(pt.erfcx(distance * 0.5**0.5) / 2) - x * x / 2
    return pt.switch(x < 0, log_tail, pt.log1mexp(log_tail))


def compiled(kernel: Callable[[Array, Array, int], Array], x: Tensor, y: Tensor) -> list[Tensor]:
    """Two smooth functions of (x, y) that a Numba kernel computes: see `numeric.compiled`."""
    x, y = pt.broadcast_arrays(pt.as_tensor(x).astype("float64"), pt.as_tensor(y).astype("float64"))
    values, _, _ = _KernelOp(kernel)(x.ravel(), y.ravel())
    return [values[output, 0].reshape(x.shape) for output in range(2)]


class _KernelOp(Op):
    """A kernel's values and first and second derivatives, each of shape (2, terms, n)."""

    __props__ = ("kernel",)

    def __init__(self, kernel: Callable[[Array, Array, int], Array]) -> None:
        self.kernel = kernel

    def make_node(self, x: Tensor, y: Tensor) -> Apply:
        return Apply(self, [x, y], [pt.dtensor3() for _ in range(3)])

    def perform(self, node: Apply, inputs: list[Array], outputs: list[list[Any]]) -> None:
        table = self.kernel(inputs[0].copy(), inputs[1].copy(), 6)
        outputs[0][0], outputs[1][0], outputs[2][0] = table[:, :1], table[:, 1:3], table[:, 3:]

    def pullback(self, inputs: Tensor, outputs: Tensor, cotangents: Tensor) -> list[Tensor]:
        is_used = [not isinstance(cotangent.type, DisconnectedType) for cotangent in cotangents]
        if is_used[2]:
            return [grad_not_implemented(self, i, z) for i, z in enumerate(inputs)]
        # The derivative of term k is term k of the next order for x, and term k + 1 for y.
        return [
            sum(
                (cotangents[order] * outputs[order + 1][:, i : i + order + 1]).sum(axis=(0, 1))
                for order in range(2)
                if is_used[order]
            )
            for i in range(2)
        ]


@numba_funcify.register(_KernelOp)
def _compile_kernel(
    op: _KernelOp, **_: Any
) -> Callable[[Array, Array], tuple[Array, Array, Array]]:
    kernel = op.kernel

    @numba.njit
    def run_kernel(x: Array, y: Array) -> tuple[Array, Array, Array]:
        table = kernel(x.copy(), y.copy(), 6)
        return table[:, :1].copy(), table[:, 1:3].copy(), table[:, 3:].copy()

    return run_kernel
