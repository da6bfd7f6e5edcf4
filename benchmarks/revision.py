"""Measure how often `analyze` finds a missing term, and how often it leaves a true model alone.

python -m benchmarks.revision [OUTCOME:STRUCTURE ...] [--repeats N] [--first-seed N] [--modes]
"""

import argparse
import itertools
import sys
import time
import warnings

import numpy as np
import pandas as pd
from scipy import signal, special

import bayescount as bc
from bayescount.analysis.candidates import Candidate
from bayescount.analysis.problem import build_problem
from bayescount.analysis.screening import fit_scored_mode
from bayescount.analysis.structure import run_checks
from bayescount.analysis.term_search import search_terms
from bayescount.specification.definition import Roles
from benchmarks.tables import describe_environment, format_table

FORMULA = "y ~ x + treated"
ROW_COUNT, GROUP_COUNT, RHO = 500, 25, 0.9
# The sd of the missing term on the link scale. A yes/no row holds less information than a count.
EFFECT_SDS = {"counts": 0.4, "binary": 1.0}
EXPECTED_TERMS = {"none": None, "curve": "s(x)", "series": "ar1(t)", "clusters": "(1 | g)"}
CASES = [":".join(pair) for pair in itertools.product(EFFECT_SDS, EXPECTED_TERMS)]


def simulate_data(outcome, structure, seed, row_count=ROW_COUNT):
    """Simulate Poisson counts with a mean near 3, or yes/no outcomes with a probability near 1/2.

    The predictor is linear in `x` and `treated`, plus a sine of `x`, an AR(1) series over `t` or an
    effect of `g`. The rows are shuffled.
    """
    rng = np.random.default_rng([CASES.index(f"{outcome}:{structure}"), seed])
    x, treated = rng.uniform(-2, 2, row_count), rng.integers(2, size=row_count)
    times, groups = rng.permutation(row_count), rng.permutation(row_count) % GROUP_COUNT
    innovations = np.sqrt(1 - RHO**2) * rng.normal(size=row_count + 100)
    effects = {
        "none": 0.0,
        "curve": np.sqrt(2) * np.cos(np.pi * x / 2),
        "series": signal.lfilter([1], [1, -RHO], innovations)[100:][times],
        "clusters": rng.normal(size=GROUP_COUNT)[groups],
    }
    eta = 0.3 * x + 0.4 * treated + EFFECT_SDS[outcome] * effects[structure]
    y = (
        rng.poisson(np.exp(0.8 + eta))
        if outcome == "counts"
        else rng.binomial(1, special.expit(eta))
    )
    return pd.DataFrame({"y": y, "x": x, "treated": treated, "t": times, "g": groups})


def analyze_case(case, seed):
    """Return the final formula for one simulated data set. Every case names a time and a group."""
    data = simulate_data(*case.split(":"), seed)
    analysis = bc.analyze(FORMULA, data, time="t", groups="g", random_seed=seed, progressbar=False)
    return (analysis.revision or analysis).formula


def search_case(case, seed):
    """Return the formula after the checks and the search at the modes, without the test by LOO."""
    data = simulate_data(*case.split(":"), seed)
    problem = build_problem(FORMULA, data, roles=Roles(), time="t", groups="g")
    fit = fit_scored_mode(problem, "negbinomial" if case.startswith("counts") else "binomial").fit
    candidate = Candidate(fit, run_checks(fit, problem.columns, seed), None, ())
    return search_terms(problem, candidate, seed).problem.full_model.formula


def measure_case(case, seeds, find_formula):
    expected_term, runs = EXPECTED_TERMS[case.split(":")[1]], []
    for seed in seeds:
        start = time.process_time()
        formula = find_formula(case, seed)
        terms = [term for term in EXPECTED_TERMS.values() if term and term in formula]
        is_found = expected_term in terms if expected_term else formula == FORMULA
        runs.append((is_found, is_found and len(terms) <= 1, time.process_time() - start))
        print(case, seed, formula, *runs[-1], file=sys.stderr, flush=True)
    found, exact, seconds = np.transpose(runs)
    return {
        "Case": case,
        "Runs": str(len(runs)),
        "Found, or left alone": f"{found.sum():.0f}",
        "With no other term": f"{exact.sum():.0f}",
        "Median CPU seconds": f"{np.median(seconds):.1f}",
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("cases", nargs="*", help=f"any of {', '.join(CASES)}; all by default")
    parser.add_argument("--repeats", type=int, default=20, help="data sets of each kind")
    parser.add_argument("--first-seed", type=int, default=0)
    parser.add_argument("--modes", action="store_true", help="only search for terms; no sampling")
    options = parser.parse_args()
    if unknown := set(options.cases) - set(CASES):
        parser.error(f"{min(unknown)!r} is not one of {', '.join(CASES)}")
    warnings.simplefilter("ignore", bc.BayescountWarning)
    seeds = range(options.first_seed, options.first_seed + options.repeats)
    find_formula = search_case if options.modes else analyze_case
    rows = [measure_case(case, seeds, find_formula) for case in options.cases or CASES]
    print(format_table(rows), describe_environment(), sep="\n\n")


if __name__ == "__main__":
    main()
