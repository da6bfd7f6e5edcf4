"""Numba compilation, cached on disk where that is possible."""

from collections.abc import Callable
from typing import Any

import numba


def compile_kernel(function: Callable[..., Any]) -> Any:
    """Compile `function` on first use. Without a writable cache directory, each process does so."""
    options: dict[str, Any] = {"nogil": True, "error_model": "numpy"}
    try:
        return numba.njit(function, cache=True, **options)
    except RuntimeError:  # Numba's error for "no locator available"
        return numba.njit(function, **options)
