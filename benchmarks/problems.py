"""Benchmark problems: models with published or simulated data."""

import json
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import pandas as pd
from scipy import special

import bayescount as bc

ROOT = Path(__file__).resolve().parents[1]


class CaseUnavailableError(Exception):
    """A case requires a data set or a program that is not installed."""


@dataclass(frozen=True)
class Problem:
    """The arguments of `bc.Model`."""

    formula: str
    data: pd.DataFrame
    family: str
    options: dict = field(default_factory=dict)

    def build_model(self):
        return bc.Model(self.formula, self.data, self.family, **self.options)

    @property
    def offset_term(self):
        """The exposure as a formula term, as Bambi and R require it."""
        exposure = self.options.get("exposure")
        return f" + offset(log({exposure}))" if exposure else ""

    @property
    def r_formula(self):
        return self.formula.replace("C(", "factor(") + self.offset_term


def load_reference_data(name):
    """Load the bundled data set `name`, or else the reference copy."""
    if name in bc.datasets.describe().index:
        return bc.datasets.load(name)
    if not (path := ROOT.parent / "shared" / "reference" / "data" / f"{name}.csv").is_file():
        raise CaseUnavailableError(f"it needs {path}, which is not bundled")
    return pd.read_csv(path)


def load_reference_problem(name):
    """Load the reference case `name` from tests/fits.json."""
    cases = json.loads((ROOT / "tests" / "fits.json").read_text())
    case = next(case for case in cases if case["name"] == name)
    data = load_reference_data(case["data"])
    return Problem(case["formula"], data, case["family"], case["options"])


@dataclass(frozen=True)
class Simulation:
    """Data with normal predictors `x0`, `x1`, ..., and optionally a factor `f` and groups `g`."""

    family: str
    row_count: int
    term_count: int = 20
    level_count: int = 0
    group_count: int = 0

    def shrink_to_warmup(self):
        """Return a 300-row simulation of the same structure, for warm-up runs."""
        return Simulation(self.family, 300, 2, min(self.level_count, 3), min(self.group_count, 30))

    def build_problem(self):
        rng = np.random.default_rng(2027)
        x = rng.normal(size=(self.row_count, self.term_count))
        data = pd.DataFrame(x, columns=[f"x{j}" for j in range(self.term_count)])
        formula, eta = f"y ~ {' + '.join(data)}", 0.8 + x @ rng.normal(0, 0.12, self.term_count)
        for column, term, level_count, sd in (
            ("f", "C(f)", self.level_count, 0.3),
            ("g", "(1 | g)", self.group_count, 0.6),
        ):
            if level_count:
                data[column] = rng.permutation(self.row_count) % level_count
                formula = f"{formula} + {term}"
                eta = eta + rng.normal(0, sd, level_count)[data[column]]
        if self.family == "betabinomial":
            p = special.expit(eta)
            data = data.assign(y=rng.binomial(10, rng.beta(5 * p, 5 * (1 - p))), n=10)
            return Problem(formula, data, self.family, {"trials": "n"})
        return Problem(formula, data.assign(y=self._simulate_response(rng, x, eta)), self.family)

    def _simulate_response(self, rng, x, eta):
        """Sample Bernoulli or Poisson responses, or negative binomial ones for other families."""
        wrapper, _, base = self.family.rpartition("_")
        if base in ("binomial", "quasibinomial"):
            return rng.binomial(1, special.expit(eta))

        def sample_counts(mu):
            return rng.poisson(mu if base == "poisson" else rng.gamma(2, mu / 2))

        y = sample_counts(mu := np.exp(eta))
        while wrapper == "truncated" and (is_zero := y == 0).any():
            y[is_zero] = sample_counts(mu[is_zero])
        if wrapper in ("hurdle", "zero_inflated"):
            y *= rng.logistic(size=self.row_count) > -1 + x @ rng.normal(0, 0.3, self.term_count)
        return y
