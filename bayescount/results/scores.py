"""What each row adds to the score and to the information at an estimate."""

import functools
import itertools
from dataclasses import dataclass
from typing import Self

import numpy as np

from bayescount.arrays import Array, numeric
from bayescount.arrays.newton import compute_inverse_root
from bayescount.density.likelihood import RowDerivatives, build_jets
from bayescount.errors import ArgumentError
from bayescount.specification import Specification


@dataclass(frozen=True, eq=False)
class RowScores:
    """The derivatives of one observation's log-likelihood in each row, by its linear predictors.

    As in the fit's standard errors, a GLM has its expected information, with theta independent.
    """

    model: Specification
    slopes: Array  # (parts, rows)
    information: Array  # (parts, parts, rows)

    @classmethod
    def from_coefficients(cls, model: Specification, coefficients: Array) -> Self:
        """Differentiate at these coefficients."""
        family, eta = model.family, model.rows.compute_predictors(coefficients)
        jet = family.logpmf(numeric, model.y, build_jets(eta, order=2))
        _, slopes, information = RowDerivatives.from_jet(jet, family.parts)
        if model.is_glm:
            information[0], information[:, 0] = 0.0, 0.0
            information[0, 0] = family.compute_expected_information(eta)
        return cls(model, slopes, information)

    @property
    def root(self) -> Array:
        """A root of the inverse information: its columns are the axes of the usual covariance."""
        return self.model.flat_model.parameterization.build_basis() @ self._working_root

    @property
    def eta_slopes(self) -> Array:
        """The derivative of each linear predictor along those axes: (rows, parts, axes)."""
        rows, root = self.model.flat_rows, self._working_root
        return np.stack([rows.get_matrix(p) @ root[x] for p, x in rows.part_slices.items()], axis=1)

    @functools.cached_property
    def _working_root(self) -> Array:
        rows, parts = self.model.flat_rows, self.model.family.parts
        pairs = itertools.combinations_with_replacement(range(len(parts)), 2)
        weights = {(parts[a], parts[b]): self.information[a, b] * rows.weight for a, b in pairs}
        return compute_inverse_root(rows.compute_hessian(weights, self.model.layout.size))


def require_independent_rows(model: Specification, subject: str, hint: str) -> None:
    """Reject a model with latent terms, for which `subject` does not exist."""
    if terms := model.layout.latent_terms:
        cause = "group effects" if terms[0].is_group else f"the effects of {terms[0].syntax.name}"
        raise ArgumentError(
            f"{subject} needs a likelihood that is a sum over independent rows, but {cause} "
            f"tie the rows of this model together. {hint}"
        )
