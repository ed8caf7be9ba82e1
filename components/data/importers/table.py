"""The `table` format: the user's own questions, one to a row."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from reelseek.components.data import cells
from reelseek.components.data.fields import make_row
from reelseek.components.data.importers.columns import TAG, Columns
from reelseek.components.data.importers.table_files import Record, read_records
from reelseek.components.data.rows import Row, WrongFormat
from reelseek.components.data.samples import STORED_KEYS, stored_row
from reelseek.components.errors import ReelseekError
from reelseek.components.types import LETTERS

_LEADING_KEYS = ("format", "id", "video", "question")


@dataclass(frozen=True)
class Table:
    rows: list[Row]
    unused_columns: list[str]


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
    used = {""}
    for record in read_records(path, columns):
        if not any(map(cells.text, record.values)):
            continue
        origin = f"{name or path}, {record.place}"
        if record.header not in layouts:
            layouts[record.header] = _layout(record.header, columns, path)
        if not mapping and _is_stored_sample(record):
            values = dict(zip(record.header, record.values, strict=True))
            rows.append(replace(stored_row(values, origin, folder), origin=origin))
            used |= STORED_KEYS
        else:
            default_id = f"{stem or path.stem}_{len(rows) + 1}"
            rows.append(_row(record, layouts[record.header], default_id, origin, folder))
    if not rows:
        raise WrongFormat(f"{path} holds no questions. Add a row for each.")
    names = list(dict.fromkeys(name for header in layouts for name in header))
    if columns.missing(names):
        raise columns.refusal(path, names)
    used |= {header[at] for header, layout in layouts.items() for at in layout.values()}
    return Table(rows, [name for name in names if name not in used])


def _is_stored_sample(record: Record) -> bool:
    """A samples file is a table too, but its answers are letters and it remembers problems."""
    return (
        record.header[: len(_LEADING_KEYS)] == _LEADING_KEYS
        and isinstance(record.values[0], int)
        and len(record.header) == len(record.values)
    )


def _layout(header: tuple[str, ...], columns: Columns, path: Path) -> dict[str, int]:
    found = columns.locate(header)
    for ours, positions in found.items():
        if len(positions) > 1:
            rivals = " and ".join(cells.shown(header[at]) for at in positions)
            raise ReelseekError(f"{path}: the columns {rivals} both mean {ours!r}. Rename one.")
    return {ours: positions[0] for ours, positions in found.items()}


def _row(record: Record, layout: dict[str, int], default_id: str, origin: str, folder: Path) -> Row:
    values = {ours: record.values[at] for ours, at in layout.items() if at < len(record.values)}
    values["id"] = cells.text(values.get("id")) or default_id
    values["tags"] = _tags(values)
    for key in ("video", "subtitles"):
        if isinstance(values.get(key), str):
            values[key] = values[key].replace("\\", "/")
    ends = [values.get("start_s"), values.get("end_s")]
    if any(map(cells.text, ends)):
        values["evidence_s"] = [*cells.span_items(values.get("evidence_s")), ends]
    row = make_row(values, *_options_and_answer(values), origin, folder)
    shifted = record.shifted()
    return replace(row, problems=(*shifted, *row.problems)) if shifted else row


def _options_and_answer(values: Mapping[str, Any]) -> tuple[tuple[str, ...], str]:
    listed = cells.literal(values.get("options"))
    if isinstance(listed, dict):
        listed = [listed[key] for key in sorted(listed, key=str)]
    elif not isinstance(listed, list):
        cell = cells.text(listed)
        listed = cell.split("|") if "|" in cell else cell.splitlines()
    listed = listed or [values[letter] for letter in LETTERS if letter in values]
    written = [cells.text(option) for option in listed]
    filled = [option for option in written if option]
    options = cells.without_letters(filled)
    answer = values.get("answer")
    answer = cells.text(next(iter(answer), None) if isinstance(answer, list) else answer)
    if not (answer and options):
        return options, answer
    # A letter counts empty options too, which are then left out.
    bare = iter(options)
    in_place = [next(bare) if option else "" for option in written]
    letter = cells.option_letter(answer, in_place)
    if letter is None:
        return options, answer
    at = LETTERS.index(letter)
    if not in_place[at]:
        return options, f"{answer} (an empty option)"
    return options, LETTERS[sum(map(bool, in_place[:at]))]


def _tags(values: Mapping[str, Any]) -> Any:
    tags = cells.literal(values.get("tags"))
    if isinstance(tags, str):
        pairs = [re.split("[=:]", part, maxsplit=1) for part in cells.items(tags)]
        if all(len(pair) == 2 for pair in pairs):
            tags = {name.strip(): value for name, value in pairs}
    own = {key.removeprefix(TAG): value for key, value in values.items() if key.startswith(TAG)}
    return {**(tags if isinstance(tags, dict) else {}), **own} if own else tags
