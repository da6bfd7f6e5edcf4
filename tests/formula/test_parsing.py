"""Formulas follow R's semantics, and invalid ones raise an error that names the cause."""

import numpy as np
import pandas as pd
import pytest

import bayescount as bc
from bayescount.formula import functions

DATA = pd.DataFrame(
    {
        "y": [0, 3, 1, 4, 2, 0, 5, 1, 2, 7, 0, 3],
        "x": [0.5, 1.0, 2.5, 3.0, 4.5, 5.0, 6.5, 7.0, 8.5, 9.0, 10.5, 12.0],
        "z": [3, 1, 4, 1, 5, 9, 2, 6, 5, 3, 5, 8],
        "g": list("cab" * 4),
        "h": list("uv" * 6),
    }
)


def build_matrix(formula, data=DATA, family="poisson", part="main", **options):
    model = bc.Model(formula, data, family, **options)._specification
    return pd.DataFrame(model.rows.matrices[part], columns=model.layout.names[part])


@pytest.mark.parametrize(
    ("terms", "names"),
    [
        ("1", "Intercept"),
        ("x * z", "Intercept x z x:z"),
        ("x * z - x:z", "Intercept x z"),
        ("(x + z + h)^2", "Intercept x z h[T.v] x:z x:h[T.v] z:h[T.v]"),
        (".", "Intercept x z g[T.b] g[T.c] h[T.v]"),
        (". - g - z", "Intercept x h[T.v]"),
        ("0 + g", "g[a] g[b] g[c]"),
        ("g - 1", "g[a] g[b] g[c]"),
        ("h / x", "Intercept h[T.v] h[u]:x h[v]:x"),
        ("x + x", "Intercept x"),
        ("x + offset(log(z))", "Intercept x"),
    ],
)
def test_terms_expand_as_in_r(terms, names):
    assert list(build_matrix(f"y ~ {terms}")) == names.split()


@pytest.mark.parametrize(
    ("term", "values"),
    [
        ("I(x^2)", DATA.x**2),
        ("I(z^2)", DATA.z**2),
        ("I(-z^2 + 1)", 1 - DATA.z**2),
        ("I(z**-1)", 1 / DATA.z),
        ("I(x / z)", DATA.x / DATA.z),
        ("I(x > 3 & z < 5)", (DATA.x > 3) & (DATA.z < 5)),
        ("I(x > 9 | g == 'a')", (DATA.x > 9) | (DATA.g == "a")),
        ("I(g != 'a')", DATA.g != "a"),
        ("np.log(x)", np.log(DATA.x)),
        ("scale(x)", (DATA.x - DATA.x.mean()) / DATA.x.std()),
        ("center(x)", DATA.x - DATA.x.mean()),
        ("x:z", DATA.x * DATA.z),
        *[(f"{name}(x)", getattr(np, name)(DATA.x)) for name in functions.ELEMENTWISE],
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_expressions_have_their_arithmetic_values(term, values):
    np.testing.assert_allclose(
        build_matrix(f"y ~ {term}").iloc[:, 1], values.astype(float), atol=1e-12
    )


def test_poly_is_orthonormal_and_spans_the_powers():
    basis = build_matrix("y ~ poly(x, 3)").to_numpy()
    np.testing.assert_allclose(basis[:, 1:].T @ basis[:, 1:], np.eye(3), atol=1e-10)
    assert np.linalg.matrix_rank(np.c_[basis, np.vander(DATA.x / 10, 4)], tol=1e-8) == 4


@pytest.mark.parametrize("spline", ["bs", "ns", "cr", "cc"])
def test_spline_column_count_equals_df(spline):
    basis = build_matrix(f"y ~ {spline}(x, df=4)").to_numpy()
    assert basis.shape[1] == np.linalg.matrix_rank(basis) == 5


def test_baseline_is_specified_level_or_first_level():
    matrix = build_matrix("y ~ C(g, base='b')")
    np.testing.assert_array_equal(matrix.iloc[:, 1:], np.c_[DATA.g == "a", DATA.g == "c"])
    ordered = DATA.assign(g=pd.Categorical(DATA.g, ["c", "unused", "b", "a"]))
    assert list(build_matrix("y ~ g", ordered)) == ["Intercept", "g[T.b]", "g[T.a]"]


def test_numeric_levels_sort_numerically():
    data = DATA.assign(k=[10, 2, 1] * 4)
    assert list(build_matrix("y ~ C(k)", data)) == ["Intercept", "C(k)[T.2]", "C(k)[T.10]"]


def test_zero_part_defaults_to_main_terms():
    options = {"family": "zero_inflated_poisson", "part": "zero"}
    assert list(build_matrix("y ~ x | z", **options)) == ["Intercept", "z"]
    assert list(build_matrix("y ~ x + I(x > 9 | z > 8)", **options))[:2] == ["Intercept", "x"]


def test_dot_excludes_exposure_and_offset_columns():
    assert list(build_matrix("y ~ .", DATA[["y", "x", "z"]], exposure="z")) == ["Intercept", "x"]
    assert list(build_matrix("y ~ . + offset(log(z))", DATA[["y", "x", "z"]])) == ["Intercept", "x"]


def test_operators_in_string_literal_are_not_parsed():
    data = DATA.assign(g=DATA.g.map({"a": "(0, 10]", "b": "a | b ~ c", "c": "it's"}))
    np.testing.assert_array_equal(
        build_matrix("y ~ C(g, base='a | b ~ c')", data).iloc[:, 1], DATA.g == "a"
    )


@pytest.mark.parametrize(
    ("formula", "message"),
    [
        (None, "must be text"),
        ("", "one response"),
        ("~ x", "one response"),
        ("y + z ~ x", "one response"),
        ("y ~ x ~ z", "one response"),
        ("y ~", "empty part"),
        ("y ~ x | z | g", "too many"),
        ("y ~ x | z", "zero part after"),
        ("y ~ 0", "no terms"),
        ("y ~ x + y", "also among the terms"),
        ("y ~ (x + z", "bracket"),
        ("y ~ log(x", "bracket"),
        ("y ~ x z", "Join terms"),
        ("y ~ x +", "Join terms"),
        ("y ~ x > 3", r"inside I\(\)"),
        ("y ~ 'x'", "backticks"),
        ("y ~ lgo(x)", "cannot call 'lgo'"),
        ("y ~ log()", "needs a column"),
        ("y ~ log(x, 2)", "takes one argument"),
        ("y ~ I(2)", "must refer to a column"),
        ("y ~ I(x +)", "Cannot read"),
        ("y ~ I(x[0])", "holds only columns"),
        ("y ~ C(g, base=h)", "number or quoted text"),
        ("y ~ x:offset(z)", "interaction"),
        ("y ~ offset(x, z)", "takes one argument"),
        ("y ~ . - Z", "no column 'Z'.*Did you mean 'z'"),
        ("y ~ poly(h, 2)", "must be numbers"),
        ("y ~ poly(z, 20)", "distinct values"),
        ("y ~ offset(poly(x, 2))", "one column"),
        ("cbind(y, z) ~ x", "has no trials"),
        ("y ~ x:1", "needs a term on each side"),
        ("y ~ cbind(x, z)", "left of ~"),
        ("y ~ C(g, Sum)", "Only treatment contrasts"),
        ("y ~ cut(z, c(1, 5, 9))", "outside the intervals.*include.lowest"),
        ("y ~ factor(g, levels=c('a', 'b'))", "omits 'c'"),
        ("y ~ I(sqrt(z - 2) > 1)", "not finite: nan in row 1"),
        ("y ~ X", "no column 'X'.*Did you mean 'x'"),
        ("y ~ C(g, base='d')", "no level 'd'.*'a', 'b', 'c'"),
        ("y ~ log(z - 1)", "not finite: -inf in row 1"),
    ],
)
def test_invalid_formula_raises_error_naming_cause(formula, message):
    with pytest.raises(bc.BayescountError, match=message):
        bc.Model(formula, DATA, "poisson")


@pytest.mark.parametrize("term", ["I(g == 'A')", "I(g != 'd')"])
def test_comparison_with_unknown_level_raises(term):
    with pytest.raises(bc.BayescountError):
        bc.Model(f"y ~ {term}", DATA, "poisson").fit("mle")


def test_column_named_like_call_is_distinct_from_call():
    data = DATA.assign(**{"log(x)": DATA.z})
    formula, family = "y ~ `log(x)` | log(x)", "zero_inflated_poisson"
    assert build_matrix(formula, data, family)["log(x)"].tolist() == DATA.z.tolist()
    assert build_matrix(formula, data, family, "zero")["log(x)"].tolist() == np.log(DATA.x).tolist()
    with pytest.raises(bc.FormulaError, match="both be named"):
        build_matrix("y ~ `log(x)` + log(x)", data)
