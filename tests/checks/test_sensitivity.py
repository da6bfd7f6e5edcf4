"""Power scaling flags only the parameters that are sensitive to the prior."""

import pytest

import bayescount as bc
from tests import reference


def test_the_separated_coefficient_is_flagged():
    data = reference.load_dataset("campus_crime")
    fit = bc.Model("Violent ~ Type * Region", data, "poisson", exposure="Enrollment").fit(
        random_seed=1
    )
    table = bc.checks.prior_sensitivity(fit).loc["main"]
    cells = data.groupby(["Type", "Region"])["Violent"].sum()
    ((_, region),) = cells.index[cells == 0]
    flagged = table.index[table["flagged"]].tolist()
    assert flagged
    assert all(f"Region[T.{region}]" in term for term in flagged)
    assert (table.loc[flagged, "diagnosis"] != "").all()


def test_large_sample_has_no_flags():
    table = bc.checks.prior_sensitivity(
        reference.build_model("nmes_negbinomial").fit(random_seed=1)
    )
    assert not table["flagged"].any()


def test_a_flat_prior_has_no_sensitivity():
    fit = reference.build_model("quine_poisson", priors="flat").fit(random_seed=1)
    assert (bc.checks.prior_sensitivity(fit)["prior"] == 0).all()


@pytest.mark.filterwarnings("ignore::FutureWarning")
def test_likelihood_sensitivity_matches_arviz():
    import arviz as az

    fit = reference.build_model("quine_poisson").fit(random_seed=1)
    expected = az.psense(fit.to_arviz(log_likelihood=True), "main", group="likelihood")["main"]
    actual = bc.checks.prior_sensitivity(fit)["likelihood"]
    assert actual.to_numpy() == pytest.approx(expected.to_numpy(), rel=1e-4)


def test_mle_fit_raises_argument_error():
    with pytest.raises(bc.ArgumentError, match="needs a posterior"):
        bc.checks.prior_sensitivity(reference.build_model("quine_poisson").fit("mle"))
