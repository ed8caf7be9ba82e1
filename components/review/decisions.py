"""The log of reviewers' decisions: one to a line, only ever appended to."""

import fcntl
import logging
import os
from codecs import BOM_UTF8
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from datetime import datetime
from pathlib import Path
from typing import Literal, Self

from pydantic import BaseModel, ConfigDict, Field, ValidationError, model_validator
from pydantic_core import from_json

from reelseek.components.data import cells
from reelseek.components.errors import ReelseekError
from reelseek.components.runtime.files import first_fault

Verdict = Literal["answered", "equivalent", "corrected", "unanswerable", "ambiguous", "undo"]
FLAGS = ("unanswerable", "ambiguous")
MAX_NAME_CHARACTERS = 100
MAX_ANSWER_CHARACTERS = 4000
logger = logging.getLogger(__name__)


class Decision(BaseModel):
    """One line of the log. Other keys are ignored, so a pending line can be completed into one."""

    model_config = ConfigDict(frozen=True, str_strip_whitespace=True, coerce_numbers_to_str=True)

    format: Literal[1] = 1
    id: str
    """For people to read. Default ids shift when a row is inserted, so nothing depends on it."""
    content_hash: str = Field(pattern="^[0-9a-f]{32}$")
    reviewer: str = Field(min_length=1, max_length=MAX_NAME_CHARACTERS)
    verdict: Verdict
    answer: str | None = Field(default=None, max_length=MAX_ANSWER_CHARACTERS)
    """The reviewer's own."""
    corrected_answer: str | None = Field(default=None, max_length=MAX_ANSWER_CHARACTERS)
    label_seen: bool = False
    """Whether the label was in view when `answer` was first given."""
    time: str | None = None
    sheet_ms: tuple[int, int] | None = None
    """For a row of a sheet: when that was exported and last saved, in milliseconds since 1970."""

    @model_validator(mode="after")
    def _complete(self) -> Self:
        if self.verdict in ("answered", "equivalent", "corrected") and not self.answer:
            raise ValueError(f"the verdict {self.verdict} needs the reviewer's own answer")
        if (self.verdict == "corrected") != bool(self.corrected_answer):
            raise ValueError("corrected_answer and the verdict corrected go together")
        return self

    def precedes(self, sheet_ms: tuple[int, int]) -> bool:
        """Whether it was made before that sheet was exported, or in a sheet that is no newer."""
        if self.sheet_ms:
            return self.sheet_ms <= sheet_ms
        try:
            return 1000 * datetime.fromisoformat(self.time or "").timestamp() < sheet_ms[0]
        except ValueError:  # Another tool wrote it, without a time.
            return False


def person(reviewer: str) -> str:
    """A reviewer's name, normalized so that letter case and spacing do not matter."""
    return cells.folded(cells.text(reviewer))


@dataclass
class History:
    """All that one reviewer has said about one question."""

    entries: list[Decision] = field(default_factory=list)
    in_force: list[tuple[int, Decision]] = field(default_factory=list)
    """Those not undone, with their line numbers."""
    first_answer: Decision | None = None
    """An answer shows the reviewer the label, or that they have it. Undo cannot take that back."""

    @property
    def standing(self) -> Decision | None:
        return self.in_force[-1][1] if self.in_force else None

    def add(self, decision: Decision, line: int) -> None:
        self.entries.append(decision)
        if decision.verdict == "undo":
            del self.in_force[-1:]
            return
        self.in_force.append((line, decision))
        if not self.first_answer and decision.verdict not in FLAGS:
            self.first_answer = decision


class DecisionLog:
    """Follows the file as other processes append to it, or as Git replaces it."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._forget()
        self.refresh()

    def _forget(self) -> None:
        self.histories: dict[str, dict[str, History]] = {}
        """By content hash, then by `person`."""
        self.decided: dict[str, set[str]] = {}
        """By `person`, the content hashes on which they have a decision standing."""
        self._parsed, self._lines = b"", 0
        self._stamp: tuple[int, int, int] | None = None

    def about(self, content_hash: str) -> Mapping[str, History]:
        return self.histories.get(content_hash, {})

    def history(self, content_hash: str, reviewer: str) -> History:
        return self.about(content_hash).get(person(reviewer)) or History()

    def refresh(self) -> None:
        try:
            status = self.path.stat()
            stamp = (status.st_ino, status.st_size, status.st_mtime_ns)
            if stamp == self._stamp:
                return
            data = self.path.read_bytes()
        except FileNotFoundError:
            self._forget()
            return
        except OSError as error:
            raise ReelseekError(f"Cannot read {self.path}: {error.strerror}.") from error
        if not (self._parsed.endswith(b"\n") and data.startswith(self._parsed)):
            self._forget()
        lines = data[len(self._parsed) :].removeprefix(BOM_UTF8).split(b"\n")
        parsed = [(at, self._parse(line, at)) for at, line in enumerate(lines, self._lines + 1)]
        for number, decision in parsed:
            if decision:
                self._add(decision, number)
        self._parsed, self._lines, self._stamp = data, self._lines + len(lines) - 1, stamp

    def _add(self, decision: Decision, line: int) -> None:
        content, who = decision.content_hash, person(decision.reviewer)
        history = self.histories.setdefault(content, {}).setdefault(who, History())
        history.add(decision, line)
        decided = self.decided.setdefault(who, set())
        if history.in_force:
            decided.add(content)
        else:
            decided.discard(content)

    def _parse(self, line: bytes, number: int) -> Decision | None:
        # After a power cut, some file systems leave zeros where a write did not land.
        if not (line := line.strip(b" \t\r\0")):
            return None
        place = f"{self.path}, line {number}"
        try:
            return Decision.model_validate(from_json(line))
        except ValidationError as error:
            newer = error.errors()[0]["loc"] == ("format",)
            remedy = "Upgrade reelseek." if newer else "Correct that line."
            raise ReelseekError(f"{place}: {first_fault(error)}. {remedy}") from error
        except ValueError as error:
            if not str(error).startswith("EOF while parsing"):
                cause = str(error).replace("line 1 column", "column")
                raise ReelseekError(
                    f"{place}: not valid JSON ({cause}). Correct that line."
                ) from error
        logger.warning("%s is cut short, so it does not count. You can delete it.", place)
        return None

    @contextmanager
    def appending(self) -> Iterator[Callable[[Decision], None]]:
        """Locks out other writers. What the block adds is on disk when it ends."""
        lines: list[bytes] = []

        def add(decision: Decision) -> None:
            values = decision.model_dump_json(exclude_defaults=True)
            lines.append(f'{{"format":{decision.format},{values[1:]}\n'.encode())
            self._add(decision, self._lines + len(lines) + torn)

        try:
            self.path.parent.mkdir(parents=True, exist_ok=True)
            with self.path.open("ab") as file:
                fcntl.flock(file, fcntl.LOCK_EX)
                self.refresh()
                torn = self._parsed[-1:] not in (b"", b"\n")
                yield add
                if lines:
                    data = b"\n" * torn + b"".join(lines)
                    file.write(data)
                    file.flush()
                    os.fsync(file.fileno())
                    self._parsed += data
                    self._lines += len(lines) + torn
                    lines.clear()
        except OSError as error:
            raise ReelseekError(
                f"Cannot write to {self.path} ({error.strerror}). Check its permissions and the "
                "free space, and try again."
            ) from error
        finally:
            if lines:  # They are in memory, and not known to be on disk.
                self._forget()
