"""A saved fit round-trips unchanged, and the error for an invalid file names the cause."""

import pickle
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
import xarray as xr

import bayescount as bc
from bayescount.formula import functions

QUINE = bc.datasets.load("quine")
CBPP = bc.datasets.load("cbpp")
FORMAT_1_DIRECTORY = Path(__file__).with_name("saved")


def build_mixed_dtype_data():
    data = QUINE.set_axis([f"pupil {i // 2}" for i in range(len(QUINE))])
    return data.assign(
        grade=pd.Categorical(data["Age"].str[1].astype(int), categories=[3, 1, 0, 2]),
        mixed=[1, "two"] * 73,
        score=pd.array([None, *np.sin(np.arange(145))], dtype="Float64"),
        secret="never saved",
    )


def fit_with_missing_value():
    priors = {"main": bc.Prior("Normal", mu=0, sigma=0.1), "theta": bc.Prior("Exponential")}
    with pytest.warns(bc.DataWarning):
        model = bc.Model(
            "Days ~ grade + mixed + bs(score, df=4) | Eth",
            build_mixed_dtype_data(),
            "hurdle_negbinomial",
            priors=priors,
        )
    return model.fit(random_seed=1)


def build_grouped_model():
    return bc.Model(
        "incidence ~ period + (1 | herd)", CBPP, "binomial", trials="size", link="probit"
    )


FITS = {
    "mixed_dtypes": fit_with_missing_value,
    "dot": lambda: bc.Model("Days ~ . - Sex", QUINE, "negbinomial", dispersion="~ Eth").fit("map"),
    "flat": lambda: bc.Model("Days ~ Eth", QUINE, "poisson", priors="flat").fit(random_seed=1),
    "hmc": lambda: bc.Model("Days ~ Eth", QUINE, "poisson").fit(sampler="hmc", random_seed=1),
    "prior": lambda: bc.Model("Days ~ 1", QUINE, "poisson").sample_prior(100, random_seed=1),
    "groups": lambda: build_grouped_model().fit(random_seed=1),
    "laplace": lambda: build_grouped_model().fit("mle"),
    "robust": lambda: bc.classical.robust(bc.Model("Days ~ Eth", QUINE, "poisson").fit("mle")),
    "step": lambda: bc.classical.step(bc.Model("Days ~ .", QUINE, "negbinomial").fit("mle")),
}


@pytest.mark.parametrize("name", FITS)
def test_fit_round_trips(name, tmp_path):
    fit = FITS[name]()
    fit.save(tmp_path / "fit.nc")
    loaded = bc.load(tmp_path / "fit.nc")
    assert repr(loaded) == repr(fit)
    assert repr(loaded.path) == repr(fit.path)
    assert "secret" not in loaded._specification.data
    for compute_table in (
        bc.Fit.summary,
        bc.Fit.predict,
        lambda x: bc.checks.run(x, random_seed=1),
    ):
        pd.testing.assert_frame_equal(compute_table(loaded), compute_table(fit), check_exact=True)


def test_quasi_fit_round_trips_with_t_tests(tmp_path):
    fit = bc.Model("Days ~ Eth", QUINE, "quasipoisson").fit("mle")
    fit.save(tmp_path / "fit.nc")
    pd.testing.assert_frame_equal(bc.load(tmp_path / "fit.nc").summary(), fit.summary())


def test_external_draws_round_trip_with_user_variables(tmp_path):
    model = bc.Model("Days ~ Eth", QUINE, "poisson")
    tree = model.fit(random_seed=1).to_arviz()
    tree["posterior"]["ratio"] = np.exp(tree["posterior"]["main"])
    model.with_draws(tree).save(tmp_path / "fit.nc")
    loaded = bc.load(tmp_path / "fit.nc").to_arviz()
    np.testing.assert_array_equal(loaded["posterior"]["ratio"], tree["posterior"]["ratio"])


def test_file_loads_in_arviz_and_in_new_process(tmp_path):
    import arviz as az

    fit, path = FITS["flat"](), tmp_path / "fit.nc"
    fit.save(path)
    np.testing.assert_array_equal(
        az.from_netcdf(path)["posterior"]["main"], fit.to_arviz()["posterior"]["main"]
    )
    code = (
        "import sys, bayescount as bc; print(bc.load(sys.argv[1]).simulate(3, random_seed=1).sum())"
    )
    output = subprocess.run([sys.executable, "-c", code, path], capture_output=True, check=True)
    assert int(output.stdout) == fit.simulate(3, random_seed=1).sum()


def test_format_1_files_load():
    """The expected values are R's, for the models that these files hold."""
    mode = bc.load(FORMAT_1_DIRECTORY / "format_1_mode.nc")
    assert mode.loglik == pytest.approx(-92.03, abs=0.01)
    assert mode.group_effects().shape == (15, 4)
    draws = bc.load(FORMAT_1_DIRECTORY / "format_1_draws.nc")
    means = draws.predict(pd.DataFrame({"Eth": ["A", "N"]}))["estimate"]
    np.testing.assert_allclose(means, QUINE.groupby("Eth")["Days"].mean(), rtol=0.05)


@pytest.fixture
def saved_path(tmp_path):
    FITS["dot"]().save(tmp_path / "fit.nc")
    return tmp_path / "fit.nc"


def test_corrupt_file_raises_file_error(saved_path):
    original_bytes, estimate = (
        saved_path.read_bytes(),
        bc.load(saved_path)._estimate.center.tobytes(),
    )
    reversed_estimate_bytes = original_bytes.replace(estimate, estimate[::-1])
    assert reversed_estimate_bytes != original_bytes
    for corrupt_bytes in (
        b"",
        b"Days,Eth\n",
        original_bytes[: len(original_bytes) // 2],
        reversed_estimate_bytes,
    ):
        saved_path.write_bytes(corrupt_bytes)
        with pytest.raises(bc.FileError, match="fit.nc' is damaged"):
            bc.load(saved_path)


def test_newer_format_version_raises_file_error(saved_path):
    tree = xr.load_datatree(saved_path)
    tree["bayescount"].attrs["format_version"] = 99
    tree.to_netcdf(saved_path)
    with pytest.raises(bc.FileError, match="format version 99.*Upgrade"):
        bc.load(saved_path)


def test_load_does_not_execute_stored_formula(tmp_path):
    fit, marker = FITS["dot"](), tmp_path / "ran"
    object.__setattr__(fit._specification, "formula", f"Days ~ I(open({str(marker)!r}, 'w'))")
    fit.save(tmp_path / "fit.nc")
    with pytest.raises(bc.FormulaError, match="cannot call 'open'"):
        bc.load(tmp_path / "fit.nc")
    assert not marker.exists()


def test_failed_save_preserves_existing_file(saved_path, monkeypatch):
    def raise_disk_full(tree, path, **options):
        path.write_bytes(b"half")
        raise OSError("no space")

    original_bytes = saved_path.read_bytes()
    monkeypatch.setattr(xr.DataTree, "to_netcdf", raise_disk_full)
    with pytest.raises(bc.FileError, match="Cannot write"):
        FITS["dot"]().save(saved_path)
    assert saved_path.read_bytes() == original_bytes
    assert list(saved_path.parent.iterdir()) == [saved_path]


def test_interval_index_round_trips(tmp_path):
    bins = pd.cut(np.arange(len(QUINE)), 4)
    table = QUINE.groupby([bins, "Eth"])["Days"].sum().to_frame()
    fit = bc.Model("Days ~ 1", table, "poisson").fit("mle")
    fit.save(tmp_path / "fit.nc")
    assert bc.load(tmp_path / "fit.nc").predict().index.tolist() == table.index.tolist()


def test_column_with_text_in_dropped_row_loads_as_numeric(tmp_path):
    data = pd.DataFrame({"y": [None, 1, 3, 2, 6], "x": ["unknown", 1, 2, 3, 4]})
    with pytest.warns(bc.DataWarning):
        fit = bc.Model("y ~ x", data, "poisson").fit("mle")
    fit.save(tmp_path / "fit.nc")
    pd.testing.assert_frame_equal(bc.load(tmp_path / "fit.nc").predict(), fit.predict())


def test_arrow_dictionary_column_and_index_round_trip(tmp_path):
    data = QUINE.astype(
        dict.fromkeys(["Eth", "Sex"], pd.ArrowDtype(pa.dictionary(pa.int32(), pa.string())))
    )
    fit = bc.Model("Days ~ Eth", data.set_index("Sex"), "poisson").fit("mle")
    fit.save(tmp_path / "fit.nc")
    np.testing.assert_array_equal(bc.load(tmp_path / "fit.nc").predict(), fit.predict())


def test_save_keeps_file_permissions(saved_path):
    saved_path.chmod(0o600)
    FITS["dot"]().save(saved_path)
    assert saved_path.stat().st_mode & 0o777 == 0o600


def test_pickle_omits_unused_columns():
    data = QUINE.assign(note="confidential")
    data.attrs["owner"] = "confidential"
    model = bc.Model("Days ~ Eth", data, "poisson")
    fit = model.fit(random_seed=1)
    assert b"confidential" not in pickle.dumps([model, fit, bc.checks.loo(fit)])
    pd.testing.assert_frame_equal(pickle.loads(pickle.dumps(fit)).predict(), fit.predict())


def test_loaded_fit_ignores_later_changes_to_defaults(tmp_path, monkeypatch):
    fit = bc.Model("Days ~ Age + ns(seq, 3)", QUINE.assign(seq=range(146)), "poisson").fit(
        random_seed=1
    )
    expected = bc.checks.prior_sensitivity(fit), fit.predict()
    fit.save(tmp_path / "fit.nc")
    for name in ("DEFAULT_SLOPE", "DEFAULT_LEVEL"):
        monkeypatch.setattr(f"bayescount.terms.linear.{name}", bc.Prior("Normal", sigma=0.01))
    monkeypatch.setitem(functions.STATEFUL, "ns", functions.STATEFUL["cr"])
    loaded = bc.load(tmp_path / "fit.nc")
    pd.testing.assert_frame_equal(bc.checks.prior_sensitivity(loaded), expected[0])
    pd.testing.assert_frame_equal(loaded.predict(), expected[1])


@pytest.mark.parametrize("link", ["logit", "probit", "cloglog"])
def test_binomial_fit_is_pickled(link):
    fit = bc.Model("I(Days > 9) ~ Eth", QUINE, "binomial", link=link).fit("mle")
    pd.testing.assert_frame_equal(pickle.loads(pickle.dumps(fit)).predict(), fit.predict())
