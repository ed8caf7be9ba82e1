"""`reelseek splice`: from a table of needles and a folder of footage to a set of questions."""

import csv
import json
import math
import os
import random
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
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
from reelseek.components.runtime.files import write_jsonl
from reelseek.components.runtime.hashing import content_id
from reelseek.components.runtime.outputs import check_folder, writing_folder
from reelseek.components.runtime.progress import progress
from reelseek.components.synthetic import montage, splice
from reelseek.components.synthetic.splice import Needle, Recording
from reelseek.components.types import Sample
from reelseek.components.video.folders import has_video_suffix

QUESTIONS = "questions.csv"
ITEMS = "items.jsonl"
MAX_CLIP_S = 30
_KIND, _RESULTS = (
    "spliced set",
    (QUESTIONS, ITEMS, *(f"videos/{side}-*.mp4" for side in ("train", "validation", "test"))),
)
_SHARES = {"train": 0.65, "validation": 0.1, "test": 0.25}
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
        if not (hidden or (spliced and any(map(path.match, _RESULTS)))):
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


def _deal(count: int, sides: Sequence[str]) -> list[str]:
    """A split for each of `count` things, by `_SHARES`, with one each while there are enough."""
    dealt = [side for side in ("train", "test", "validation") if side in sides][:count]
    while len(dealt) < count:
        dealt.append(min(sides, key=lambda side: (dealt.count(side) + 0.5) / _SHARES[side]))
    return dealt


def _split_needles(given: Mapping[Needle, str], rng: random.Random) -> dict[str, list[Needle]]:
    """The table's own split holds. A side that it lacks is taken from training, label by label."""
    free: dict[str, list[Needle]] = defaultdict(list)
    sides: dict[str, list[Needle]] = defaultdict(list)
    for needle, side in given.items():
        (free[needle.label] if side in ("", "train") else sides[side]).append(needle)
    open_sides = [side for side in _SHARES if side not in sides]
    for alike in free.values():
        rng.shuffle(alike)
        for needle, side in zip(alike, _deal(len(alike), open_sides), strict=True):
            sides[side].append(needle)
    labels = {side: len({needle.label for needle in sides[side]}) for side in _SHARES}
    if few := [side for side in ("train", "test") if labels[side] < splice.MIN_LABELS]:
        raise ReelseekError(
            f"There are too few items: the {few[0]} split has {labels[few[0]]} labels, and needs "
            f"{splice.MIN_LABELS}. Add labels, each with a file for training and one for testing."
        )
    return {side: sides[side] for side in _SHARES if labels[side] >= splice.MIN_LABELS}


@dataclass(frozen=True)
class SplicedVideo:
    path: Path
    side: str
    group: str
    items: list[splice.Item]
    background: list[Recording]
    samples: list[Sample]


def plan(table: Path, footage: Path, seed: int, count: int, duration_s: int) -> list[SplicedVideo]:
    """No needle, recording or group of recordings is on two sides of the split."""
    rng = random.Random(seed)
    given = read_needles(table)
    needles, groups = _split_needles(given, rng), read_footage(footage, given)
    if len(groups) < 2:
        raise ReelseekError(
            f"{footage} holds one camera's footage ({next(iter(groups))}), and training and "
            "testing each need their own. Add footage from another. If it has several, name each "
            "recording's camera in a table there, with the columns video and group."
        )
    names = rng.sample(sorted(groups), len(groups))
    dealt = dict(zip(names, _deal(len(names), list(needles)), strict=True))
    sides, videos = _deal(count, [side for side in needles if side in dealt.values()]), []
    for side in dict.fromkeys(sorted(sides)):
        pool, usable = splice.NeedlePool(needles[side], rng), [n for n in names if dealt[n] == side]
        for number in range(sides.count(side)):
            path, group = (
                Path("videos", f"{side}-{number + 1:02}.mp4"),
                usable[number % len(usable)],
            )
            items = splice.place(pool.draw(rng), duration_s, rng)
            samples = splice.questions(path, items, pool, rng)
            videos.append(SplicedVideo(path, side, group, items, groups[group], samples))
    return videos


def write_set(
    table: Path, footage: Path, out: Path, seed: int, count: int, duration_s: int
) -> list[SplicedVideo]:
    """Writes the videos, their questions, and a list of what each video is made of."""
    check_folder(out, _KIND, _RESULTS)
    videos = plan(table, footage, seed, count, duration_s)
    with (
        writing_folder(out, _KIND, _RESULTS) as scratch,
        progress("Splicing", count, "videos") as bar,
    ):
        for video in videos:
            rng = random.Random(f"{seed}/{video.path.name}")
            frames = splice.pictures(video.items, video.background, duration_s, rng)
            montage.write_video(scratch / video.path, frames, splice.FPS)
            bar.update()
        write_jsonl(scratch / ITEMS, (_contents(video, table.parent, footage) for video in videos))
        rows = [_question(video, sample) for video in videos for sample in video.samples]
        with (scratch / QUESTIONS).open("w", encoding="utf-8", newline="") as file:
            csv.writer(file).writerows([rows[0], *(row.values() for row in rows)])
    return videos


def _question(video: SplicedVideo, sample: Sample) -> dict[str, str]:
    """No cell begins with a label or a file's name, which a spreadsheet may read as a formula."""
    return {
        "id": sample.id,
        "video": video.path.as_posix(),
        "question": sample.question,
        "options": json.dumps(sample.options, ensure_ascii=False),
        "answer": str(sample.answer),
        "evidence_s": json.dumps(sample.evidence_s),
        "split": video.side,
        "group": f"footage {video.group}",
        "tags.kind": sample.tags["kind"],
    }


def _contents(video: SplicedVideo, needles: Path, footage: Path) -> dict[str, object]:
    return {
        "video": video.path.as_posix(),
        "split": video.side,
        "background": [os.path.relpath(each.path, footage) for each in video.background],
        "items": [
            {
                "file": os.path.relpath(i.needle.path, needles),
                "label": i.needle.label,
                "span_s": i.span_s,
            }
            for i in video.items
        ],
    }
