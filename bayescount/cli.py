"""The `bayescount` command."""

import argparse
import io
import sys
import textwrap
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import pandas as pd

import bayescount as bc
from bayescount.analysis.candidate_families import get_initial_families
from bayescount.analysis.explanations import describe_response_type
from bayescount.analysis.problem import build_problem, capture_warnings
from bayescount.analysis.structure import read_structure_columns, run_checks
from bayescount.errors import format_items
from bayescount.files import read_table
from bayescount.model.model import METHODS
from bayescount.report import require_writable
from bayescount.results.display import LINE_WIDTH
from bayescount.specification.definition import Roles

_MODEL_OPTIONS = ("link", *Roles._fields, "dispersion", "missing")
_FILE_OPTIONS = ("separator", "decimal", "encoding", "sheet", "skip_rows", "codes", "missing_label")


def main(arguments: Sequence[str] | None = None) -> int:
    """Run the command, and return its exit status."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # as standard error does by default
    options = _build_parser().parse_args(arguments)
    printed_notes: list[str] = []
    failure = None
    with capture_warnings() as captured:
        try:
            _validate_report_option(options)
            printed_notes = options.run(options, _load_data(options))
        except bc.BayescountError as error:
            failure = error
        except KeyboardInterrupt:
            return 130
    if failure:
        print(f"bayescount: {failure}", file=sys.stderr)
    # A warning on the file can explain a later error, so warnings are printed after a failure too.
    for message in dict.fromkeys(str(warning.message) for warning in captured):
        if not any(message in note for note in printed_notes):
            print(f"bayescount: warning: {message}", file=sys.stderr)
    return 1 if failure else 0


def _run_fit(options: argparse.Namespace, data: pd.DataFrame) -> list[str]:
    """Run the `fit` subcommand, and return the notes that it printed."""
    model_options = _read_model_options(options, data)
    family = options.family
    if family is None:
        family, model_options["link"] = _infer_default_family(
            options, data, model_options["graphs"]
        )
    model = bc.Model(options.formula, data, family, **model_options)
    columns = read_structure_columns(model._specification, options.time, options.groups)
    analysis = None
    if options.report:
        analysis = bc.analyze(
            options.formula,
            data,
            time=options.time,
            groups=options.groups,
            revise=False,
            families=[family],
            random_seed=options.seed,
            **model_options,
        )
    fit = analysis.fit if analysis else model.fit(options.method, random_seed=options.seed)
    print(fit._build_printout(options.exponentiate).format_text())
    if not model._specification.family.full_likelihood_family:
        seed = options.seed if fit.random_seed is None else fit.random_seed
        print(f"\nChecks\n{run_checks(fit, columns, seed).table}")
    if analysis:
        _write_report(analysis, options.report)
    return fit.notes


def _run_analyze(options: argparse.Namespace, data: pd.DataFrame) -> list[str]:
    """Run the `analyze` subcommand, and return the notes that it printed."""
    if options.method != "posterior":
        raise bc.ArgumentError(
            f"analyze compares posteriors. For --method {options.method}, use 'bayescount fit'."
        )
    analysis = bc.analyze(
        options.formula,
        data,
        time=options.time,
        groups=options.groups,
        revise=not options.no_revise,
        truncated=options.truncated,
        families=options.family,
        random_seed=options.seed,
        **_read_model_options(options, data),
    )
    final = analysis.revision or analysis
    # The formula as given is summarised in the revision's reasons and its table of effects.
    print(final, final.fit._build_printout(options.exponentiate).format_text(), sep="\n\n")
    if options.report:
        _write_report(analysis, options.report)
    return final.notes


def _read_model_options(options: argparse.Namespace, data: pd.DataFrame) -> dict[str, Any]:
    graphs = dict(_read_graph_option(text, data) for text in options.graphs or ())
    return _get_specified_options(options, _MODEL_OPTIONS) | {"graphs": graphs}


def _read_graph_option(text: str, data: pd.DataFrame) -> tuple[str, pd.DataFrame]:
    """Read ``COLUMN=FILE``. Either side may itself contain ``=``."""
    columns = [name for name in data.columns if text.startswith(f"{name}=")]
    if not columns:
        raise bc.ArgumentError(
            f"--graphs takes COLUMN=FILE, such as area=neighbours.csv, but {text!r} does not "
            f"start with a column and =. The columns are {format_items(data.columns)}."
        )
    column = max(columns, key=len)
    return column, read_table(text.removeprefix(f"{column}="))


def _infer_default_family(
    options: argparse.Namespace, data: pd.DataFrame, graphs: dict[str, pd.DataFrame]
) -> tuple[str, str | None]:
    """Return the first candidate family of `analyze` and its link, and print a notice."""
    roles = Roles(**_get_specified_options(options, Roles._fields))
    problem = build_problem(
        options.formula,
        data,
        roles=roles,
        link=options.link,
        missing=options.missing,
        graphs=graphs,
    )
    family = get_initial_families(problem.full_model)[0]
    notice = (
        f"{describe_response_type(problem)}, and no --family was given, so this is a {family} "
        "model. 'bayescount analyze' compares the families that suit it."
    )
    print(textwrap.fill(notice, LINE_WIDTH), end="\n\n")
    return family, problem.link


def _validate_report_option(options: argparse.Namespace) -> None:
    if options.report is None:
        return
    if options.method != "posterior":
        raise bc.ArgumentError(
            f"A report describes a posterior. Omit --report or --method {options.method}."
        )
    report_path = require_writable(options.report)
    if report_path.exists() and Path(options.file).exists() and report_path.samefile(options.file):
        raise bc.ArgumentError(
            f"--report names the data file {options.file!r}, which it would overwrite. "
            "Specify another path, such as report.html."
        )
    if report_path.suffix.lower() not in (".html", ".htm"):
        raise bc.ArgumentError(f"--report must end in .html or .htm, but is {options.report!r}.")


def _write_report(analysis: bc.Analysis, path: str) -> None:
    print(f"\nThe report is in {analysis.to_html(path)}")


def _load_data(options: argparse.Namespace) -> pd.DataFrame:
    name, file_options = options.file, _get_specified_options(options, _FILE_OPTIONS)
    if Path(name).is_file():
        return read_table(name, **file_options)
    if name not in (dataset_names := bc.datasets.describe().index):
        raise bc.DataError(
            f"There is no file {name!r}. The bundled data sets are "
            f"{format_items(dataset_names, limit=20)}."
        )
    if file_options:
        option = next(iter(file_options)).replace("_", "-")
        raise bc.ArgumentError(f"--{option} does not apply to a bundled data set. Omit it.")
    return bc.datasets.load(name)


def _get_specified_options(options: argparse.Namespace, names: Sequence[str]) -> dict[str, Any]:
    return {name: value for name in names if (value := getattr(options, name)) is not None}


def _build_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="bayescount", description=bc.__doc__)
    parser.add_argument("--version", action="version", version=bc.__version__)
    commands = parser.add_subparsers(required=True, metavar="COMMAND")

    fit = commands.add_parser("fit", help="fit one model, and check it")
    fit.set_defaults(run=_run_fit)
    fit.add_argument(
        "--family",
        help="such as negbinomial; by default poisson or binomial, as the response suits",
    )
    fit.add_argument("--method", default="posterior", choices=METHODS, help="default: posterior")

    analyze = commands.add_parser("analyze", help="compare the families that suit the response")
    analyze.set_defaults(run=_run_analyze)
    analyze.add_argument(
        "--family", action="append", help="a candidate of your own choice; repeat it for each"
    )
    analyze.add_argument("--method", default="posterior", help=argparse.SUPPRESS)
    analyze.add_argument(
        "--truncated", action="store_true", help="a count of 0 could not have been recorded"
    )
    analyze.add_argument(
        "--no-revise", action="store_true", help="keep the formula, even if it fails a check"
    )
    for command in (fit, analyze):
        _add_common_arguments(command)
    return parser


def _add_common_arguments(command: argparse.ArgumentParser) -> None:
    add_argument = command.add_argument
    add_argument(
        "file",
        metavar="FILE",
        help="a CSV, TSV, Excel, Parquet, Stata, SPSS or SAS file, or a bundled data set",
    )
    add_argument("formula", metavar="FORMULA", help="such as 'Days ~ Eth + Age'")
    add_argument("--report", metavar="OUT.html", help="also write a self-contained page")
    add_argument("--exponentiate", action="store_true", help="show rate or odds ratios")
    add_argument("--seed", type=int, metavar="N", help="makes the result reproducible")

    add_argument = command.add_argument_group("the model").add_argument
    add_argument("--link", help="for a binomial family: logit, probit or cloglog")
    add_argument("--exposure", metavar="COLUMN", help="the time or area at risk")
    add_argument("--offset", metavar="COLUMN", help="added to the linear predictor as it is")
    add_argument("--frequency", metavar="COLUMN", help="how many times each row occurs")
    add_argument(
        "--trials", metavar="COLUMN", help="the totals, where the response counts successes"
    )
    add_argument("--dispersion", metavar="'~ TERMS'", help="a formula for log(theta)")
    add_argument(
        "--missing",
        default="drop",
        choices=("drop", "error"),
        help="rows with missing values; default: drop",
    )

    add_argument = command.add_argument_group("how the rows may depend on each other").add_argument
    add_argument("--time", metavar="COLUMN", help="the time of each row, as a number or a date")
    add_argument(
        "--groups", action="append", metavar="COLUMN", help="labels of groups; repeat it for each"
    )
    add_argument(
        "--graphs",
        action="append",
        metavar="COLUMN=FILE",
        help="a column of areas, and a file with two columns of neighbouring labels",
    )

    add_argument = command.add_argument_group(
        "the file, where its layout is not recognised"
    ).add_argument
    add_argument("--separator", metavar="CHAR", help="between fields: a character, or 'tab'")
    add_argument("--decimal", metavar="CHAR", help="the decimal mark: . or ,")
    add_argument("--encoding", metavar="NAME", help="such as latin-1; default: UTF-8")
    add_argument("--sheet", help="a sheet's name, or its number from 1")
    add_argument("--skip-rows", type=int, metavar="N", help="lines before the columns' names")

    add_argument = command.add_argument_group(
        "value labels (repeat an option for each name)"
    ).add_argument
    add_argument(
        "--codes", action="append", metavar="COLUMN", help="use its stored codes, not its labels"
    )
    add_argument("--missing-label", action="append", metavar="LABEL", help="such as Refused")
