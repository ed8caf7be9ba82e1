"""The one answer matcher, shared by rewards, filters and scores.

RL optimises against these rules, so they are built around one invariant: a reply cannot be right
for two rival answers to the same question. docs/reference/metrics.md lists them.
"""

from reelseek.components.rewards import statements
from reelseek.components.rewards.choices import chosen_option
from reelseek.components.rewards.events import all_matched
from reelseek.components.rewards.open_answers import says_reference, stated_answer
from reelseek.components.rewards.spans import read_spans
from reelseek.components.types import Sample, write_spans

SCORER = "rules-v3"
"""Results carry this name. Change it with any rule that can change a verdict."""


def extract(sample: Sample, reply: str) -> str | None:
    """An option's letter, an event's spans or an open answer's normalised text; else None."""
    if sample.events_s is not None:
        spans = read_spans(reply, sample.question)
        return None if spans is None else write_spans(sorted(spans))
    text = statements.visible(reply)
    return chosen_option(sample, text) if sample.options else stated_answer(sample, text)


def is_correct(sample: Sample, reply: str) -> bool:
    """Whether the reply gives the sample's answer. Nothing is right for an unlabelled sample."""
    if sample.events_s is not None:
        return all_matched(read_spans(reply, sample.question), sample.events_s)
    answer = extract(sample, reply)
    if answer is None or sample.answer is None:
        return False
    if sample.options:
        return answer == sample.answer
    return says_reference(sample.answer, sample.question, statements.visible(reply))
