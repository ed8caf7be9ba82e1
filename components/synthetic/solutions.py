"""How each generated question is solved. Only the template teacher reads this."""

from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from reelseek.components.runtime.files import read_records
from reelseek.components.types import Frame, Span

SOLUTIONS = "walkthroughs.jsonl"


@dataclass(frozen=True)
class SolutionStep:
    """Nothing here but `finding` and `span_s` rests on more than a solver could have seen."""

    query: str
    """It uses only the question, `premise` and the findings of earlier clues."""
    finding: str
    span_s: Span
    premise: str = ""
    """What an overview of the whole video shows, if the query needs that."""
    spoken: bool = False
    """Whether the query is something said, not seen."""
    cue_s: Span | None = None
    """One frame from this stretch is enough to know that `window_s` is the place to look."""
    window_s: Span | None = None
    beside: Literal["after", "before"] | None = None
    """Where to look, from the frame that showed the step before."""

    def is_in(self, frames: Iterable[Frame]) -> bool:
        start_s, end_s = self.span_s
        return any(start_s <= frame.span_s[1] and frame.time_s <= end_s for frame in frames)


@dataclass(frozen=True)
class Solution:
    id: str
    clues: tuple[SolutionStep, ...]
    guess: str = ""
    """If set, the teacher thinks this and answers at once."""


def read_solutions(ingested: Path) -> list[Solution]:
    path = ingested / SOLUTIONS
    return read_records(path, Solution) if path.exists() else []
