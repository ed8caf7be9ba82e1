"""How each generated question is solved. Only the template teacher reads this."""

from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from reelseek.components.files import read_records
from reelseek.components.types import Span

WALKTHROUGHS = "walkthroughs.jsonl"


@dataclass(frozen=True)
class Clue:
    query: str
    """It uses nothing but the question and the findings of earlier clues."""
    finding: str
    span_s: Span

    def is_in(self, times_s: Iterable[float]) -> bool:
        return any(self.span_s[0] <= time_s <= self.span_s[1] for time_s in times_s)


@dataclass(frozen=True)
class Walkthrough:
    id: str
    clues: tuple[Clue, ...]


def read_walkthroughs(ingested: Path) -> list[Walkthrough]:
    path = ingested / WALKTHROUGHS
    return read_records(path, Walkthrough) if path.exists() else []
