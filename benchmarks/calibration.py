"""Measure the calibration of the default posterior.

    python -m benchmarks.calibration [ranks] [terms] [defaults]

`ranks` is simulation-based calibration (Talts et al., 2018): draw parameters from fixed priors and
data from them, fit, and rank the true values among the draws. An exact sampler makes those ranks
uniform. `terms` is the same for smooths, series and areas. `defaults` measures coverage at fixed
true values under the default priors.
"""

import argparse
import re
import warnings
from collections.abc import Callable, Iterable
from concurrent.futures import ProcessPoolExecutor
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import special, stats
from threadpoolctl import threadpool_limits

import bayescount as bc
from bayescount.density.likelihood import Likelihood
from bayescount.families import FAMILIES

MAX_COUNT = 10**6
THINNING_INTERVAL = 10  # ranks need nearly independent draws
FAMILYWISE_ALPHA = 0.05  # probability that any column of uniform ranks falls outside its band


class Case(NamedTuple):
    family: str
    row_count: int
    terms: str = "x + f"
    dispersion: str | None = None
    has_default_slopes: bool = False
    has_trials: bool = True  # if the family takes them


CASES = [
    Case(name, row_count)
    for name, family in FAMILIES.items()
    if not family.full_likelihood_family
    for row_count in (30, 200)
]
CASES += [
    Case("poisson", 30, "x + (1 | g)"),
    Case("poisson", 200, "x + (1 + x | g)"),
    Case("negbinomial", 300, "x + (1 | g)"),
    Case("binomial", 200, "x + (1 | g) + (1 | h)"),
    Case("hurdle_poisson", 100, "x + (1 | g)"),
    Case("zero_inflated_poisson", 100, "x + (1 | g)"),
    Case("negbinomial", 100, dispersion="~ x"),
    # The default priors of a skewed predictor and a factor, which often give separated data.
    Case("binomial", 200, "exp(2 * x) + C(h)", has_default_slopes=True),
    Case("betabinomial", 200, "x * C(h)", has_default_slopes=True),
    # Enough levels for the Gibbs sampler, and enough rows to be subsampled.
    Case("poisson", 720, "x + (1 | g)"),
    Case("poisson", 720, "x + (1 + x | g)"),
    Case("binomial", 720, "x + (1 | g) + (1 | h)"),
    *(Case(name, 3000) for name in ("binomial", "poisson", "negbinomial", "genpoisson")),
    *(Case(name, 3000) for name in ("hurdle_negbinomial", "zero_inflated_poisson")),
]
# Each smooth, series and spatial term with counts, with 0/1 data, and in a zero part.
_TERMS = [
    "s(x)",
    "s(x, by=C(f), k=5)",
    "s(g, period=8, k=6)",
    "te(x, g, k=4)",
    "ar1(t)",
    "ar1(g, by=f)",
]
_TERMS += ["rw(t)", "rw(g, order=2)", "icar(t)", "bym2(g)"]
TERM_CASES = [
    Case(family, 120, template.format(term), has_trials=False)
    for term in _TERMS
    for family, template in (
        ("poisson", "f + {}"),
        ("binomial", "f + {}"),
        ("zero_inflated_poisson", "x | {}"),
    )
]
TERM_CASES += [
    Case("negbinomial", 120, "s(x) + ar1(g) + (1 | h)"),
    Case("hurdle_poisson", 120, "x + bym2(g) | s(x)"),
    Case("negbinomial", 120, "x", dispersion="~ s(x)"),
]


def simulate_predictors(row_count: int, rng: np.random.Generator) -> pd.DataFrame:
    index = np.arange(row_count)
    columns = {"x": rng.normal(size=row_count), "f": index % 2, "g": index // 6, "h": index % 5}
    return pd.DataFrame(columns | {"t": index, "n": rng.integers(1, 9, row_count), "y": 1})


def build_lattice(size: int) -> dict[int, list[int]]:
    """Build a graph of a lattice four areas wide, a separate pair, and an island."""
    graph = {i: [j for j in (i - 4, i - 1 if i % 4 else -1) if j >= 0] for i in range(size - 3)}
    return graph | {size - 3: [size - 2], size - 1: []}


def build_fixed_priors(case: Case) -> dict[Any, bc.Prior]:
    """Build priors that do not depend on the response."""
    family, slope = FAMILIES[case.family], bc.Prior("Normal", mu=0, sigma=0.5)
    priors = {"Intercept": bc.Prior("Normal", mu=0 if family.has_trials else 1, sigma=0.6)}
    if not case.has_default_slopes:
        priors["main"] = slope
    if "zero" in family.parts:
        priors |= {"zero": slope, ("zero", "Intercept"): bc.Prior("Normal", mu=-1, sigma=0.8)}
    mu, sigma = family.theta_prior
    if case.dispersion:
        priors |= {"dispersion": slope, ("dispersion", "Intercept"): slope}
    elif "dispersion" in family.parts:
        priors["theta"] = bc.Prior("LogNormal", mu=mu, sigma=sigma / 3)
    if re.search(r"\||\b(s|te|ar1|rw|icar|bym2)\(", f"{case.terms} {case.dispersion}"):
        priors["group"] = bc.Prior("HalfNormal", sigma=0.7)
    return priors


def simulate_ranks(case: Case, seed: int) -> dict[str, Any]:
    """Run one replicate and rank, in (0, 1), each true parameter and the true log-likelihood."""
    rng = np.random.default_rng(seed)
    data = simulate_predictors(case.row_count, rng)
    options = {"priors": build_fixed_priors(case), "dispersion": case.dispersion}
    options["trials"] = "n" if FAMILIES[case.family].has_trials and case.has_trials else None
    areas = re.findall(r"(?:icar|bym2)\((\w+)", case.terms)
    options["graphs"] = {name: build_lattice(data[name].nunique()) for name in areas}
    prior_model = bc.Model(f"y ~ {case.terms}", data, case.family, **options)
    specification, y = prior_model._specification, np.array([np.inf])
    # A smooth's line has a heavy-tailed prior. Selecting on the data alone keeps the ranks uniform.
    while y.max() > MAX_COUNT:
        true_point = prior_model.sample_prior(10, rng)._estimate.points[:1]
        y = specification.family.sample(rng, specification.rows.compute_predictors(true_point))[0]
    data["y"] = y
    fit = bc.Model(prior_model.formula, data, case.family, **options).fit(
        random_seed=rng, progressbar=False
    )
    points = np.vstack([true_point, fit._estimate.points[::THINNING_INTERVAL]])
    likelihood = Likelihood(specification.family, fit._specification.rows)
    values = np.column_stack(
        [specification.layout.to_summary_scale(points), likelihood.compute_values(points)]
    )
    ranks = ((values[1:] < values[0]).sum(axis=0) + rng.random(values.shape[1])) / len(values)
    names = [*(f"{part} {term}" for part, term in specification.parameters), "log-likelihood"]
    return dict(zip(names, ranks, strict=True)) | {
        "sampler": fit.sampler,
        "warned": bool(fit.notes),
    }


def check_uniformity(ranks: pd.DataFrame) -> pd.DataFrame:
    """Test each column of `ranks` against a Kolmogorov-Smirnov band, simultaneous over columns."""
    rows = {}
    for name, column in ranks.items():
        values = column.dropna()
        rows[name] = {
            "replicates": len(values),
            "coverage": values.between(0.025, 0.975).mean(),
            "distance": stats.kstest(values, "uniform").statistic,
            "band": stats.kstwo.isf(FAMILYWISE_ALPHA / ranks.shape[1], len(values)),
        }
    result = pd.DataFrame.from_dict(rows, orient="index")
    return result.assign(inside=result["distance"] < result["band"])


def simulate_counts(
    kind: str, data: pd.DataFrame, rng: np.random.Generator, theta: float = 2
) -> Any:
    """Simulate counts with log(mu) = 1 + 0.4 x, using NumPy's samplers only."""
    mu = np.exp(1 + 0.4 * data["x"].to_numpy())
    if kind == "underdispersed":
        return rng.binomial(np.ceil(2 * mu).astype(int), mu / np.ceil(2 * mu))
    y = rng.poisson(rng.gamma(theta, mu / theta) if "negbinomial" in kind else mu)
    return y * (rng.random(len(y)) > 0.25) if "zero_inflated" in kind else y


def check_negbinomial_coverage(theta: float, seed: int) -> dict[str, bool]:
    """Check whether the default 95% intervals on 200 rows cover the true parameters."""
    rng = np.random.default_rng(seed)
    data = simulate_predictors(200, rng)
    data["y"] = simulate_counts("negbinomial", data, rng, theta)
    table = bc.Model("y ~ x", data, "negbinomial").fit(random_seed=rng, progressbar=False).summary()
    true_values = [1, 0.4, theta]
    is_covered = (table["lower"] < true_values) & (true_values < table["upper"])
    return is_covered.droplevel("part").to_dict()


def check_skewed_coverage(row_count: int, seed: int) -> dict[str, bool]:
    """Check whether the default 95% intervals cover a lognormal x's slope and a level's effect."""
    rng = np.random.default_rng(seed)
    data = simulate_predictors(row_count, rng).assign(x=rng.lognormal(0, 2.5, row_count))
    data["y"] = rng.binomial(1, special.expit(0.5 * data["x"] - 1 + (data["h"] == 1)))
    fit = bc.Model("y ~ x + C(h)", data, "binomial").fit(random_seed=rng, progressbar=False)
    table, true_values = fit.summary().loc["main"].loc[["x", "C(h)[T.1]"]], [0.5, 1.0]
    return ((table["lower"] < true_values) & (true_values < table["upper"])).to_dict()


def _run_job(job: tuple[Callable[..., dict], Any, int]) -> dict:
    with warnings.catch_warnings(), threadpool_limits(1):
        warnings.simplefilter("ignore", bc.BayescountWarning)
        return job[0](*job[1:])


def run_replicates(
    function: Callable[..., dict], settings: Iterable[Any], replicate_count: int
) -> pd.DataFrame:
    """Return one row per replicate of each setting, each run with a distinct seed."""
    replicate_settings = [setting for _ in range(replicate_count) for setting in settings]
    with ProcessPoolExecutor() as pool:
        jobs = [(function, setting, seed) for seed, setting in enumerate(replicate_settings)]
        rows = list(pool.map(_run_job, jobs, chunksize=5))
    return pd.DataFrame(rows, index=[str(setting) for setting in replicate_settings])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    studies = ["ranks", "terms", "defaults"]
    parser.add_argument("studies", nargs="*", default=studies)
    parser.add_argument("--times", type=int, help="replicates of each setting")
    options = parser.parse_args()
    if unknown := set(options.studies) - set(studies):
        parser.error(f"{min(unknown)!r} is not one of {', '.join(studies)}")
    for study, cases in (("ranks", CASES), ("terms", TERM_CASES)):
        if study not in options.studies:
            continue
        table = run_replicates(simulate_ranks, cases, options.times or 24)
        print(f"{len(table)} fits, {table.pop('warned').sum()} with a warning")
        print(table.pop("sampler").value_counts().to_string())
        print(check_uniformity(table).round(3).to_string())
        by_case = check_uniformity(
            table["log-likelihood"].groupby(level=0).apply(list).apply(pd.Series).T
        )
        print(f"Cases whose log-likelihood ranks leave the band: {(~by_case['inside']).sum()}")
    if "defaults" in options.studies:
        table = run_replicates(
            check_negbinomial_coverage, (0.03, 0.3, 3, 30, 100), options.times or 1000
        )
        print(table.groupby(level=0, sort=False).mean().round(3).to_string())
        table = run_replicates(check_skewed_coverage, (120, 500), options.times or 1000)
        print(table.groupby(level=0, sort=False).mean().round(3).to_string())


if __name__ == "__main__":
    main()
