"""The notebooks run, and are stored fully executed, under 250 kB and without errors."""

import re
from pathlib import Path

import nbformat
import pytest
from nbclient import NotebookClient

NOTEBOOK_DIRECTORY = Path(__file__).parents[1] / "notebooks"
NOTEBOOKS = sorted(NOTEBOOK_DIRECTORY.glob("*.ipynb"), key=lambda x: int(x.name.split("-")[0]))

parametrize_notebooks = pytest.mark.parametrize("path", NOTEBOOKS, ids=lambda path: path.stem)


def get_code_cells(notebook):
    return [cell for cell in notebook.cells if cell.cell_type == "code"]


def get_output_text(output):
    return output.get("text") or output.get("data", {}).get("text/plain", "")


def summarize_outputs(cell):
    """Extract the outputs that the prose relies on, omitting machine-dependent numbers."""
    output_text = " ".join(map(get_output_text, cell.outputs))
    return {
        "figures": sum("image/png" in output.get("data", {}) for output in cell.outputs),
        "booleans": re.findall(r"\b(?:True|False|None)\b", output_text),
        "warnings": re.findall(r"\b(?:Boundary|Convergence|Data)Warning\b", output_text),
    }


def find_inconclusive_verdicts(cell):
    """Mark the booleans that follow a p-value near 0.05, which other draws can reverse."""
    output_text = " ".join(map(get_output_text, cell.outputs))
    p_values = re.findall(r"(?:(0\.\d{4}) +)?\b(?:True|False|None)\b", output_text)
    return [bool(p) and 0.025 < float(p) < 0.1 for p in p_values]


def test_index_lists_every_notebook():
    listed_names = re.findall(
        r"\]\((\S+\.ipynb)\)", (NOTEBOOK_DIRECTORY / "README.md").read_text("utf-8")
    )
    assert listed_names == [path.name for path in NOTEBOOKS]


@parametrize_notebooks
def test_notebook_is_stored_after_one_clean_run(path):
    notebook = nbformat.read(path, as_version=4)
    nbformat.validate(notebook)
    cells = get_code_cells(notebook)
    assert [cell.execution_count for cell in cells] == list(range(1, len(cells) + 1))
    outputs = [output for cell in cells for output in cell.outputs]
    # Standard error contains progress lines, and warnings with machine-specific paths.
    assert [x for x in outputs if x.output_type == "error" or x.get("name") == "stderr"] == []
    assert [
        x for x in map(get_output_text, outputs) if re.search(r"\r|\x1b|\w/[\w.-]+/[\w.-]+\.py", x)
    ] == []
    assert any(summarize_outputs(cell)["figures"] for cell in cells)
    assert path.stat().st_size < 250_000


@parametrize_notebooks
def test_notebook_links_resolve(path):
    cells = nbformat.read(path, as_version=4).cells
    prose = " ".join(cell.source for cell in cells if cell.cell_type == "markdown")
    targets = re.findall(r"\]\((?!\w+:)([^)#\s]+)", prose)
    assert [target for target in targets if not (NOTEBOOK_DIRECTORY / target).exists()] == []


@pytest.mark.slow
@parametrize_notebooks
def test_execution_reproduces_stored_outputs(path, tmp_path, monkeypatch):
    monkeypatch.delenv("MPLBACKEND", raising=False)  # the kernel then draws figures inline
    stored, executed = (nbformat.read(path, as_version=4) for _ in range(2))
    NotebookClient(executed, timeout=600, resources={"metadata": {"path": tmp_path}}).execute()
    for cell, stored_cell in zip(get_code_cells(executed), get_code_cells(stored), strict=True):
        actual, expected = summarize_outputs(cell), summarize_outputs(stored_cell)
        assert len(actual["booleans"]) == len(expected["booleans"]), cell.source
        for index, is_inconclusive in enumerate(find_inconclusive_verdicts(stored_cell)):
            if is_inconclusive:
                actual["booleans"][index] = expected["booleans"][index]
        assert actual == expected, cell.source
