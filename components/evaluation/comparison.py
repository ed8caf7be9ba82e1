"""Two evaluations, compared question by question."""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from reelseek.components.data.authorship import is_unverified
from reelseek.components.errors import ReelseekError, first_few
from reelseek.components.evaluation.provenance import differences, read_provenance
from reelseek.components.metrics.aggregation import macro_task
from reelseek.components.metrics.predictions import Prediction
from reelseek.components.metrics.uncertainty import Scored, macro_mean, mean_interval
from reelseek.components.runtime.files import read_records
from reelseek.components.runtime.hashing import digest
from reelseek.components.types import Sample

OUTCOMES = "outcomes.jsonl"
logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Outcome:
    """How one labelled question went. With these, a result folder needs no samples file."""

    id: str
    content: str
    """A hash of the question, its options and its answer."""
    video: int
    """The same for questions about the same video."""
    right: bool | None
    """None if it was left unscored."""
    macro_task: str | None = None
    video_hash: str | None = None
    """None if the video was missing, or if the evaluation did not record it."""
    video_name: str = ""
    unverified: bool = False
    """Whether a model wrote the question, and no reviewer has confirmed it."""


def outcomes(
    samples: Sequence[Sample], replies: Sequence[Prediction], video_hashes: Mapping[str, str]
) -> list[Outcome]:
    videos: dict[str, int] = {}
    return [
        Outcome(
            sample.id,
            digest([sample.question, sample.options, sample.label, *(sample.window_s or ())]),
            videos.setdefault(sample.video, len(videos)),
            reply.is_right(sample) if reply.scorable else None,
            macro_task(sample),
            video_hashes.get(sample.video),
            Path(sample.video).name,
            unverified=is_unverified(sample),
        )
        for sample, reply in zip(samples, replies, strict=True)
        if sample.label is not None
    ]


def compare(a: Path, b: Path) -> dict[str, Any]:
    """B against A, over the questions that both scored."""
    made = [read_provenance(folder) for folder in (a, b)]
    settings, first, second = [each.flat() for each in made], read_outcomes(a), read_outcomes(b)
    if made[0].data != made[1].data and not all(o.video_name for o in (*first, *second)):
        logger.warning(
            "The questions or videos differ, and one evaluation did not record which videos it "
            "saw. Run its command again, which asks only what has changed."
        )
    if not (pairs := scored_in_both(first, second)):
        raise ReelseekError(
            f"No question was scored in both {a} and {b}. Evaluate both on the same samples."
        )
    tasked = [pair for pair in pairs if pair[0].macro_task]
    return {
        "total": len(pairs),
        "left_out": len({one.id for one in (*first, *second)}) - len(pairs),
        **paired(pairs),
        **({"macro": paired(tasked, by_task=True)} if tasked else {}),
        "won": [one.id for one, other in pairs if other.right and not one.right],
        "lost": [one.id for one, other in pairs if one.right and not other.right],
        "changed_videos": _changed_videos(_same_ids(first, second)),
        "settings": differences(*settings),
        **{
            name: [flat.get(key) for flat in settings]
            for name, key in (
                ("scorer", "scorer"),
                ("judge", "judge.model"),
                ("frame_budget", "frame_budget"),
            )
        },
    }


def scored_in_both(a: Sequence[Outcome], b: Sequence[Outcome]) -> list[tuple[Outcome, Outcome]]:
    both = _same_ids(a, b)
    if changed := [one.id for one, other in both if one.content != other.content]:
        logger.warning(
            "Left out, as the question, options or answer differ: %s.", first_few(changed)
        )
    if videos := _changed_videos(both):
        logger.warning("Left out, as the video's content differs: %s.", first_few(videos))
    return [
        (one, other)
        for one, other in both
        if one.content == other.content
        and not _other_video(one, other)
        and None not in (one.right, other.right)
    ]


def _same_ids(a: Sequence[Outcome], b: Sequence[Outcome]) -> list[tuple[Outcome, Outcome]]:
    second = {other.id: other for other in b}
    return [(one, second[one.id]) for one in a if one.id in second]


def _other_video(one: Outcome, other: Outcome) -> bool:
    return bool(one.video_hash and other.video_hash) and one.video_hash != other.video_hash


def _changed_videos(pairs: Sequence[tuple[Outcome, Outcome]]) -> list[str]:
    alike = ((one, other) for one, other in pairs if one.content == other.content)
    return sorted({other.video_name for one, other in alike if _other_video(one, other)})


def read_outcomes(folder: Path) -> list[Outcome]:
    try:
        return read_records(folder / OUTCOMES, Outcome)
    except (OSError, UnicodeDecodeError) as error:
        raise ReelseekError(f"Cannot read {folder / OUTCOMES}: {error}. Evaluate again.") from error


def paired(pairs: Sequence[tuple[Outcome, Outcome]], by_task: bool = False) -> dict[str, Any]:
    def scored(of_a: int, of_b: int) -> list[Scored]:
        return [
            Scored(
                str(one.video),
                of_a * bool(one.right) + of_b * bool(other.right),
                (one.macro_task or "") if by_task else "",
            )
            for one, other in pairs
        ]

    return {
        "accuracy": [macro_mean(scored(1, 0)), macro_mean(scored(0, 1))],
        "difference": macro_mean(scored(-1, 1)),
        "difference_interval": mean_interval(scored(-1, 1), lowest=-1),
    }
