"""One question about one video."""

import logging
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from numbers import Real
from pathlib import Path
from typing import Any

from reelseek.components.agent.queries import descriptions
from reelseek.components.agent.rollout import run_with_retries
from reelseek.components.archive.searching import Videos, listed, search_archive
from reelseek.components.errors import PolicyError, ReelseekError
from reelseek.components.inference.configuration import resolve
from reelseek.components.inference.event_questions import Asked, episode_by_finding, event_in
from reelseek.components.inference.finding import Progress, find_events
from reelseek.components.inference.loading import LoadedAgent, load_agent
from reelseek.components.inference.transcript import question_of
from reelseek.components.tracks.preparing import with_transcript
from reelseek.components.types import LETTERS, Episode, Question, Sample, ScoredSpan
from reelseek.components.video.library import VideoLibrary
from reelseek.components.video.recording_time import recorded_at, time_of_day
from reelseek.components.video.subtitles import read_subtitles

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Answer:
    answer: str | None
    """None if the model never answered; `stop_reason` says why."""
    stop_reason: str
    searched_s: list[float]
    """Times of the frames that its searches returned."""
    preview_s: list[float]
    """Times of the evenly spaced frames that it was shown first."""
    turns: list[dict[str, Any]]
    """For each turn: `response`, `thought`, `calls` and the `searched_s` that they returned.

    `told` is any text that a tool replied. `stopped` says why an attempt ended there unanswered.
    """
    video: str = ""
    """The file that it answered from."""
    error: str | None = None
    """In a batch, why this question could not be put to the model. `stop_reason` is "error"."""
    events_s: tuple[ScoredSpan, ...] | None = None
    """If `find` answered it, each occurrence's start, end and confidence, best first."""
    recorded_at: str | None = None
    """The date and time of day at 0 s, in ISO 8601, if the recording has a creation time."""


def question_about(
    video: str | Path,
    question: str,
    options: Sequence[str] = (),
    subtitles: str | Path | None = None,
    start_s: float = 0.0,
    end_s: float | None = None,
) -> Sample:
    """Checks what a user gave, short of opening the video. A window without an end ends at inf."""
    if not (isinstance(question, str) and question.strip()):
        raise ReelseekError("The question is empty.")
    if isinstance(options, str) or len(options) not in (0, *range(2, len(LETTERS) + 1)):
        raise ReelseekError(f"Give a list of 2 to {len(LETTERS)} options, or none.")
    times_s = start_s, math.inf if end_s is None else end_s
    if not (all(isinstance(time_s, Real) for time_s in times_s) and 0 <= start_s <= times_s[1]):
        raise ReelseekError(
            f"Give a start and then an end, in seconds from 0, not {start_s!r} and {end_s!r}."
        )
    sample = Sample("question", str(Path(video).absolute()), question, tuple(map(str, options)))
    if subtitles is not None:
        if Path(video).is_dir():
            raise ReelseekError(f"Subtitles belong to one video, and {video} is a folder.")
        read_subtitles(subtitles)
        sample = replace(sample, subtitles=str(Path(subtitles).absolute()))
    return sample if times_s == (0, math.inf) else replace(sample, window_s=times_s)


def agent_for(
    sample: Sample, model: str | None, method: str | None, overrides: Sequence[str] = ()
) -> LoadedAgent:
    """The agent that answers this sample. A bad video or window fails before a model loads."""
    reference, settings = resolve(model, method, overrides, map(str, listed(sample.video)))
    if not Path(sample.video).is_dir():
        VideoLibrary(settings).open(sample.video).within(*sample.window_s or (0, None))
    return load_agent(reference, settings)


def choose_video(
    loaded: LoadedAgent,
    sample: Sample,
    videos: Videos | None = None,
    on_progress: Callable[[Progress], None] | None = None,
) -> Sample:
    """The sample, about the likeliest of `videos` or of those in its folder, if it names one."""
    if videos is None and not Path(sample.video).is_dir():
        return sample
    videos = sample.video if videos is None else videos
    start_s, end_s = sample.window_s or (0, None)
    # The video that matches best need not be one in which the event happens.
    asked = _event_for(loaded, sample.without_target())
    if asked and (
        events := find_events(loaded, videos, asked.event, start_s, end_s, on_progress).events
    ):
        chosen = max(events, key=lambda event: event.confidence).video
        if others := len({event.video for event in events}) - 1:
            logger.warning("It was also seen in other videos (%d). `find` lists them all.", others)
        return replace(sample, video=chosen)
    queries = descriptions(sample.question, sample.options)
    (best,) = search_archive(loaded.library, videos, queries, 1, start_s, end_s).hits
    return replace(sample, video=best.video)


def _event_for(loaded: LoadedAgent, question: Question) -> Asked | None:
    """A method that goes by the question's wording hands questions about events to `find`."""
    return event_in(question) if loaded.agent.preview.opening == "located" else None


def run_one(
    loaded: LoadedAgent, sample: Sample, on_progress: Callable[[Progress], None] = lambda _: None
) -> Episode:
    """`on_progress` follows the scan, if the question is about an event."""
    assert loaded.sampling
    agent, library, policy = loaded.agent, loaded.library, loaded.new_policy()
    shown = 0 if agent.captions else loaded.settings.evaluation.subtitle_characters
    sample = with_transcript(sample, loaded.settings)
    question = question_of(sample, library.open(sample.video).duration_s, shown)
    if asked := _event_for(loaded, question):
        episode = episode_by_finding(loaded, question, asked, on_progress)
    else:
        (episode,) = run_with_retries([question], agent, policy, loaded.sampling, library)
    if episode.error:
        raise PolicyError(episode.error, episode.retryable is not False)
    return episode


def answer_of(episode: Episode, video: str) -> Answer:
    return Answer(
        answer=episode.answer,
        stop_reason=episode.stop_reason,
        searched_s=sorted({frame.time_s for frame in episode.searched}),
        preview_s=[frame.time_s for frame in episode.preview],
        turns=[turn for attempt in (*episode.earlier, episode) for turn in _turns(attempt)],
        video=video,
        events_s=episode.events_s,
        recorded_at=time_of_day(recorded_at(Path(video)), 0),
    )


def _turns(attempt: Episode) -> list[dict[str, Any]]:
    turns: list[dict[str, Any]] = []
    for turn in attempt.turns:
        told = " ".join(filter(None, (seen.error or seen.text for seen in turn.observations)))
        turns.append(
            {
                "response": turn.completion.text,
                "thought": turn.thought,
                "calls": [{"name": c.name, "arguments": dict(c.arguments)} for c in turn.calls],
                "searched_s": [f.time_s for seen in turn.observations for f in seen.frames],
                **({"told": told} if told else {}),
            }
        )
    if attempt.stop_reason != "answered":
        turns[-1]["stopped"] = attempt.violation or attempt.stop_reason
    return turns
