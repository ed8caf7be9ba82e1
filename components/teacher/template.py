"""The template teacher: search traces from known evidence, for when no model can teach.

It plays through the ordinary rollout loop, so its searches really run, and it answers only once
they have shown the evidence, unless a generated task has it guess. strategies.py chooses its calls.
"""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from itertools import accumulate, takewhile

from reelseek.components.agent.agent import Agent
from reelseek.components.agent.dialects import Dialect
from reelseek.components.agent.queries import keywords
from reelseek.components.agent.rollout import open_for
from reelseek.components.agent.tools import SEEK
from reelseek.components.data.balance import is_negative
from reelseek.components.errors import ReelseekError
from reelseek.components.policies.scripted import ScriptedPolicy
from reelseek.components.synthetic.solutions import Solution, SolutionStep
from reelseek.components.teacher.occurrences import occurrence_turn
from reelseek.components.teacher.steps import steps_for
from reelseek.components.teacher.strategies import (
    STRATEGIES,
    TRUSTS_PREVIEW,
    SearchState,
    lacks_overview,
    starts_wide,
)
from reelseek.components.types import Completion, Episode, Frame, Policy, Request, Sample, Span
from reelseek.components.video.library import VideoLibrary

TEMPLATE = "template"
KEY_TIME_TOLERANCE_S = 1.0


def evidence_of(sample: Sample) -> list[Span]:
    around = [(t - KEY_TIME_TOLERANCE_S, t + KEY_TIME_TOLERANCE_S) for t in sample.key_times_s]
    return list(sample.evidence_s) or around


def can_teach(sample: Sample) -> bool:
    """Whether the sample says where to look, or that there is nothing to find."""
    return bool(evidence_of(sample) or sample.events_s) or is_negative(sample)


def teaching_tool(agent: Agent) -> str:
    """The first of the agent's tools that the template teacher can use."""
    if known := [name for name in agent.tools if name in STRATEGIES]:
        return known[0]
    raise ReelseekError(
        f"The template teacher cannot use {' or '.join(agent.tools)}. Add one of "
        f"{', '.join(STRATEGIES)} to the method's tools, or set filter.teacher to a model."
    )


def template_teacher(
    samples: Mapping[str, Sample],
    agent: Agent,
    library: VideoLibrary,
    solutions: Sequence[Solution] = (),
    seed: int = 0,
) -> Policy:
    tool = teaching_tool(agent)
    given = {solution.id: solution.clues for solution in solutions}
    guesses = {solution.id: solution.guess for solution in solutions if solution.guess}

    def script(request: Request) -> str:
        """It says what it has seen, and searches for the first clue that it has not."""
        sample, episode = samples[request.question_id], request.episode
        assert episode
        video = open_for(sample.without_target(), agent, library)
        if sample.id not in given and (sample.events_s or is_negative(sample)):
            return agent.dialect.write(*occurrence_turn(sample, episode, agent, video, tool))
        answer, query = str(sample.answer_text), keywords(sample.question)
        if sample.id in guesses:
            return agent.dialect.write(guesses[sample.id], answer)
        uses_gold_span = sample.id not in given
        worded = steps_for(sample) if uses_gold_span and tool == SEEK.name else ()
        clues = (
            given.get(sample.id)
            or worded
            or [SolutionStep(query, answer, s) for s in evidence_of(sample)]
        )
        batches = [seen.frames for seen in episode.observations]
        found = _found(clues, batches, episode.preview if tool in TRUSTS_PREVIEW else ())
        wide = starts_wide(tool, agent, episode, seed)
        if wide and len(batches) == 1:  # What a wide crop shows is still to be looked at closely.
            found = [0] * len(found)
        known = [f"The {clue.query} is {clue.finding}." for clue in clues[: found[-1]]]
        if found[-1] == len(clues):
            seen = f"I see {answer}." if worded else f"I see {query}: {answer}."
            thought = seen if uses_gold_span else f"{' '.join(known)} So {answer}."
            return agent.dialect.write(thought, answer)
        clue, began = clues[found[-1]], found.index(found[-1])
        tried = batches if uses_gold_span and not worded else batches[began:]
        misses = [frame for frames in tried for frame in frames]
        shows = (f for f in episode.searched if found[-1] and clues[found[-1] - 1].is_in([f]))
        state = SearchState(
            sample.question,
            clue,
            uses_gold_span,
            misses,
            episode,
            agent,
            video,
            next(shows, None),
            wide,
        )
        if len(batches) >= agent.max_searches or not (move := STRATEGIES[tool](state)):
            return agent.dialect.write("I have not found it.", "I don't know")
        if uses_gold_span:
            said = ["" if move[0] else "I must look elsewhere." if misses else "I will search."]
        elif lacks_overview(state):
            said = ["I need an overview."]
        else:
            said = [*known, clue.premise, f"I need the {clue.query}."]
        return agent.dialect.write(" ".join(filter(None, [*said, move[0]])), move[1])

    return ScriptedPolicy(TEMPLATE, script)


def _found(
    clues: Sequence[SolutionStep], batches: Sequence[Sequence[Frame]], preview: Sequence[Frame]
) -> list[int]:
    """How many clues, in order, had been seen before the first call and after each."""
    shown = accumulate(batches, lambda old, new: [*old, *new], initial=preview)
    return [len(list(takewhile(partial(SolutionStep.is_in, frames=seen), clues))) for seen in shown]


def normalize_trace(trace: Episode, dialect: Dialect) -> Episode:
    """Writes each turn out afresh, so that a student learns the format from a loose teacher."""
    turns = []
    for turn in trace.turns:
        action = turn.calls[0] if turn.calls else turn.answer
        if action is not None:
            completion = Completion(dialect.write(turn.thought, action))
            turn = replace(turn, completion=completion, well_formed=True)
        turns.append(turn)
    return replace(trace, turns=tuple(turns))
