"""Reads a user's text and JSON Lines files, within the limit on their size."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

from pydantic_core import from_json

from reelseek.components.errors import ReelseekError
from reelseek.components.runtime.text import decode_text

MAX_FILE_BYTES = 2 * 10**9


def check_size(path: Path, unpacked_bytes: int = 0) -> None:
    try:
        size = max(path.stat().st_size, unpacked_bytes)
    except OSError as error:
        raise _unreadable(path, error) from error
    if size > MAX_FILE_BYTES:
        raise ReelseekError(
            f"{path} holds {size / 1e9:.1f} GB, and the limit for a file of questions is "
            f"{MAX_FILE_BYTES / 1e9:g} GB. Split it into several."
        )


def _unreadable(path: Path, error: OSError) -> ReelseekError:
    return ReelseekError(f"Cannot read {path}: {error.strerror}. Check the path.")


def read_text(path: Path) -> str:
    check_size(path)
    try:
        content = path.read_bytes()
    except OSError as error:
        raise _unreadable(path, error) from error
    return decode_text(content, path).replace("\r\n", "\n").replace("\r", "\n")


def json_lines(path: Path) -> Iterator[tuple[int, dict[str, Any]]]:
    """Each object of a JSON Lines file, with its line number."""
    # str.splitlines would also split at U+2028, which JSON allows inside a string.
    for number, line in enumerate(read_text(path).split("\n"), start=1):
        if not line.strip():
            continue
        try:
            values = from_json(line)
        except ValueError as error:
            cause = str(error).replace("line 1 column", "column")
            raise ReelseekError(
                f"{path}, line {number}: not valid JSON ({cause}). "
                "Each line must hold one whole JSON object."
            ) from error
        if not isinstance(values, dict):
            raise ReelseekError(f"{path}, line {number}: each line must hold one JSON object.")
        yield number, values
