"""Each function of `numeric` and `symbolic`, compared with mpmath."""

import mpmath as mp
import numba
import numpy as np
import pytensor
import pytensor.tensor as pt
import pytest

from bayescount.arrays import numeric, symbolic
from bayescount.arrays.jet import Jet

FUNCTIONS = {
    "exp": (mp.exp, [-700, -1, 0, 30]),
    "log": (mp.log, [1e-8, 1, 1e10]),
    "log1p": (mp.log1p, [-0.5, 1e-20, 1e-9, 1e10]),
    "absolute": (abs, [-2, 3]),
    "softplus": (lambda x: mp.log1p(mp.exp(x)), [-700, -30, -7.9, 0, 30, 800]),
    "log1mexp": (lambda x: mp.log(-mp.expm1(x)), [-1e-40, -1e-4, -2e-3, -1, -5]),
    "gammaln": (mp.loggamma, [1e-8, 0.5, 3, 1e7]),
    "log_ndtr": (lambda x: mp.log(mp.ncdf(x)), [-40, -1, 0, 3]),
}


def compute_reference_derivatives(function, points):
    with mp.workdps(400):
        return np.array([list(mp.diffs(function, mp.mpf(x), 2)) for x in points], dtype=float).T


def evaluate_graph(inputs, outputs, *values, mode="FAST_COMPILE"):
    return pytensor.function(inputs, outputs, mode=mode)(*values)


@pytest.mark.parametrize("name", FUNCTIONS)
def test_numeric_values_and_derivatives_match_mpmath(name):
    function, points = FUNCTIONS[name]
    expected = compute_reference_derivatives(function, points)
    # Test the vector and each scalar, because the range of the input selects the formula.
    for selection in (slice(None), *range(len(points))):
        jet = getattr(numeric, name)(
            Jet.create_variable("x", np.array(points, float)[selection], order=2)
        )
        np.testing.assert_allclose(jet.value, expected[0, selection], rtol=1e-12)
        np.testing.assert_allclose(jet.first["x"], expected[1, selection], rtol=1e-11)
        np.testing.assert_allclose(
            jet.second["x", "x"], expected[2, selection], rtol=1e-9, atol=1e-99
        )


@pytest.mark.parametrize("name", FUNCTIONS)
def test_symbolic_values_and_gradients_match_mpmath(name):
    function, points = FUNCTIONS[name]
    x = pt.dvector()
    graph = getattr(symbolic, name)(x)
    actual = evaluate_graph([x], [graph, pytensor.grad(graph.sum(), x)], np.array(points, float))
    np.testing.assert_allclose(
        actual, compute_reference_derivatives(function, points)[:2], rtol=1e-7, atol=1e-99
    )


def test_clip_has_zero_derivative_outside_bounds_and_is_identity_inside():
    x = Jet.create_variable("x", np.array([-2.0, 0.5, 3.0]), order=2)
    clipped = numeric.clip(x * x, 0.0, 4.5)
    assert clipped.value.tolist() == [4, 0.25, 4.5]
    assert clipped.first["x"].tolist() == [-4, 1, 0]
    assert clipped.second["x", "x"].tolist() == [2, 2, 0]
    assert numeric.clip(x, -np.inf, 3.0) is x
    assert numeric.clip(np.arange(3), 1.0, np.inf).tolist() == [1, 1, 2]


def test_branch_selects_derivatives_and_skips_unused_branch():
    a, b = (Jet.create_variable(name, np.array([-1.0, 2.0]), order=2) for name in "ab")
    jet = numeric.branch(a > 0, lambda: a * a, lambda: 3 * b)
    assert jet.value.tolist() == [-3, 4]
    assert (jet.first["a"].tolist(), jet.first["b"].tolist()) == ([0, 4], [3, 0])
    assert jet.second["a", "a"].tolist() == [0, 2]
    assert numeric.branch(a < 9, lambda: a, pytest.fail) is a
    assert numeric.branch(a > 9, pytest.fail, lambda: b) is b


@numba.njit
def evaluate_kernel(x, y, term_count):
    """exp(x) y^2 and x y."""
    table = np.zeros((2, 6, len(x)))
    for i in range(len(x)):
        e = np.exp(x[i])
        table[0, 0, i] = table[0, 1, i] = table[0, 3, i] = e * y[i] * y[i]
        table[0, 2, i] = table[0, 4, i] = 2 * e * y[i]
        table[0, 5, i] = 2 * e
        table[1, 0, i], table[1, 1, i], table[1, 2, i], table[1, 4, i] = x[i] * y[i], y[i], x[i], 1
    return table[:, :term_count].copy()


def evaluate_with_kernel(xp, a, b):
    first, second = xp.compiled(evaluate_kernel, a * b, a + b * b)
    return first * second


def evaluate_closed_form(xp, a, b):
    x, y = a * b, a + b * b
    return xp.exp(x) * y * y * x * y


def test_compiled_function_obeys_chain_rule():
    a, b = (
        Jet.create_variable("a", np.array([0.3, -1.0]), order=2),
        Jet.create_variable("b", 0.8, order=2),
    )
    actual, expected = evaluate_with_kernel(numeric, a, b), evaluate_closed_form(numeric, a, b)
    for actual_terms, expected_terms in (
        (actual.first, expected.first),
        (actual.second, expected.second),
    ):
        for key in expected_terms:
            np.testing.assert_allclose(actual_terms[key], expected_terms[key], rtol=1e-13)


@pytest.mark.parametrize("shape", [(), (0,), (3, 0), (0, 50), (1, 1), (4, 300)])
def test_compiled_function_preserves_shape(shape):
    x = np.random.default_rng(1).normal(size=shape)
    np.testing.assert_allclose(
        numeric.compiled(evaluate_kernel, x, 2.0)[0], 4 * np.exp(x), rtol=1e-12, strict=True
    )


@pytest.mark.parametrize("mode", ["FAST_COMPILE", pytest.param("NUMBA", marks=pytest.mark.slow)])
def test_symbolic_compiled_function_has_correct_gradient_and_hessian(mode):
    z, actual = pt.dvector(), []
    for build in (evaluate_with_kernel, evaluate_closed_form):
        value = build(symbolic, z[:2], z[2]).sum()
        gradient = pytensor.grad(value, z)
        outputs = [value, gradient, *(pytensor.grad(gradient[i], z) for i in (0, 2))]
        compile_mode = mode if build is evaluate_with_kernel else "FAST_COMPILE"
        actual.append(np.hstack(evaluate_graph([z], outputs, [0.3, -1.0, 0.8], mode=compile_mode)))
    np.testing.assert_allclose(*actual, rtol=1e-12, atol=1e-14)
