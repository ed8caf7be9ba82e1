"""Reads the files and folders that are named for one format."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from reelseek.components.config.settings import Annotations
from reelseek.components.data import cells
from reelseek.components.data.fields import local_path, within
from reelseek.components.data.importers.benchmarks.benchmark import Download, read_benchmark
from reelseek.components.data.importers.benchmarks.catalog import BENCHMARKS
from reelseek.components.data.importers.benchmarks.media import MAX_DEPTH, children
from reelseek.components.data.importers.columns import Columns
from reelseek.components.data.importers.events import EVENTS, read_events
from reelseek.components.data.importers.table import read_table
from reelseek.components.data.importers.table_files import SUFFIXES, Header, read_json
from reelseek.components.data.official_splits import several_splits, side_named, with_sides
from reelseek.components.data.rows import Row, Side, WrongFormat
from reelseek.components.errors import ReelseekError, first_few


def located(written: str, root: Path) -> Path:
    return Path(local_path(str(Path(written).expanduser()), root))


class Reader:
    """Reads one entry. What it touched and has to say stays available after a failure."""

    def __init__(
        self,
        entry: Annotations,
        root: Path,
        stems: Counter[str] | None = None,
        out: Path | None = None,
    ) -> None:
        """`stems` counts the file names in use. `out` is the samples file to be written."""
        self.files: set[Path] = set()
        """Every file whose content the rows depend on."""
        self.notes: list[str] = []
        self._entry, self._root, self._out = entry, root, out and out.resolve()
        self._stems = Counter[str]() if stems is None else stems
        self._benchmark = BENCHMARKS.get(entry.format)
        self._videos = located(entry.videos, root) if entry.videos else None
        self._downloads: dict[Path, Download] = {}
        self._given_sides: list[tuple[str, dict[str, Any]]] = []
        self._splits: list[Side | None] = []
        """For each row so far, the split that its file or its file's folder is named after."""

    def read(self, written: Sequence[str] = ()) -> list[Row]:
        """The entry's path, or several in its place."""
        paths = [located(path, self._root) for path in written or [self._entry.path]]
        self.files.update(path for path in paths if not path.is_dir())
        if self._benchmark and self._entry.columns:
            raise ReelseekError(
                f"{self._entry.path}: columns can be mapped only in the table format or in "
                f"events, and this is read as {self._entry.format}. Remove the mapping."
            )
        questions = [path for path in paths if not self._take_as_side(path)]
        if not questions:
            raise ReelseekError(f"{paths[0]} is only a side file. Name the questions' file too.")
        rows, self._splits = list[Row](), []
        for path in questions:
            rows += self._folder(path) if path.is_dir() else self._claim(path, self._file(path))
        if self._benchmark and self._benchmark.ids_restart:
            rows = _with_distinct_ids(rows)
        unmarked = not any(row.split for row in rows)
        if (sizes := several_splits(rows := with_sides(rows, self._splits))) and unmarked:
            self.notes.append(
                f"{self._name(paths[0])}: several splits were read, and are kept apart by their "
                f"files' names: {sizes}. To use only one, name its file."
            )
        return rows

    def _name(self, path: Path) -> str:
        return within(str(path), self._root)

    def _names(self, paths: Sequence[Path], folder: Path) -> str:
        return first_few([within(str(path), folder) for path in paths])

    def _claim(self, path: Path, found: tuple[list[Row], list[str]]) -> list[Row]:
        rows, notes = found
        self._stems[path.stem] += 1
        self._splits += [side_named(path.stem, path.parent.name)] * len(rows)
        self.notes += [f"{self._name(path)}: {note}." for note in notes]
        return rows

    def _file(self, path: Path) -> tuple[list[Row], list[str]]:
        # Two files named questions.csv must not give their rows the same default ids.
        uses = self._stems[path.stem]
        stem, name = f"{path.stem}-{uses + 1}" if uses else path.stem, self._name(path)
        try:
            if self._benchmark:
                download = replace(self._download(path.parent), notes=[])
                return read_benchmark(self._benchmark, path, download, name, stem), download.notes
            given = path, self._videos, self._entry.columns, name, stem
            if self._entry.format == "events":
                table = read_events(*given, self._entry.stretch_s)
            else:
                table = read_table(*given)
        except WrongFormat as error:
            formats: dict[str, Header] = {**BENCHMARKS, "events": Columns({}, EVENTS)}
            alike = (
                other
                for other, columns in formats.items()
                if other != self._entry.format and columns.is_header(error.header or ())
            )
            if likely := next(alike, None):
                raise WrongFormat(
                    f"{error} It looks like the {likely} format.", error.header
                ) from error
            raise
        unused = ", ".join(map(cells.shown, table.unused_columns[:30]))
        example = "group" if self._entry.format == "events" else "answer"
        note = (
            f"columns not used: {unused}. To use one, map it, as in `{example}=THEIRS` or "
            "`tags.NAME=THEIRS`"
        )
        return table.rows, [*([note] if unused else []), *table.notes]

    def _download(self, folder: Path) -> Download:
        assert self._benchmark
        if folder not in self._downloads:
            sides: dict[str, dict[str, Any]] = {kind: {} for kind in self._benchmark.sides}
            for kind, side in self._benchmark.sides.items():
                if any(kind == given for given, _ in self._given_sides):
                    continue
                for path in sorted(folder.glob(side.pattern)):
                    self.files.add(path)
                    if self._side_kind(content := read_json(path)) == kind:
                        sides[kind] |= content
                    elif content:
                        raise ReelseekError(
                            f"{path} is not laid out as {self._entry.format}'s file of that name. "
                            "Download it again, or remove it."
                        )
            for kind, content in self._given_sides:
                sides[kind] |= content
            download = self._benchmark.download(folder, self._videos)
            self._downloads[folder] = replace(download, sides=sides)
        return self._downloads[folder]

    def _side_kind(self, content: Any) -> str | None:
        if self._benchmark and content and isinstance(content, dict):
            for kind, side in self._benchmark.sides.items():
                if all(map(side.is_entry, content.values())):
                    return kind
        return None

    def _take_as_side(self, path: Path) -> bool:
        if not (self._benchmark and self._benchmark.sides and path.suffix.lower() == ".json"):
            return False
        if kind := self._side_kind(content := read_json(path)):
            self._given_sides.append((kind, content))
        return kind is not None

    def _folder(self, folder: Path) -> list[Row]:
        """The files of this format that lie nearest the top."""
        level, refusals = [folder], list[WrongFormat]()
        for _ in range(MAX_DEPTH + 1):
            listings = [(place, *children(place)) for place in level]
            paths = [
                path
                for place, names, _ in listings
                for path in map(place.joinpath, names)
                if path.suffix.lower() in SUFFIXES - {".txt"} and not self._is_earlier_output(path)
            ]
            if rows := self._each_of(paths, folder, refusals):
                return rows
            below = (subfolder for _, _, subfolders in listings for subfolder in subfolders)
            level = [subfolder for subfolder in below if "subtitle" not in subfolder.name]
        expected = self._benchmark.expected if self._benchmark else "a table of questions"
        raise ReelseekError(
            f"{folder} holds no file in the {self._entry.format} format.\n"
            + (str(refusals[0]) if refusals else f"Expected {expected}.")
        )

    def _is_earlier_output(self, path: Path) -> bool:
        if path.resolve() != self._out:
            return False
        with path.open("rb") as file:
            return file.read(10) == b'{"format":'

    def _each_of(self, paths: list[Path], folder: Path, refusals: list[WrongFormat]) -> list[Row]:
        rows: list[Row] = []
        asked: set[tuple[object, ...]] = set()
        others, copies = list[Path](), list[Path]()
        # Of two layouts of one set, the JSON has more: LongVideoBench's parquet has no key frames.
        for path in sorted(paths, key=lambda path: (path.suffix.lower() == ".parquet", path)):
            self.files.add(path)
            try:
                found = self._file(path)
            except WrongFormat as error:
                refusals.append(error)
                sides = self._benchmark.sides.values() if self._benchmark else ()
                if not any(path.match(side.pattern) for side in sides):
                    self.files.remove(path)
                    others.append(path)
                continue
            posed = {(r.sample.video, r.sample.question, r.sample.options) for r in found[0]}
            if self._benchmark and posed <= asked:
                copies.append(path)
                continue
            asked |= posed
            rows += self._claim(path, found)
        said = {
            f"skipped, as not in the {self._entry.format} format": others if rows else [],
            "skipped, as their questions were already read": copies,
        }
        for what, named in said.items():
            if named:
                self.notes.append(f"{self._name(folder)}: {what}: {self._names(named, folder)}.")
        return rows


def _with_distinct_ids(rows: list[Row]) -> list[Row]:
    """Puts the video's name before every id, if one id is used for two videos."""
    if len({(r.sample.id, r.sample.video) for r in rows}) == len({r.sample.id for r in rows}):
        return rows
    return [
        replace(
            row, sample=replace(row.sample, id=f"{Path(row.sample.video).stem}_{row.sample.id}")
        )
        for row in rows
    ]
