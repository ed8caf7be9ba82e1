"""Atomic writes, and JSON Lines files of typed records."""

import json
import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import Any, TypeVar
from uuid import uuid4

from pydantic import TypeAdapter, ValidationError

from reelseek.components.errors import ReelseekError

RECORD_FORMAT = 1
T = TypeVar("T")


@contextmanager
def atomic(path: Path) -> Iterator[Path]:
    """Yields a scratch path that replaces `path` only if the block finishes."""
    path.parent.mkdir(parents=True, exist_ok=True)
    scratch = path.with_name(f".{uuid4().hex}.part{path.suffix}")
    try:
        yield scratch
        os.replace(scratch, path)  # noqa: PTH105
    finally:
        scratch.unlink(missing_ok=True)


def write_text(path: Path, text: str) -> None:
    with atomic(path) as scratch:
        scratch.write_text(text, encoding="utf-8")


def write_json(path: Path, value: Any) -> None:
    write_text(path, json.dumps(value, indent=2, ensure_ascii=False, allow_nan=False) + "\n")


def write_jsonl(path: Path, rows: Iterable[Any]) -> None:
    with atomic(path) as scratch, scratch.open("w", encoding="utf-8") as file:
        file.writelines(json.dumps(row, ensure_ascii=False) + "\n" for row in rows)


@cache
def _adapter(kind: Any) -> TypeAdapter[Any]:
    return TypeAdapter(kind)


def to_row(record: Any) -> dict[str, Any]:
    """A dataclass as JSON values, stamped with the format's version."""
    values = _adapter(record.__class__).dump_python(record, mode="json", exclude_defaults=True)
    return {"format": RECORD_FORMAT, **values}


def from_row(kind: type[T], row: dict[str, Any]) -> T:
    if row.get("format", RECORD_FORMAT) != RECORD_FORMAT:
        raise ReelseekError(
            f"This {kind.__name__.lower()} is stored in format {row['format']}, and this release "
            f"reads format {RECORD_FORMAT}. Upgrade reelseek."
        )
    record: T = _adapter(kind).validate_python(row)  # type: ignore[arg-type]
    return record


def write_records(path: Path, records: Iterable[Any]) -> None:
    write_jsonl(path, map(to_row, records))


def read_records(path: Path, kind: type[T]) -> list[T]:
    records = []
    with path.open(encoding="utf-8") as file:
        for number, line in enumerate(file, start=1):
            try:
                records.append(from_row(kind, json.loads(line)))
            except (json.JSONDecodeError, ValidationError, ReelseekError) as error:
                raise ReelseekError(f"{path}, line {number}: {error}") from error
    return records


def first_fault(error: ValidationError) -> str:
    first = error.errors()[0]
    return ": ".join([*map(str, first["loc"]), first["msg"].removeprefix("Value error, ")])
