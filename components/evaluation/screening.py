"""Sets aside the questions whose score would mislead, before any is asked."""

import logging
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from reelseek.components.data.copies import find_known
from reelseek.components.data.identity import Contents, identify
from reelseek.components.data.official_splits import tagged_by_split
from reelseek.components.data.rows import Row
from reelseek.components.data.validation.checks import rejected
from reelseek.components.data.validation.lengths import with_late_evidence
from reelseek.components.errors import ReelseekError
from reelseek.components.metrics.submission import takes_submissions
from reelseek.components.types import Sample

_NOT_SET_ASIDE = ("missing_video", "empty_video", "unlabelled")
"""A question without its video is an error, and one without a label is asked but not scored."""
_TRAINED_ON = (
    "the model was trained on this video; to score it anyway, add --set data.allow_overlap=true"
)
logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class SetAside:
    id: str
    reason: str
    detail: str
    labelled: bool
    asked: bool
    """A leaderboard's file needs a reply to every question, even one that we do not score."""


def screen(
    rows: Sequence[Row], origin: str, trained_on: Mapping[str, str] | None = None
) -> tuple[list[Sample], list[SetAside]]:
    """The samples to ask, and those that `check` rejects or whose video is in `trained_on`."""
    rows = tagged_by_split(rows, origin)
    contents = identify(row.sample.video for row in rows)
    _warn_of_late_evidence(rows, contents)
    faults: dict[int, tuple[str, str]] = {}
    for position, problems in rejected(rows, contents).items():
        if found := [problem for problem in problems if problem.reason not in _NOT_SET_ASIDE]:
            faults[position] = found[0].reason, found[0].detail
    seen = find_known(contents.ids, trained_on) if trained_on else {}
    for position, row in enumerate(rows):
        if row.sample.video in seen:
            faults.setdefault(position, ("trained_on", f"{row.sample.video}: {_TRAINED_ON}"))

    ids = Counter(row.sample.id for row in rows)
    submitted = takes_submissions([row.sample for row in rows])
    samples, aside = [], []
    for position, row in enumerate(rows):
        sample = row.sample
        if fault := faults.get(position):
            asked = submitted and ids[sample.id] == 1 and all((sample.video, sample.question))
            detail = f"{row.origin}: {fault[1]}"
            aside.append(SetAside(sample.id, fault[0], detail, sample.label is not None, asked))
        if not fault or aside[-1].asked:
            samples.append(sample)
    if aside:
        report = f"{len(aside)} of {len(rows)} questions are set aside.{_reasons(aside)}"
        if len(aside) == len(rows):
            raise ReelseekError(f"{origin}: {report}")
        logger.warning("%s: %s", origin, report)
    return samples, aside


def _warn_of_late_evidence(rows: Sequence[Row], contents: Contents) -> None:
    """Warns of evidence past a video's end. It stays, so figures compare with published ones."""
    late = [
        f"{row.origin}: {problem.detail}"
        for row in with_late_evidence(rows, contents)
        for problem in row.problems
        if problem.reason == "past_the_end"
    ]
    if late:
        logger.warning(
            "Evidence past the end of its video lowers the temporal scores of %d questions, which "
            "`reelseek check` lists. The first is at %s.",
            *(len(late), late[0]),
        )


def _reasons(aside: Sequence[SetAside]) -> str:
    first = {each.reason: each.detail for each in reversed(aside)}
    counts = Counter(each.reason for each in aside)
    return "".join(f"\n  {n} {reason}, first at {first[reason]}" for reason, n in counts.items())
