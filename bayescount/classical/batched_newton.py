"""Many small models at once: on a few hundred rows, NumPy's call overhead dominates a fit."""

from collections.abc import Callable

import numpy as np

from bayescount.arrays import Array, numeric
from bayescount.arrays.jet import Jet
from bayescount.arrays.newton import maximize_batch
from bayescount.families import Family, Predictors

_MAX_STEP_COUNT = 40  # near a boundary each step reduces the error by a factor of e
_TOLERANCE = 1e-8


def maximize_likelihoods(
    family: Family,
    y: Array,
    weights: Array,
    fixed_eta: Predictors,
    matrices: list[Array],
    initial_eta: Array,
) -> Array:
    """Maximise the log-likelihood for each of `matrices`; NaN where that fails.

    `family` must have only a main part, which makes the likelihood concave. `fixed_eta` holds the
    offset and trials; `initial_eta` (rows,) excludes the offset. Each matrix (rows, columns) has
    orthogonal columns of mean square 1.
    """
    designs = np.zeros((len(matrices), max(x.shape[1] for x in matrices), len(y)))
    for design, matrix in zip(designs, matrices, strict=True):
        design[: matrix.shape[1]] = matrix.T
    ridge = 1e-12 * weights.sum() * np.eye(designs.shape[1])  # for the zero-padded columns

    def evaluate_points(z: Array, active: Array) -> tuple[Array, Callable[[], tuple[Array, Array]]]:
        stack = designs if len(active) == len(designs) else designs[active]
        main = Jet.create_variable("main", z[:, None] @ stack + fixed_eta.main, order=2)
        jet = family.log_kernel(numeric, y, fixed_eta._replace(main=main)) * weights

        def compute_steps() -> tuple[Array, Array]:
            gradients = stack @ jet.first["main"].mT
            information = (stack * np.abs(jet.second["main", "main"])) @ stack.mT + ridge
            return gradients[..., 0], np.linalg.solve(information, gradients)[..., 0]

        return jet.value.sum(axis=(1, 2)), compute_steps

    try:
        _, values, converged = maximize_batch(
            evaluate_points, designs @ initial_eta / len(y), _TOLERANCE, _MAX_STEP_COUNT
        )
    except np.linalg.LinAlgError:
        return np.full(len(matrices), np.nan)
    return np.where(converged, values, np.nan) + weights @ family.log_free(numeric, y, fixed_eta)
