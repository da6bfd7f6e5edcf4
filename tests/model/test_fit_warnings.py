"""An unreliable fit emits warnings."""

import pytest

import bayescount as bc
from tests.terms.test_zero_inflation import simulate_inflated_groups


def test_boundary_warning_does_not_suppress_convergence_warning():
    # Laplace's approximation fails for g, and the effects of h have a variance of 0.
    data = simulate_inflated_groups(58).assign(h=lambda frame: frame.index % 3)
    model = bc.Model("y ~ x + (1 | g) + (1 | h) | 1", data, "zero_inflated_poisson")
    with pytest.warns(bc.BayescountWarning) as caught:
        fit = model.fit("mle", progressbar=False)
    assert [warning.category for warning in caught] == [bc.ConvergenceWarning, bc.BoundaryWarning]
    assert "did not converge" in fit.notes[0]
