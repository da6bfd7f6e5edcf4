"""Model the article counts of biochemistry PhD students: a Poisson fit, then `analyze`."""

from pathlib import Path

import bayescount as bc

FORMULA = "art ~ fem + mar + kid5 + phd + ment"
REPORT_PATH = Path(__file__).resolve().parents[1] / "build" / "report.html"


def print_heading(text):
    print(f"\n{text}\n{'=' * len(text)}")


def main():
    data = bc.datasets.load("biochemists")

    print_heading("A Poisson model, and its checks")
    poisson = bc.Model(FORMULA, data, "poisson").fit(random_seed=1)
    print(poisson, bc.checks.run(poisson, random_seed=1), sep="\n\n")

    print_heading("Which model should we use?")
    analysis = bc.analyze(FORMULA, data, random_seed=1)
    print(analysis)

    best = analysis.revision or analysis
    print_heading(f"Rate ratios under {best.recommended}, {best.formula}")
    ratios = best.fit.summary(exponentiate=True).loc["main"].drop("Intercept")
    print(ratios[["estimate", "lower", "upper"]].round(3))

    REPORT_PATH.parent.mkdir(exist_ok=True)
    print(f"\nThe full report, for your browser: {analysis.to_html(REPORT_PATH)}")


if __name__ == "__main__":
    main()
