"""Ties a saved reply to what was asked. An id may be a row's number, and rows move."""

import logging
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from reelseek.components.data.identity import identify
from reelseek.components.errors import first_few
from reelseek.components.metrics.predictions import Prediction
from reelseek.components.runtime.hashing import digest
from reelseek.components.types import Sample

_CHANGED = "its reply is to another question, or about another video"
_RELABELLED = "its verdict was given against another answer; score with --judge"
logger = logging.getLogger(__name__)


def binding(sample: Sample, video_hash: str | None, judged: bool) -> dict[str, str]:
    """The keys that a line of predictions.jsonl carries for `rebound`."""
    keys = {
        "question_hash": _question_hash(sample),
        "video_hash": video_hash,
        "video_name": Path(sample.video).name,
        "answer_hash": _answer_hash(sample) if judged and not sample.options else None,
    }
    return {key: value for key, value in keys.items() if value}


def rebound(samples: Sequence[Sample], replies: Sequence[Prediction]) -> list[Prediction]:
    """Each reply under the id that its question now has. One whose question is gone is an error.

    A video is known by its content where the file is there, and otherwise by its name. Replies
    without `question_hash` go by their id alone.
    """
    if not (bound := [reply for reply in replies if reply.question_hash]):
        return list(replies)
    placed = {reply.id: reply for reply in replies if not reply.question_hash}
    contents = identify(sample.video for sample in samples).ids
    free: defaultdict[tuple[str | None, ...], dict[str, Sample]] = defaultdict(dict)
    for sample in (sample for sample in samples if sample.id not in placed):
        video = contents.get(sample.video, Path(sample.video).name)
        free[_question_hash(sample), video][sample.id] = sample

    moved = []
    for may_move in (False, True):  # Of two like questions, each first keeps its own reply.
        waiting, bound = bound, []
        for reply in waiting:
            alike = free[reply.question_hash, reply.video_hash]
            alike = alike or free[reply.question_hash, reply.video_name]
            if (now := next(iter(alike), "") if may_move else reply.id) in alike:
                placed[now] = _for(alike.pop(now), reply)
                moved += [f"{reply.id} to {now}"] * may_move
            else:
                bound.append(reply)
    if moved:
        logger.warning("Replies followed their questions to new ids: %s.", first_few(moved))
    for reply in bound:
        placed.setdefault(reply.id, Prediction(reply.id, None, error=reply.error or _CHANGED))
    return list(placed.values())


def _for(sample: Sample, reply: Prediction) -> Prediction:
    if reply.answer_hash not in (None, _answer_hash(sample)):
        reply = replace(reply, verdict=None, judge_error=_RELABELLED)
    return replace(reply, id=sample.id)


def _question_hash(sample: Sample) -> str:
    return digest([sample.question, sample.options, *(sample.window_s or ())])[:16]


def _answer_hash(sample: Sample) -> str:
    return digest([sample.question, sample.answer])[:16]
