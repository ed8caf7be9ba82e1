"""Every occurrence of an event in some videos: search proposes, and a model verifies."""

import logging
import math
from bisect import bisect_left, bisect_right
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from itertools import pairwise
from pathlib import Path

import numpy as np

from reelseek.components.archive.searching import Videos, listed, refuse_if_all_skipped, skip
from reelseek.components.config.workspace import current_settings
from reelseek.components.errors import PolicyError, ReelseekError, VideoError
from reelseek.components.inference.configuration import UNTRAINED_METHOD, resolve, untrained_model
from reelseek.components.inference.event_scan import EventScan
from reelseek.components.inference.loading import LoadedAgent, load_agent
from reelseek.components.inference.stretches import VideoStretch
from reelseek.components.inference.verification import Verifier
from reelseek.components.runtime.progress import progress
from reelseek.components.types import Frame, Span
from reelseek.components.video.library import EmptyWindow, Video, VideoLibrary
from reelseek.components.video.recording_time import recorded_at, time_of_day

logger = logging.getLogger(__name__)
STRETCH_S = 3600.0
"""A longer video is scanned in parts, so that memory stays flat and time grows in step."""
MAX_EVENT_CHARACTERS = 1000
_LEAST_PATIENCE = 3
_OVER_BUDGET = "find.max_checks was reached."


@dataclass(frozen=True)
class Occurrence:
    video: str
    start_s: float
    end_s: float
    confidence: float
    """From the model's probability of yes for the frame at `best_s`; 1 if it gives none."""
    best_s: float
    time_of_day: str | None = None
    """Of `start_s`, if the recording has a creation time."""


@dataclass(frozen=True)
class Unverified:
    """A candidate that the model did not judge. It may or may not be an occurrence."""

    video: str
    start_s: float
    end_s: float
    reason: str


@dataclass(frozen=True)
class FindResult:
    found: bool
    events: list[Occurrence]
    """In time order, one video after another."""
    duration_s: float
    """The length of the videos that could be read."""
    scanned_s: float
    """The time in the window asked for, less what `find.max_checks` or a failure left undone."""
    checked_frames: int
    unverified: list[Unverified]
    skipped: list[dict[str, str]]
    """The `video` and the `reason` of each file that could not be read."""


@dataclass(frozen=True)
class Progress:
    video: str
    videos_done: int
    videos: int
    checked: list[tuple[float, float]]
    """The time and the probability of yes of each frame that was checked since the last report."""


@dataclass
class VideoScan:
    """What was learned about one video."""

    name: str
    events: list[Occurrence] = field(default_factory=list)
    checked: dict[Frame, float] = field(default_factory=dict)
    unverified: list[Unverified] = field(default_factory=list)
    failures: list[PolicyError] = field(default_factory=list)
    scanned_s: float = 0.0
    cuts_s: list[float] = field(default_factory=list)
    """Those of the stretches in which something was found."""


def load_finder(model: str | None, overrides: Sequence[str] = ()) -> LoadedAgent:
    """The default is never the workspace's model, which was trained to search and not to verify."""
    model = model or untrained_model(current_settings(overrides))
    logger.info("Checking frames with %s.", model)
    return load_agent(*resolve(model, UNTRAINED_METHOD, overrides, None))


def finder_for(
    videos: Videos,
    event: str,
    start_s: float,
    end_s: float | None,
    model: str | None,
    overrides: Sequence[str] = (),
) -> LoadedAgent:
    """The same, except that a bad event, video or window fails before a model loads."""
    described(event)
    if listed(videos) and _is_one_file(videos):
        VideoLibrary(current_settings(overrides)).open(str(videos)).within(start_s, end_s)
    return load_finder(model, overrides)


def _is_one_file(videos: Videos) -> bool:
    return isinstance(videos, str | Path) and not Path(videos).is_dir()


def described(event: str) -> str:
    """The event as it is searched for and put to the model."""
    text = " ".join(event.split()).rstrip(".?! ") if isinstance(event, str) else ""
    if not 0 < len(text) <= MAX_EVENT_CHARACTERS:
        raise ReelseekError(
            f"Describe the event in 1 to {MAX_EVENT_CHARACTERS} characters, as in 'a person falls'."
        )
    return text


def find_events(
    loaded: LoadedAgent,
    videos: Videos,
    event: str,
    start_s: float = 0.0,
    end_s: float | None = None,
    on_progress: Callable[[Progress], None] | None = None,
) -> FindResult:
    """One file that cannot be read is an error. Among several, or in a folder, it is skipped."""
    event, paths = described(event), listed(videos)
    alone = _is_one_file(videos)
    events, unverified, skipped = list[Occurrence](), list[Unverified](), []
    duration_s, scanned_s, checked, in_window = 0.0, 0.0, 0, False
    with progress("Finding", len(paths), "videos") as bar:
        for done, path in enumerate(paths):

            def report(new: list[tuple[float, float]], done: int = done, path: Path = path) -> None:
                if on_progress:
                    on_progress(Progress(str(path), done, len(paths), new))

            try:
                video = loaded.library.open(path)
                duration_s += video.duration_s
                scan = scan_video(loaded, video.within(start_s, end_s), event, str(path), report)
            except (VideoError, EmptyWindow) as error:
                if alone:
                    raise
                skipped += [skip(path, error)] if isinstance(error, VideoError) else []
            else:
                events += scan.events
                unverified += scan.unverified
                scanned_s, checked = scanned_s + scan.scanned_s, checked + len(scan.checked)
                in_window = True
            bar.update(not alone)
    refuse_if_all_skipped(paths, skipped)
    if not in_window:
        raise EmptyWindow(f"No video has frames between {start_s:g} s and the end that was given.")
    if unverified and not checked:
        raise ReelseekError(f"No frame could be checked. {unverified[0].reason}")
    lengths_s = round(duration_s, 3), round(scanned_s, 3)
    return FindResult(bool(events), events, *lengths_s, checked, unverified, skipped)


def scan_video(
    loaded: LoadedAgent,
    video: Video,
    event: str,
    name: str,
    report: Callable[[list[tuple[float, float]]], None] = lambda checked: None,
) -> VideoScan:
    """Scans `video.window_s`. Verdicts are saved, so a second scan resumes where one stopped."""
    result, verifier = VideoScan(name), Verifier(loaded, video, event)
    start_s, end_s = video.window_s
    parts = max(1, round((end_s - start_s) / STRETCH_S))
    for window_s in pairwise(np.linspace(start_s, end_s, parts + 1).tolist()):
        _scan_stretch(loaded, VideoStretch(video, event, window_s), verifier, result, report)
    started = recorded_at(video.path) if result.events else None
    result.events = [
        replace(each, time_of_day=time_of_day(started, each.start_s))
        for each in merged(result.events, loaded.settings.find.merge_s, result.cuts_s)
    ]
    if result.unverified:
        logger.warning(
            "%s was not scanned in full: %d candidates are unverified. %s",
            *(name, len(result.unverified), result.unverified[0].reason),
        )
    return result


def _scan_stretch(
    loaded: LoadedAgent,
    stretch: VideoStretch,
    verifier: Verifier,
    result: VideoScan,
    report: Callable[[list[tuple[float, float]]], None],
) -> None:
    config, length_s = loaded.settings.find, stretch.window_s[1] - stretch.window_s[0]
    # Different scenes, each of which takes a rejection, grow fewer as a recording goes on.
    patience = max(_LEAST_PATIENCE, round(config.patience * math.sqrt(length_s / STRETCH_S)))
    budget = math.inf if config.max_checks is None else config.max_checks - len(result.checked)
    failed: list[Span] = []

    def check(positions: list[int]) -> list[float | None]:
        frames = stretch.frames(positions)
        verdicts, new = verifier.check(frames), {}
        for position, frame, verdict in zip(positions, frames, verdicts, strict=True):
            if isinstance(verdict, PolicyError):
                failed.append(span_s := stretch.span_s(position, position))
                result.unverified.append(Unverified(result.name, *span_s, str(verdict)))
                result.failures.append(verdict)
            else:
                new[frame] = stretch.discounted(position, verdict)
        result.checked |= new
        # The scan ends after `patience` rejections, so each acceptance puts the end off.
        accepted = any(p >= config.threshold for p in new.values())
        bar.total = max(bar.total or 0, bar.n + len(frames) + accepted * patience)
        bar.update(len(frames))
        report([(frame.time_s, probability) for frame, probability in new.items()])
        return [new.get(frame) for frame in frames]

    label = f"Checking {Path(result.name).name} from {stretch.window_s[0]:.0f} s"
    with progress(label, patience, "frames") as bar:
        scan = EventScan(stretch, check, config.threshold)
        left = scan.search(patience, budget)
        bar.total = bar.n
    for position in sorted(left):
        span_s = stretch.span_s(position, position)
        result.unverified.append(Unverified(result.name, *span_s, _OVER_BUDGET))
    spans_s = []
    for run in scan.runs():
        spans_s.append(span_s := stretch.span_s(run.first, run.last))
        best_s = float(stretch.times_s[run.best])
        result.events.append(Occurrence(result.name, *span_s, round(run.confidence, 4), best_s))
    if spans_s:
        result.cuts_s += (stretch.span_s(cut, cut)[0] for cut in np.flatnonzero(stretch.cuts))
    # Once the budget cuts a stretch short, nothing in it is known but what was found.
    result.scanned_s += _length_s(spans_s) if left else length_s - _length_s(failed)


def _length_s(spans_s: Sequence[Span]) -> float:
    return sum(end_s - start_s for start_s, end_s in spans_s)


def merged(
    events: Sequence[Occurrence], gap_s: float, cuts_s: Sequence[float] = ()
) -> list[Occurrence]:
    """Joins one video's occurrences, in time order, that are `gap_s` apart at most with no cut."""
    joined: list[Occurrence] = []
    for event in events:
        near = joined and event.start_s - joined[-1].end_s <= gap_s + 1e-6
        if near and bisect_left(cuts_s, joined[-1].end_s) == bisect_right(cuts_s, event.start_s):
            last = joined.pop()
            surer = max(last, event, key=lambda each: each.confidence)
            event = replace(surer, start_s=last.start_s, end_s=max(last.end_s, event.end_s))
        joined.append(event)
    return joined
