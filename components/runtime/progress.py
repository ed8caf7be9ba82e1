"""Progress with time remaining, on standard error."""

import sys
from collections.abc import Collection, Iterator
from typing import Any, TypeVar

from tqdm import tqdm

T = TypeVar("T")
_FORMAT = "{desc}: {n_fmt}/{total_fmt} {unit} [{elapsed} gone, {remaining} left{postfix}]"
_SECONDS_BETWEEN_LOG_LINES = 10.0


class _Lines:
    """Turns redraws into whole lines, which suit a log file or a pipe."""

    _last = ""

    def write(self, text: str) -> None:
        if (line := text.strip()) and line != self._last:  # A bar redraws itself as it closes.
            print(line, file=sys.stderr, flush=True)
            self._last = line

    def flush(self) -> None:
        sys.stderr.flush()


def progress(label: str, total: int, unit: str, done: int = 0) -> "tqdm[Any]":
    """A bar on a terminal and a line now and then elsewhere. Use it as a context manager."""
    terminal = sys.stderr.isatty()
    return tqdm(
        desc=label,
        total=total,
        initial=done,
        unit=unit,
        bar_format=_FORMAT,
        smoothing=0.1,
        miniters=1,
        file=sys.stderr if terminal else _Lines(),
        mininterval=0.2 if terminal else _SECONDS_BETWEEN_LOG_LINES,
        delay=1.0,
        position=None if terminal else 0,  # A second bar would otherwise move the cursor.
    )


def counted(label: str, items: Collection[T], unit: str) -> Iterator[T]:
    """Yields the items, and shows how many are done."""
    with progress(label, len(items), unit) as bar:
        for item in items:
            yield item
            bar.update()
