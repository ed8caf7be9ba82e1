"""`reelseek splice`: deals needles and footage to the sides of a split, and writes the set."""

import csv
import json
import os
import random
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from reelseek.components.data.splice_inputs import ITEMS, SPLICED_VIDEOS, read_footage, read_needles
from reelseek.components.errors import ReelseekError
from reelseek.components.runtime.files import write_jsonl
from reelseek.components.runtime.outputs import check_folder, writing_folder
from reelseek.components.runtime.progress import progress
from reelseek.components.synthetic import montage, splice
from reelseek.components.synthetic.splice import Needle, Recording
from reelseek.components.types import Sample

QUESTIONS = "questions.csv"
_KIND, _RESULTS = "spliced set", (QUESTIONS, ITEMS, *SPLICED_VIDEOS)
_SHARES = {"train": 0.65, "validation": 0.1, "test": 0.25}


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
    """The videos to make. No needle, recording or group of recordings is on two sides."""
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
    """A row of questions.csv. No cell begins with a label or a name, which may be a formula."""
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
