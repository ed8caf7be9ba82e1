"""Atomic writes, and JSON Lines files of typed records."""

import errno
import json
import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path
from typing import Any, TypeVar
from uuid import uuid4

from pydantic import TypeAdapter, ValidationError

from reelseek.components.errors import ReelseekError

RECORD_FORMAT = 1
T = TypeVar("T")
_REMEDIES = {
    errno.ENOSPC: "Make room",
    errno.EDQUOT: "Make room",
    errno.EFBIG: "Use a disk that takes larger files",
    errno.EROFS: "Use a folder that can be written",
    errno.EACCES: "Check its permissions",
    errno.EPERM: "Check its permissions",
}
_SQLITE = {"SQLITE_FULL": errno.ENOSPC, "SQLITE_READONLY": errno.EROFS}


@contextmanager
def atomic(path: Path) -> Iterator[Path]:
    """Yields a scratch path that replaces `path` only if the block finishes."""
    path.parent.mkdir(parents=True, exist_ok=True)
    scratch = path.with_name(f".{uuid4().hex}.part{path.suffix}")
    try:
        yield scratch
        os.replace(scratch, path)  # noqa: PTH105
    except OSError as error:
        if error.errno and error.filename in (None, str(scratch)):
            error.filename, error.filename2 = str(path), None
        raise
    finally:
        with suppress(OSError):
            scratch.unlink()


def files_under(path: Path) -> Iterator[Path]:
    """Everything in or at `path` that is not a folder. Links are listed, and not followed."""
    if path.is_dir() and not path.is_symlink():
        for child in sorted(path.iterdir()):
            yield from files_under(child)
    elif os.path.lexists(path):
        yield path


def storage_fault(error: BaseException | None) -> str | None:
    """A one-line message if a full or read-only disk is behind this error, whoever wrapped it."""
    while error:
        code = getattr(error, "errno", None) or _SQLITE.get(getattr(error, "sqlite_errorname", ""))
        # Libraries that write from Rust, as safetensors does, give the number only in words.
        code = code or next((n for n in _REMEDIES if f"(os error {n})" in str(error)), None)
        if code in _REMEDIES:
            place = getattr(error, "filename", None) or "A file could not be written"
            return f"{place}: {os.strerror(code)}. {_REMEDIES[code]}, and run the command again."
        error = error.__cause__ or (None if error.__suppress_context__ else error.__context__)
    return None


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
