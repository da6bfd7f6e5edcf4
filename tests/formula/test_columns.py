"""Conversion of each supported column type."""

from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import bayescount as bc

RNG = np.random.default_rng(0)
GROUP = np.repeat(np.arange(12), 10)
DATA = pd.DataFrame({"g": GROUP, "y": RNG.poisson(np.exp(RNG.normal(1, 0.8, 12))[GROUP])})
DAYS = pd.Timestamp("2021-05-01") + pd.to_timedelta(DATA["g"], "D")
LONG_LABELS = [None, *(GROUP[1:] + 202401010000000000).tolist()]


def fit_mle(formula, data, family="poisson", **options):
    return bc.Model(formula, data, family, **options).fit("mle")


def list_terms(formula, **columns):
    return bc.Model(formula, DATA.assign(**columns), "poisson")._specification.layout.names["main"][
        1:
    ]


@pytest.mark.parametrize(("no", "yes"), [("no", "Yes"), ("No", "yes"), ("false", "TRUE")])
@pytest.mark.parametrize(
    "convert",
    [
        pd.DataFrame.copy,
        lambda data: pl.from_pandas(data).cast({"answer": pl.Categorical}),
        lambda data: data.astype({"answer": pd.ArrowDtype(pa.dictionary(pa.int32(), pa.string()))}),
    ],
)
def test_yes_is_success_in_any_letter_case(no, yes, convert):
    data = pd.DataFrame({"answer": [yes, no, no, no]})
    assert fit_mle("answer ~ 1", convert(data), "binomial").coef().item() == pytest.approx(
        -np.log(3)
    )


def test_levels_sort_case_insensitively():
    assert list_terms("y ~ f", f=["b", "C", "a"] * 40) == ["f[T.b]", "f[T.C]"]


def test_relevel_chooses_the_failure_of_a_response():
    data = pd.DataFrame({"answer": ["yes", "no", "no", "no"]})
    fit = fit_mle("relevel(answer, ref='yes') ~ 1", data, "binomial")
    assert fit.coef().item() == pytest.approx(np.log(3))


@pytest.mark.parametrize("levels", [("1", "2", "5+"), ("0", "1-2", "3 or more"), ("1", "2", ">2")])
def test_binned_counts_are_a_factor(levels):
    assert len(list_terms("y ~ f", f=levels * 40)) == 2


def test_measurements_with_detection_limit_raise():
    with pytest.raises(bc.DataError, match="looks like numbers"):
        list_terms("y ~ f", f=["<5", *map(str, range(5, 124))])


@pytest.mark.parametrize("dtype", ["float32", "Float32", "float[pyarrow]"])
def test_float32_is_compared_and_labeled_by_decimal_value(dtype):
    exact = DATA.assign(dose=np.resize([0.1, 0.2, 0.3], 120))
    for term in ("I(dose > 0.2)", "I(dose %in% c(0.1, 0.3))", "C(dose)", "cut(dose, c(0, 0.2, 1))"):
        actual, expected = (
            fit_mle(f"y ~ {term}", x) for x in (exact.astype({"dose": dtype}), exact)
        )
        pd.testing.assert_frame_equal(actual.summary(), expected.summary())
    for group_dtype in (dtype, pd.CategoricalDtype(np.float32([0.1, 0.2, 0.3]))):
        model = bc.Model(
            "y ~ (1 | dose)",
            exact.astype({"dose": "float32"}).astype({"dose": group_dtype}),
            "poisson",
        )
        assert model._specification.layout.latent_terms[0].level_labels == ["0.1", "0.2", "0.3"]


@pytest.mark.filterwarnings("ignore:Dropped 1 of")
@pytest.mark.parametrize(
    "data",
    [
        pl.DataFrame({"g": LONG_LABELS, "y": DATA["y"]}),
        DATA.assign(g=pd.array(LONG_LABELS, dtype="Int64")),
        DATA.assign(g=pd.Series(LONG_LABELS, dtype=object)),
        DATA.assign(g=[x and Decimal(x) for x in LONG_LABELS]),
    ],
    ids=["polars", "nullable", "object", "decimal"],
)
def test_int64_labels_with_null_stay_distinct(data, tmp_path):
    fit_mle("y ~ I(g == 202401010000000001) + (1 | g)", data).save(tmp_path / "fit.nc")
    fit = bc.load(tmp_path / "fit.nc")
    assert len(fit.group_effects()) == 12
    assert fit._specification.rows.matrices["main"][:, 1].sum() == 10
    pd.testing.assert_frame_equal(fit.predict(data).dropna(), fit.predict())


@pytest.mark.parametrize("term", ["(1 | g)", "C(g)"])
def test_labels_already_merged_by_floats_raise(term):
    with pytest.raises(bc.DataError, match="'g' holds labels.*as text"):
        fit_mle(f"y ~ {term}", DATA.assign(g=GROUP * 100 + 2.024e17))


@pytest.mark.parametrize(
    "days",
    [
        DAYS,
        DAYS.dt.date,
        DAYS.dt.to_period("D"),
        DAYS.dt.tz_localize("Europe/Paris"),
        DAYS.dt.date.astype(pd.ArrowDtype(pa.date32())),
    ],
    ids=lambda days: str(days.dtype),
)
def test_dates_are_labels_or_days(days, tmp_path):
    data = DATA.assign(day=days)
    for with_dates, with_numbers in [
        ("(1 | day)", "(1 | g)"),
        ("C(day)", "C(g)"),
        ("day + I(day >= '2021-05-04')", "g + I(g >= 3)"),
        ("ns(day, 3)", "ns(g, 3)"),
    ]:
        fit_mle(f"y ~ {with_dates}", data).save(tmp_path / "fit.nc")
        actual, expected = bc.load(tmp_path / "fit.nc"), fit_mle(f"y ~ {with_numbers}", data)
        np.testing.assert_allclose(actual.coef()[1:], expected.coef()[1:], rtol=1e-5)
        np.testing.assert_allclose(actual.predict(data), expected.predict(), rtol=1e-5)
    assert list_terms("y ~ C(day)", day=days)[0] == "C(day)[T.2021-05-02]"


def test_date_effects_are_per_day_and_labeled_by_date():
    with_dates, with_numbers = (fit_mle(f"y ~ {x}", DATA.assign(day=DAYS)) for x in ("day", "g"))
    for compute_effect in (bc.effects.average, bc.effects.curve):
        np.testing.assert_allclose(
            compute_effect(with_dates, "day"), compute_effect(with_numbers, "g"), 1e-5
        )
    assert bc.effects.curve(with_dates, "day").index.tolist() == DAYS.unique().tolist()
    table = bc.effects.average(with_dates, "day", values=["2021-05-01", "2021-05-08"])
    assert table["estimate"].to_dict() == {
        "2021-05-08 / 2021-05-01": pytest.approx(np.exp(7 * with_numbers.coef()["g"]))
    }


def test_dates_and_numbers_are_not_interchanged_in_new_data():
    with_dates, with_numbers = (fit_mle("y ~ g", data) for data in (DATA.assign(g=DAYS), DATA))
    with pytest.raises(bc.DataError, match="'g' holds dates"):
        with_numbers.predict(DATA.assign(g=DAYS))
    with pytest.raises(bc.DataError, match="'g' holds numbers"):
        with_dates.predict(DATA)
    pd.testing.assert_frame_equal(
        with_dates.predict(DATA.assign(g=DAYS.astype(str))), with_dates.predict()
    )


def test_duration_is_an_exposure_in_days():
    fit = fit_mle("y ~ 1", DATA.assign(t=pd.Timedelta(hours=12)), exposure="t")
    assert fit.coef().item() == pytest.approx(np.log(2 * DATA["y"].mean()))


@pytest.mark.parametrize("timezone", ["UTC", "America/New_York"])
def test_new_dates_are_converted_to_the_training_time_zone(timezone):
    data = DATA.assign(day=DAYS.dt.tz_localize("Asia/Tokyo"))
    for term in ("I(day >= '2021-05-04')", "C(day)"):
        fit = fit_mle(f"y ~ {term}", data)
        converted = data.assign(day=data["day"].dt.tz_convert(timezone))
        pd.testing.assert_frame_equal(fit.predict(converted), fit.predict())


def test_text_becomes_dates_through_as_date():
    data = DATA.assign(day=DAYS.astype(str))
    fit = fit_mle(
        "y ~ I(as.Date(day) - as.Date('2021-05-01')) + I(as.Date(day) > as.Date('2021-05-04'))",
        data,
    )
    np.testing.assert_allclose(fit.coef(), fit_mle("y ~ g + I(g > 3)", data).coef())


def test_unlabeled_value_in_new_data_raises():
    fit = fit_mle("y ~ factor(k, labels=c(2, 3, 4))", DATA.assign(k=GROUP % 3 + 1))
    with pytest.raises(bc.FormulaError, match="'4' has no label"):
        fit.predict(pd.DataFrame({"k": [4]}))
