"""`step`, `drop1` and profile intervals, against R's."""

import math
from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import bayescount as bc
from benchmarks.problems import CaseUnavailableError, load_reference_problem
from benchmarks.subprocesses import RSCRIPT, run_r
from benchmarks.tables import format_duration
from benchmarks.timing import BAYESCOUNT, measure_time, run_interleaved

NOTE = (
    "Each call is on a fitted model, after an untimed one, and gives one number to compare. On the "
    "negative binomial R holds `theta` fixed, which is less work and gives other numbers."
)
SCOPE = "~ .^2 + I(scale(age)^2) + I(scale(lwt)^2)"
R_FITS = {
    "binomial": "glm({}, binomial, data)",
    "poisson": "glm({}, poisson, data)",
    "negbinomial": "MASS::glm.nb({}, data)",
}


class Task(NamedTuple):
    run_bayescount: Callable[[bc.Fit], float]
    r_call: str


STEP = Task(lambda fit: bc.classical.step(fit, SCOPE).aic, f"AIC(step(fit, {SCOPE}, trace = 0))")
DROP1 = Task(
    lambda fit: bc.classical.drop1(fit)["statistic"].max(),
    'max(drop1(fit, test = "LRT")$LRT, na.rm = TRUE)',
)
PROFILES = Task(
    lambda fit: bc.classical.profile_intervals(fit).loc[("main", "chronic"), "upper"],
    'suppressMessages(confint(fit))["chronic", 2]',
)
CASES = {
    "step_birthwt": (STEP, "birthwt_logistic", "binomial"),
    "drop1_nmes_poisson": (DROP1, "nmes_negbinomial", "poisson"),
    "profiles_nmes_poisson": (PROFILES, "nmes_negbinomial", "poisson"),
    "drop1_nmes_negbinomial": (DROP1, "nmes_negbinomial", "negbinomial"),
    "profiles_nmes_negbinomial": (PROFILES, "nmes_negbinomial", "negbinomial"),
}


def compare_with_r(name, options):
    if not RSCRIPT:
        raise CaseUnavailableError("it needs Rscript, on the PATH or in RSCRIPT")
    task, reference_name, family = CASES[name]
    problem = replace(load_reference_problem(reference_name), family=family)
    fit = problem.build_model().fit("mle")

    def time_bayescount(_seed):
        value, seconds = measure_time(task.run_bayescount, fit)
        return {"seconds": seconds, "value": value}

    def time_r(_seed):
        setup = f"fit <- {R_FITS[family].format(problem.r_formula)}; warmup <- {task.r_call}"
        return run_r(problem.data, task.r_call, setup, "value = result")

    task.run_bayescount(fit)
    runners = {BAYESCOUNT: time_bayescount, "R": time_r}
    bayescount_run, r_run = run_interleaved(runners, options.repeats).values()
    values_agree = math.isclose(bayescount_run.value, r_run.value, rel_tol=1e-4)
    if family != "negbinomial" and not values_agree:
        raise ValueError(f"bayescount gives {bayescount_run.value}, and R gives {r_run.value}.")
    yield {
        "Work": name,
        "bayescount": format_duration(bayescount_run.seconds),
        "R": format_duration(r_run.seconds),
        "Ratio": f"{r_run.seconds / bayescount_run.seconds:.1f}",
        "Our answer": f"{bayescount_run.value:.5f}",
        "R's answer": f"{r_run.value:.5f}",
    }
