"""The searches that a question's wording calls for, where one search for its keywords would not do.

Queries come from the question and its options. The evidence only says when a step has succeeded.
"""

import re

from reelseek.components.agent.queries import any_of, keywords, named_time_s
from reelseek.components.synthetic.solutions import SolutionStep
from reelseek.components.types import Sample

_ORDER = re.compile(r"(?P<asked>.+?)\b(?P<side>after|before)\b(?P<named>.*\w.*)", re.IGNORECASE)
_OF_THE_OPTIONS = re.compile(r"\bof (?:these|the following)\b", re.IGNORECASE)


def steps_for(sample: Sample) -> tuple[SolutionStep, ...]:
    """The searches that solve a question about an order, a time or its options. Else none."""
    spans, options, answer = sorted(sample.evidence_s), sample.options, str(sample.answer_text)
    if len(spans) == 2 and (order := _ORDER.fullmatch(sample.question)):
        after, named = order["side"].lower() == "after", keywords(order["named"])
        named_s, asked_s = spans if after else reversed(spans)
        asked = any_of(options) if options else keywords(order["asked"])
        return (
            SolutionStep(named, named, named_s),
            SolutionStep(asked, answer, asked_s, beside="after" if after else "before"),
        )
    if len(spans) == 1 and options and named_time_s(sample.question) is not None:
        return (SolutionStep(any_of(options), answer, spans[0]),)
    if len(spans) == 1 and options and _OF_THE_OPTIONS.search(sample.question):
        return (SolutionStep(any_of(options, sample.question), answer, spans[0]),)
    return ()
