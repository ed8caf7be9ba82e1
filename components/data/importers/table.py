"""The `table` format: the user's own questions, one to a row."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import date
from pathlib import Path
from typing import Any

from reelseek.components.data import cells
from reelseek.components.data.fields import make_row
from reelseek.components.data.importers.columns import TAG, Columns
from reelseek.components.data.importers.options import read_choice
from reelseek.components.data.importers.table_files import Record, read_records
from reelseek.components.data.official_splits import side_named, with_sides
from reelseek.components.data.rows import Problem, Row, WrongFormat
from reelseek.components.data.samples import STORED_KEYS, is_sample, stored_row
from reelseek.components.errors import ReelseekError
from reelseek.components.types import LETTERS

_JSON_LINES = (".jsonl", ".ndjson")
_SAMPLE_KEYS = ("subtitle_offset_s", "benchmark", "duration_s")


@dataclass(frozen=True)
class Table:
    rows: list[Row]
    unused_columns: list[str]
    notes: Sequence[str] = ()


def read_table(
    path: Path,
    videos: Path | None = None,
    mapping: Mapping[str, str] | None = None,
    name: str | None = None,
    stem: str | None = None,
) -> Table:
    """Keeps every row that is not empty. `name` is for origins, and `stem` for default ids."""
    columns = Columns(mapping or {})
    folder = (videos or path.parent).absolute()
    layouts: dict[tuple[str, ...], dict[str, int]] = {}
    rows: list[Row] = []
    sides = []
    used = {""}
    for record in read_records(path, columns):
        if not any(map(cells.text, record.values)):
            continue
        origin = f"{name or path}, {record.place}"
        if record.header not in layouts:
            layouts[record.header] = layout_of(record.header, columns, path)
        keyed = dict(zip(record.header, record.values, strict=False))
        # A samples file is a table too, but its answers are letters and it has keys of its own.
        sample = keyed if path.suffix.lower() in _JSON_LINES and is_sample(keyed) else {}
        if not mapping and isinstance(sample.get("format"), int):
            rows.append(replace(stored_row(sample, origin, folder), origin=origin))
            used |= STORED_KEYS
        else:
            values = {ours: sample[ours] for ours in _SAMPLE_KEYS if ours in sample}
            values |= _values(record, layouts[record.header])
            values["id"] = cells.text(values.get("id")) or f"{stem or path.stem}_{len(rows) + 1}"
            rows.append(_row(values, origin, folder, bool(sample), record.shifted()))
            used |= {"format", "read_from", *_SAMPLE_KEYS} if sample else set()
        sides.append(side_named(record.part))
    if not rows:
        raise WrongFormat(f"{path} holds no questions. Add a row for each.")
    names = list(dict.fromkeys(name for header in layouts for name in header))
    if columns.missing(names):
        raise columns.refusal(path, names)
    used |= {header[at] for header, layout in layouts.items() for at in layout.values()}
    return Table(with_sides(rows, sides), [name for name in names if name not in used])


def layout_of(header: tuple[str, ...], columns: Columns, path: Path) -> dict[str, int]:
    """The position of each of our columns in the header."""
    found = columns.locate(header)
    for ours, positions in found.items():
        if len(positions) > 1:
            rivals = " and ".join(cells.shown(header[at]) for at in positions)
            raise ReelseekError(f"{path}: the columns {rivals} both mean {ours!r}. Rename one.")
    return {ours: positions[0] for ours, positions in found.items()}


def _values(record: Record, layout: Mapping[str, int]) -> dict[str, Any]:
    values = {ours: record.values[at] for ours, at in layout.items() if at < len(record.values)}
    values["tags"] = _tags(values)
    for key in ("video", "subtitles"):
        if isinstance(values.get(key), str):
            values[key] = values[key].replace("\\", "/")
    ends = [cells.typed(values.get(key)) for key in ("start_s", "end_s")]
    if any(map(cells.text, ends)):
        values["evidence_s"] = [*cells.span_items(cells.typed(values.get("evidence_s"))), ends]
    return values


def _row(
    values: Mapping[str, Any],
    origin: str,
    folder: Path,
    letter_wins: bool,
    shifted: Sequence[Problem],
) -> Row:
    choice = read_choice(values, letter_wins)
    row = make_row(values, choice.options, choice.answer, origin, folder)
    dates = (
        Problem(
            "date_cell",
            f"the spreadsheet holds {key} {cells.shown(values[key])} as a date; if you typed "
            "something else, such as 2-1, format the column as text and type it again",
        )
        for key in ("answer", "options", *LETTERS)
        if key in values and isinstance(cells.typed(values[key]), date)
    )
    return row.with_problems(*shifted, choice.problem, *dates)


def _tags(values: Mapping[str, Any]) -> Any:
    tags = cells.literal(values.get("tags"))
    if isinstance(tags, str):
        pairs = [re.split("[=:]", part, maxsplit=1) for part in cells.items(tags)]
        if all(len(pair) == 2 for pair in pairs):
            tags = {name.strip(): value for name, value in pairs}
    named = {key.removeprefix(TAG): value for key, value in values.items() if key.startswith(TAG)}
    return {**(tags if isinstance(tags, dict) else {}), **named} if named else tags
