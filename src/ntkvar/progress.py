"""Progress of long work: a bar in a terminal or notebook, or occasional lines in a log."""

import logging
import sys
import time
from collections.abc import Collection, Iterator
from typing import Any, TypeVar

from tqdm import tqdm

Item = TypeVar("Item")

SECONDS_BEFORE_BAR = 1.0
SECONDS_BETWEEN_LINES = 20.0
_LAYOUT = "{desc}: {n_fmt}/{total_fmt} after {elapsed}, {remaining} left{postfix}"

logger = logging.getLogger("ntkvar")


class Progress:
    """Show how much of `total` is done and how long the rest will take. Quick work shows nothing.

    If the logger is enabled for INFO, it gets lines, which stay readable when several jobs share a
    terminal. Otherwise a bar is shown until the work is done or this object is dropped.
    """

    def __init__(self, description: str, total: int, done: int = 0) -> None:
        self._description = description
        self._total = total
        self._initial = done
        self._start = self._last_line = time.monotonic()
        self._bar: Any = None

    def report(self, done: int, remark: str | None = None, total: int | None = None) -> None:
        """Note that `done` units are finished; `total` revises the expected number."""
        now, total = time.monotonic(), total or self._total
        if not logger.isEnabledFor(logging.INFO):
            if now - self._start >= SECONDS_BEFORE_BAR and _is_interactive():
                self._draw(done, total, remark)
        elif now - self._last_line >= SECONDS_BETWEEN_LINES:
            self._last_line = now
            line = tqdm.format_meter(
                done,
                total,
                now - self._start,
                prefix=self._description,
                bar_format=_LAYOUT,
                postfix=remark,
                initial=self._initial,
            )
            logger.info("%s", line)

    def _draw(self, done: int, total: int, remark: str | None) -> None:
        if self._bar is None:
            if done >= total:
                return
            from tqdm.auto import tqdm as bar  # which may load a notebook's widgets

            self._bar = bar(
                desc=self._description, total=total, initial=done, leave=False, miniters=1
            )
        self._bar.total = total
        self._bar.set_postfix_str(remark or "", refresh=False)
        self._bar.update(done - self._bar.n)
        if done >= total:
            self._bar.close()


def track(items: Collection[Item], description: str) -> Iterator[Item]:
    """Yield `items`, reporting progress after each."""
    progress = Progress(description, len(items))
    for done, item in enumerate(items, start=1):
        yield item
        progress.report(done)


def _is_interactive() -> bool:
    return sys.stderr is not None and (sys.stderr.isatty() or "ipykernel" in sys.modules)
