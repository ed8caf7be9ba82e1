"""The template teacher: search traces from known evidence, for when no model can teach.

It plays through the ordinary rollout loop, so its searches really run. Its query comes from the
question and its windows from the frames returned so far. Evidence only tells it when to stop.
Where a question has a walkthrough, a later query may also use what earlier frames showed.
"""

import math
import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import pairwise, takewhile

from reelseek.components.agent.agent import Agent
from reelseek.components.agent.dialects import Dialect
from reelseek.components.data.walkthroughs import Walkthrough
from reelseek.components.policies.scripted import ScriptedPolicy
from reelseek.components.types import (
    Completion,
    Conversation,
    Episode,
    Frame,
    Policy,
    Request,
    Sample,
    Span,
)
from reelseek.components.video.library import VideoLibrary

TEMPLATE = "template"
KEY_TIME_TOLERANCE_S = 1.0
_UNSEARCHABLE = frozenset(
    re.findall(
        r"\w+",
        """what which who whom whose where when why how many much is are was were be been do does
        did has have had can could a an the this that these those it its his her their there of
        as to at in on around colour color kind type video picture image shown appear appears""",
    )
)


def evidence_of(sample: Sample) -> list[Span]:
    around = [(t - KEY_TIME_TOLERANCE_S, t + KEY_TIME_TOLERANCE_S) for t in sample.key_times_s]
    return list(sample.evidence_s) or around


def query_for(question: str) -> str:
    words = re.findall(r"\w[\w'-]*", question)
    return " ".join([word for word in words if word.lower() not in _UNSEARCHABLE] or words)


def next_window(times_s: Sequence[float], duration_s: float) -> Span:
    """The longest stretch with no frame yet, kept a little clear of the misses at its ends."""
    start_s, end_s = max(pairwise(sorted([0.0, *times_s, duration_s])), key=lambda s: s[1] - s[0])
    margin_s = (end_s - start_s) / 20
    first = math.ceil(start_s + margin_s) if start_s else 0
    last = math.floor(end_s - margin_s) if end_s < duration_s else math.ceil(duration_s)
    return (first, last) if first < last else (round(start_s, 1), round(end_s, 1))


def template_teacher(
    samples: Mapping[str, Sample],
    agent: Agent,
    library: VideoLibrary,
    walkthroughs: Sequence[Walkthrough] = (),
) -> Policy:
    tool = next(iter(agent.tools.values()))
    clues = {walkthrough.id: walkthrough.clues for walkthrough in walkthroughs}

    def clue_by_clue(sample: Sample, conversation: Conversation) -> str:
        """It says what it has seen, and searches for the first clue that it has not."""
        searched = [
            [part.time_s for part in message.parts if isinstance(part, Frame)]
            for message in conversation
            if message.role == "tool"
        ]
        shown = [[t for seen in searched[:n] for t in seen] for n in range(len(searched) + 1)]
        found = list(takewhile(lambda clue: clue.is_in(shown[-1]), clues[sample.id]))
        thought = [f"The {clue.query} is {clue.finding}." for clue in found]
        if len(found) == len(clues[sample.id]):
            answer = str(sample.answer_text)
            return agent.dialect.write(" ".join([*thought, f"So {answer}."]), answer)
        if len(searched) >= agent.max_searches:
            return agent.dialect.write("I have not found it.", "I don't know")
        query = clues[sample.id][len(found)].query
        began = next(n for n, times_s in enumerate(shown) if all(c.is_in(times_s) for c in found))
        misses_s = [t for seen in searched[began:] for t in seen]
        duration_s = library.open(sample.video).duration_s
        call = tool.call_for(query, next_window(misses_s, duration_s) if misses_s else None)
        return agent.dialect.write(" ".join([*thought, f"I need the {query}."]), call)

    def script(request: Request) -> str:
        sample = samples[request.question_id]
        if sample.id in clues:
            return clue_by_clue(sample, request.conversation)
        query = query_for(sample.question)
        observations = [message for message in request.conversation if message.role == "tool"]
        times_s = [p.time_s for seen in observations for p in seen.parts if isinstance(p, Frame)]
        if not observations:
            return agent.dialect.write("I will search.", tool.call_for(query, None))
        if all(any(start <= t <= end for t in times_s) for start, end in evidence_of(sample)):
            answer = str(sample.answer_text)
            return agent.dialect.write(f"I see {query}: {answer}.", answer)
        if len(observations) >= agent.max_searches:
            return agent.dialect.write("I have not found it.", "I don't know")
        window_s = next_window(times_s, library.open(sample.video).duration_s)
        return agent.dialect.write("I must look elsewhere.", tool.call_for(query, window_s))

    return ScriptedPolicy(TEMPLATE, script)


def tidied(trace: Episode, dialect: Dialect) -> Episode:
    """Writes each turn out afresh, so that a student learns the format from a loose teacher."""
    turns = []
    for turn in trace.turns:
        action = turn.calls[0] if turn.calls else turn.answer
        if action is not None:
            completion = Completion(dialect.write(turn.thought, action))
            turn = replace(turn, completion=completion, well_formed=True)
        turns.append(turn)
    return replace(trace, turns=tuple(turns))
