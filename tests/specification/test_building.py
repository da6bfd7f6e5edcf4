"""Model construction validates the data and never drops rows silently."""

import numpy as np
import pandas as pd
import pytest

import bayescount as bc

DATA = pd.DataFrame(
    {"y": [0, 3, 1, 4, 2, 0], "x": [0.5, 1, 2, 3, 5, 4], "n": [4, 5, 6, 7, 8, 9]},
    index=list("abcdef"),
)


def replace_in_row_c(column, value):
    return DATA.assign(**{column: DATA[column].astype(float).where(DATA.index != "c", value)})


@pytest.mark.parametrize(
    ("data", "family", "options", "message"),
    [
        (DATA, "poison", {}, "Unknown family 'poison'. Did you mean 'poisson'"),
        (DATA, "poisson", {"link": "probit"}, "choice of link"),
        (DATA, "binomial", {"link": "log"}, "Unknown link 'log'"),
        (DATA, "poisson", {"missing": "keep"}, "'drop', 'error'"),
        (DATA, "poisson", {"trials": "n"}, "has no trials"),
        (DATA, "binomial", {"exposure": "n"}, "cloglog"),
        (DATA, "binomial", {}, "must be 0 or 1.*3 in row b"),
        (DATA, "poisson", {"exposure": DATA.n}, "name of a column"),
        (DATA, "poisson", {"exposure": "m"}, "no column 'm'"),
        (DATA, "poisson", {"frequency": "x"}, "0.5 in row a.*exposure=.*trials=.*robust"),
        (DATA.assign(n=0), "poisson", {"frequency": "n"}, "0 in every row"),
        (replace_in_row_c("n", -1), "poisson", {"frequency": "n"}, "negative.*-1 in row c"),
        (replace_in_row_c("n", 0), "binomial", {"trials": "n"}, "'n' must be above 0.*row c"),
        (replace_in_row_c("n", 2.5), "binomial", {"trials": "n"}, "fractions.*2.5 in row c"),
        (replace_in_row_c("n", np.inf), "poisson", {"offset": "n"}, "not finite: inf in row c"),
        (replace_in_row_c("x", np.inf), "poisson", {}, "'x' is not finite: inf in row c"),
        (replace_in_row_c("y", 1e17), "poisson", {}, "too large"),
        (replace_in_row_c("x", np.nan), "poisson", {"missing": "error"}, "1 in 'x'.*row c"),
        (DATA.assign(x=np.nan), "poisson", {}, "Every row has a missing value"),
        (DATA.iloc[:0], "poisson", {}, "no rows"),
        (DATA.to_dict(), "poisson", {}, "not a dict"),
        (DATA.set_axis(["y", "x", "x"], axis=1), "poisson", {}, "Several columns are named 'x'"),
        (DATA.assign(x="a"), "poisson", {}, "only one level"),
        (DATA.assign(x=list("ab ab ")), "poisson", {}, "blank text"),
        (DATA.assign(x=np.arange(6) * 1j), "poisson", {}, "holds complex values"),
        (DATA.assign(y=list("abcabc")), "binomial", {}, "two levels, but has 3"),
        (DATA.assign(y=list("ababab")), "poisson", {}, "must be numbers"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_invalid_input_error_names_cause(data, family, options, message):
    with pytest.raises(bc.BayescountError, match=message):
        bc.Model("y ~ x", data, family, **options)


def test_duplicate_offset_raises_formula_error():
    with pytest.raises(bc.FormulaError, match="same offset"):
        bc.Model("y ~ x + offset(log(n))", DATA, "poisson", exposure="n")


def test_identifier_as_factor_raises_on_construction():
    data = pd.DataFrame({"y": 1, "id": [f"p{i}" for i in range(6000)]})
    with pytest.raises(bc.DataError, match="'id'.*identifier"):
        bc.Model("y ~ id", data, "poisson")


def test_missing_rows_are_dropped_and_counted_in_one_warning():
    data = replace_in_row_c("x", np.nan).assign(unused=np.nan)
    data.loc["a", "y"] = None
    with pytest.warns(bc.DataWarning, match="Dropped 2 of 6 rows.*1 in 'y', 1 in 'x'") as caught:
        fit = bc.Model("y ~ x", data, "poisson").fit("mle")
    assert [warning.filename for warning in caught] == [__file__]
    assert list(fit.predict().index) == list("bdef")
    assert "Dropped 2" in repr(fit)
    complete = bc.Model("y ~ x", DATA.drop(["a", "c"]), "poisson").fit("mle")
    pd.testing.assert_frame_equal(fit.summary(), complete.summary())


def test_exposure_offset_and_offset_term_give_overall_rate():
    data = DATA.assign(log_n=np.log(DATA.n))
    for terms, options in [
        ("1", {"exposure": "n"}),
        ("1", {"offset": "log_n"}),
        ("offset(log(n))", {}),
    ]:
        fit = bc.Model(f"y ~ {terms}", data, "poisson", **options).fit("mle")
        assert np.exp(fit.coef().item()) == pytest.approx(DATA.y.sum() / DATA.n.sum())


def test_exposure_enters_zero_part_only_in_hurdle():
    def get_zero_terms(formula, family):
        return bc.Model(formula, DATA, family, exposure="n")._specification.layout.names["zero"]

    assert get_zero_terms("y ~ x", "hurdle_poisson") == ["Intercept", "x", "log(n)"]
    assert get_zero_terms("y ~ x", "zero_inflated_poisson") == ["Intercept", "x"]
    assert get_zero_terms("y ~ x | log(n)", "hurdle_poisson") == ["Intercept", "log(n)"]
    with pytest.warns(bc.DataWarning, match=r"omits log\(n\)"):
        assert get_zero_terms("y ~ x | x", "hurdle_poisson") == ["Intercept", "x"]


def test_model_is_immutable():
    data = DATA.copy()
    model = bc.Model("y ~ 1", data, "poisson")
    data.loc["a", "y"] = 100
    assert np.exp(model.fit("mle").coef().item()) == pytest.approx(DATA.y.mean())
    with pytest.raises(AttributeError):
        model._specification = None


def test_parts_with_same_columns_share_design_matrix():
    shared = bc.Model("y ~ x", DATA, "zero_inflated_poisson")._specification
    assert shared.rows.matrices["zero"] is shared.rows.matrices["main"]
    assert shared.flat_rows.matrices["zero"] is shared.flat_rows.matrices["main"]
    distinct = bc.Model("y ~ x | n", DATA, "zero_inflated_poisson")._specification
    assert distinct.rows.matrices["zero"][:, 1].tolist() == DATA["n"].tolist()


def test_cbind_takes_a_constant_number_of_trials(tmp_path):
    data = pd.DataFrame({"y": [3, 7, 11]})
    bc.Model("cbind(y, 20 - y) ~ 1", data, "binomial").fit("mle").save(tmp_path / "fit.nc")
    means = bc.load(tmp_path / "fit.nc").predict(pd.DataFrame({"x": [0, 1]}))["estimate"]
    assert means.tolist() == pytest.approx([7, 7])
