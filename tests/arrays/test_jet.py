import mpmath as mp
import numpy as np
import pytest

from bayescount.arrays.jet import Jet

EXPRESSIONS = {
    "sum": lambda a, b: 2 + a + b + 1,
    "difference": lambda a, b: 3 - a - b * b - 1,
    "product": lambda a, b: a * b * a * 2,
    "swapped": lambda a, b: 2 * b * (a + b) * -a,
    "quotient": lambda a, b: (a + 1) / (a * b) + 2 / b + a / 4,
}


@pytest.mark.parametrize("expression", EXPRESSIONS.values(), ids=EXPRESSIONS)
def test_arithmetic_propagates_exact_derivatives(expression):
    def compute_expected(*orders):
        return pytest.approx(float(mp.diff(expression, (0.7, -1.3), orders)), abs=1e-10)

    jet = expression(
        Jet.create_variable("a", 0.7, order=2), Jet.create_variable("b", -1.3, order=2)
    )
    assert jet.value == pytest.approx(expression(0.7, -1.3))
    assert jet.first == {"a": compute_expected(1, 0), "b": compute_expected(0, 1)}
    for pair, orders in {("a", "a"): (2, 0), ("a", "b"): (1, 1), ("b", "b"): (0, 2)}.items():
        assert jet.second.get(pair, 0) == compute_expected(*orders)

    gradient_only = expression(
        Jet.create_variable("a", 0.7, order=1), Jet.create_variable("b", -1.3, order=1)
    )
    assert gradient_only.first == jet.first
    assert gradient_only.second is None


def test_array_as_left_operand_returns_jet():
    x = Jet.create_variable("x", np.array([1.0, 2.0]), order=2)
    jet = np.array([3.0, 4.0]) * x * x - np.ones(2)
    assert jet.value.tolist() == [2, 15]
    assert jet.first["x"].tolist() == [6, 16]
    assert jet.second["x", "x"].tolist() == [6, 8]


def test_comparisons_use_value():
    x = Jet.create_variable("x", np.array([1.0, 2.0]), order=1)
    assert (x < 1.5).tolist() == [True, False]
    assert (x > 1.5).tolist() == [False, True]


def test_large_slope_does_not_overflow_at_zero_curvature():
    steep = Jet.create_variable("x", np.ones(1), order=2) * np.array([1e200])
    with np.errstate(all="raise"):
        assert steep.apply_chain_rule(0.0, 0.0, lambda: 0.0).second["x", "x"] == 0
