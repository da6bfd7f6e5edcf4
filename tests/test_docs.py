"""The documentation's examples run, its links resolve, and its lists are complete."""

import re
import runpy
from pathlib import Path

import pytest

from bayescount.formula import functions

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def find_examples(page):
    return list(re.finditer(r"^```python\n(.*?)^```", page.read_text("utf-8"), re.M | re.S))


@pytest.mark.parametrize("page", list(filter(find_examples, PAGES)), ids=lambda page: page.name)
def test_examples_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)  # some examples write files
    namespace = {"__name__": "__main__"}
    for block in find_examples(page):
        padding = "\n" * block.string.count("\n", 0, block.start(1))  # preserves line numbers
        exec(compile(padding + block[1], page, "exec"), namespace)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_relative_links_resolve(page):
    targets = re.findall(r"\]\((?!\w+:)([^)#\s]+)", page.read_text("utf-8"))
    assert [target for target in targets if not (page.parent / target).exists()] == []


def test_every_formula_function_is_documented():
    text = (ROOT / "docs" / "formulas.md").read_text("utf-8")
    assert [name for name in functions.NAMES if f"`{name}(" not in text] == []


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:LOO is unreliable")
def test_demo_runs(capsys):
    runpy.run_path(str(ROOT / "examples" / "demo.py"), run_name="__main__")
    assert "Try family='negbinomial'" in " ".join(capsys.readouterr().out.split())
