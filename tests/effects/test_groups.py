"""Effects in models with group terms or a dispersion formula."""

import numpy as np
import pytest

import bayescount as bc

EPIL = bc.datasets.load("epil")


@pytest.mark.parametrize("method", ["mle", "posterior"])
def test_varying_intercepts_cancel_from_a_ratio(method):
    fit = bc.Model("y ~ lbase + trt + (1 | subject)", EPIL, "poisson").fit(method, random_seed=1)
    expected = fit.summary(exponentiate=True).loc[("main", "trt[T.progabide]")]
    for table in (bc.effects.average(fit, "trt"), bc.effects.pairwise(fit, "trt", None, True)):
        np.testing.assert_allclose(table.iloc[0, :3], expected.iloc[:3], rtol=1e-4)


def test_numeric_group_ids_are_levels_with_group_specific_slopes():
    fit = bc.Model("y ~ lbase + (1 + period | subject)", EPIL, "poisson").fit("mle")
    assert bc.effects.variables(fit) == ["lbase", "period"]
    table = bc.effects.average(fit, "period", values=[1, 2], by="subject")
    assert len(table) == 59
    rows = EPIL[EPIL["subject"] == 25].sort_values("period")
    first, second = fit.predict(rows)["estimate"].iloc[:2]
    assert table.loc[("25", "2 / 1"), "estimate"] == pytest.approx(second / first)


def test_dispersion_predictor_affects_truncated_mean():
    data = bc.datasets.load("quine").query("Days > 0")
    fit = bc.Model("Days ~ Age", data, "truncated_negbinomial", dispersion="~ Eth").fit("mle")
    mean_a, mean_n = (fit.predict(data.assign(Eth=level))["estimate"].mean() for level in "AN")
    assert bc.effects.average(fit, "Eth").iloc[0, 0] == pytest.approx(mean_n / mean_a)
    assert mean_n / mean_a != pytest.approx(1, abs=0.01)
