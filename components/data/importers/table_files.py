"""The records of a CSV, TSV, xlsx, JSON, JSON Lines or parquet file, before they mean anything."""

import csv
import io
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import chain, islice
from pathlib import Path
from typing import Any, NamedTuple, Protocol

from pydantic_core import from_json

from reelseek.components.data import cells
from reelseek.components.data.official_splits import side_named
from reelseek.components.data.rows import Problem, WrongFormat
from reelseek.components.data.text_files import check_size, json_lines, read_text
from reelseek.components.errors import ReelseekError

HEADER_WITHIN_ROWS = 100
_DELIMITERS = ",;\t|"
_FENCE = "```"  # A table copied from a chat comes in a Markdown code block.
_Grid = Iterable[tuple[int, Sequence[Any]]]


class Header(Protocol):
    """The columns that a format needs."""

    def is_header(self, row: Iterable[object]) -> bool: ...

    def missing(self, header: Sequence[str]) -> list[str]: ...

    def refusal(self, path: Path, header: Sequence[str]) -> WrongFormat: ...


class Record(NamedTuple):
    place: str
    header: tuple[str, ...]
    values: Sequence[Any]
    part: str = ""
    """The name of its sheet, or of its list in a JSON object."""

    def shifted(self) -> tuple[Problem, ...]:
        extra = [cell for cell in self.values[len(self.header) :] if cells.text(cell)]
        if not extra:
            return ()
        detail = (
            f"{cells.shown(extra[0])} lies beyond the last column, so cells may have shifted; "
            "quote any cell that holds the separator, or name the column"
        )
        return (Problem("extra_cells", detail),)


def read_records(path: Path, columns: Header) -> Iterator[Record]:
    reader = _READERS.get(path.suffix.lower())
    check_size(path)
    if reader is None:
        raise WrongFormat(
            f"{path} is not a kind of table that can be read. Name a file that ends in one of "
            f"{', '.join(_READERS)}."
        )
    return reader(path, columns)


def _no_header(path: Path, top_rows: Iterable[Sequence[Any]], columns: Header) -> ReelseekError:
    rows = [[cells.text(cell) for cell in row] for row in top_rows]
    likeliest = max(
        rows, key=lambda row: (-len(columns.missing(row)), sum(map(bool, row))), default=[]
    )
    return columns.refusal(path, likeliest)


def _below_header(grid: _Grid, columns: Header, label: str) -> Iterator[Record]:
    header: tuple[str, ...] = ()
    for number, row in grid:
        if not header:
            if columns.is_header(row):
                header = tuple(map(cells.text, row))
        # Files that were joined end to end repeat their header.
        elif not all(cells.text(cell) == name for cell, name in zip(row, header, strict=False)):
            yield Record(f"{label} {number}", header, row)


def _delimited(path: Path, columns: Header) -> Iterator[Record]:
    file = io.StringIO(read_text(path), newline="")

    def grid(delimiter: str, strict: bool) -> _Grid:
        file.seek(0)
        reader = csv.reader(file, delimiter=delimiter, skipinitialspace=True, strict=strict)
        start = 1
        try:
            for row in reader:
                if row != [_FENCE]:
                    yield start, row
                start = reader.line_num + 1
        except csv.Error as error:
            raise ReelseekError(
                f"{path}, line {start}: cannot split the row into cells ({error}). A cell that "
                'starts with " must end with one, and a " inside it is written twice.'
            ) from error

    top_rows = []
    for delimiter in _DELIMITERS:
        with suppress(ReelseekError):
            for _, row in islice(grid(delimiter, strict=False), HEADER_WITHIN_ROWS):
                top_rows.append(row)
                if columns.is_header(row):
                    # Strictly, or a quote left open would swallow the rows after it.
                    return _below_header(grid(delimiter, strict=True), columns, "line")
    raise _no_header(path, top_rows, columns)


def _workbook(path: Path, columns: Header) -> Iterator[Record]:
    from reelseek.components.data.importers.workbook import read_sheets

    sheets = read_sheets(path)
    tops = {title: rows[:HEADER_WITHIN_ROWS] for title, rows in sheets.items()}
    tables = [title for title, top in tops.items() if any(map(columns.is_header, top))]
    if not tables:
        raise _no_header(path, (row for top in tops.values() for row in top), columns)
    for title in tables:
        label = f"sheet {title!r}, row" if len(sheets) > 1 else "row"
        for record in _below_header(enumerate(sheets[title], start=1), columns, label):
            yield record._replace(part=title)


def _objects(
    numbered: Iterable[tuple[int, dict[str, Any]]], label: str, part: str = ""
) -> Iterator[Record]:
    for number, values in numbered:
        yield Record(f"{label} {number}", tuple(values), tuple(values.values()), part)


def read_json(path: Path) -> Any:
    try:
        return from_json(read_text(path))
    except ValueError as error:
        raise ReelseekError(
            f"{path} is not valid JSON ({error}). If it has one object to a line, name it .jsonl."
        ) from error


def _json(path: Path, columns: Header) -> Iterator[Record]:
    whole = read_json(path)
    if isinstance(whole, dict):
        lists = {name: value for name, value in whole.items() if isinstance(value, list)}
        if len(lists) == len(whole) > 1 and "question" in whole:
            if len(set(map(len, lists.values()))) > 1:
                raise ReelseekError(f"{path} has a list for each field, but their lengths differ.")
            whole = [
                dict(zip(whole, row, strict=True)) for row in zip(*lists.values(), strict=True)
            ]
        elif columns.is_header(whole):
            whole = [whole]
        elif len(lists) == 1:
            (whole,) = lists.values()
        elif lists and all(map(side_named, lists)):
            return chain(*(_items(path, items, name) for name, items in lists.items()))
    if not isinstance(whole, list):
        raise WrongFormat(f"{path} must hold one list, with an object for each question.")
    return _items(path, whole)


def _items(path: Path, items: list[Any], part: str = "") -> Iterator[Record]:
    label = f"{part!r}, item" if part else "item"
    for number, values in enumerate(items, start=1):
        if not isinstance(values, dict):
            raise WrongFormat(f"{path}, {label} {number}: each question must be a JSON object.")
    return _objects(enumerate(items, start=1), label, part)


def _json_lines(path: Path, columns: Header) -> Iterator[Record]:
    return _objects(json_lines(path), "line")


def _parquet(path: Path, columns: Header) -> Iterator[Record]:
    from pyarrow import ArrowException, parquet

    try:
        with path.open("rb") as file:
            rows = parquet.ParquetFile(file).read().to_pylist(maps_as_pydicts="lossy")
    except (OSError, ArrowException) as error:
        raise ReelseekError(
            f"{path} is not a readable parquet file ({error}). Export or download it again."
        ) from error
    return _objects(enumerate(rows, start=1), "row")


_READERS: dict[str, Callable[[Path, Header], Iterator[Record]]] = {
    ".csv": _delimited,
    ".tsv": _delimited,
    ".txt": _delimited,
    ".xlsx": _workbook,
    ".json": _json,
    ".jsonl": _json_lines,
    ".ndjson": _json_lines,
    ".parquet": _parquet,
}
SUFFIXES = frozenset(_READERS)
