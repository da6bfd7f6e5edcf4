"""The candidate families and their specifications. No model is fitted."""

import numpy as np
import pandas as pd
import pytest

import bayescount as bc
from bayescount.analysis.candidate_families import get_initial_families
from bayescount.analysis.problem import build_problem
from bayescount.specification.definition import Roles

RNG = np.random.default_rng(1)
DATA = pd.DataFrame(
    {
        "y": RNG.poisson(2, 60),
        "x": RNG.normal(size=60),
        "z": RNG.normal(size=60),
        "w": RNG.normal(size=60),
        "t": RNG.uniform(1, 3, 60),
        "g": list("abcdef") * 10,
        "flag": [0, 1] * 30,
        "answer": ["no", "yes"] * 30,
        "n": 20,
        "one": 1,
    }
)
BASE_FAMILIES = ["poisson", "negbinomial", "negbinomial1"]
COUNT_FAMILIES = BASE_FAMILIES + [
    prefix + base for prefix in ("hurdle_", "zero_inflated_") for base in BASE_FAMILIES[:2]
]


def make_problem(formula, data=DATA, **options):
    roles = Roles(**{name: options.pop(name, None) for name in Roles._fields})
    return build_problem(formula, data, roles=roles, **options)


@pytest.mark.parametrize(
    ("response", "options", "expected"),
    [
        ("y", {}, COUNT_FAMILIES),
        ("y", {"link": "log"}, COUNT_FAMILIES),
        ("I(y + 1)", {}, BASE_FAMILIES),
        ("I(y + 1)", {"truncated": True}, [f"truncated_{base}" for base in BASE_FAMILIES]),
        ("flag", {}, ["binomial"]),
        ("answer", {}, ["binomial"]),
        ("I(y > 2)", {"link": "probit"}, ["binomial"]),
        ("y", {"trials": "n"}, ["binomial", "betabinomial"]),
        ("flag", {"trials": "one"}, ["binomial"]),
    ],
)
def test_initial_families_match_response_type(response, options, expected):
    assert get_initial_families(make_problem(f"{response} ~ x", **options).full_model) == expected


def test_response_type_is_inferred_from_used_rows():
    data = DATA.assign(y=np.r_[7, DATA["flag"][1:]], x=DATA["x"].mask(DATA.index == 0))
    assert get_initial_families(make_problem("y ~ x", data).full_model) == ["binomial"]


def test_binary_response_with_exposure_uses_cloglog_link():
    assert (
        make_problem("flag ~ x", exposure="t").build_specification("binomial").family.link.name
        == "cloglog"
    )


@pytest.mark.parametrize(
    ("formula", "expected_main"),
    [
        ("y ~ x * w | z", "y ~ x * w"),
        ("y ~ x + (1 | g) | z + (1 | g)", "y ~ x + (1 | g)"),
        ("y ~ x + (x || g)", "y ~ x + (x || g)"),
        ("y ~ `a|b` | z", "y ~ `a|b`"),
    ],
)
def test_family_without_zero_part_uses_main_formula(formula, expected_main):
    problem = make_problem(formula, DATA.assign(**{"a|b": DATA["w"]}))
    assert problem.build_specification("poisson").formula == expected_main
    assert problem.build_specification("hurdle_poisson").formula == formula


def test_dot_expands_to_same_terms_in_every_candidate():
    problem = make_problem("y ~ . | (1 | g)", DATA[["y", "x", "g", "t"]], exposure="t")
    assert {
        tuple(problem.build_specification(name).layout.names["main"]) for name in COUNT_FAMILIES
    } == {("Intercept", "x")}


def test_missing_value_in_any_part_drops_row_for_all_candidates():
    data = DATA.assign(z=DATA["z"].mask(DATA.index < 2), w=DATA["w"].mask(DATA.index == 5))
    problem = make_problem("y ~ x | z", data, dispersion="~ w")
    for name in COUNT_FAMILIES:
        model = problem.build_specification(name)
        assert model.index.tolist() == [2, 3, 4, *range(6, 60)]
        assert model.dispersion == ("~ w" if "negbinomial" in name else None)


def test_each_candidate_uses_only_applicable_priors():
    normal, gamma = bc.Prior("Normal", mu=0, sigma=1), bc.Prior("Gamma", alpha=2, beta=1)
    problem = make_problem("y ~ x | z", priors={"x": normal, "zero": normal, "theta": gamma})
    x, z, theta = ("main", "x"), ("zero", "z"), ("dispersion", "theta")
    assert problem.build_specification("poisson").choices.given == {x: normal}
    assert problem.build_specification("negbinomial").choices.given == {x: normal, theta: gamma}
    assert problem.build_specification("hurdle_poisson").choices.given == {x: normal, z: normal}
    assert make_problem("y ~ x", priors="flat").build_specification("poisson").choices.is_flat


@pytest.mark.parametrize(
    ("formula", "options", "message"),
    [
        ("y ~ x", {"truncated": True}, "has zeros"),
        ("y ~ x", {"truncated": "no"}, "True or False"),
        ("y ~ x", {"truncated": True, "families": ["poisson"]}, "only truncated_ families"),
        ("y ~ x", {"families": ["poisson", "truncated_poisson"]}, "same support"),
        ("y ~ x", {"families": ["poisson", "binomial"]}, "same support"),
        ("y ~ x", {"families": ["quasipoisson"]}, "needs a distribution"),
        ("y ~ x", {"families": ["poison"]}, "Did you mean 'poisson'"),
        ("y ~ x", {"families": "poisson"}, "must be a list"),
        ("y ~ x", {"families": []}, "must be a list"),
        ("y ~ x", {"priors": {"xx": bc.Prior("Normal", mu=0, sigma=1)}}, "names 'xx'"),
        ("y ~ x", {"draws": 5}, "draws must be"),
        ("yy ~ x", {}, "no column 'yy'"),
        ("t ~ x", {}, "fractions"),
        ("g ~ x", {}, "'?g'?.* (text|numbers)"),
        ("one ~ x", {}, "is 1 in every row"),
        ("flag ~ x | z", {}, "has none"),
        ("flag ~ x", {"dispersion": "~ w"}, "no dispersion parameter"),
    ],
)
def test_invalid_input_raises_before_fitting(formula, options, message):
    with pytest.raises(bc.BayescountError, match=message):
        bc.analyze(formula, DATA, **options)


def test_removing_unknown_column_raises():
    with pytest.raises(bc.BayescountError, match=r"no column 'sex'.*Did you mean 'Sex'"):
        bc.analyze("Days ~ . - sex", bc.datasets.load("quine"))
