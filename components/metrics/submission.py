"""The files that Video-MME's and LongVideoBench's leaderboards take."""

import logging
from collections.abc import Mapping, Sequence
from typing import Any

from reelseek.components.errors import first_few
from reelseek.components.metrics.predictions import Prediction
from reelseek.components.rewards.matcher import extract
from reelseek.components.types import LETTERS, Sample

logger = logging.getLogger(__name__)


def _videomme(samples: Sequence[Sample], letters: Mapping[str, str]) -> list[dict[str, Any]]:
    videos: dict[str, dict[str, Any]] = {}
    for sample in samples:
        number = sample.id.partition("-")[0]
        tags = {tag: sample.tags.get(tag) for tag in ("duration", "domain", "sub_category")}
        video = videos.setdefault(number, {"video_id": number, **tags, "questions": []})
        video["questions"].append(
            {
                "question_id": sample.id,
                "task_type": sample.tags.get("task_type"),
                "question": sample.question,
                "options": list(map("{}. {}".format, LETTERS, sample.options)),
                "answer": sample.answer,
                "response": letters[sample.id],
            }
        )
    return list(videos.values())


_LAYOUTS = {"videomme": _videomme, "longvideobench": lambda samples, letters: letters}


def takes_submissions(samples: Sequence[Sample]) -> bool:
    benchmarks = {sample.benchmark for sample in samples}
    return len(benchmarks) == 1 and benchmarks <= _LAYOUTS.keys()


def submission(samples: Sequence[Sample], replies: Sequence[Prediction]) -> Any:
    """A leaderboard's file, or None unless all the samples are of one benchmark that has one.

    It holds matched letters, because the official scorers misread whole replies.
    """
    if not takes_submissions(samples):
        return None
    responses = {reply.id: reply.response for reply in replies}
    letters = {s.id: extract(s, responses.get(s.id) or "") or "" for s in samples}
    if blank := [key for key, letter in letters.items() if not letter]:
        logger.warning(
            "%d of the submission's %d answers are blank, for want of a reply that names an "
            "option: %s.",
            *(len(blank), len(letters), first_few(blank)),
        )
    return _LAYOUTS[str(samples[0].benchmark)](samples, letters)
