"""Smooths, series and areas, against PyMC's NUTS, mgcv and glmmTMB."""

import logging
from functools import partial

import numpy as np
import pandas as pd
from scipy import signal

from benchmarks import mle
from benchmarks.posterior import format_efficiency
from benchmarks.problems import CaseUnavailableError, Problem
from benchmarks.pymc_models import CASES
from benchmarks.subprocesses import RSCRIPT, run_r
from benchmarks.tables import build_target_row, build_timing_row, format_duration
from benchmarks.timing import BAYESCOUNT, measure_time, run_interleaved

POSTERIOR_NOTE = (
    "With smooths, series or areas, the peer is a non-centred model written by hand in PyMC, and "
    "the ESS is the smallest among the summary's parameters."
)
AGREEMENT_NOTE = (
    "Both sides have the same priors, and 4 chains of 4,000 draws. The differences are the largest "
    "over the parameters and the linear predictor at ten rows."
)
POSTERIOR_TARGETS = {
    "scotland_bym2": 10,
    "birthwt_smooth": 10,
    "nyc_bym2": 50,
    "seatbelts_ar1": 50,
    "nmes_smooth": 50,
}
MLE_CASES = [
    *(f"smooth_{count}" for count in (200, 5000, 70_000)),
    *(f"ar1_{count}" for count in (200, 2000, 100_000)),
]
_SMOOTH_FORMULA = "y ~ x + s(a, bs = 'cr') + s(b, bs = 'cr'), poisson, data"
# By term: our formula, the target ratio, the R package and its calls.
_MLE_PEERS = {
    "smooth": (
        "y ~ x + s(a) + s(b)",
        2,
        "mgcv",
        {
            "gam": f"gam({_SMOOTH_FORMULA}, method = 'ML')",
            "bam": f"bam({_SMOOTH_FORMULA}, discrete = TRUE)",
        },
    ),
    "ar1": (
        "y ~ x + ar1(t)",
        5,
        "glmmTMB",
        {"glmmTMB": "glmmTMB(y ~ x + ar1(0 + factor(t) | g), transform(data, g = 1), poisson)"},
    ),
}
_MAX_GLMMTMB_TIMES = 10_000  # at 100,000 it needs over 12 GB
_LONG_DRAW_COUNT = 4000


def sample_pymc(case, problem, seed, **settings):
    import pymc as pm

    logging.getLogger("pymc").setLevel(logging.ERROR)
    with case.build_pymc_model(problem):
        options = {"nuts_sampler": "nutpie", "chains": 4, "progressbar": False}
        return pm.sample(random_seed=seed, **options, **settings)["posterior"]


def summarize_run(table, seconds):
    ess = table[["ess_bulk", "ess_tail"]].min(axis=None)
    return {"seconds": seconds, "rate": ess / seconds, "r_hat": table["r_hat"].max()}


def measure_posterior(name, options):
    import arviz as az

    case = CASES[name]
    problem = case.load_problem()

    def fit_bayescount(seed):
        return problem.build_model().fit(random_seed=seed, progressbar=False).summary()

    def measure_bayescount(seed):
        return summarize_run(*measure_time(fit_bayescount, seed))

    def measure_pymc(seed):
        draws, seconds = measure_time(sample_pymc, case, problem, seed)
        table = az.summary(draws.to_dataset()[terms], kind="diagnostics", round_to="none")
        return summarize_run(table, seconds)

    # These untimed runs load the libraries and fill the compile caches.
    terms = fit_bayescount(0).index.get_level_values("term").tolist()
    sample_pymc(case, problem, 0, tune=5, draws=5)
    runs = run_interleaved({BAYESCOUNT: measure_bayescount, "PyMC": measure_pymc}, options.repeats)
    yield build_target_row(
        f"Posterior, {name}, {len(problem.data):,} rows",
        format_efficiency(runs[BAYESCOUNT]),
        peer="PyMC with nutpie",
        peer_cell=format_efficiency(runs["PyMC"]),
        ratio=runs[BAYESCOUNT].rate / runs["PyMC"].rate,
        target=POSTERIOR_TARGETS[name],
    )


def compare_posteriors(name, _options, draw_count=_LONG_DRAW_COUNT):
    """Compare three quantiles of each quantity with those of NUTS, on the scale of probability."""
    import arviz as az

    case = CASES[name]
    problem = case.load_problem(has_fixed_priors=True)
    fit = problem.build_model().fit(draws=draw_count, random_seed=1, progressbar=False)
    expected = sample_pymc(case, problem, 1, draws=draw_count, target_accept=0.95)
    model, points = fit._specification, fit._estimate.points
    rows = model.rows.select_rows(slice(None, None, len(model.y) // 10))
    terms = [term for _, term in model.parameters]
    ours = dict(zip(terms, model.layout.to_summary_scale(points).T, strict=True))
    pairs = [(ours[term], expected[term].to_numpy()) for term in ours if term in expected]
    links = np.moveaxis(expected["link"].to_numpy(), 2, 0)
    pairs += zip(rows.compute_predictors(points).main.T, links, strict=True)
    differences, scores = [], []
    for actual, reference in pairs:
        both = actual.reshape(reference.shape), reference
        for quantile in np.quantile(both, [0.05, 0.5, 0.95]):
            indicators = [1.0 * (draws < quantile) for draws in both]
            differences.append(abs(indicators[0].mean() - indicators[1].mean()))
            errors = [az.mcse(x, method="mean") for x in indicators]
            scores.append(differences[-1] / np.hypot(*errors))
    yield {
        "Model": name,
        "Quantiles compared": len(scores),
        "Largest difference in probability": round(max(differences), 3),
        "In Monte Carlo errors": round(float(max(scores)), 1),
    }


def simulate_problem(term, row_count):
    rng = np.random.default_rng(2027)
    x, (a, b) = rng.normal(size=row_count), rng.uniform(size=(2, row_count))
    effects = 0.6 * np.sin(6 * a) + 2 * (b - 0.4) ** 2
    if term == "ar1":
        effects = signal.lfilter([0.3], [1, -0.8], rng.normal(size=row_count))
    y = rng.poisson(np.exp(1 + 0.2 * x + effects))
    data = pd.DataFrame({"y": y, "x": x, "a": a, "b": b, "t": np.arange(row_count)})
    return Problem(_MLE_PEERS[term][0], data, "poisson")


def measure_mle(name, options):
    term, row_count = name.split("_")[0], int(name.split("_")[1])
    _, target, package, calls = _MLE_PEERS[term]
    if not RSCRIPT:
        raise CaseUnavailableError("it needs Rscript")
    problem, description = simulate_problem(term, row_count), f"MLE, {term}, {row_count:,} rows"
    mle.fit_bayescount(simulate_problem(term, 300))
    runners = {BAYESCOUNT: partial(mle.time_fit, BAYESCOUNT, mle.fit_bayescount, problem)}
    for peer, call in calls.items() if term != "ar1" or row_count <= _MAX_GLMMTMB_TIMES else ():
        setup = f"library({package}); invisible(local({{data <- head(data, 200); {call}}}))"
        runners[peer] = lambda _, call=call, setup=setup: run_r(problem.data, call, setup)
    runs = run_interleaved(runners, options.repeats)
    ours = runs.pop(BAYESCOUNT)
    if not runs:
        seconds = format_duration(ours.seconds)
        yield build_target_row(description, seconds, peer=package, peer_cell="not run")
        return
    peer = min(runs, key=lambda peer: getattr(runs[peer], "seconds", np.inf))
    yield build_timing_row(description, ours, peer, runs[peer], target)
