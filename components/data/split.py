"""Puts each video on one side of the split: training, validation or test."""

import hashlib
import logging
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence, Set
from dataclasses import dataclass, field

from reelseek.components.config.settings import Data
from reelseek.components.data import cells
from reelseek.components.data.rows import Row, Side
from reelseek.components.data.split_lock import SplitLock
from reelseek.components.errors import ReelseekError

_CONFLICTS_SHOWN = 10
_OR_DRAW = "For a random split, remove the split column, or name the file of one split alone."
logger = logging.getLogger(__name__)


@dataclass(eq=False)
class Unit:
    """Videos that must share a side: copies, clips of one recording, and members of a group."""

    members: set[str]
    """The videos' content hashes, and the names of their source videos and groups."""
    rows: list[Row] = field(default_factory=list)

    @property
    def name(self) -> str:
        """Groups and source videos sort after every hash, so a new clip does not rename a unit."""
        return max(self.members)

    @property
    def marked(self) -> dict[Side, Row]:
        """Each side that a `split` value names, with the first row that names it."""
        return {row.split: row for row in reversed(self.rows) if row.split}


def units(
    rows: Iterable[Row], content_ids: Mapping[str, str], copies: Iterable[tuple[str, str]] = ()
) -> list[Unit]:
    """Groups the rows whose video is in `content_ids`. `copies` are pairs of content hashes."""
    from scipy.cluster.hierarchy import DisjointSet

    present = [(content_ids[r.sample.video], r) for r in rows if r.sample.video in content_ids]
    links = list(copies)
    for content, row in present:
        links += [(content, f"source {row.source_video}")] if row.source_video else []
        links += [(content, f"group {cells.folded(row.group)}")] if row.group else []
    linked = DisjointSet([*content_ids.values(), *(name for link in links for name in link)])
    for link in links:
        linked.merge(*link)
    found: dict[str, Unit] = {}
    for content, row in present:
        if (root := linked[content]) not in found:
            found[root] = Unit(linked.subset(root))
        found[root].rows.append(row)
    return list(found.values())


def contradiction(unit: Unit) -> str | None:
    """In words, how a unit's rows name more than one side."""
    if len(marked := unit.marked) < 2:
        return None
    (side, one), (other_side, other) = sorted(marked.items())[:2]
    if one.sample.video == other.sample.video:
        what = "one video"
    elif one.group and cells.folded(one.group) == cells.folded(other.group):
        what = f"the group {cells.shown(one.group)}"
    else:
        what = "videos that are copies, clips of one recording or linked by a group"
    return f"{one.origin} says {side} and {other.origin} says {other_side}, for {what}"


def refuse_contradictions(found: Iterable[Unit]) -> None:
    if faults := list(filter(None, map(contradiction, found))):
        more = len(faults[_CONFLICTS_SHOWN:])
        raise ReelseekError(
            "The given split puts a video or a group on two sides:\n"
            + "".join(f"  {fault}\n" for fault in faults[:_CONFLICTS_SHOWN])
            + (f"  and {more} more; `reelseek check` lists them all\n" if more else "")
            + f"Give all of its rows the same split. {_OR_DRAW}"
        )


def assign_sides(found: Sequence[Unit], data: Data, lock: SplitLock) -> dict[str, Side]:
    """The side of each member of the units: the one that its rows name, or else a drawn one."""
    sides = {unit: next(iter(unit.marked)) for unit in found if unit.marked}
    given = defaultdict(set)
    for row in (row for unit in found for row in unit.rows):
        given[row.split].add(row.source)

    def open_to(side: Side, pool: Iterable[Unit]) -> list[Unit]:
        """The units that may be drawn for a side: none of a source that names its videos."""
        return [unit for unit in pool if all(row.source not in given[side] for row in unit.rows)]

    # A video with no labelled question would fill the held-out share and then be set aside.
    labelled = [u for u in found if any(r.sample.question and r.sample.label for r in u.rows)]
    pool = open_to("test", (unit for unit in labelled if unit not in sides))
    count = max(0 if given["test"] else 1, round(data.test_fraction * len(pool)))
    count = min(count, len(pool) - (0 if given["train"] else 1))
    sides |= dict.fromkeys(_draw(pool, count, data.seed, lock.draw("test", data)), "test")

    if given["validation"] and "test" not in sides.values():
        logger.warning("No video is marked test, so those marked validation are held out.")
        sides |= {unit: "test" for unit, side in sides.items() if side == "validation"}
        given["validation"].clear()

    everything = open_to("validation", labelled)
    if data.validation_fraction and everything:
        # It is taken from training, so that the held-out videos stay the same.
        training = {unit for unit in labelled if sides.get(unit, "train") == "train"}
        pool = [unit for unit in everything if unit in training]
        count = min(max(1, round(data.validation_fraction * len(everything))), len(pool))
        if count >= len(training):
            raise ReelseekError(
                f"Of {len(labelled)} videos, {len(labelled) - len(training)} are held out and "
                f"data.validation_fraction takes {count}, which leaves none to train on. Lower it "
                "or data.test_fraction, or add videos."
            )
        drawn = _draw(pool, count, data.seed, lock.draw("validation", data))
        sides |= dict.fromkeys(drawn, "validation")

    by_member = {member: sides.get(unit, "train") for unit in found for member in unit.members}
    for side in ("train", "test"):
        if any(unit.marked for unit in found) and side not in by_member.values():
            raise ReelseekError(
                f"The given split leaves no {side} video among the files that were found. Give "
                f"some videos the split `{side}`. {_OR_DRAW}"
            )
    return by_member


def _draw(pool: Sequence[Unit], count: int, seed: int, earlier: dict[str, bool]) -> Set[Unit]:
    """About `count` units. `earlier` says which videos were drawn before, and is updated.

    A video that has a side keeps it, and new ones make up the count in an order that the seed and
    their content decide.
    """
    ranked = sorted(pool, key=lambda unit: hashlib.sha256(f"{seed} {unit.name}".encode()).digest())
    past = {unit: {earlier[name] for name in unit.members if name in earlier} for unit in ranked}
    # Where two videos turn out to be one, it may have been trained on, so it is not held out.
    drawn = {unit for unit in ranked if past[unit] == {True}}
    drawn |= set([unit for unit in ranked if not past[unit]][: max(0, count - len(drawn))])
    if (count > 0 and not drawn) or len(drawn) == len(ranked) > count:
        drawn = set(ranked[:count])
    for unit in ranked:
        if past[unit] - {unit in drawn}:
            logger.warning(
                "The video at %s changes sides, as a copy or a member of its group is on the "
                "other side, or that side would be empty.",
                unit.rows[0].origin,
            )
        earlier.update(dict.fromkeys(unit.members, unit in drawn))
    return drawn
