"""Measure how often `analyze` recommends the data-generating family.

python -m benchmarks.analyze [KIND ...] [--repeats N]
"""

import argparse
import sys
import warnings
from collections import Counter

import numpy as np
import pandas as pd
from scipy import special

import bayescount as bc
from benchmarks.tables import describe_environment, format_table

ROW_COUNT = 1000
CORRECT_FAMILIES = {
    "poisson": {"poisson"},
    "negbinomial": {"negbinomial"},
    "zero_inflated": {"zero_inflated_poisson", "hurdle_poisson"},
    "negbinomial1": {"negbinomial1"},
    "truncated_negbinomial1": {"truncated_negbinomial1"},
    "zero_inflated_negbinomial1": {"zero_inflated_negbinomial1", "hurdle_negbinomial1"},
}


def simulate_counts(true_family, seed):
    """Simulate data from `true_family`. Zero inflation makes about 30% of rows structural zeros.

    The mean is near 3, and theta is 2. The negbinomial1 kinds have a variance of 5 times the mean,
    and means that vary more, since the two variance functions agree where the mean is constant.
    """
    rng = np.random.default_rng([list(CORRECT_FAMILIES).index(true_family), seed])
    x, treated = rng.normal(size=ROW_COUNT), rng.integers(2, size=ROW_COUNT)
    if true_family.endswith("negbinomial1"):
        y = rng.poisson(rng.gamma(np.exp(2 + x - 0.5 * treated) / 4, 4))
    else:
        mu = np.exp(1.2 + 0.4 * x - 0.5 * treated)
        y = rng.poisson(rng.gamma(2, mu / 2) if true_family == "negbinomial" else mu)
    if true_family.startswith("zero_inflated"):
        y *= rng.random(ROW_COUNT) > special.expit(-1 + 0.5 * x)
    data = pd.DataFrame({"y": y, "x": x, "treated": treated})
    return data[y > 0] if true_family.startswith("truncated") else data


def recommend_family(true_family, seed):
    """Return the recommended family for one simulated data set."""
    return bc.analyze(
        "y ~ x + treated",
        simulate_counts(true_family, seed),
        truncated=true_family.startswith("truncated"),
        random_seed=seed,
        progressbar=False,
    ).recommended


def measure_recovery(true_family, run_count):
    recommendation_counts = Counter()
    for seed in range(run_count):
        recommendation_counts[family := recommend_family(true_family, seed)] += 1
        print(f"{true_family}, seed {seed}: {family}", file=sys.stderr)
    correct_count = sum(recommendation_counts[family] for family in CORRECT_FAMILIES[true_family])
    return {
        "Data": true_family,
        "Correct": f"{correct_count} of {run_count} ({correct_count / run_count:.0%})",
        "Recommended": ", ".join(
            f"{family} {count}" for family, count in recommendation_counts.most_common()
        ),
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument(
        "true_families",
        metavar="truths",
        nargs="*",
        help=f"any of {', '.join(CORRECT_FAMILIES)}; all by default",
    )
    parser.add_argument("--repeats", type=int, default=20, help="data sets of each kind")
    options = parser.parse_args()
    if unknown := set(options.true_families) - set(CORRECT_FAMILIES):
        parser.error(f"{min(unknown)!r} is not one of {', '.join(CORRECT_FAMILIES)}")
    warnings.simplefilter("ignore", bc.BayescountWarning)
    rows = [
        measure_recovery(true_family, options.repeats)
        for true_family in options.true_families or CORRECT_FAMILIES
    ]
    print(format_table(rows), describe_environment(), sep="\n\n")


if __name__ == "__main__":
    main()
