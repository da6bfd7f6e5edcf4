"""Property-based tests: invariances, and no silent failure on any input."""

import warnings

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import bayescount as bc
from bayescount.families import FAMILIES
from bayescount.formula import functions
from bayescount.formula.parsing import format_term_name, parse_formula

FORMULA = "y ~ x * g + flag"
TERMS = ["x", "g", "C(k)", "k", "x:g", "g * k", "log(x)", "I(x^2)", "scale(x)", "poly(x, 2)"]
TERMS += ["bs(x, df=4)", "ns(x, 2)", "offset(x)", "0", "."]
TOKENS = [*"yxgk.~|+-*:/^(),01`'\"=<&![]{}%#\\ ", "1e999", "%in%", "base=", "df=", "'a'", "None"]
TOKENS += [f"{name}(" for name in functions.NAMES]

FAST_SETTINGS = settings(max_examples=20, derandomize=True, deadline=None, database=None)


@st.composite
def draw_dataset(draw):
    """Draw a family and well-conditioned data that are valid for it."""
    wrapper = draw(st.sampled_from(["", "truncated_", "hurdle_", "zero_inflated_"]))
    family = draw(st.sampled_from([f"{wrapper}poisson", f"{wrapper}negbinomial", "binomial"]))
    rng = np.random.default_rng(draw(st.integers(0, 2**32)))
    x = rng.normal(size=150)
    y = rng.poisson(rng.gamma(4, 2 * np.exp(0.3 * x))) * (rng.random(150) < 0.65)
    y = np.clip(y, FAMILIES[family].min_count, 1 if family == "binomial" else None)
    columns = {"g": rng.choice(["a", "b", "c"], 150), "flag": rng.random(150) < 0.5}
    return family, pd.DataFrame({"y": y, "x": x, **columns})


def fit_map(family, data, **options):
    """Fit the MAP, which depends on the priors as well as on the likelihood."""
    return bc.Model(FORMULA, data, family, **options).fit("map")


def assert_close(actual, expected):
    np.testing.assert_allclose(actual, expected, rtol=1e-4, atol=1e-6)


@FAST_SETTINGS
@given(draw_dataset(), st.permutations(range(150)))
def test_fit_is_invariant_to_row_order(dataset, order):
    family, data = dataset
    fit, shuffled = fit_map(family, data), fit_map(family, data.iloc[order])
    assert_close(shuffled.summary(), fit.summary())
    assert_close(shuffled.predict().sort_index(), fit.predict())


@FAST_SETTINGS
@given(draw_dataset(), st.integers(-12, 12), st.sampled_from([-1, 1]), st.floats(-1e5, 1e5))
def test_predictions_are_invariant_to_affine_transforms(dataset, power, sign, origin):
    family, data = dataset
    transformed = data.assign(x=sign * 10.0**power * (data.x + origin), flag=data.flag * 7 + 1)
    assert_close(fit_map(family, transformed).predict(), fit_map(family, data).predict())


@FAST_SETTINGS
@given(
    draw_dataset(),
    st.lists(st.text(min_size=1), min_size=3, max_size=3, unique=True),
    st.booleans(),
)
def test_predictions_are_invariant_to_level_names_and_order(dataset, names, is_reordered):
    family, data = dataset
    levels = pd.Categorical(data.g, list("cab" if is_reordered else "abc")).rename_categories(names)
    assert_close(fit_map(family, data.assign(g=levels)).predict(), fit_map(family, data).predict())


@FAST_SETTINGS
@given(draw_dataset(), st.integers(0, 2**32))
def test_frequencies_equal_repeated_rows(dataset, seed):
    family, data = dataset
    frequencies = np.random.default_rng(seed).integers(0, 4, len(data))
    weighted = fit_map(family, data.assign(n=frequencies), frequency="n")
    assert_close(
        weighted.summary(), fit_map(family, data.loc[data.index.repeat(frequencies)]).summary()
    )


CONTAINERS = {
    "nullable": lambda data: data.convert_dtypes(),
    "arrow": lambda data: data.convert_dtypes(dtype_backend="pyarrow"),
    "categorical": lambda data: data.astype({"g": "category"}),
    "object": lambda data: data.astype(object),
    "polars": pl.from_pandas,
    "polars categorical": lambda data: pl.from_pandas(data).cast({"g": pl.Categorical}),
    "polars enum": lambda data: pl.from_pandas(data).cast({"g": pl.Enum(["a", "b", "c"])}),
}


@pytest.mark.filterwarnings("ignore:Dropped")
@pytest.mark.parametrize("container", CONTAINERS)
@settings(FAST_SETTINGS, max_examples=6)
@given(draw_dataset(), st.sets(st.sampled_from(["y", "x", "g", "flag"])))
def test_fit_is_invariant_to_frame_type_and_does_not_mutate_it(container, dataset, missing_columns):
    family, data = dataset
    data = data.assign(
        **{x: data[x].where(data.index != i) for i, x in enumerate(sorted(missing_columns))}
    )
    frame, original = CONTAINERS[container](data), CONTAINERS[container](data.copy())
    fit, expected_fit = fit_map(family, frame), fit_map(family, data)
    pd.testing.assert_frame_equal(fit.summary(), expected_fit.summary())
    assert_close(fit.predict(frame), expected_fit.predict(data))
    assert frame.equals(original)


@st.composite
def draw_degenerate_frame(draw):
    row_count = draw(st.integers(1, 12))

    def draw_column(values):
        return draw(st.lists(values, min_size=row_count, max_size=row_count))

    extreme_values = [np.nan, 0.0, -3.0, 1e-300, 1e12, 1e200]
    return pd.DataFrame(
        {
            "y": draw_column(
                st.sampled_from(draw(st.sampled_from([(0, 1), (1, 2, 9), (0, 1, 3, 10**6)])))
            ),
            "x": draw_column(
                st.sampled_from([0.5, 1.0, 2.5, 7.0, 11.0, draw(st.sampled_from(extreme_values))])
            ),
            "g": draw_column(st.sampled_from("ab")),
            "k": draw_column(st.integers(0, 2)),
        }
    )


def assert_no_silent_failure(formula, data, family, method):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", bc.BayescountWarning)
        try:
            fit = bc.Model(formula, data, family).fit(method, draws=100, random_seed=1)
            tables = [fit.summary()[["estimate", "se", "lower", "upper"]], fit.predict()]
        except bc.BayescountError:
            return
    assert formula.split()[0] in repr(fit)
    assert caught or not any(table.isna().any(axis=None) for table in tables)


RIGHT_HAND_SIDES = st.lists(st.sampled_from(TERMS), min_size=1, max_size=2).map(" + ".join)


@settings(FAST_SETTINGS, max_examples=300)
@given(
    draw_degenerate_frame(),
    RIGHT_HAND_SIDES,
    st.sampled_from(list(FAMILIES)),
    st.sampled_from(["mle", "map"]),
)
def test_mode_never_fails_silently(data, terms, family, method):
    assert_no_silent_failure(f"y ~ {terms}", data, family, method)


@pytest.mark.slow
@settings(FAST_SETTINGS, max_examples=100)
@given(draw_degenerate_frame(), RIGHT_HAND_SIDES, st.sampled_from(list(FAMILIES)))
def test_posterior_never_fails_silently(data, terms, family):
    assert_no_silent_failure(f"y ~ {terms}", data, family, "posterior")


SMALL_DATA = pd.DataFrame(
    {"y": [0, 1, 4, 0, 2, 3], "x": np.arange(1.0, 7), "g": list("ab" * 3), "k": 2}
)
TOKEN_SEQUENCES = st.lists(st.sampled_from(TOKENS), max_size=6).map("".join)
ARGUMENTS = st.sampled_from(
    ["x", "g", "k", "0", "-1", "2.5", "'a'", "None", "[1, 2]", "1j", "x > 2"]
)
CALLS = st.recursive(
    ARGUMENTS,
    lambda inner: st.builds(
        "{}({})".format,
        st.sampled_from(functions.NAMES),
        st.lists(inner, min_size=1, max_size=3).map(", ".join),
    ),
    max_leaves=4,
)


@pytest.mark.filterwarnings("ignore::bayescount.DataWarning")
@settings(FAST_SETTINGS, max_examples=1000)
@given(
    st.sampled_from(["{}", "y ~ {}", "y ~ x + {}", "y ~ I({})"]),
    TOKEN_SEQUENCES | CALLS | st.text(),
)
def test_any_formula_gives_finite_design_or_bayescount_error(template, text):
    try:
        specification = bc.Model(template.format(text), SMALL_DATA, "hurdle_poisson")._specification
    except bc.BayescountError:
        return
    assert all(np.isfinite(matrix).all() for matrix in specification.rows.matrices.values())


@settings(FAST_SETTINGS, max_examples=200)
@given(*[st.text(st.characters(exclude_characters="`"), min_size=1) | TOKEN_SEQUENCES] * 2)
def test_parser_does_not_split_quoted_text(name, level):
    name, level = "c" + name.replace("`", ""), "".join(filter(str.isprintable, level))
    level = level.replace("'", "").replace("\\", "")
    parsed = parse_formula(f"y ~ `{name}` | C(g, base='{level}')", ["y", name, "g"])
    assert [format_term_name(term) for term in parsed.main.terms] == ["Intercept", name]
    assert parsed.zero.terms[1][0].tree.keywords[0].value.value == level
