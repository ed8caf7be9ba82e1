"""Hides labelled photographs or short clips in background footage, and asks about them.

A video shows runs of three items a few seconds apart, with longer stretches of footage between the
runs. It has several items of each group, and the wrong options are drawn as the right one is, so
neither an odd frame nor a question's words give the answer away.
"""

import random
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import chain, cycle, islice, pairwise, repeat
from pathlib import Path

from PIL import Image

from reelseek.components.errors import VideoError
from reelseek.components.synthetic import montage
from reelseek.components.types import LETTERS, Sample, Span

FPS = 5
SIZE = (480, 360)
PHOTOGRAPH_S = 3
MIN_LABELS = 7
"""Five to show, which leaves four options beside a named item, and two to be absent."""
_ITEMS, _RUN, _GROUPS, _OPTIONS, _OF_EACH_KIND = 9, 3, 3, 4, 3
_GAPS_S = (4, 6)
_BETWEEN_RUNS_S = 10
_WORDINGS = {
    "present": (
        "Which of these appears in the video?",
        "Which {group} of the following is shown?",
        "Which of the following can be seen?",
        "Of these, which {group} does the video show?",
        "Which of these is a {group} that the video shows?",
        "What {group} of these is there in the video?",
    ),
    "time": ("What is shown at {clock}?", "Which item can be seen at {clock}?"),
    "after": ("What comes next after the {label}?", "Which item is shown right after the {label}?"),
    "before": (
        "What comes just before the {label}?",
        "Which item is shown right before the {label}?",
    ),
}


@dataclass(frozen=True)
class Needle:
    path: Path
    label: str
    group: str
    clip_s: int | None = None
    """A clip's length in whole seconds. None for a photograph."""


@dataclass(frozen=True)
class Recording:
    path: Path
    duration_s: float


@dataclass(frozen=True)
class Item:
    needle: Needle
    start_s: int

    @property
    def end_s(self) -> int:
        return self.start_s + (self.needle.clip_s or PHOTOGRAPH_S)

    @property
    def span_s(self) -> Span:
        """From its first frame to its last."""
        return self.start_s, round(self.end_s - 1 / FPS, 3)


class NeedlePool:
    """One split's needles. Each is used once before any other of its label is used again."""

    def __init__(self, needles: Sequence[Needle], rng: random.Random) -> None:
        by_label = defaultdict(list)
        for needle in rng.sample(needles, len(needles)):
            by_label[needle.label].append(needle)
        self.groups = {label: by_label[label][0].group for label in sorted(by_label)}
        self._next = {label: cycle(alike) for label, alike in by_label.items()}

    def draw(self, rng: random.Random) -> list[Needle]:
        """Needles with different labels, in a random order, and two or more of each group."""
        members = defaultdict(list)
        for label in rng.sample(list(self.groups), len(self.groups)):
            members[self.groups[label]].append(label)
        groups, count = list(members.values()), min(_ITEMS, len(self.groups) - 2)
        pairs = [label for group in groups[:_GROUPS] for label in group[:2]]
        rest = [label for group in groups[:_GROUPS] for label in group[2:]]
        labels = [*pairs, *rng.sample(rest, len(rest)), *chain(*groups[_GROUPS:])][:count]
        return [next(self._next[label]) for label in rng.sample(labels, count)]


def place(needles: Sequence[Needle], duration_s: int, rng: random.Random) -> list[Item]:
    """Times for the needles, in order. Long clips may push the last past `duration_s`."""
    gaps_s = [rng.randint(*_GAPS_S) if n % _RUN else _BETWEEN_RUNS_S for n in range(len(needles))]
    gaps_s[0] = 1
    spare_s = max(0, duration_s - 1 - sum(gaps_s) - sum(Item(n, 0).end_s for n in needles))
    firsts = range(0, len(needles), _RUN)
    cuts_s = sorted(rng.randint(0, spare_s) for _ in firsts)
    for first, (before_s, cut_s) in zip(firsts, pairwise([0, *cuts_s]), strict=True):
        gaps_s[first] += cut_s - before_s
    items: list[Item] = []
    for needle, gap_s in zip(needles, gaps_s, strict=True):
        items.append(Item(needle, (items[-1].end_s if items else 0) + gap_s))
    return items


def questions(
    video: Path, items: Sequence[Item], pool: NeedlePool, rng: random.Random
) -> list[Sample]:
    """As many of each kind. In `after` and `before`, the second search depends on the first."""
    shown = [item.needle.label for item in items]
    absent = [label for label in pool.groups if label not in shown]
    neighbours = [pair for n, pair in enumerate(pairwise(items), start=1) if n % _RUN]
    samples: list[Sample] = []

    def ask(kind: str, item: Item, rivals: Sequence[str], anchor: Item | None = None) -> None:
        label, named = item.needle.label, anchor.needle.label if anchor else ""
        rivals = [rival for rival in rivals if rival not in (label, named)]
        options = [label, *rng.sample(rivals, min(_OPTIONS - 1, len(rivals)))]
        rng.shuffle(options)
        clock = "{}:{:02}".format(*divmod((item.start_s + item.end_s) // 2, 60))
        groups = {pool.groups[option] for option in options}
        group = groups.pop() if len(groups) == 1 else "item"
        question = rng.choice(_WORDINGS[kind]).format(group=group, clock=clock, label=named)
        spans = tuple(sorted(each.span_s for each in (item, anchor) if each))
        name, answer = f"{video.stem}-{len(samples) + 1:02}", LETTERS[options.index(label)]
        samples.append(
            Sample(name, str(video), question, tuple(options), answer, spans, tags={"kind": kind})
        )

    def some(found: Sequence[object]) -> list[int]:
        return rng.sample(range(len(found)), min(_OF_EACH_KIND, len(found)))

    alike = {i: [x for x in absent if pool.groups[x] == i.needle.group] for i in items}
    hidden = [item for item in items if len(alike[item]) >= _OPTIONS - 1]
    # A small group is always shown whole, so among absent labels its own would stand out.
    asked = hidden or [item for item in items if alike[item]] or items
    for at in some(asked):
        ask("present", asked[at], alike[asked[at]] if hidden else absent)
    for at in some(items):
        ask("time", items[at], shown)
    for earlier, later in (neighbours[at] for at in some(neighbours)):
        ask("after", later, shown, earlier)
    for earlier, later in (neighbours[at] for at in some(neighbours)):
        ask("before", earlier, shown, later)
    return samples


def pictures(
    items: Sequence[Item], background: Sequence[Recording], duration_s: int, rng: random.Random
) -> Iterator[Image.Image]:
    """The video's frames: the background, looped if it is short, cut by the items."""
    behind, shown_s = _looped(rng.sample(background, len(background)), duration_s, rng), 0
    for item in items:
        yield from islice(behind, (item.start_s - shown_s) * FPS)
        path, count = item.needle.path, (item.end_s - item.start_s) * FPS
        if item.needle.clip_s:
            clip = list(islice(montage.footage(path, 0, FPS, SIZE), count))
        else:
            clip = [montage.fitted(montage.photograph(path), SIZE)]
        yield from islice(chain(clip, repeat(clip[-1])), count)
        shown_s = item.end_s
    yield from islice(behind, max(1, duration_s - shown_s) * FPS)


def _looped(
    recordings: Sequence[Recording], needed_s: int, rng: random.Random
) -> Iterator[Image.Image]:
    length_s = recordings[0].duration_s
    start_s = rng.uniform(0, max(length_s - needed_s, length_s / 2))
    yield from montage.footage(recordings[0].path, start_s, FPS, SIZE)
    for recording in cycle([*recordings[1:], recordings[0]]):
        frames = montage.footage(recording.path, 0, FPS, SIZE)
        if (first := next(frames, None)) is None:
            raise VideoError(f"{recording.path} has no frames. Remove it from the footage.")
        yield first
        yield from frames
