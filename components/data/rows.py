"""A sample on its way in: where it came from, and what is wrong with it."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Literal

from reelseek.components.errors import ReelseekError
from reelseek.components.types import Sample

Side = Literal["train", "validation", "test"]


class WrongFormat(ReelseekError):
    """A file that is whole, but holds something else. In a folder, it is skipped."""

    def __init__(self, message: str, header: Sequence[str] | None = None) -> None:
        super().__init__(message)
        self.header = header


@dataclass(frozen=True)
class Problem:
    reason: str
    """A short snake_case name to count by, such as "bad_time"."""
    detail: str


@dataclass(frozen=True)
class Row:
    sample: Sample
    origin: str
    """Where the user finds it, such as "questions.csv, row 3"."""
    problems: tuple[Problem, ...] = ()
    """What could not be read, and so is not in `sample`."""
    review: bool = False
    """Whether its source asks for a reviewer's confirmation."""
    source: str = ""
    """The `path` of its entry in data.sources, or "sample set"."""
    source_video: str = ""
    """The id of the recording that its video was cut from, where the format says."""
    split: Side | None = None
    """The side that the user or the benchmark chose for its video."""
    group: str = ""
    """A camera, room or person, whose videos stay on one side of the split."""

    def with_problems(self, *more: Problem | None) -> "Row":
        found = tuple(filter(None, more))
        return replace(self, problems=(*self.problems, *found)) if found else self
