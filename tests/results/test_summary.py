"""The summary table, the text and HTML representations, and the ArviZ export."""

import arviz as az
import numpy as np
import pytest
from scipy import stats

import bayescount as bc
from tests import reference


@pytest.fixture(scope="module")
def mle():
    return reference.build_model("quine_negbinomial").fit("mle")


@pytest.fixture(scope="module")
def posterior():
    return reference.build_model("quine_negbinomial").fit(random_seed=1)


def test_mode_summary_has_wald_tests_and_intervals(mle):
    table = mle.summary(ci_prob=0.9).loc["main"]
    assert list(table) == ["estimate", "se", "lower", "upper", "statistic", "p_value"]
    limits = stats.norm.interval(0.9, table.estimate, table.se)
    np.testing.assert_allclose([table.lower, table.upper], limits)
    np.testing.assert_allclose(table.p_value, stats.chi2.sf((table.estimate / table.se) ** 2, 1))
    assert mle.bic == pytest.approx(mle.aic + 8 * (np.log(146) - 2))


def test_posterior_summary_matches_arviz(posterior):
    table, draws = posterior.summary().loc["main"], posterior.to_arviz()["posterior"]["main"]
    assert list(table.index) == draws["main_term"].to_numpy().tolist()
    expected = {
        "estimate": draws.median(["chain", "draw"]),
        "se": draws.std(["chain", "draw"], ddof=1),
        "lower": draws.quantile(0.025, ["chain", "draw"]),
        "upper": draws.quantile(0.975, ["chain", "draw"]),
        "ess_bulk": az.ess(draws),
        "ess_tail": az.ess(draws, method="tail", prob=(0.05, 0.95)),
        "r_hat": az.rhat(draws),
    }
    assert list(table) == list(expected)
    for column, values in expected.items():
        np.testing.assert_allclose(table[column], values, err_msg=column)
    np.testing.assert_allclose(posterior.coef(), table.estimate)


def test_exponentiate_preserves_theta_and_omits_se(mle, posterior):
    columns = ["estimate", "lower", "upper"]
    for fit in (mle, posterior):
        link_scale, ratios = fit.summary(), fit.summary(exponentiate=True)
        assert "se" not in ratios
        np.testing.assert_allclose(
            ratios.loc["main"][columns], np.exp(link_scale.loc["main"][columns])
        )
        assert ratios.loc["dispersion"][columns].equals(link_scale.loc["dispersion"][columns])


def test_unsupported_requests_raise_argument_error(mle):
    with pytest.raises(bc.ArgumentError, match="probit coefficient is not a ratio"):
        reference.build_model("birthwt_probit").fit("mle").summary(exponentiate=True)
    with pytest.raises(bc.ArgumentError, match="no deviance"):
        _ = reference.build_model("biochemists_zip_small").fit("mle").deviance
    with pytest.raises(bc.ArgumentError, match="needs draws"):
        mle.to_arviz()


def test_to_arviz_adds_log_likelihood_and_posterior_predictive(posterior):
    tree = posterior.to_arviz(log_likelihood=True, posterior_predictive=True)
    days, draws = tree["observed_data"]["Days"], tree["posterior"]
    np.testing.assert_array_equal(days, reference.load_dataset("quine").Days)
    # The first child is an Aboriginal boy in the first age group, and a slow learner.
    mu = np.exp(
        draws["main"].sel(main_term=["Intercept", "Sex[T.M]", "Lrn[T.SL]"]).sum("main_term")
    )
    expected = stats.nbinom.logpmf(
        days[0].item(), draws["theta"], draws["theta"] / (draws["theta"] + mu)
    )
    np.testing.assert_allclose(tree["log_likelihood"]["Days"][..., 0], expected)
    replicates = tree["posterior_predictive"]["Days"][..., 0]
    assert replicates.mean().item() == pytest.approx(mu.mean().item(), rel=0.06)


def test_mutating_datatree_does_not_change_fit(posterior):
    expected = posterior.summary()
    posterior.to_arviz()["posterior"]["main"].to_numpy()[:] = 0
    assert posterior.summary().equals(expected)


@pytest.mark.parametrize("render", [repr, bc.Fit._repr_html_], ids=["text", "html"])
def test_repr_shows_estimates_and_method(mle, posterior, render):
    for phrase in ("Maximum-likelihood", "Eth[T.N]", "-0.569", "AIC 1109.15", "167.95 on 139"):
        assert phrase in render(mle)
    for phrase in ("Posterior", "negbinomial, log link", "seed 1", "independence", "r_hat"):
        assert phrase in render(posterior)


def test_text_fits_in_100_columns(mle, posterior):
    assert max(len(line) for fit in (mle, posterior) for line in repr(fit).splitlines()) <= 100
