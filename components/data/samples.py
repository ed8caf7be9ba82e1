"""The samples file: JSON Lines, one question to a line."""

import logging
import os
from collections.abc import Iterable, Mapping
from dataclasses import fields, replace
from pathlib import Path
from typing import Any

from pydantic import TypeAdapter, ValidationError

from reelseek.components.data import cells
from reelseek.components.data.fields import is_file, local_path, make_row
from reelseek.components.data.official_splits import tagged_by_split
from reelseek.components.data.rows import Problem, Row
from reelseek.components.data.text_files import json_lines
from reelseek.components.errors import ReelseekError
from reelseek.components.runtime.files import write_jsonl
from reelseek.components.types import LETTERS, Sample

SAMPLES_FORMAT = 1
STORED_KEYS = {
    *(field.name for field in fields(Sample)),
    *("format", "problems", "read_from", "needs_review", "source", "source_video"),
    *("corrects", "split", "group"),
}
_REQUIRED = ("id", "video", "question")
_FILES = ("video", "subtitles")
_TABLES = (".csv", ".tsv", ".xlsx", ".parquet")
_PROBLEMS = TypeAdapter(tuple[Problem, ...])
_WARNINGS_SHOWN = 10
logger = logging.getLogger(__name__)


def read_samples(path: str | Path) -> list[Sample]:
    """Reads a samples file. Relative paths in it are resolved against the file's folder."""
    rows = read_rows(Path(path))
    warn_of_problems(rows)
    return [row.sample for row in tagged_by_split(rows, path)]


def write_samples(path: Path, samples: Iterable[Sample], root: Path | None = None) -> None:
    """Paths under `root` are written relative to the file, so that `root` can be moved."""
    write_rows(path, (Row(sample, "") for sample in samples), root)


def read_rows(path: Path) -> list[Row]:
    if path.suffix.lower() in _TABLES:
        raise ReelseekError(
            f"{path} is a table, not a samples file. Convert it first:\n"
            f"  reelseek import table {path} --out samples.jsonl"
        )
    rows = []
    folder = path.absolute().parent
    unknown: dict[str, int] = {}
    for number, values in json_lines(path):
        rows.append(stored_row(values, f"{path}, line {number}", folder))
        for key in sorted(values.keys() - STORED_KEYS):
            unknown.setdefault(key, number)
    for key, number in list(unknown.items())[:_WARNINGS_SHOWN]:
        logger.warning("%s, line %d: unknown key %s is ignored.", path, number, cells.shown(key))
    return rows


def is_samples_file(path: Path) -> bool:
    """Whether its first line is a sample. Any other file of questions is a table."""
    if path.suffix.lower() in _TABLES or path.is_dir():
        return False
    try:
        return is_sample(next(json_lines(path))[1])
    except (StopIteration, ReelseekError):
        return False


def is_sample(values: Mapping[str, Any]) -> bool:
    """Whether a JSON object has the keys of a sample, and its options as a sample has them."""
    options = values.get("options") or []
    return (
        all(isinstance(values.get(key), str | int) for key in _REQUIRED)
        and isinstance(options, list)
        and not any(isinstance(option, list | dict) for option in options)
    )


def write_rows(path: Path, rows: Iterable[Row], root: Path | None = None) -> None:
    folder = local_path(".", path.parent)
    inside = root and local_path(".", root).rstrip(os.sep) + os.sep
    written: dict[str, str] = {"": ""}

    def portable(file: str) -> str:
        if file not in written:
            full = local_path(file, Path())
            relative = Path(os.path.relpath(full, folder)).as_posix()
            movable = inside and full.startswith(inside)
            # Out of a linked folder, `..` may lead to another file of the same name.
            movable = (
                movable and local_path(_as_written(relative, path.parent), path.parent) == full
            )
            written[file] = relative if movable else full
        return written[file]

    def stored(row: Row) -> dict[str, Any]:
        sample = row.sample
        values = {
            "format": SAMPLES_FORMAT,
            **vars(sample),
            "video": portable(sample.video),
            "subtitles": portable(sample.subtitles or ""),
            "tags": dict(sorted(sample.tags.items())),
            "problems": [vars(problem) for problem in row.problems],
            "read_from": row.origin,
            "needs_review": row.review,
            "source": row.source,
            "source_video": row.source_video,
            "split": row.split,
            "group": row.group,
        }
        always = ("id", "video", "question", "answer" if sample.events_s is None else "events_s")
        return {key: value for key, value in values.items() if value or key in always}

    write_jsonl(path, map(stored, rows))


def warn_of_problems(rows: Iterable[Row]) -> int:
    """Logs the first few problems, and returns how many there are."""
    found = [(row, problem) for row in rows for problem in row.problems]
    for row, problem in found[:_WARNINGS_SHOWN]:
        logger.warning("%s: %s: %s.", row.origin, problem.reason, problem.detail)
    if len(found) > _WARNINGS_SHOWN:
        logger.warning(
            "%d more like these; `reelseek check` has all.", len(found) - _WARNINGS_SHOWN
        )
    return len(found)


def _as_written(file: str, folder: Path) -> str:
    """The file that a stored path means. `..` counts along the path as spelt, if that is needed."""
    if ".." not in file or is_file(local_path(file, folder)):
        return file
    return os.path.abspath(folder / file)  # noqa: PTH100


def stored_row(values: Mapping[str, Any], place: str, folder: Path) -> Row:
    """Reads one line of a samples file."""
    if values.get("format", SAMPLES_FORMAT) != SAMPLES_FORMAT:
        raise ReelseekError(
            f"{place}: the sample is in format {cells.shown(values['format'])}, and this release "
            f"reads format {SAMPLES_FORMAT}. Upgrade reelseek."
        )
    for key in _REQUIRED:
        if not isinstance(values.get(key), str | int):
            raise ReelseekError(
                f'{place}: "{key}" is missing or is not text. Every sample needs "id", "video" and '
                '"question"; `reelseek import table` converts other layouts.'
            )
    listed = values.get("options") or []
    if not isinstance(listed, list) or any(isinstance(option, list | dict) for option in listed):
        raise ReelseekError(
            f'{place}: "options" must be a list of texts, such as ["Red", "White"]; '
            "`reelseek import table` converts other layouts."
        )
    if isinstance(values.get("answer"), list | dict):
        raise ReelseekError(f'{place}: "answer" must be one letter, one text or null.')
    try:
        earlier = _PROBLEMS.validate_python(values.get("problems") or ())
    except ValidationError as error:
        raise ReelseekError(f'{place}: "problems" is not as imported. Remove that key.') from error
    if "format" in values:
        files = {key: values[key] for key in _FILES if isinstance(values.get(key), str)}
        values = {**values, **{key: _as_written(file, folder) for key, file in files.items()}}
    options = tuple(map(cells.text, listed))
    answer = cells.text(values.get("answer"))
    # The format stores letters, so here a letter wins over an option that reads like one.
    if answer and options and answer not in tuple(LETTERS[: len(options)]):
        answer = cells.option_letter(answer, options) or answer
    row = make_row(values, options, answer, cells.text(values.get("read_from")) or place, folder)
    # A value typed in since the import settles the import's complaint about it.
    typed = {"unmatched_answer": answer, "bad_specification": values.get("specification")}
    typed["bad_split"] = values.get("split")
    open_problems = [p for p in earlier if not typed.get(p.reason)]
    problems = (*open_problems, *row.problems)
    review, source = values.get("needs_review") is True, cells.text(values.get("source"))
    return replace(row, problems=problems, review=review, source=source)
