"""Finished work, saved one record at a time so that an interrupted stage resumes."""

import json
from pathlib import Path
from typing import Generic, TypeVar

from reelseek.components.runtime.files import from_row, to_row

T = TypeVar("T")


class Journal(Generic[T]):
    def __init__(self, path: Path, kind: type[T]) -> None:
        self._path = path
        self.done: dict[str, T] = {}
        path.parent.mkdir(parents=True, exist_ok=True)
        with path.open("a+b") as file:
            file.seek(0)
            whole = 0
            for line in file:
                if not line.endswith(b"\n"):  # A kill cut the last write short.
                    file.truncate(whole)
                    break
                key, row = json.loads(line)
                self.done[key] = from_row(kind, row)
                whole += len(line)

    def add(self, key: str, record: T) -> None:
        with self._path.open("a", encoding="utf-8") as file:
            file.write(json.dumps([key, to_row(record)]) + "\n")
        self.done[key] = record
