"""Whether an episode's final thought supports the answer that it gave."""

import re
from collections import defaultdict
from collections.abc import Iterable, Sequence

from reelseek.components.rewards import matcher
from reelseek.components.types import Episode, Sample

CONSISTENCY_RULE = "names-answer-v1"
_TIME = re.compile(r"(?<![\d.:])\d[\d.:]*(?: ?(?:-|to|and) ?[\d.:]+)? ?(?:s|secs?|seconds?)\b")


def consistent(runs: Sequence[tuple[Sample, Episode]]) -> list[bool]:
    """For each episode, the judge's verdict, or else the rule's.

    The rule asks that the final thought name the chosen answer and no rival. An open-ended question
    lists no rivals, so they are the answers of the questions that open with the same two words,
    such as "what colour".
    """
    answers: defaultdict[str, set[tuple[str, ...]]] = defaultdict(set)
    for sample, _ in runs:
        if sample.answer and not sample.options:
            answers[_kind(sample)].add(tuple(matcher.key_words(sample.answer)))
    return [_supports(sample, episode, answers[_kind(sample)]) for sample, episode in runs]


def _kind(sample: Sample) -> str:
    return " ".join(matcher.words(sample.question)[:2])


def _supports(sample: Sample, episode: Episode, answers: Iterable[tuple[str, ...]]) -> bool:
    if "consistent" in episode.verdicts:
        return episode.verdicts["consistent"]
    answer = matcher.extract(sample, episode.answer or "")
    if answer is None:
        return False
    thought = episode.turns[-1].thought
    # "At 2 s" does not name the answer 2, unless the answer is itself a time.
    if not _TIME.search(" ".join((episode.answer or "", *sample.options))):
        thought = _TIME.sub(" ", thought)
    if sample.options:
        return matcher.named_options(sample, thought) == {answer}
    chosen = tuple(matcher.substance(sample.question, answer))
    said, excused = set(matcher.words(thought)), {*matcher.words(sample.question), *chosen}
    rivals = sorted(r for r in answers if said.issuperset(r) and not excused.issuperset(r))
    rivals += [(word,) for word in sorted(matcher.offered(sample.question).difference(chosen))]
    return matcher.named([chosen, *rivals], thought) == {0}
