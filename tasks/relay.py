"""Turns what a stage prints into log records, which reach both the terminal and Prefect."""

import contextvars
import io
import logging
import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager

_LONGEST_LINE = 10_000
_LEVELS = {"warning": logging.WARNING, "error": logging.ERROR}
logger = logging.getLogger(__name__)


class Relay(io.TextIOBase):
    """A text stream that logs each line at the level that it starts with. Write whole lines."""

    def write(self, text: str) -> int:
        for line in filter(str.strip, text.splitlines()):
            word, colon, rest = line.partition(": ")
            level = _LEVELS.get(word) if colon else None
            logger.log(level or logging.INFO, "%s", rest if level else line)
        return len(text)

    @contextmanager
    def pipe(self) -> Iterator[int]:
        """A descriptor for a child's output."""
        reading, writing = os.pipe()
        # The context tells Prefect which task a record belongs to.
        run = contextvars.copy_context().run
        reader = threading.Thread(target=run, args=(self._read, reading), daemon=True)
        reader.start()
        try:
            yield writing
        finally:
            os.close(writing)
            reader.join(5)

    def _read(self, descriptor: int) -> None:
        with os.fdopen(descriptor, errors="replace") as lines:
            while line := lines.readline(_LONGEST_LINE):
                self.write(line)
