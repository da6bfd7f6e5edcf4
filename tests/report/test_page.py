"""The content of the HTML report."""

import base64
import html
import re
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest

import bayescount as bc
from benchmarks.revision import simulate_data
from tests.reference import load_dataset

SECTIONS = "recommendation data comparison checks effects priors convergence versions methods"


def read_sections(path):
    matches = re.findall(r'<section id="(\w+)"(.*?)</section>', path.read_text("utf-8"), re.S)
    text = {
        name: html.unescape(re.sub(r"<.*?>", " ", x.replace("<wbr>", ""))) for name, x in matches
    }
    return {name: " ".join(words.split()) for name, words in text.items()}


def render_sections(tmp_path, *arguments, **options):
    path = bc.analyze(*arguments, random_seed=1, **options).to_html(tmp_path / "report.html")
    assert "could not be" not in path.read_text("utf-8")
    return read_sections(path)


def test_sections_are_ordered_and_contain_analysis(analysis, report_path):
    page = read_sections(report_path)
    assert list(page) == SECTIONS.split()
    assert "Use the negative binomial model" in page["recommendation"]
    assert all(reason in page["recommendation"] for reason in analysis.reasons)
    assert "198 used and 2 dropped, of 200" in page["data"]
    assert f"{analysis.comparison['elpd']['poisson']:,.1f}" in page["comparison"]
    assert "poisson fails" in page["checks"]
    assert "LogNormal(mu=1, sigma=2.5)" in page["priors"]
    assert f"{analysis.fit.summary()['ess_bulk'].min():,.0f}" in page["convergence"]
    assert "Seed 1" in page["versions"]
    assert f"bayescount {bc.__version__}" in page["versions"]
    assert analysis.methods in page["methods"]


def test_numeric_effect_step_is_scaled_to_units(analysis, report_path):
    # Under a log link the ratio is exp(step * slope), and so are its quantiles.
    slope = analysis.fit.summary().loc[("main", "<i>income"), ["estimate", "lower", "upper"]]
    expected = "<i>income + 10000 {:.3f} ({:.3f} to {:.3f})".format(*np.exp(1e4 * slope))
    assert expected in read_sections(report_path)["effects"]


def test_names_are_escaped_and_resources_are_inline(report_path):
    page = report_path.read_text("utf-8")
    assert [tag for tag in ("<script", "<i>", "<b>$1", "</title>y") if tag in page] == []
    targets = re.findall(r'(?:src|href)="([^"]*)"', page)
    assert [x for x in targets if not x.startswith(("data:", "#"))] == []
    images = [
        ElementTree.fromstring(base64.b64decode(x)) for x in re.findall(r';base64,(.*?)"', page)
    ]
    assert len(images) == 6
    assert any("<script>" in "".join(image.itertext()) for image in images)
    assert not any(element.tag.endswith("script") for x in images for element in x.iter())


def test_report_is_reproducible_and_leaves_no_open_figures(analysis, report_path, tmp_path):
    from matplotlib import pyplot

    figure_numbers = pyplot.get_fignums()
    assert analysis.to_html(tmp_path / "again.html").read_bytes() == report_path.read_bytes()
    assert pyplot.get_fignums() == figure_numbers


@pytest.mark.parametrize(
    ("name", "message"), [(".", "is a directory"), ("no/a.html", "does not exist")]
)
def test_unwritable_path_raises_file_error(analysis, tmp_path, name, message):
    with pytest.raises(bc.FileError, match=message):
        analysis.to_html(tmp_path / name)


def test_effects_section_warns_of_inadequate_model(tmp_path):
    page = render_sections(tmp_path, "Days ~ 1", bc.datasets.load("quine"), families=["poisson"])
    assert "The Poisson model is not adequate" in page["recommendation"]
    assert "may mislead. The model has no predictors." in page["effects"]


def test_prior_sensitivity_is_flagged(tmp_path):
    data = pd.DataFrame({"x": [0, 1] * 20, "y": ["no", "yes"] * 20})
    page = render_sections(tmp_path, "y ~ x", data, link="probit")
    assert "Some estimates depend on the priors" in (tmp_path / "report.html").read_text("utf-8")
    assert "the checks cannot test it" in page["recommendation"]
    assert re.search(r"main: x \S+ \S+ yes", page["priors"])
    assert "20 of 40 (50.0%)" in page["data"]
    assert "Calibration" in page["checks"]


def test_spline_contrast_stays_within_range(tmp_path):
    page = render_sections(tmp_path, "low ~ bs(lwt, df=3)", bc.datasets.load("birthwt"))
    assert re.search(r"lwt(: \d+ / \d+| \+ 10) \d\.\d+ \(", page["effects"])


def test_report_describes_hurdle_with_exposure_and_frequencies(tmp_path):
    ships = bc.datasets.load("ships").assign(copies=3)
    options = {"exposure": "service", "frequency": "copies", "families": ["hurdle_poisson"]}
    page = render_sections(tmp_path, "incidents ~ C(period)", ships, revise=False, **options)
    assert "102, in 34 rows" in page["data"]
    assert "per unit of service" in page["effects"]
    assert "probability: C(period) + log(service)" in page["methods"]


def test_report_describes_groups_and_trials(tmp_path):
    cbpp, options = bc.datasets.load("cbpp"), {"trials": "size", "families": ["binomial"]}
    page = render_sections(tmp_path, "incidence ~ C(period) + (1 | herd)", cbpp, **options)
    assert "15 of herd" in page["data"]
    assert "99 of 842" in page["data"]
    assert "sd(Intercept | herd)" in page["effects"]


def test_date_predictor_is_described_by_dates(tmp_path):
    data = pd.DataFrame({"day": pd.date_range("2021-05-01", periods=60), "y": np.arange(60) % 5})
    page = render_sections(tmp_path, "y ~ day", data, families=["poisson"])
    assert "2021-05-01 to 2021-06-29" in page["data"]
    assert "day + 10" in page["effects"]


def test_report_leads_with_revision_and_escapes_its_terms(tmp_path):
    data = simulate_data("counts", "clusters", 0, row_count=200).rename(columns={"g": "<b>g"})
    analysis = bc.analyze(
        "y ~ x + treated", data, groups="<b>g", families=["poisson"], random_seed=1
    )
    path = analysis.to_html(tmp_path / "report.html")
    page = read_sections(path)
    assert list(page)[:3] == ["recommendation", "revision", "data"]
    assert "Revise the formula with (1 | `<b>g`), and use" in page["recommendation"]
    assert "chosen from the data" in page["recommendation"]
    before, after = analysis.effect_changes.loc["treated: 1 / 0", (slice(None), "estimate")]
    assert re.search(rf"treated: 1 / 0 {before:.3f} \(.*?\) {after:.3f} ", page["revision"])
    assert "clustering" in page["checks"]
    assert "<b>g" not in path.read_text("utf-8") + analysis._repr_html_()


@pytest.mark.slow
def test_report_describes_smooth_and_series(tmp_path):
    formula, data = "DriversKilled ~ s(month, k=6) + t + ar1(t)", load_dataset("seatbelts")[:96]
    page = render_sections(tmp_path, formula, data, families=["poisson"])
    assert len(re.findall(r"month: \d+ / \d+ \d", page["effects"])) == 2
    for text in ("t + 10 ", "The smooth s(month)", "response at each t", "rho(ar1(t))"):
        assert text in page["effects"]
    assert "center(month)" not in page["effects"]
    assert "s(month, k=6) is a penalised cubic regression spline" in page["methods"]
