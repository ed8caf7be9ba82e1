"""Whether an episode's final thought supports the answer that it gave."""

import re
from collections import defaultdict
from collections.abc import Iterable, Sequence

from reelseek.components.rewards import matcher, wording
from reelseek.components.rewards.choices import named_options
from reelseek.components.rewards.spans import read_spans
from reelseek.components.rewards.times import find_times
from reelseek.components.types import Episode, Sample

CONSISTENCY_RULE = "names-answer-v2"
_TIME = re.compile(r"(?<![\d.:])\d[\d.:]*(?: ?(?:-|to|and) ?[\d.:]+)? ?(?:s|secs?|seconds?)\b")


def consistent(runs: Sequence[tuple[Sample, Episode]]) -> list[bool]:
    """For each episode, the judge's verdict, or else the rule's.

    The rule asks that the final thought name the chosen answer and no rival. An open-ended question
    lists no rivals, so they are the answers of the questions that open with the same two words,
    such as "what colour". Words such as "is" and "the" are not counted.
    """
    answers: defaultdict[str, set[tuple[str, ...]]] = defaultdict(set)
    for sample, _ in runs:
        if sample.answer and not sample.options:
            answers[_kind(sample)].add(tuple(wording.key_words(sample.answer)))
    return [_supports(sample, episode, answers[_kind(sample)]) for sample, episode in runs]


def _kind(sample: Sample) -> str:
    sentences = re.split(r"(?<=[.?!])\s", sample.question)
    asking = next((each for each in sentences if each.endswith("?")), sentences[0])
    return " ".join([word for word in wording.words(asking) if word not in wording.GRAMMAR][:2])


def _supports(sample: Sample, episode: Episode, answers: Iterable[tuple[str, ...]]) -> bool:
    if "consistent" in episode.verdicts:
        return episode.verdicts["consistent"]
    answer = matcher.extract(sample, episode.answer or "")
    if answer is None:
        return False
    thought = episode.turns[-1].thought
    if sample.events_s is not None:
        return _supports_spans(sample.question, thought, answer)
    # "At 2 s" does not name the answer 2, unless the answer is itself a time.
    if not _TIME.search(" ".join((episode.answer or "", *sample.options))):
        thought = _TIME.sub(" ", thought)
    if sample.options:
        return named_options(sample, thought) == {answer}
    chosen = tuple(wording.substance(sample.question, answer))
    said, excused = set(wording.words(thought)), {*wording.words(sample.question), *chosen}
    rivals = sorted(r for r in answers if said.issuperset(r) and not excused.issuperset(r))
    rivals += [(word,) for word in sorted(wording.offered(sample.question).difference(chosen))]
    return wording.named([chosen, *rivals], thought) == {0}


def _supports_spans(event: str, thought: str, answer: str) -> bool:
    """Whether the thought names a time in each stated span or, if there is none, denies it."""
    if not (spans := read_spans(answer, event)):
        return read_spans(thought, event) == ()
    named_s = [time.seconds for time in find_times(thought)]
    return all(any(start <= time_s <= end for time_s in named_s) for start, end in spans)
