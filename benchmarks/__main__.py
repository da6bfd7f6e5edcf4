"""Time bayescount against its targets and its peers, and every public function at three sizes.

    python -m benchmarks                                    everything
    python -m benchmarks targets                            the target table alone
    python -m benchmarks posterior nmes_negbinomial mle     one posterior case and all mle cases
    python -m benchmarks calls checks.loo "plots.*" --sizes 5000

The tables go to standard output as Markdown, and each row to standard error once it is measured.
The R peers need Rscript on the PATH or in RSCRIPT, with jsonlite, MASS, pscl, mgcv, glmmTMB and
rstanarm.
"""

import argparse
import fnmatch
import sys
import textwrap
import traceback
import warnings
from collections import defaultdict
from collections.abc import Callable, Collection
from typing import NamedTuple

from benchmarks import (
    calls,
    classical,
    floor,
    latent,
    mle,
    posterior,
    pymc_models,
    reporting,
    scaling,
    startup,
)
from benchmarks.problems import CaseUnavailableError
from benchmarks.subprocesses import RSCRIPT
from benchmarks.tables import describe_environment, format_row, format_table
from benchmarks.timing import PEER_REPEATS, TIME_BUDGET
from benchmarks.worker import Worker


class Section(NamedTuple):
    """`measure` takes one of the `cases` and the options, and yields rows for the `table`."""

    table: str
    cases: Collection[str]
    measure: Callable
    note: str = ""


TARGETS_TABLE = "Targets"
SECTIONS = {
    "posterior": Section(
        TARGETS_TABLE, posterior.TARGETS, posterior.measure_sampling, posterior.NOTE
    ),
    "loo": Section(TARGETS_TABLE, ["nmes_negbinomial"], posterior.measure_loo),
    "mle": Section(TARGETS_TABLE, mle.CASES, mle.measure_fit, mle.NOTE),
    "latent": Section(
        TARGETS_TABLE, latent.POSTERIOR_TARGETS, latent.measure_posterior, latent.POSTERIOR_NOTE
    ),
    "latent_mle": Section(TARGETS_TABLE, latent.MLE_CASES, latent.measure_mle),
    "startup": Section(TARGETS_TABLE, startup.CASES, startup.measure_startup, startup.NOTE),
    "together": Section(TARGETS_TABLE, scaling.RESOURCE_TARGETS, scaling.measure_workflow),
    "calls": Section(
        "Every public function", calls.PUBLIC_CALLS, scaling.measure_by_rows, scaling.CALLS_NOTE
    ),
    "families": Section(
        "By family", scaling.BENCHMARK_FAMILIES, scaling.measure_by_family, scaling.FAMILIES_NOTE
    ),
    "groups": Section(
        "By groups", scaling.MAIN_CALLS, scaling.measure_by_groups, scaling.GROUPS_NOTE
    ),
    "levels": Section(
        "By levels", scaling.MAIN_CALLS, scaling.measure_by_levels, scaling.LEVELS_NOTE
    ),
    "classical": Section("Against R", classical.CASES, classical.compare_with_r, classical.NOTE),
    "agreement": Section(
        "Against NUTS", pymc_models.CASES, latent.compare_posteriors, latent.AGREEMENT_NOTE
    ),
    "analysis": Section("A whole analysis", reporting.FORMULAS, reporting.measure_analysis),
}


def select_cases(selectors):
    """Map sections to cases. A case pattern follows its section; a bare section selects all."""
    selected_cases, current_section = {}, None
    for selector in selectors or SECTIONS:
        if selector == "targets":
            selected_cases |= {
                name: [] for name in SECTIONS if SECTIONS[name].table == TARGETS_TABLE
            }
            current_section = None
        elif selector in SECTIONS:
            selected_cases.setdefault(current_section := selector, [])
        elif current_section and (
            cases := fnmatch.filter(SECTIONS[current_section].cases, selector)
        ):
            selected_cases[current_section] += cases
        else:
            raise ValueError(
                f"{selector!r} is neither a section nor a case of the section before it"
            )
    return {name: cases or list(SECTIONS[name].cases) for name, cases in selected_cases.items()}


def parse_positive_int(text):
    if (number := int(text)) < 1:
        raise ValueError(text)
    return number


def parse_arguments(arguments):
    section_listing = "\n".join(
        textwrap.fill(f"{name}: {' '.join(section.cases)}", 100, subsequent_indent="    ")
        for name, section in SECTIONS.items()
    )
    parser = argparse.ArgumentParser(
        "python -m benchmarks",
        description=__doc__,
        epilog=f"sections and their cases:\n{section_listing}",
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    add_argument = parser.add_argument
    add_argument("selectors", nargs="*", metavar="SECTION [CASE ...]")
    add_argument(
        "--repeats", type=parse_positive_int, default=5, help="maximum runs per implementation (5)"
    )
    add_argument(
        "--sizes",
        type=parse_positive_int,
        nargs="+",
        help="rows, groups or levels of the tables by size",
    )
    add_argument(
        "--limit", type=parse_positive_int, default=60, help="timeout in seconds per cell (60)"
    )
    options = parser.parse_args(arguments)
    try:
        options.selected_cases = select_cases(options.selectors)
    except ValueError as error:
        parser.error(f"{error}; --help lists them")
    return options


def measure_section(name, cases, options, failures):
    """Yield the rows of one section. Append each failed case to `failures` and continue."""
    options.workers = defaultdict(Worker)
    try:
        for case in cases:
            try:
                for row in SECTIONS[name].measure(case, options):
                    print(format_row(row.values()), file=sys.stderr)
                    yield row
            except CaseUnavailableError as error:
                print(f"Skipped {name} {case}: {error}.", file=sys.stderr)
            except Exception:
                print(f"Failed {name} {case}:\n{traceback.format_exc()}", file=sys.stderr)
                failures.append(f"{name} {case}")
    finally:
        for worker in options.workers.values():
            worker.close()


def main(arguments=None):
    options = parse_arguments(arguments)
    warnings.simplefilter("ignore")
    if not RSCRIPT:
        print("Rscript was not found, so the R packages are skipped.", file=sys.stderr)
    tables, notes, failures = defaultdict(list), defaultdict(list), []
    notes[TARGETS_TABLE].append(floor.format_note())
    for name, cases in options.selected_cases.items():
        tables[SECTIONS[name].table] += measure_section(name, cases, options, failures)
        notes[SECTIONS[name].table].append(SECTIONS[name].note)
    for title, rows in tables.items():
        if rows:
            paragraphs = [textwrap.fill(note, 100) for note in notes[title] if note]
            print(f"## {title}", format_table(rows), *paragraphs, sep="\n\n", end="\n\n")
    print(
        f"Comparisons are medians of up to {options.repeats} runs, and of a peer's up to "
        f"{min(PEER_REPEATS, options.repeats)}; a side stops once it has taken {TIME_BUDGET} s.",
        describe_environment(),
        sep="\n",
    )
    if failures:
        print(f"\nFailed: {', '.join(failures)}.")
    return 1 if failures else 0


if __name__ == "__main__":
    sys.exit(main())
