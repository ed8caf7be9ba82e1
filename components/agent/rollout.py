"""The one episode loop. Filtering, RL, evaluation and `ask` all run it."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cache, partial

from reelseek.components.agent.agent import Agent
from reelseek.components.agent.captions import captioned
from reelseek.components.agent.checks import violation
from reelseek.components.agent.dialects import Plain
from reelseek.components.errors import ContextFull, PolicyError, VideoError
from reelseek.components.types import (
    Completion,
    Episode,
    Observation,
    Policy,
    Question,
    Request,
    Span,
    ToolCall,
)
from reelseek.components.video.library import EmptyWindow, Video, VideoLibrary

RETRY_TEMPERATURE = 0.6


def run_episodes(
    questions: Sequence[Question], agent: Agent, policy: Policy, library: VideoLibrary
) -> list[Episode]:
    """Answers each question. Episodes advance together, one batched turn at a time.

    That suits a local model. Against a server, callers give each question a thread and a call.

    A turn ends its episode if it answers, holds no usable action, fails the agent's checks, or
    calls a tool after `max_searches` calls. A broken video or policy ends it as an "error".
    """
    # The rollouts of a group open the same video, and often make the same calls.
    opened, seen = cache(partial(_open, library)), dict[tuple[Video, str], Observation]()

    def open_video(question: Question) -> Video:
        return opened(_source(question, agent), question.window_s)

    def execute(question: Question, call: ToolCall) -> Observation:
        if (key := (open_video(question), repr(call))) not in seen:
            seen[key] = _execute(call, agent, key[0])
        return seen[key]

    episodes = [_start(question, agent, policy, open_video) for question in questions]
    # An episode keeps "turn_limit" as its stop reason until something else ends it.
    for _ in range(agent.max_searches + 1):
        active = [i for i, episode in enumerate(episodes) if episode.stop_reason == "turn_limit"]
        if not active:
            break
        requests = [_request(questions[i], episodes[i], agent) for i in active]
        for i, reply in zip(active, policy.reply(requests, agent.max_turn_tokens), strict=True):
            if isinstance(reply, ContextFull) and episodes[i].turns:
                episodes[i] = _out_of_room(episodes[i])
                continue
            try:
                if isinstance(reply, PolicyError):
                    raise reply
                run = partial(execute, questions[i])
                episodes[i] = _advance(questions[i], episodes[i], reply, agent, run)
            except (PolicyError, VideoError) as error:
                episodes[i] = episodes[i].failed(error)
    return episodes


def run_with_retries(
    questions: Sequence[Question],
    agent: Agent,
    policy: Policy,
    sampling: Callable[[int], Policy],
    library: VideoLibrary,
) -> list[Episode]:
    """As `run_episodes`, but an unanswered question gets further attempts, then the fallback.

    `sampling` gives the policy for an attempt's number, as a greedy one would only repeat itself.
    """
    episodes = run_episodes(questions, agent, policy, library)
    for number, retry in enumerate([agent] * (agent.attempts - 1) + [agent.fallback()], start=1):
        left = [i for i, e in enumerate(episodes) if e.stop_reason not in ("answered", "error")]
        if not (retry and left):
            break
        asked, by = [questions[i] for i in left], sampling(number) if retry is agent else policy
        for i, episode in zip(left, run_episodes(asked, retry, by, library), strict=True):
            episodes[i] = replace(episode, earlier=_as_earlier(episodes[i]))
    if agent.answers_from_frames:
        reanswered = add_reanswers(questions, episodes, agent, policy, held_to_options=True)
        return list(map(_ending_in_reanswer, reanswered))
    return episodes


def _as_earlier(episode: Episode) -> tuple[Episode, ...]:
    return (*episode.earlier, replace(episode, earlier=(), preview=(), retrieved=()))


def _ending_in_reanswer(episode: Episode) -> Episode:
    """The episode with its re-answer as a last attempt, which gives the answer."""
    if episode.reanswer is None:
        return episode
    turns, earlier = (Plain().parse(Completion(episode.reanswer)),), _as_earlier(episode)
    return replace(episode, stop_reason="answered", violation=None, turns=turns, earlier=earlier)


def open_for(question: Question, agent: Agent, library: VideoLibrary) -> Video:
    """The video as this agent's tools get it."""
    return _open(library, _source(question, agent), question.window_s)


def _open(
    library: VideoLibrary, source: tuple[str, str | None, float], window_s: Span | None
) -> Video:
    video = library.open(*source)
    return video.within(*window_s) if window_s else video


def with_opening(episode: Episode, question: Question, video: Video, agent: Agent) -> Episode:
    """The episode with the frames that the agent is shown before its first turn."""
    preview = agent.preview_for(video.duration_s)
    frames = captioned(preview.frames(video, question), video.cues)
    if preview.opening == "uniform":
        return replace(episode, preview=frames)
    return replace(episode, retrieved=frames)


def add_reanswers(
    questions: Sequence[Question],
    episodes: Sequence[Episode],
    agent: Agent,
    policy: Policy,
    held_to_options: bool = False,
) -> list[Episode]:
    """Completeness self-verification: the policy answers again from the searched frames alone."""
    if not agent.tools:  # It has answered from them alone already.
        return [replace(e, reanswer=e.answer) if e.searched else e for e in episodes]
    results = list(episodes)
    asked = [i for i, e in enumerate(episodes) if e.searched and not e.error and e.reanswer is None]
    requests = [
        Request(
            questions[i].id,
            agent.reanswer_conversation(questions[i], episodes[i]),
            choices=questions[i].options if held_to_options else (),
        )
        for i in asked
    ]
    for i, reply in zip(asked, policy.reply(requests, agent.max_turn_tokens), strict=True):
        if isinstance(reply, PolicyError):
            results[i] = episodes[i].failed(reply)
        else:
            results[i] = replace(episodes[i], reanswer=reply.text)
    return results


def _source(question: Question, agent: Agent) -> tuple[str, str | None, float]:
    subtitles = question.subtitle_file if agent.captions else None
    return question.video, subtitles, question.subtitle_offset_s


def _start(
    question: Question, agent: Agent, policy: Policy, open_video: Callable[[Question], Video]
) -> Episode:
    try:
        video = open_video(question)
        episode = Episode(
            question.id,
            "turn_limit",
            video.duration_s,
            policy=policy.name,
            subtitle_lines=len(question.subtitles.splitlines()) or len(video.cues),
            frame_count=video.frame_count,
        )
        return with_opening(episode, question, video, agent)
    except (VideoError, EmptyWindow) as error:
        return Episode(question.id, "error", error=str(error), policy=policy.name)


def _request(question: Question, episode: Episode, agent: Agent) -> Request:
    conversation = agent.conversation(question, episode)
    return Request(question.id, conversation, episode, agent.choices(question))


def _advance(
    question: Question,
    episode: Episode,
    completion: Completion,
    agent: Agent,
    run: Callable[[ToolCall], Observation],
) -> Episode:
    turn = agent.parse(completion, question)
    stop_reason = episode.stop_reason
    if turn.answer is not None:
        stop_reason = "answered"
    elif not turn.calls:
        stop_reason = "token_limit" if completion.truncated else "no_action"
    else:
        allowed = turn.calls[: agent.max_searches - episode.search_turns]
        turn = replace(turn, observations=tuple(map(run, allowed)))
    turns = (*episode.turns, turn)
    acted = turn.observations or turn.answer is not None
    if agent.checks and acted and (failed := violation(turns, episode.frame_count, agent.checks)):
        unseen = (*episode.turns, replace(turn, observations=()))
        return replace(episode, stop_reason="violation", violation=failed, turns=unseen)
    return replace(episode, stop_reason=stop_reason, turns=turns)


def _out_of_room(episode: Episode) -> Episode:
    """Ends an episode that outgrew the context, without the observations that did not fit."""
    last = replace(episode.turns[-1], observations=())
    return replace(episode, stop_reason="token_limit", turns=(*episode.turns[:-1], last))


def _execute(call: ToolCall, agent: Agent, video: Video) -> Observation:
    if call.name not in agent.tools:
        return Observation(error=f"There is no such tool. Use {' or '.join(agent.tools)}.")
    tool = agent.tools[call.name]
    try:
        seen = tool.run(call.arguments, video, agent.frames_for(video.duration_s))
    except EmptyWindow as error:
        return Observation(error=str(error))
    if not (frames := tuple(filter(video.in_window, seen.frames))) and seen.frames:
        return Observation(error="Look only between {:g} and {:g} s.".format(*video.window_s))
    return replace(seen, frames=captioned(frames, video.cues))
