"""Moving draws of group effects to their exact distribution given a mode's parameters.

That distribution is skewed for a level with few events, where Laplace's approximation is not.
"""

import numpy as np

from bayescount.arrays import Array, numeric
from bayescount.arrays.blocks import split_blocks
from bayescount.density.likelihood import build_jets
from bayescount.families import Predictors
from bayescount.specification import Specification
from bayescount.terms.group import GroupTerm

_PROPOSAL_SCALE = 0.6  # a logistic distribution of this scale is a little wider than the normal


@np.errstate(all="ignore")
def resample_effects(
    model: Specification, mode: Array, points: Array, sweep_count: int, rng: np.random.Generator
) -> Array:
    """Take Metropolis steps from `points` (draws, size), which share the parameters of `mode`."""
    terms, points = model.layout.group_terms, points.copy()
    updates = [_LevelUpdate(model, x, j, mode) for x in terms for j in range(x.column_count)]
    for block in split_blocks(len(points), len(model.y)) if updates else ():
        eta = model.rows.compute_predictors(points[block])
        log_kernels = model.family.log_kernel(numeric, model.y, eta)
        for update in updates * sweep_count:
            eta, log_kernels = update.move_levels(points[block], eta, log_kernels, rng)
    return points


class _LevelUpdate:
    """An independence step on one column of a group term's scores, in every level at once.

    Given all else the levels are independent. The proposal is logistic, with the location and scale
    of the score's conditional distribution under the quadratic expansion at the mode.
    """

    def __init__(self, model: Specification, term: GroupTerm, column: int, mode: Array) -> None:
        layout, design = model.layout, model.rows.latent[term.name]
        self._model, self._term = model, term
        self._levels = layout.get_levels(term, design.indices[0, 0])
        root = term.compute_covariance_root(mode[layout.parameter_slices[term]])
        self._direction, self._inverse_direction = root[:, column], np.linalg.pinv(root)[column]
        self._loadings = self._direction @ design.values[0]
        self._membership = layout.build_membership(term, [model.rows])
        eta = model.rows.compute_predictors(mode)
        curvatures = model.family.log_kernel(numeric, model.y, build_jets(eta, order=2)).second
        self._mode_eta = getattr(eta, term.part)
        self._mode_scores = layout.get_effects(term, mode) @ self._inverse_direction
        self._couplings = np.fmax(-curvatures[term.part, term.part], 0.0) * self._loadings
        self._information = self._membership @ (self._couplings * self._loadings)

    def move_levels(
        self, points: Array, eta: Predictors, log_kernels: Array, rng: np.random.Generator
    ) -> tuple[Predictors, Array]:
        """Update `points` in place. Returns their `eta` and `log_kernels`, as draws by rows."""
        model, part, precisions = self._model, self._term.part, 1 + self._information
        scores = model.layout.get_effects(self._term, points) @ self._inverse_direction
        # The other effects' departure from the mode, in this level's rows.
        offsets = self._sum_by_level((getattr(eta, part) - self._mode_eta) * self._couplings)
        offsets -= self._information * (scores - self._mode_scores)
        centers = self._mode_scores - offsets / precisions
        scales = _PROPOSAL_SCALE / precisions**0.5
        noise = rng.logistic(size=scores.shape)
        steps = centers + scales * noise - scores
        shifts = steps[:, self._levels] * self._loadings
        proposed = model.family.log_kernel(numeric, model.y, eta.add_shifts({part: shifts}))
        log_ratios = self._sum_by_level(proposed - log_kernels) - steps * (scores + steps / 2)
        log_ratios += 2 * np.log(np.cosh(noise / 2) / np.cosh((scores - centers) / (2 * scales)))
        is_accepted = log_ratios > -rng.standard_exponential(scores.shape)
        changes = (steps * is_accepted)[..., None] * self._direction
        points[:, model.layout.effect_slices[self._term]] += changes.reshape(len(points), -1)
        is_moved = is_accepted[:, self._levels]
        return eta.add_shifts({part: shifts * is_moved}), np.where(is_moved, proposed, log_kernels)

    def _sum_by_level(self, by_row: Array) -> Array:
        return (self._membership @ by_row.T).T
