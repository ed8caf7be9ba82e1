"""Which question each reviewer has open. It is kept in a file, so a restart forgets none."""

import json
from pathlib import Path
from time import time

from reelseek.components.runtime.files import write_json

HOLD_S = 15 * 60
"""How long a question that one reviewer has open is kept from the others."""


class Holds:
    def __init__(self, path: Path) -> None:
        self._path = path

    def _others(self, person: str) -> dict[str, tuple[str, float]]:
        """The content hash that each other reviewer holds, and until when."""
        holds = json.loads(self._path.read_bytes()) if self._path.exists() else {}
        return {who: hold for who, hold in holds.items() if who != person and hold[1] > time()}

    def of_others(self, person: str) -> set[str]:
        return {content for content, _ in self._others(person).values()}

    def take(self, person: str, content: str | None) -> None:
        """Releases the reviewer's question, and holds the one with this content hash instead."""
        held = {person: (content, time() + HOLD_S)} if content else {}
        write_json(self._path, self._others(person) | held)
