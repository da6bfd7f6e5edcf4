"""LOO for a row that has latent effects of its own, such as the only count of a time or an area.

Leaving it out changes those effects too much for importance sampling. But given everything else
their sum is normal, so it can be integrated out of the row's likelihood. Importance sampling with
that integral has the same limit, and far lighter tails (Li et al., 2016; Vehtari et al., 2016).
"""

import numpy as np
from scipy import special

from bayescount.arrays import Array, numeric
from bayescount.arrays.jet import Jet
from bayescount.data.row_batch import RowBatch
from bayescount.density.likelihood import build_jets
from bayescount.estimates.draws import Draws
from bayescount.families import Family
from bayescount.priors.blocks import TermPriors
from bayescount.terms.latent import LatentTerm

_NODES, _WEIGHTS = special.roots_hermitenorm(11)
_NEWTON_STEP_COUNT, _MAX_NEWTON_STEP = 2, 1.5
_MAX_LEAKED_INFORMATION = 0.01  # as a fraction of a level's conditional prior precision


class OwnEffects:
    """The levels in the main part that belong to one observation alone, at each of the `draws`."""

    def __init__(self, draws: Draws) -> None:
        self._draws, self._model = draws, draws.model
        self._is_own: dict[LatentTerm, Array] = {}  # by level
        self.has_effects = np.zeros(len(self._model.y), dtype=bool)  # by row
        for term in self._model.layout.latent_terms:
            design = self._model.rows.latent[term.name]
            if design.part != "main" or design.is_dense or term.column_count > 1:
                continue
            levels = self._get_levels(term, self._model.rows)
            counts = np.bincount(
                levels.ravel(), np.tile(self._model.frequency, len(levels)), term.level_count
            )
            self._is_own[term] = (counts == 1) & self._find_free_levels(term)
            self.has_effects |= self._is_own[term][levels].any(axis=0)

    def integrate_rows(self, rows: RowBatch) -> Array:
        """Compute the log-likelihood (draws, rows) with the rows' own effects integrated out."""
        shifts = variances = np.zeros((len(self._draws.points), rows.row_count))
        for term, is_own in self._is_own.items():
            entries = rows.latent[term.name].values[:, 0]
            for levels, values in zip(self._get_levels(term, rows), entries, strict=True):
                shift, variance = self._condition_levels(term, levels)
                loadings = values * is_own[levels]
                shifts, variances = shifts + loadings * shift, variances + loadings**2 * variance
        return _integrate_normal(self._model.family, rows, self._draws.points, shifts, variances)

    def _get_levels(self, term: LatentTerm, rows: RowBatch) -> Array:
        return rows.latent[term.name].indices[:, 0] - self._model.layout.effect_slices[term].start

    def _condition_levels(self, term: LatentTerm, levels: Array) -> tuple[Array, Array]:
        """Given the others, effect j has the mean b_j - (Q b)_j / Q_jj and variance L^2 / Q_jj.

        Returns that mean less b_j, and the variance, each with shape (draws, `levels`).
        """
        layout, points = self._model.layout, self._draws.points
        parameters, effects = points[:, layout.parameter_slices[term]], layout.effect_slices[term]
        weights = [1.0]
        if not term.is_independent:
            working = term.to_working(parameters, TermPriors((), np.eye(1)))
            weights = term.compute_precision_weights(numeric, list(working.T))
        products = diagonals = np.zeros((len(levels), 1))
        for weight, matrix in zip(weights, term.precision_matrices, strict=True):
            block = matrix.tocsr()[levels]
            neighbors = np.unique(block.indices)
            products = products + weight * (
                block[:, neighbors] @ points[:, effects.start + neighbors].T
            )
            diagonals = diagonals + weight * matrix.diagonal()[levels, None]
        scale = term.compute_covariance_root(parameters)[:, 0, 0]
        return -(products / diagonals).T, (scale**2 / diagonals).T

    def _find_free_levels(self, term: LatentTerm) -> Array:
        """Mark the levels that can move alone, although the term's effects sum to 0.

        Such a move shifts the other levels too, which the fixed coefficients must be able to undo.
        What they cannot undo, as in a graph of several components, has to carry little information.
        """
        if not len(term.constraints):
            return np.ones(term.level_count, dtype=bool)
        model, rows = self._model, self._model.rows
        eta = build_jets(rows.compute_predictors(self._draws.center), order=2)
        curvatures = model.family.logpmf(numeric, model.y, eta).second["main", "main"]
        roots = np.sqrt(np.abs(curvatures) * model.frequency)[:, None]
        fixed = rows.get_matrix("main") * roots
        shifts = term.constraints.T[self._get_levels(term, rows)].sum(axis=0) * roots
        residuals = shifts - fixed @ np.linalg.lstsq(fixed, shifts)[0]
        leaks = np.vecdot(term.constraints.T @ (residuals.T @ residuals), term.constraints.T)
        variances = self._condition_levels(term, np.arange(term.level_count))[1].mean(axis=0)
        return leaks * variances < _MAX_LEAKED_INFORMATION


@np.errstate(all="ignore")
def _integrate_normal(
    family: Family, rows: RowBatch, points: Array, means: Array, variances: Array
) -> Array:
    """Compute log E p(y | eta + d) for normal d, by adaptive Gauss-Hermite quadrature.

    A draw's own d = 0 comes from the integrand, so a few Newton steps from there reach its mode.
    """
    eta, precisions = rows.compute_predictors(points), 1 / np.maximum(variances, 1e-16)
    modes = np.zeros(means.shape)
    for _ in range(_NEWTON_STEP_COUNT):
        main = Jet.create_variable("main", eta.main + modes, order=2)
        jet = family.log_kernel(numeric, rows.response, eta._replace(main=main))
        information = precisions + np.maximum(-jet.second["main", "main"], 0.0)
        steps = (jet.first["main"] - precisions * (modes - means)) / information
        modes = modes + np.clip(steps, -_MAX_NEWTON_STEP, _MAX_NEWTON_STEP)
    total, sds = np.full(means.shape, -np.inf), information**-0.5
    for node, weight in zip(_NODES, _WEIGHTS / _WEIGHTS.sum(), strict=True):
        shifts = modes + node * sds
        values = family.log_kernel(numeric, rows.response, eta._replace(main=eta.main + shifts))
        values += np.log(weight) + (node**2 - precisions * (shifts - means) ** 2) / 2
        total = np.logaddexp(total, np.nan_to_num(values, nan=-np.inf))
    return (
        total + np.log(precisions / information) / 2 + family.log_free(numeric, rows.response, eta)
    )
