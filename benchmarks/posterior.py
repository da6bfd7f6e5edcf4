"""ESS per second against Bambi and rstanarm, and LOO time against ArviZ on Bambi's fit."""

import logging
from functools import partial

import numpy as np

import bayescount as bc
from benchmarks import floor
from benchmarks.problems import Simulation, load_reference_problem
from benchmarks.subprocesses import RSCRIPT, run_r
from benchmarks.tables import build_target_row, build_timing_row, format_duration
from benchmarks.timing import BAYESCOUNT, RunTimeoutError, measure_time, run_interleaved

NOTE = (
    "A posterior's figure is the smallest bulk or tail ESS over all parameters, divided by the "
    "wall time from the data frame to the ArviZ result (for rstanarm, of the fitting call on two "
    "cores). The likelihoods are the same; each side has its default priors and settings, and warm "
    "compile caches."
)

# The target ratio of bayescount's ESS per second to Bambi's, by model.
TARGETS = {
    "simulated_50_rows": 20,
    "birthwt_logistic": 20,
    "quine_poisson": 20,
    "quine_negbinomial": 20,
    "nmes_negbinomial": 20,
    "biochemists_zip": 20,
    "nmes_hurdle_negbinomial": 50,
    "simulated_logistic": 100,
    "simulated_poisson": 100,
    "simulated_negbinomial": 100,
    "datacar_poisson": 100,
    "biochemists_zinb": 5,
    "epil_poisson_groups": 5,
    "salamanders_crossed": 5,
}
SIMULATIONS = {
    "simulated_50_rows": Simulation("negbinomial", 50, term_count=3),
    "simulated_logistic": Simulation("binomial", 20_000, term_count=10),
    "simulated_poisson": Simulation("poisson", 20_000, term_count=10),
    "simulated_negbinomial": Simulation("negbinomial", 20_000, term_count=10),
}
RSTANARM_FITS = {
    "binomial": "{fit}({formula}, data = data, family = binomial, {options})",
    "poisson": "{fit}({formula}, data = data, family = poisson, {options})",
    "negbinomial": "{fit}.nb({formula}, data = data, {options})",
}


def fit_bayescount(problem, seed):
    return problem.build_model().fit(random_seed=seed, progressbar=False).to_arviz()


def build_bambi_model(problem):
    """Build the same likelihood in Bambi, whose `psi` is 1 minus the zero part's probability."""
    import bambi

    for library in ("bambi", "pymc"):
        logging.getLogger(library).setLevel(logging.ERROR)
    main_formula, zero_formulas = problem.formula, []
    if problem.family.startswith(("hurdle", "zero_inflated")):
        main_formula, _, zero_terms = main_formula.partition("|")
        zero_formulas = [f"psi ~ {zero_terms or main_formula.partition('~')[2]}"]
    family = problem.family.replace("negbinomial", "negativebinomial")
    family = "bernoulli" if family == "binomial" else family
    return bambi.Model(
        bambi.Formula(main_formula + problem.offset_term, *zero_formulas),
        problem.data,
        family=family,
    )


def sample_bambi(model, seed, **settings):
    return model.fit(inference_method="nutpie", random_seed=seed, progressbar=False, **settings)


def fit_bambi(problem, seed, **settings):
    return sample_bambi(build_bambi_model(problem), seed, **settings)


def measure_efficiency(fit, problem, seed):
    """Measure the time, ESS per second and largest R-hat of `fit`, which returns a DataTree."""
    import arviz as az

    datatree, seconds = measure_time(fit, problem, seed)
    draws = datatree["posterior"].to_dataset()

    def flatten_dataset(dataset):
        return np.concatenate([x.to_numpy().ravel() for x in dataset.data_vars.values()])

    bulk, tail = az.ess(draws), az.ess(draws, method="tail", prob=(0.05, 0.95))
    ess = min(flatten_dataset(bulk).min(), flatten_dataset(tail).min())
    return {
        "seconds": seconds,
        "rate": ess / seconds,
        "r_hat": flatten_dataset(az.rhat(draws)).max(),
    }


def measure_rstanarm_efficiency(problem, seed):
    """Measure the same metrics for rstanarm, whose models are compiled at installation."""
    call = RSTANARM_FITS[problem.family].format(
        fit="stan_glmer" if "|" in problem.formula else "stan_glm",
        formula=problem.r_formula,
        options=f"cores = 2, seed = {seed}, refresh = 0",
    )
    setup = """
        library(rstanarm)
        by_parameter <- function(fit, measure) apply(as.array(fit), 3, measure)
    """
    metrics = """
        rate = min(
            by_parameter(result, posterior::ess_bulk), by_parameter(result, posterior::ess_tail)
        ) / seconds,
        r_hat = max(by_parameter(result, posterior::rhat))
    """
    return run_r(problem.data, call, setup, metrics)


def format_efficiency(run):
    if run is None or isinstance(run, RunTimeoutError):
        return run
    rate = f"{run.rate:,.0f}" if run.rate >= 10 else f"{run.rate:.1f}"
    return f"{rate} ESS/s ({format_duration(run.seconds)}, R-hat {run.r_hat:.3f})"


def measure_sampling(name, options):
    problem = (
        SIMULATIONS[name].build_problem() if name in SIMULATIONS else load_reference_problem(name)
    )
    # These untimed runs load the libraries and fill the compile caches.
    fit_bayescount(problem, 0)
    fit_bambi(problem, 0, tune=5, draws=5)
    runners = {
        BAYESCOUNT: partial(measure_efficiency, fit_bayescount, problem),
        "Bambi": partial(measure_efficiency, fit_bambi, problem),
    }
    if RSCRIPT and problem.family in RSTANARM_FITS:
        runners["rstanarm"] = partial(measure_rstanarm_efficiency, problem)
    runs, row_count = run_interleaved(runners, options.repeats), len(problem.data)
    yield build_target_row(
        f"Posterior, {name}, {row_count:,} rows",
        format_efficiency(runs[BAYESCOUNT]),
        peer="Bambi with nutpie",
        peer_cell=format_efficiency(runs["Bambi"]),
        ratio=runs[BAYESCOUNT].rate / runs["Bambi"].rate,
        target=TARGETS[name],
        floor_ratio=floor.format_posterior_ratio(runs[BAYESCOUNT].seconds, row_count),
        rstanarm=format_efficiency(runs.get("rstanarm")),
    )


def measure_loo(name, options):
    import arviz as az

    problem = load_reference_problem(name)
    model = build_bambi_model(problem)
    datatree = sample_bambi(model, 1, chains=4)  # as many draws as bayescount

    def time_bayescount_loo(seed):
        fit = problem.build_model().fit(random_seed=seed, progressbar=False)
        return {"seconds": measure_time(bc.checks.loo, fit)[1]}

    def compute_arviz_loo(datatree):
        return az.loo(model.compute_log_likelihood(datatree, inplace=False))

    time_bayescount_loo(0)
    compute_arviz_loo(datatree.isel(draw=slice(25)))
    runners = {
        BAYESCOUNT: time_bayescount_loo,
        "ArviZ": lambda _: {"seconds": measure_time(compute_arviz_loo, datatree)[1]},
    }
    runs = run_interleaved(runners, options.repeats)
    description = f"LOO, {name}, log-likelihood included"
    yield build_timing_row(
        description, runs[BAYESCOUNT], "ArviZ on Bambi's fit", runs["ArviZ"], target=5
    )
