"""Which of a table's columns is which of ours."""

import re
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

from reelseek.components.data import cells
from reelseek.components.data.rows import WrongFormat
from reelseek.components.errors import ReelseekError
from reelseek.components.types import LETTERS

REQUIRED = ("video", "question")
TAG = "tags."
_NAMES = (
    *("id", "video", "question", "options", "answer", "subtitles", "tags"),
    *("evidence_s", "start_s", "end_s", "key_frames", "key_times_s", "specification"),
    *("split", "group", "source_video"),
)
_OURS = {
    **{f"{word}{letter.lower()}": letter for letter in LETTERS for word in ("", "option")},
    # After the letters, so that `options` is not option S.
    **{name.replace("_", ""): name for name in _NAMES},
    "evidence": "evidence_s",
}


def _plain(name: str) -> str:
    return re.sub(r"[\W_]+", "", name.casefold())


def _ours(name: str) -> str | None:
    if name.casefold().startswith(TAG) and (tag := name[len(TAG) :].strip()):
        return TAG + tag.lower()
    return _OURS.get(_plain(name))


class Columns:
    """Matches headers whatever their letter case, spacing and punctuation."""

    def __init__(self, mapping: Mapping[str, str]) -> None:
        self.renamed: dict[str, str] = {}
        for ours, theirs in mapping.items():
            if (name := _ours(ours.strip())) is None:
                raise ReelseekError(
                    f"Cannot map the column {theirs!r} to {ours!r}. A mapping is OURS=THEIRS, and "
                    f"OURS is one of {', '.join(_NAMES)}, an option's letter, or tags.NAME."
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
            meant = _ours(name)
            if meant and meant not in self.renamed and at not in taken:
                found.setdefault(meant, []).append(at)
        # One letter may be skipped, but a lone column named X or N is not an option.
        options = "".join(letter if letter in found else " " for letter in LETTERS)
        options = options.split("  ")[0] if "A" in found else ""
        return {ours: at for ours, at in found.items() if len(ours) > 1 or ours in options}

    def is_header(self, row: Iterable[object]) -> bool:
        found = self.locate([cells.text(cell) for cell in row])
        return all(name in found for name in REQUIRED)

    def missing(self, header: Sequence[str]) -> list[str]:
        """The required or mapped columns that the header lacks, by the user's names."""
        found = self.locate(header)
        wanted = dict.fromkeys([*REQUIRED, *self.renamed])
        return [self.renamed.get(name, name) for name in wanted if name not in found]

    def refusal(self, path: Path, header: Sequence[str]) -> WrongFormat:
        seen = ", ".join(cells.shown(name) for name in header[:30] if name) or "none"
        return WrongFormat(
            f"{path} has no column {' or '.join(map(repr, self.missing(header)))}. Its columns: "
            f"{seen}.\nRename them, or map them with `--column OURS=THEIRS` (in params.yaml, the "
            "source's `columns`).",
            header,
        )
