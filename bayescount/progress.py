"""A progress bar that is displayed only after `DELAY` seconds."""

import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar

from tqdm import tqdm

DELAY = 2.0  # seconds before the bar is first displayed

type ProgressCallback = Callable[[int], object]  # takes the number of newly completed units of work

_active_bar: ContextVar[tqdm | None] = ContextVar("progress", default=None)


@contextmanager
def show_progress(show: bool = True) -> Iterator[None]:
    """Display the stages that run inside the block in one progress bar on standard error.

    The bar is plain text, so it works in a terminal and in a notebook without widgets.
    """
    if _active_bar.get() is not None:  # an outer call owns the bar, or has disabled it
        yield
        return
    bar_format = "{l_bar}{bar:20}| {elapsed}"
    # Leaving `disable` unset honours TQDM_DISABLE=1. A non-terminal stream gets fewer updates.
    options = (
        {"mininterval": 0.1 if sys.stderr and sys.stderr.isatty() else 1}
        if show
        else {"disable": True}
    )
    with tqdm(delay=DELAY, leave=False, miniters=0, bar_format=bar_format, **options) as bar:
        token = _active_bar.set(bar)
        try:
            yield
        finally:
            _active_bar.reset(token)


def start_stage(description: str, total: int | None) -> ProgressCallback:
    """Start a stage of `total` units (None if unknown), and return its progress callback."""
    bar = _active_bar.get()
    if bar is None or bar.disable:
        return lambda increment: None
    bar.total, bar.n, bar.last_print_n = total, 0, 0
    bar.set_description_str(description, refresh=False)
    return bar.update


def iter_with_progress[T](description: str, items: Sequence[T]) -> Iterator[T]:
    """Yield `items`, counting each as one unit of work and suppressing nested stages."""
    advance = start_stage(description, total=len(items))
    for item in items:
        token = _active_bar.set(tqdm(disable=True))
        try:
            yield item
        finally:
            _active_bar.reset(token)
        advance(1)
