"""Splits that a set's authors made, by the names of its files, sheets or lists."""

import logging
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

from reelseek.components.data import cells
from reelseek.components.data.rows import Row, Side

_WORD = re.compile(r"(?<![a-z])(?:train(?:ing)?|val(?:id(?:ation)?)?|dev|test(?:ing)?)(?![a-z])")
logger = logging.getLogger(__name__)


def side_named(*names: str) -> Side | None:
    """The side in the first name that has one, such as `lvb_val` or `test-00000-of-00001`."""
    for name in names:
        if sides := set(map(cells.side, _WORD.findall(name.casefold()))):
            return sides.pop() if len(sides) == 1 else None
    return None


def with_sides(rows: Sequence[Row], sides: Sequence[Side | None]) -> list[Row]:
    """Gives each row without a split the side of its part, if the parts are of several sides.

    One official split alone is only a set of questions, which can be split again.
    """
    if len(set(sides) - {None}) < 2:
        return list(rows)
    return [replace(row, split=row.split or side) for row, side in zip(rows, sides, strict=True)]


def several_splits(rows: Sequence[Row]) -> str:
    """The sides' sizes, as in "8 train, 2 test". Empty if the rows name fewer than two."""
    sizes = Counter(row.split for row in rows if row.split)
    return ", ".join(f"{size} {side}" for side, size in sizes.items()) if len(sizes) > 1 else ""


def tagged_by_split(rows: Sequence[Row], name: object) -> list[Row]:
    """For scoring: rows of several splits get the tag `split`, so that each has its own score."""
    if not (sizes := several_splits(rows)):
        return list(rows)
    logger.warning(
        "%s holds several splits (%s). Overall scores mix them; the tag `split` parts them.",
        *(name, sizes),
    )
    return [
        replace(row, sample=replace(row.sample, tags={"split": row.split, **row.sample.tags}))
        if row.split
        else row
        for row in rows
    ]
