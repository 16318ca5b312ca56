"""A progress bar for a fit in a notebook."""

import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from time import monotonic

from deltaprop.tabular.settings import Progress

SECONDS_BEFORE_BAR, SECONDS_BETWEEN_UPDATES = 2.0, 0.25
"""A quick fit shows nothing, and a slow one does not flood the notebook with messages."""


@contextmanager
def with_notebook_bar(progress: Progress) -> Iterator[Progress]:
    """Yield `progress`, which in a notebook also moves a bar. The bar goes when the fit ends."""
    ipython = sys.modules.get("IPython")
    if not (ipython and hasattr(ipython.get_ipython(), "kernel")):
        yield progress
        return
    display, lock, started = ipython.display.DisplayHandle(), threading.Lock(), monotonic()
    due, show = started + SECONDS_BEFORE_BAR, display.display

    def moved(done: float) -> None:
        nonlocal due, show
        progress(done)
        with lock:
            if (now := monotonic()) >= due:
                text = f"Training: {done:.0%} after {now - started:.0f} s"
                html = f'<progress value="{done:.3f}" style="width: 16em"></progress> {text}'
                show({"text/html": html, "text/plain": text}, raw=True)
                due, show = now + SECONDS_BETWEEN_UPDATES, display.update

    try:
        yield moved
    finally:
        if show == display.update:
            display.update({"text/html": "", "text/plain": ""}, raw=True)
