"""Maximum likelihood with standard errors, against statsmodels, glum, pscl and glmmTMB."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

from benchmarks import floor
from benchmarks.problems import Simulation
from benchmarks.subprocesses import RSCRIPT, run_r
from benchmarks.tables import build_timing_row
from benchmarks.timing import BAYESCOUNT, measure_time, run_interleaved

NOTE = (
    "An MLE is timed from the data frame to the standard errors (in R, the fitting call), after an "
    "untimed fit of a small model."
)


def fit_bayescount(problem):
    return problem.build_model().fit("mle", progressbar=False).summary()


def fit_statsmodels_poisson(problem):
    import statsmodels.api as sm

    family = sm.families.Poisson()
    return sm.GLM.from_formula(problem.formula, problem.data, family=family).fit().bse


def fit_statsmodels_negbinomial(problem):
    import statsmodels.api as sm

    return sm.NegativeBinomial.from_formula(problem.formula, problem.data).fit(disp=0).bse


def fit_statsmodels_zinb(problem):
    import statsmodels.api as sm

    design = sm.add_constant(problem.data.drop(columns="y"))
    model = sm.ZeroInflatedNegativeBinomialP(problem.data["y"], design, design)
    return model.fit(disp=0, maxiter=500).bse


def fit_glum_poisson(problem):
    from glum import GeneralizedLinearRegressor

    model = GeneralizedLinearRegressor(family="poisson", formula=problem.formula, alpha=0)
    return model.fit(problem.data, store_covariance_matrix=True)


class Case(NamedTuple):
    """`peers` maps a package name to a Python function or to the template of an R call."""

    description: str
    simulation: Simulation
    target_ratio: int | None
    peers: dict[str, Callable | str]


CASES = {
    "small": Case(
        "Poisson", Simulation("poisson", 200), 1, {"statsmodels": fit_statsmodels_poisson}
    ),
    "poisson": Case("Poisson", Simulation("poisson", 1_000_000), 2, {"glum": fit_glum_poisson}),
    "negbinomial": Case(
        "negative binomial",
        Simulation("negbinomial", 100_000),
        4,
        {"statsmodels": fit_statsmodels_negbinomial},
    ),
    "zinb": Case(
        "zero-inflated negative binomial",
        Simulation("zero_inflated_negbinomial", 100_000, term_count=10),
        10,
        {"statsmodels": fit_statsmodels_zinb, "pscl": "zeroinfl({}, data, dist = 'negbin')"},
    ),
    "grouped": Case(
        "negative binomial in 6,000 groups",
        Simulation("negbinomial", 20_000, term_count=4, group_count=6_000),
        None,
        {"glmmTMB": "glmmTMB({}, data, family = nbinom2)"},
    ),
}


def time_fit(package, fit, problem, _seed=None):
    if callable(fit):
        return {"seconds": measure_time(fit, problem)[1]}
    return run_r(problem.data, fit.format(problem.r_formula), setup=f"library({package})")


def measure_fit(name, options):
    description, simulation, target_ratio, peers = CASES[name]
    row_count, term_count = simulation.row_count, simulation.term_count
    problem = simulation.build_problem()
    peers = {peer: fit for peer, fit in peers.items() if callable(fit) or RSCRIPT}
    fits = {BAYESCOUNT: fit_bayescount} | peers
    for fit in filter(callable, fits.values()):
        fit(simulation.shrink_to_warmup().build_problem())
    runners = {package: partial(time_fit, package, fit, problem) for package, fit in fits.items()}
    runs = run_interleaved(
        runners, options.repeats, repeat_factor=1 if row_count >= floor.MIN_ROW_COUNT else 20
    )
    description = f"MLE, {description}, {row_count:,} rows, {term_count} terms"
    floor_ratio = floor.format_mode_ratio(runs[BAYESCOUNT].seconds, row_count, term_count + 1)
    for peer in peers:
        yield build_timing_row(
            description, runs[BAYESCOUNT], peer, runs[peer], target_ratio, floor_ratio
        )
