"""The API reference builds and documents every public name."""

import inspect
import re
import subprocess
import sys
from pathlib import Path

import pytest

import bayescount as bc

SCRIPT = Path(__file__).parents[1] / "docs" / "make_reference.py"


def iterate_public_anchors(module):
    """Yield (page, anchor) for each public name, method and property of `module`."""
    page = f"{module.__name__.replace('.', '/')}.html"
    for name in module.__all__:
        value = getattr(module, name)
        if inspect.ismodule(value):
            yield from iterate_public_anchors(value)
            continue
        yield page, name
        for member_name, member in vars(value).items() if inspect.isclass(value) else ():
            is_method_or_property = inspect.isfunction(member) or isinstance(member, property)
            if is_method_or_property and not member_name.startswith("_"):
                yield page, f"{name}.{member_name}"


@pytest.mark.slow
def test_reference_documents_every_public_name(tmp_path):
    subprocess.run([sys.executable, SCRIPT, tmp_path], check=True)
    documented = set()
    for path in tmp_path.rglob("*.html"):
        fragments = re.split(r'<(?:section|div) id="([\w.]+)"', path.read_text("utf-8"))
        for anchor, body in zip(fragments[1::2], fragments[2::2], strict=True):
            if 'class="docstring"' in body:
                documented.add((path.relative_to(tmp_path).as_posix(), anchor))
    names = set(iterate_public_anchors(bc))
    assert {("bayescount.html", "Fit.predict"), ("bayescount/checks.html", "loo")} <= names
    assert sorted(names - documented) == []
