"""Reads what `reelseek splice` is given: a table of needles, and a folder of footage."""

import math
import os
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from PIL import Image
from scipy.cluster.hierarchy import DisjointSet

from reelseek.components.data import cells
from reelseek.components.data.fields import local_path
from reelseek.components.data.importers.table_files import read_records
from reelseek.components.data.rows import WrongFormat
from reelseek.components.errors import ReelseekError, VideoError
from reelseek.components.runtime.hashing import content_id
from reelseek.components.synthetic import montage
from reelseek.components.synthetic.splice import Needle, Recording
from reelseek.components.video.folders import has_video_suffix

ITEMS = "items.jsonl"
SPLICED_VIDEOS = tuple(f"videos/{side}-*.mp4" for side in ("train", "validation", "test"))
"""With `ITEMS` beside them, these are an earlier set, which is never taken for footage."""
MAX_CLIP_S = 30
_CAMERA = re.compile(r"[a-z]+\d+(?=[-_ ])", re.IGNORECASE)
"""The start of a name such as room2-monday.mp4 or cam01_0900.mp4."""
_DATE = re.compile(r"[\d\W_]+")
_PROBLEMS_SHOWN = 5


@dataclass(frozen=True)
class _Table:
    """The columns that a table must have, whatever their letter case."""

    required: tuple[str, ...]

    def is_header(self, row: Iterable[object]) -> bool:
        return not self.missing([cells.text(cell) for cell in row])

    def missing(self, header: Sequence[str]) -> list[str]:
        return [name for name in self.required if name not in map(cells.folded, header)]

    def refusal(self, path: Path, header: Sequence[str]) -> WrongFormat:
        lacking = " or ".join(map(repr, self.missing(header)))
        return WrongFormat(f"{path} has no column {lacking}. It needs {', '.join(self.required)}.")

    def rows(self, path: Path) -> Iterator[tuple[str, dict[str, str]]]:
        for record in read_records(path, self):
            names, values = map(cells.folded, record.header), map(cells.text, record.values)
            if any((row := dict(zip(names, values, strict=False))).values()):
                yield f"{path}, {record.place}", defaultdict(str, row)


def _refuse(problems: Sequence[str], remedy: str) -> None:
    if problems:
        more = [f"and {len(problems) - _PROBLEMS_SHOWN} more."] * (len(problems) > _PROBLEMS_SHOWN)
        raise ReelseekError("\n".join([*problems[:_PROBLEMS_SHOWN], *more, remedy]))


def _clip_s(path: Path) -> int | None:
    if path.suffix.lower() in Image.registered_extensions() and not has_video_suffix(path):
        montage.photograph(path)
        return None
    if (seconds := montage.duration_s(path)) > MAX_CLIP_S:
        raise VideoError(f"{path} lasts {seconds:.0f} s, and a clip may last {MAX_CLIP_S}.")
    return max(1, math.ceil(seconds))


def read_needles(table: Path) -> dict[Needle, str]:
    """Each distinct needle and its split, which is empty where the table gives none."""
    found: dict[str, tuple[Needle, str, str]] = {}
    spellings: dict[str, str] = {}
    problems = []
    for origin, row in _Table(("file", "label", "group")).rows(table):
        try:
            if empty := [name for name in ("file", "label", "group") if not row[name]]:
                raise ValueError(f"its {empty[0]} is empty.")
            path = Path(local_path(row["file"], table.parent))
            side = row["split"] and cells.side(row["split"])
            label, group = (
                spellings.setdefault(cells.folded(row[n]), row[n]) for n in ("label", "group")
            )
            content, needle = content_id(path), Needle(path, label, group, _clip_s(path))
            first, its_side, where = found.setdefault(content, (needle, side, origin))
            if (first.label, its_side) != (label, side):
                raise ValueError(f"{where} has the same file, with another label or split.")
        except (ValueError, VideoError) as error:
            problems.append(f"{origin}: {str(error).rstrip('.')}.")
    _refuse(problems, "Correct or remove these rows.")
    return {needle: side for needle, side, _ in found.values()}


def _cameras(path: Path, folder: Path, common: Path) -> list[str]:
    """The names by which a recording's path tells its camera. `common` holds every recording."""
    camera = _CAMERA.match(path.name)
    places = [name for name in path.parent.relative_to(common).parts if not _DATE.fullmatch(name)]
    found = [camera[0], *places] if camera else places
    return found or [path.stem if path.parent == folder else path.parent.name]


def _files_in(folder: Path) -> Iterator[Path]:
    """Leaves out hidden files, a spreadsheet's lock, and the sets that were spliced there."""
    for path in sorted(folder.rglob("*")):
        hidden = any(name.startswith((".", "~$")) for name in path.relative_to(folder).parts)
        spliced = path.parent.name == "videos" and (path.parent.parent / ITEMS).exists()
        if not (hidden or (spliced and any(map(path.match, SPLICED_VIDEOS)))):
            yield path


def read_footage(folder: Path, needles: Iterable[Needle] = ()) -> dict[str, list[Recording]]:
    """The recordings under `folder` by group: those that share a camera, a room or their content.

    A table there with the columns `video` and `group` says which do. For any other recording, so
    do a subfolder and the start of a name. A needle is never background.
    """
    files, clips = list(_files_in(folder)), {content_id(n.path) for n in needles if n.clip_s}
    paths = [p for p in files if has_video_suffix(p) and content_id(p) not in clips]
    if not paths:
        raise ReelseekError(f"--footage {folder}: name a folder of videos that are not needles.")
    named = defaultdict(list)
    for table in (path for path in files if path.suffix.lower() in (".csv", ".tsv", ".xlsx")):
        with suppress(WrongFormat):
            for _, row in _Table(("video", "group")).rows(table):
                if group := row["group"]:
                    named[Path(local_path(row["video"], table.parent)).resolve()].append(group)
    common = Path(os.path.commonpath([path.parent for path in paths]))
    recordings, names, problems, together = [], {}, [], DisjointSet()
    for path in paths:
        try:
            recordings.append(Recording(path, montage.duration_s(path)))
        except VideoError as error:
            problems.append(str(error))
            continue
        camera = _CAMERA.findall(path.name)[:1] if _CAMERA.match(path.name) else []
        listed = named.get(path.resolve())
        given = [*listed, *camera] if listed else _cameras(path, folder, common)
        names[path] = given[0]
        for key in (*map(cells.folded, given), content_id(path)):
            together.add(key)
            together.merge(cells.folded(given[0]), key)
    _refuse(problems, "Replace these files, or move them out of the footage.")
    groups = defaultdict(list)
    for recording in recordings:
        groups[together[cells.folded(names[recording.path])]].append(recording)
    return {names[alike[0].path]: alike for alike in groups.values()}
