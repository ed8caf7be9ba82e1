"""Reward terms: functions of a sample and a finished episode. A reward is their weighted sum."""

import re
from collections.abc import Callable
from typing import TYPE_CHECKING

from reelseek.components.agent.tools import CHOOSE_FRAMES
from reelseek.components.rewards.events import span_reward
from reelseek.components.rewards.matcher import is_correct
from reelseek.components.rewards.spans import read_spans
from reelseek.components.types import Episode, Sample, Span

if TYPE_CHECKING:
    from reelseek.components.rewards.specs.evidence import Detector

Reward = Callable[[Sample, Episode], float]
LONG_ANSWER = 1000
"""LongVT pays nothing for an answer of this many characters, which could list every guess."""
NAMED_TIME = re.compile(r"\d:\d")


def format_reward(sample: Sample, episode: Episode) -> float:
    """1 if the episode answered and every turn was exactly a thought and one action."""
    return float(episode.answer is not None and all(turn.well_formed for turn in episode.turns))


def accuracy(sample: Sample, episode: Episode) -> float:
    """An episode that fails a check ends unanswered, so this is also FrameThinker's CCV * Acc."""
    by_rule = episode.answer is not None and is_correct(sample, episode.answer)
    return float(episode.verdicts.get("answer", by_rule))


def ungated_completeness(sample: Sample, episode: Episode) -> float:
    """1 if the searched frames alone led to the right answer. Without a search it is 0."""
    if not episode.searched or episode.reanswer is None:
        return 0.0
    return float(episode.verdicts.get("reanswer", is_correct(sample, episode.reanswer)))


def completeness(sample: Sample, episode: Episode) -> float:
    """TimeSearch-R's C = 1[Acc(A) > 0.5] * Acc(A_c), where A_c is the re-answer."""
    return ungated_completeness(sample, episode) if accuracy(sample, episode) > 0.5 else 0.0


def choice_bonus(sample: Sample, episode: Episode) -> float:
    """1 for a right answer after choosing frames, however often."""
    ran = (pair for t in episode.turns for pair in zip(t.calls, t.observations, strict=False))
    chose = any(call.name == CHOOSE_FRAMES.name and seen.frames for call, seen in ran)
    return accuracy(sample, episode) * chose


def lookup_bonus(sample: Sample, episode: Episode) -> float:
    """1 for a right answer after looking up a later frame, if the question names a time."""
    looked_up = any(seen.frame_number for seen in episode.observations)
    return accuracy(sample, episode) * bool(looked_up and NAMED_TIME.search(sample.question))


def capped_format(sample: Sample, episode: Episode) -> float:
    return format_reward(sample, episode) * (len(episode.answer or "") < LONG_ANSWER)


def graded_accuracy(sample: Sample, episode: Episode) -> float:
    """1, or 0.5 for what a judge finds partly right."""
    grade = accuracy(sample, episode) or 0.5 * episode.verdicts.get("partly", False)
    return grade * (len(episode.answer or "") < LONG_ANSWER)


def _overlaps(sample: Sample, episode: Episode) -> list[tuple[float, Span, Span]]:
    """The seconds that the last window with frames shares with each span of the evidence."""
    windows = [seen.window_s for seen in episode.observations if seen.window_s and seen.frames]
    return [
        (shared_s, window, true)
        for window in windows[-1:]
        for true in sample.evidence_s
        if (shared_s := min(window[1], true[1]) - max(window[0], true[0])) > 0
    ]


def iou(sample: Sample, episode: Episode) -> float:
    """The IoU of the last successful window with the span of evidence that suits it best."""
    overlaps = _overlaps(sample, episode)
    return max((s / (max(a[1], b[1]) - min(a[0], b[0])) for s, a, b in overlaps), default=0.0)


def recall(sample: Sample, episode: Episode) -> float:
    overlaps = _overlaps(sample, episode)
    return max((shared_s / (true[1] - true[0]) for shared_s, _, true in overlaps), default=0.0)


def events(sample: Sample, episode: Episode) -> float:
    """`span_reward` for the answer to an event question. Other questions earn 0."""
    if sample.events_s is None:
        return 0.0
    stated = read_spans(episode.answer or "", sample.question)
    return span_reward(stated, sample.events_s, sample.window_s or (0.0, episode.duration_s))


def tool_bonus(sample: Sample, episode: Episode) -> float:
    return float(bool(episode.searched) and graded_accuracy(sample, episode) >= 0.5)


def evidence(detector: "Detector", sample: Sample, episode: Episode) -> float:
    """VSeek's V. Without a specification it is the accuracy, so that the whole reward is too."""
    if episode.answer is None or not sample.specification:
        return accuracy(sample, episode)
    return detector.coverage(sample, episode)


def formula(detector: "Detector", sample: Sample, episode: Episode) -> float:
    """1 if the specification's whole formula holds on what was retrieved, order included."""
    if episode.answer is None or not sample.specification:
        return accuracy(sample, episode)
    return float(detector.satisfied(sample, episode))


REWARDS: dict[str, Reward] = {
    "format": format_reward,
    "accuracy": accuracy,
    "completeness": completeness,
    "ungated_completeness": ungated_completeness,
    "choice_bonus": choice_bonus,
    "lookup_bonus": lookup_bonus,
    "capped_format": capped_format,
    "graded_accuracy": graded_accuracy,
    "iou": iou,
    "recall": recall,
    "tool_bonus": tool_bonus,
    "events": events,
}
SPECIFIED = {"evidence": evidence, "formula": formula}
"""These also need the sample's specification, and a detector of its propositions."""
REANSWERED = {"completeness", "ungated_completeness"}
GRADED = {"graded_accuracy", "tool_bonus"}
WINDOWED = {"iou", "recall"}
