"""Which of a table's columns is which of ours."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from reelseek.components.data import cells
from reelseek.components.data.rows import WrongFormat
from reelseek.components.errors import ReelseekError
from reelseek.components.types import LETTERS

TAG = "tags."


def _plain(name: str) -> str:
    return re.sub(r"[\W_]+", "", name.casefold())


@dataclass(frozen=True)
class Schema:
    """The columns of one kind of table."""

    required: tuple[str, ...]
    names: tuple[str, ...]
    synonyms: Mapping[str, str]
    """By a header without case, spaces or punctuation, the column that it means."""

    @cached_property
    def _meanings(self) -> dict[str, str]:
        # Names come after the synonyms, so that `options` is not option S.
        return {**self.synonyms, **{_plain(name): name for name in self.names}}

    def meaning(self, header: str) -> str | None:
        if header.casefold().startswith(TAG) and (tag := header[len(TAG) :].strip()):
            return TAG + tag.lower()
        return self._meanings.get(_plain(header))


QUESTIONS = Schema(
    required=("video", "question"),
    names=(
        *("id", "video", "question", "options", "answer", "subtitles", "tags"),
        *("evidence_s", "start_s", "end_s", "key_frames", "key_times_s", "specification"),
        *("events_s", "window_s", "split", "group", "source_video"),
    ),
    synonyms={
        **{f"{word}{letter.lower()}": letter for letter in LETTERS for word in ("", "option")},
        "evidence": "evidence_s",
    },
)


class Columns:
    """Matches headers whatever their letter case, spacing and punctuation."""

    def __init__(self, mapping: Mapping[str, str], schema: Schema = QUESTIONS) -> None:
        self._schema = schema
        self.renamed: dict[str, str] = {}
        for ours, theirs in mapping.items():
            if (name := schema.meaning(ours.strip())) is None:
                letter = "an option's letter, " * ("a" in schema.synonyms)
                raise ReelseekError(
                    f"Cannot map the column {theirs!r} to {ours!r}. A mapping is OURS=THEIRS, and "
                    f"OURS is one of {', '.join(schema.names)}, {letter}or tags.NAME."
                )
            self.renamed[name] = theirs

    def locate(self, header: Sequence[str]) -> dict[str, list[int]]:
        """For each of our names, the positions that claim it."""
        plain = [_plain(name) for name in header]
        found = {}
        for ours, theirs in self.renamed.items():
            exact = [at for at, name in enumerate(header) if name == theirs]
            alike = [at for at, name in enumerate(plain) if name and name == _plain(theirs)]
            if exact or alike:
                found[ours] = exact or alike
        taken = {at for ours in found if not ours.startswith(TAG) for at in found[ours]}
        for at, name in enumerate(header):
            meant = self._schema.meaning(name)
            if meant and meant not in self.renamed and at not in taken:
                found.setdefault(meant, []).append(at)
        # One letter may be skipped, but a lone column named X or N is not an option.
        options = "".join(letter if letter in found else " " for letter in LETTERS)
        options = options.split("  ")[0] if "A" in found else ""
        return {ours: at for ours, at in found.items() if len(ours) > 1 or ours in options}

    def is_header(self, row: Iterable[object]) -> bool:
        found = self.locate([cells.text(cell) for cell in row])
        return all(name in found for name in self._schema.required)

    def missing(self, header: Sequence[str]) -> list[str]:
        """The required or mapped columns that the header lacks, by the user's names."""
        found = self.locate(header)
        wanted = dict.fromkeys([*self._schema.required, *self.renamed])
        return [self.renamed.get(name, name) for name in wanted if name not in found]

    def refusal(self, path: Path, header: Sequence[str]) -> WrongFormat:
        seen = ", ".join(cells.shown(name) for name in header[:30] if name) or "none"
        return WrongFormat(
            f"{path} has no column {' or '.join(map(repr, self.missing(header)))}. Its columns: "
            f"{seen}.\nRename them, or map them with `--column OURS=THEIRS` (in params.yaml, the "
            "source's `columns`).",
            header,
        )
