"""Two evaluations, compared question by question."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from reelseek.components.errors import ReelseekError
from reelseek.components.evaluation.provenance import differences, read_provenance
from reelseek.components.metrics.aggregation import macro_task
from reelseek.components.metrics.predictions import Prediction
from reelseek.components.metrics.scores import some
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


def outcomes(samples: Sequence[Sample], replies: Sequence[Prediction]) -> list[Outcome]:
    videos: dict[str, int] = {}
    return [
        Outcome(
            sample.id,
            digest([sample.question, sample.options, sample.answer]),
            videos.setdefault(sample.video, len(videos)),
            reply.is_right(sample) if reply.scorable else None,
            macro_task(sample),
        )
        for sample, reply in zip(samples, replies, strict=True)
        if sample.answer is not None
    ]


def compare(a: Path, b: Path) -> dict[str, Any]:
    """B against A, over the questions that both scored."""
    settings = [read_provenance(folder).flat() for folder in (a, b)]
    first, second = read_outcomes(a), read_outcomes(b)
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
        "settings": differences(*settings),
        **{
            name: [own.get(key) for own in settings]
            for name, key in (
                ("scorer", "scorer"),
                ("judge", "judge.model"),
                ("frame_budget", "frame_budget"),
            )
        },
    }


def scored_in_both(a: Sequence[Outcome], b: Sequence[Outcome]) -> list[tuple[Outcome, Outcome]]:
    second = {other.id: other for other in b}
    both = [(one, second[one.id]) for one in a if one.id in second]
    if changed := [one.id for one, other in both if one.content != other.content]:
        logger.warning("Left out, as the question, options or answer differ: %s.", some(changed))
    return [
        (one, other)
        for one, other in both
        if one.content == other.content and None not in (one.right, other.right)
    ]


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
