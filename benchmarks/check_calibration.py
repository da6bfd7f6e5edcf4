"""Measure the false alarms and the power of the checks, by simulation.

    python -m benchmarks.check_calibration [distribution] [structure] [--method mle] [--times N]

`distribution` runs `checks.run` on counts from several families. `structure` runs each check of
structure on true models, and on data with a curve, an AR(1) series, clusters or a spatial field.
"""

import argparse
import warnings
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import fft, signal, special

import bayescount as bc
from bayescount.checks.predictive import compute_standard_statistics
from benchmarks.calibration import simulate_counts, simulate_predictors

DISTRIBUTION_CASES = [  # the family of the data, and that of the model
    *((x, x) for x in ("poisson", "negbinomial", "zero_inflated_poisson")),
    ("poisson", "negbinomial"),
    *((x, "poisson") for x in ("negbinomial", "zero_inflated_poisson", "underdispersed")),
    ("zero_inflated_poisson", "negbinomial"),
]
GRID_WIDTH = 10
GRID_GRAPH = {
    area: [area + 1] * ((area + 1) % GRID_WIDTH > 0) + [area - GRID_WIDTH] * (area >= GRID_WIDTH)
    for area in range(GRID_WIDTH**2)
}


class StructureCase(NamedTuple):
    """500 rows of `response`, with the structure `effect`, fitted by `terms` and `family`."""

    response: str
    effect: str = "none"
    terms: str = "x + z"
    family: str | None = None  # by default that of the response


LATENT_TERMS = {  # the right side that fits each effect
    "curve": "s(x) + z",
    "series": "x + z + ar1(t)",
    "clusters": "x + z + (1 | g)",
    "field": "x + z + bym2(area)",
}
STRUCTURE_CASES = [
    *map(StructureCase, ("poisson", "negbinomial", "binomial", "rare", "zero_inflated_poisson")),
    StructureCase("negbinomial", family="poisson"),
    *(
        StructureCase(response, effect, terms)
        for effect, terms in LATENT_TERMS.items()
        for response in ("poisson", "binomial")
    ),
    *(
        StructureCase(response, effect)
        for effect in LATENT_TERMS
        for response in ("negbinomial", "binomial")
    ),
]


def simulate_effect(effect: str, data: pd.DataFrame, rng: np.random.Generator) -> Any:
    """Simulate a term of the linear predictor with a standard deviation of about 1, or none."""
    if effect == "curve":
        return (1 - data["x"] ** 2) / 2
    if effect == "series":
        return signal.lfilter([0.6], [1, -0.8], rng.normal(size=len(data) + 50))[50:]
    if effect == "clusters":
        return rng.normal(size=data["g"].max() + 1)[data["g"]]
    if effect == "field":
        # The cosine transform diagonalises a grid's Laplacian, so this is an intrinsic CAR field.
        eigenvalues = 2 - 2 * np.cos(np.pi * np.arange(GRID_WIDTH) / GRID_WIDTH)
        precisions = np.add.outer(eigenvalues, eigenvalues)
        precisions[0, 0] = np.inf
        field = fft.idctn(rng.normal(size=precisions.shape) / precisions**0.5, norm="ortho").ravel()
        return (field / field.std())[data["area"]]
    return 0.0


def simulate_structure(case: StructureCase, rng: np.random.Generator) -> pd.DataFrame:
    """Simulate the data of `case`. An effect is scaled by 0.5 for counts, and 1.25 for 0/1 data."""
    index = np.arange(500)
    data = pd.DataFrame({"x": rng.normal(size=len(index)), "z": rng.uniform(size=len(index))})
    data = data.assign(t=index, g=rng.permutation(index // 10), area=rng.permutation(index // 5))
    effect = simulate_effect(case.effect, data, rng)
    if case.response in ("binomial", "rare"):
        intercept = -3.5 if case.response == "rare" else 0.0
        return data.assign(
            y=rng.binomial(1, special.expit(intercept + 0.4 * data["x"] + 1.25 * effect))
        )
    # `simulate_counts` has a slope of 0.4.
    return data.assign(
        y=simulate_counts(case.response, data.assign(x=data["x"] + 1.25 * effect), rng)
    )


def find_distribution_failures(
    families: tuple[str, str], method: str, seed: int
) -> dict[str, bool]:
    """Fit `families[1]` to 200 rows of `families[0]`. Flag each check alone, and `run`."""
    rng = np.random.default_rng(seed)
    data = simulate_predictors(200, rng)
    data["y"] = simulate_counts(families[0], data, rng)
    fit = bc.Model("y ~ x", data, families[1]).fit(method, random_seed=rng, progressbar=False)
    statistics = compute_standard_statistics(fit, 1000, seed)
    failures = {name: x.build_check().passed is False for name, x in statistics.items()}
    return failures | {"run": bc.checks.run(fit, random_seed=seed)["passed"].eq(False).any()}


def find_structure_failures(case: StructureCase, method: str, seed: int) -> dict[str, bool]:
    """Simulate and fit `case`. Flag each check of structure alone, and `run` as a whole."""
    rng = np.random.default_rng(seed)
    family = case.family or case.response.replace("rare", "binomial")
    graphs = {"graphs": {"area": GRID_GRAPH}} if "(area)" in case.terms else {}
    model = bc.Model(f"y ~ {case.terms}", simulate_structure(case, rng), family, **graphs)
    fit = model.fit(method, random_seed=rng, progressbar=False)
    checks = {
        "linearity": bc.checks.check_linearity(fit, random_seed=rng),
        "autocorrelation": bc.checks.check_autocorrelation(fit, "t", random_seed=rng),
        "clustering": bc.checks.check_clustering(fit, "g", random_seed=rng),
        "spatial": bc.checks.check_spatial_correlation(fit, "area", GRID_GRAPH, random_seed=rng),
    }
    failures = {name: check.passed is False for name, check in checks.items()}
    return failures | {"run": bc.checks.run(fit, random_seed=rng)["passed"].eq(False).any()}


def measure_failure_rates(function: Any, case: Any, method: str, count: int) -> pd.Series:
    """Average the flags of `function` over `count` data sets."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", bc.BayescountWarning)
        return pd.DataFrame([function(case, method, seed) for seed in range(count)]).mean()


def main() -> None:
    studies = {
        "distribution": (find_distribution_failures, DISTRIBUTION_CASES),
        "structure": (find_structure_failures, STRUCTURE_CASES),
    }
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("studies", nargs="*", default=list(studies))
    parser.add_argument("--method", choices=["posterior", "mle"], default="posterior")
    parser.add_argument("--times", type=int, default=200, help="data sets for each case")
    options = parser.parse_args()
    if unknown := set(options.studies) - set(studies):
        parser.error(f"{min(unknown)!r} is not one of {', '.join(studies)}")
    for function, cases in map(studies.__getitem__, options.studies):
        for case in cases:
            rates = measure_failure_rates(function, case, options.method, options.times)
            columns = ", ".join(f"{name} {rate:.1%}" for name, rate in rates.items())
            print(f"{' / '.join(filter(None, case))}: {columns}", flush=True)


if __name__ == "__main__":
    main()
