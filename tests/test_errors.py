import pytest

from bayescount.errors import format_suggestion

KNOWN_NAMES = ["ns", "bs", "log", "exp", "poly", "Income", "negbinomial", "negbinomial1"]


@pytest.mark.parametrize("name", ["cens", "trunc", "s", "lag", "mi", "outcome", "", 7])
def test_unrelated_name_gets_no_suggestion(name):
    assert format_suggestion(name, KNOWN_NAMES).startswith("Choose from")


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("NS", "ns"),
        ("lgo", "log"),
        ("polly", "poly"),
        ("incme", "Income"),
        ("negative_binomial", "negbinomial"),
        ("nbinomial1", "negbinomial1"),
    ],
)
def test_misspelling_gets_suggestion(name, expected):
    assert format_suggestion(name, KNOWN_NAMES).startswith(f"Did you mean {expected!r}?")
