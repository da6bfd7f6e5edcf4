"""Time `analyze` and its HTML report on published data."""

import tempfile
from pathlib import Path

import bayescount as bc
from benchmarks.tables import format_duration
from benchmarks.timing import BAYESCOUNT, measure_time, run_interleaved

FORMULAS = {"biochemists": "art ~ fem + mar + kid5 + phd + ment"}


def measure_analysis(name, options):
    formula, data = FORMULAS[name], bc.datasets.load(name)

    def time_analysis(seed):
        analysis, fit_seconds = measure_time(
            bc.analyze, formula, data, random_seed=seed, progressbar=False
        )
        with tempfile.TemporaryDirectory() as output_directory:
            _, report_seconds = measure_time(
                analysis.to_html, Path(output_directory, "report.html")
            )
        return {
            "fit_seconds": fit_seconds,
            "report_seconds": report_seconds,
            "seconds": fit_seconds + report_seconds,
        }

    time_analysis(0)
    median = run_interleaved({BAYESCOUNT: time_analysis}, options.repeats)[BAYESCOUNT]
    yield {
        "Data": name,
        "analyze": format_duration(median.fit_seconds),
        "to_html": format_duration(median.report_seconds),
        "Both": format_duration(median.seconds),
    }
