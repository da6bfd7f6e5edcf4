"""The command-line interface."""

import io
import shlex
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest

import bayescount as bc
from bayescount import cli
from benchmarks.revision import simulate_data

QUINE = bc.datasets.load("quine")


@pytest.fixture
def run_cli(capsys, tmp_path, monkeypatch):
    """Run a command in a temporary directory; return status, normalised stdout and stderr."""
    monkeypatch.chdir(tmp_path)

    def run_cli(command_line):
        try:
            status = cli.main(shlex.split(command_line))
        except SystemExit as system_exit:
            status = system_exit.code
        return status, *map(normalize_whitespace, capsys.readouterr())

    return run_cli


def normalize_whitespace(text):
    return " ".join(text.split())


def test_installed_command_prints_version():
    command = [Path(sys.executable).with_name("bayescount"), "--version"]
    assert subprocess.check_output(command, text=True).strip() == bc.__version__


@pytest.mark.parametrize("command", ["fit", "analyze"])
def test_every_option_is_documented(run_cli, command):
    status, stdout, _ = run_cli(f"{command} --help")
    manual = (Path(__file__).parents[1] / "docs" / "command.md").read_text("utf-8")
    options = {word for word in stdout.split() if word.startswith("--")} - {"--help"}
    assert status == 0
    assert "--report" in options
    assert [option for option in options if f"`{option}" not in manual] == []


@pytest.mark.parametrize(
    ("name", "formula", "family", "options"),
    [
        ("quine", "Days ~ Eth", "negbinomial", {"dispersion": "~ Sex"}),
        ("ships", "incidents ~ type", "poisson", {"exposure": "service"}),
        ("epil", "y ~ trt", "poisson", {"offset": "lbase", "frequency": "period"}),
        ("cbpp", "incidence ~ period", "binomial", {"trials": "size", "link": "probit"}),
    ],
)
def test_fit_output_matches_python_api(run_cli, name, formula, family, options):
    flags = " ".join(f"--{option} '{value}'" for option, value in options.items())
    status, stdout, _ = run_cli(
        f"fit {name} '{formula}' --family {family} --method mle --seed 1 {flags}"
    )
    fit = bc.Model(formula, bc.datasets.load(name), family, **options).fit("mle")
    assert status == 0
    assert stdout == normalize_whitespace(f"{fit} Checks {bc.checks.run(fit, random_seed=1)}")


def test_fit_samples_posterior_by_default(run_cli):
    _, stdout, _ = run_cli("fit quine 'Days ~ Eth' --family negbinomial --seed 3 --exponentiate")
    fit = bc.Model("Days ~ Eth", QUINE, "negbinomial").fit(random_seed=3)
    assert stdout.startswith(
        normalize_whitespace(fit._build_printout(exponentiate=True).format_text())
    )


def test_quasi_family_prints_no_checks(run_cli):
    status, stdout, _ = run_cli("fit quine 'Days ~ Eth' --family quasipoisson --method mle")
    assert (status, "Pearson dispersion" in stdout, "Checks" in stdout) == (0, True, False)


@pytest.mark.parametrize(
    ("command_line", "family"),
    [
        ("quine 'Days ~ Eth'", "poisson"),
        ("birthwt 'low ~ age'", "binomial"),
        ("quine 'Lrn ~ Eth'", "binomial"),
        ("cbpp 'incidence ~ period' --trials size", "binomial"),
    ],
)
def test_inferred_family_is_reported(run_cli, command_line, family):
    _, stdout, _ = run_cli(f"fit {command_line} --method mle")
    assert f"no --family was given, so this is a {family} model" in stdout
    assert f"Family {family}," in stdout


def test_fit_report_uses_same_fit(run_cli):
    command_line = "fit quine 'Days ~ Eth' --family negbinomial --seed 1"
    assert run_cli(f"{command_line} --report a.html")[:2] == (
        0,
        f"{run_cli(command_line)[1]} The report is in a.html",
    )
    assert "The negative binomial model fails no check" in Path("a.html").read_text("utf-8")


def test_analyze_output_and_report_match_python_api(run_cli):
    families = "--family poisson --family negbinomial"
    status, stdout, _ = run_cli(f"analyze quine 'Days ~ Eth' {families} --seed 1 --report a.html")
    analysis = bc.analyze("Days ~ Eth", QUINE, families=["poisson", "negbinomial"], random_seed=1)
    assert (status, stdout) == (
        0,
        normalize_whitespace(f"{analysis} {analysis.fit} The report is in a.html"),
    )
    assert Path("a.html").read_bytes() == analysis.to_html("b.html").read_bytes()


def test_analyze_accepts_truncation_and_model_options(run_cli):
    QUINE.query("Days > 0").to_csv("absent.csv", index=False)
    _, stdout, _ = run_cli(
        "analyze absent.csv 'Days ~ Eth' --truncated --dispersion '~ Sex' --seed 1"
    )
    assert stdout.startswith("Use the truncated_negbinomial model")
    assert "Dispersion log(theta) ~ Sex" in stdout


def test_file_layout_options_are_applied(run_cli):
    data = QUINE.assign(Größe=QUINE.index / 100)
    text = data.to_csv(sep=":", decimal=",", index=False)
    Path("a.txt").write_text(f"Exported:today\n{text}", "latin-1")
    layout = "--separator : --decimal , --encoding latin-1 --skip-rows 1"
    _, stdout, _ = run_cli(f"fit a.txt 'Days ~ Größe' --family poisson --method mle {layout}")
    assert stdout.startswith(
        normalize_whitespace(str(bc.Model("Days ~ Größe", data, "poisson").fit("mle")))
    )


@pytest.mark.parametrize("sheet", ["some", "2"])
def test_sheet_is_selected_by_name_or_number(run_cli, sheet):
    with pd.ExcelWriter("a.xlsx") as workbook:
        QUINE.to_excel(workbook, sheet_name="all", index=False)
        QUINE.head(50).to_excel(workbook, sheet_name="some", index=False)
    assert "Observations 50" in run_cli(f"fit a.xlsx 'Days ~ 1' --method mle --sheet {sheet}")[1]


def test_missing_values_warn_once_or_raise(run_cli):
    QUINE.assign(Eth=QUINE["Eth"].mask(QUINE.index < 2)).to_csv("missing.csv", index=False)
    status, stdout, stderr = run_cli("fit missing.csv 'Days ~ Eth' --method mle")
    assert (status, (stdout + stderr).count("Dropped 2 of 146 rows")) == (0, 1)
    status, _, stderr = run_cli("analyze missing.csv 'Days ~ Eth' --missing error")
    assert (status, "have missing values" in stderr) == (1, True)


def test_warning_is_printed_exactly_once(run_cli):
    data = QUINE.assign(Days=QUINE["Days"].mask(QUINE["Age"] == "F3", 0))
    data.to_csv("a.csv", index=False)
    status, stdout, stderr = run_cli("fit a.csv 'Days ~ Age' --family hurdle_poisson --seed 1")
    assert (status, (stdout + stderr).count("cannot tell apart")) == (0, 1)


@pytest.mark.parametrize("command", ["fit", "analyze"])
@pytest.mark.parametrize("report", ["data.csv", "./data.csv", "link.html"])
def test_report_never_overwrites_data_file(run_cli, command, report):
    QUINE.to_csv("data.csv", index=False)
    Path("link.html").symlink_to("data.csv")
    original_bytes = Path("data.csv").read_bytes()
    status, _, stderr = run_cli(f"{command} data.csv 'Days ~ Eth' --report {report}")
    assert (status, "would overwrite" in stderr) == (1, True)
    assert Path("data.csv").read_bytes() == original_bytes


@pytest.mark.parametrize(
    ("command_line", "message"),
    [
        ("fit nowhere.csv 'y ~ x'", "There is no file 'nowhere.csv'. The bundled data sets are"),
        ("fit quine 'Day ~ Eth'", "Did you mean 'Days'?"),
        ("fit quine 'Days Eth'", "needs one response"),
        ("fit quine 'Days ~ Eth' --family poison", "Did you mean 'poisson'?"),
        ("fit quine 'Days ~ Eth' --sheet 1", "--sheet does not apply to a bundled data set"),
        ("fit quine 'Days ~ Eth' --method mle --report a.html", "describes a posterior"),
        ("fit quine 'Days ~ Eth | Sex' --family poisson --report a.html", "has none"),
        ("fit quine 'Days ~ Eth' --family quasipoisson --report a.html", "needs a distribution"),
        ("analyze quine 'Days ~ Eth' --method mle", "use 'bayescount fit'"),
        ("analyze quine 'Days ~ Eth' --truncated", "has zeros"),
        ("analyze quine 'Days ~ Eth' --report no/a.html", "directory 'no' does not exist"),
        ("analyze quine 'Days ~ Eth' --report other.csv", "must end in .html"),
        ("analyze quine 'Days ~ Eth' --report .", "is a directory"),
    ],
)
def test_error_prints_one_message_and_exits_1(run_cli, command_line, message):
    status, stdout, stderr = run_cli(command_line)
    assert (status, stdout) == (1, "")
    assert stderr.startswith("bayescount: ")
    assert message in stderr
    assert list(Path().iterdir()) == []


@pytest.mark.parametrize("command_line", ["", "fit quine", "fit quine 'Days ~ 1' --truncated"])
def test_usage_error_exits_2(run_cli, command_line):
    status, _, stderr = run_cli(command_line)
    assert (status, stderr.startswith("usage:")) == (2, True)


def test_keyboard_interrupt_exits_130_without_output(run_cli, monkeypatch):
    def raise_interrupt(*_, **__):
        raise KeyboardInterrupt

    monkeypatch.setattr(bc, "analyze", raise_interrupt)
    assert run_cli("analyze quine 'Days ~ Eth'") == (130, "", "")


@pytest.mark.parametrize("encoding", ["ascii", "cp1252", "cp437"])
def test_unencodable_level_is_escaped_on_console(tmp_path, monkeypatch, encoding):
    QUINE.assign(Eth=QUINE["Eth"].map({"A": "A", "N": "北"})).to_csv(tmp_path / "data.csv")
    console = io.TextIOWrapper(io.BytesIO(), encoding, write_through=True)
    monkeypatch.setattr(sys, "stdout", console)
    assert cli.main(["fit", str(tmp_path / "data.csv"), "Days ~ Eth", "--method", "mle"]) == 0
    assert rb"Eth[T.\u5317]" in console.buffer.getvalue()


def test_report_preserves_permissions_of_existing_file(run_cli):
    (path := Path("a.html")).touch(0o600)
    assert run_cli("fit quine 'Days ~ 1' --family negbinomial --seed 1 --report a.html")[0] == 0
    assert path.stat().st_size > 0
    assert path.stat().st_mode & 0o777 == 0o600


def test_analyze_prints_revised_fit(run_cli):
    simulate_data("binary", "clusters", 0).to_csv("a.csv", index=False)
    status, stdout, _ = run_cli(command := "analyze a.csv 'y ~ x' --groups g --seed 1")
    assert status == 0
    assert "The formula was revised from y ~ x to y ~ x + (1 | g)." in stdout
    assert "sd(Intercept | g)" in stdout
    assert "sd(Intercept | g)" not in run_cli(f"{command} --no-revise")[1]


def test_fit_checks_named_columns_and_keeps_its_formula(run_cli):
    command = "fit seatbelts 'DriversKilled ~ 1' --time t --seed 1 --report report.html"
    status, stdout, _ = run_cli(command)
    assert status == 0
    assert "Try the formula DriversKilled ~ ar1(t)." in stdout
    page = Path("report.html").read_text("utf-8")
    assert 'id="revision"' not in page
    assert 'alt="Autocorrelation.' in page


def test_graph_file_gives_same_fit_as_python_api(run_cli):
    data = pd.DataFrame({"area": list("abcdefgh"), "y": [2, 3, 6, 11, 19, 22, 9, 4]})
    pairs = pd.DataFrame({"from": list("abcdefg"), "to": list("bcdefgh")})
    data.to_csv("areas.csv", index=False)
    pairs.to_csv("a=b.csv", index=False)
    status, stdout, _ = run_cli("fit areas.csv 'y ~ icar(area)' --graphs area=a=b.csv --method mle")
    fit = bc.Model("y ~ icar(area)", data, "poisson", graphs={"area": pairs}).fit("mle")
    assert status == 0
    assert normalize_whitespace(str(fit)) in stdout
    assert "spatial correlation" in stdout


@pytest.mark.parametrize(
    ("option", "message"),
    [
        ("pairs.csv", "--graphs takes COLUMN=FILE"),
        ("Eth=pairs.csv", "There is no file 'pairs.csv'"),
    ],
)
def test_invalid_graph_option_is_reported(run_cli, option, message):
    status, _, stderr = run_cli(f"fit quine 'Days ~ 1' --graphs {option}")
    assert status == 1
    assert message in stderr
