"""The selection rule, on synthetic comparison tables."""

import pandas as pd
import pytest

from bayescount.analysis.screening import ScoredMode, select_next_family
from bayescount.analysis.selection import get_beaten_mask, select_model


def make_comparison(**rows):
    frame = pd.DataFrame.from_dict(rows, "index", columns=["parameters", "elpd", "dse", "failed"])
    return frame.assign(beaten=get_beaten_mask(frame))


@pytest.mark.parametrize(
    ("elpd_deficit", "dse", "expected"),
    [(3.9, 0.1, "small"), (4, 1, "small"), (10, 5, "small"), (4.1, 2, "large"), (10, 4.9, "large")],
)
def test_model_is_beaten_only_above_both_thresholds(elpd_deficit, dse, expected):
    assert select_model(
        make_comparison(large=(5, 0, 0, ""), small=(2, -elpd_deficit, dse, ""))
    ) == (expected, True)


def test_simpler_model_with_failed_check_is_rejected():
    assert select_model(make_comparison(small=(2, 0, 0, "zeros"), large=(5, -1, 1, ""))) == (
        "large",
        True,
    )


def test_tie_selects_higher_elpd():
    comparison = make_comparison(best=(9, 0, 0, ""), lower=(4, -2, 2, ""), higher=(4, -1, 2, ""))
    assert select_model(comparison) == ("higher", True)


def test_best_model_is_selected_as_inadequate_when_all_fail():
    assert select_model(make_comparison(small=(2, -1, 1, "shape"), large=(5, 0, 0, "zeros"))) == (
        "large",
        False,
    )


def test_passing_model_beaten_by_failing_model_is_not_selected():
    assert select_model(make_comparison(best=(5, 0, 0, "shape"), rest=(2, -50, 5, ""))) == (
        "best",
        False,
    )


@pytest.mark.parametrize("prefix", ["", "hurdle_"])
@pytest.mark.parametrize(
    ("elpd_gain", "failed", "expected"),
    [(0.01, "", "negbinomial"), (4.1, "", "negbinomial1"), (0.01, "shape", "negbinomial1")],
)
def test_linear_variance_must_exceed_elpd_threshold(prefix, elpd_gain, failed, expected):
    rows = {
        f"{prefix}negbinomial1": (3, 0, 0, ""),
        f"{prefix}negbinomial": (3, -elpd_gain, 3, failed),
    }
    assert select_model(make_comparison(**rows)) == (prefix + expected, True)


def test_failed_check_of_structure_does_not_select_wider_family():
    comparison = make_comparison(wide=(3, 0, 0, ""), narrow=(2, -1, 1, "linearity, clustering"))
    assert select_model(comparison) == ("narrow", True)


@pytest.mark.parametrize(
    ("wider", "expected"), [("hurdle_poisson", "poisson"), ("negbinomial", "negbinomial")]
)
def test_mode_of_hurdle_rules_out_no_other_family(wider, expected):
    scores = {"poisson": ScoredMode(None, -976, 5), wider: ScoredMode(None, -924, 10)}
    assert select_next_family(scores, {}, ()) == expected
