"""Train and evaluate vision-language agents that search a long video while they reason.

The names in `__all__` are the Python API. They use the settings of the workspace in the current
folder, or the `cpu` profile's outside one. Each imports what it needs when it is first called.
"""

from __future__ import annotations

import json
import os
from functools import lru_cache
from typing import TYPE_CHECKING

from reelseek.components.errors import ReelseekError
from reelseek.components.runtime import telemetry
from reelseek.components.types import Argument, Observation

if TYPE_CHECKING:
    from collections.abc import Mapping, Sequence
    from pathlib import Path
    from typing import Any

    from reelseek.components.archive.searching import Hit
    from reelseek.components.inference.asking import Answer
    from reelseek.components.inference.finding import FindResult
    from reelseek.components.inference.interface import VideoAgent
    from reelseek.components.types import Frame, Sample
    from reelseek.components.video.library import Video, VideoLibrary
    from reelseek.components.video.subtitles import Cue

__all__ = [
    "Argument",
    "Observation",
    "ReelseekError",
    "ask",
    "captions",
    "find",
    "load",
    "open_video",
    "read_samples",
    "score",
    "search",
]

telemetry.switch_off()


def open_video(path: str | Path) -> Video:
    """Caches a video's frames, or finds them cached, and returns a handle to search and read."""
    return _library().open(path)


def search(
    video: str | Path,
    query: str = "",
    start_s: float = 0.0,
    end_s: float | None = None,
    count: int = 8,
) -> tuple[Frame, ...] | tuple[Hit, ...]:
    """Frames that match the query, in time order. Without a query, evenly spaced frames.

    For a folder they are the best in all its videos, best first, and each names its `video`.
    """
    if os.path.isdir(video):  # noqa: PTH112
        from reelseek.components.archive.searching import search_archive

        return tuple(search_archive(_library(), video, query, count, start_s, end_s).hits)
    return open_video(video).search(query, start_s, end_s, count)


def captions(video: Video | str | Path) -> tuple[Cue, ...]:
    """Each shot's `start_s`, `end_s` and `text`. A model writes them once, and they are cached."""
    from reelseek.components.tracks.search import captions_of
    from reelseek.components.video.library import Video

    return captions_of(video if isinstance(video, Video) else open_video(video))


def ask(
    video: str | Path,
    question: str,
    options: Sequence[str] = (),
    *,
    model: str | None = None,
    method: str | None = None,
    subtitles: str | Path | None = None,
    start_s: float = 0.0,
    end_s: float | None = None,
) -> Answer:
    """Answers one question, as `reelseek ask` does. To load the model only once, use `load`."""
    from reelseek.components.inference import asking

    sample = asking.question_about(video, question, options, subtitles, start_s, end_s)
    loaded = asking.agent_for(sample, model, method)
    sample = asking.choose_video(loaded, sample)
    return asking.answer_of(asking.run_one(loaded, sample), sample.video)


def find(
    video: str | Path,
    event: str,
    start_s: float = 0.0,
    end_s: float | None = None,
    *,
    model: str | None = None,
) -> FindResult:
    """Every occurrence of an event in a video or a folder, as `reelseek find` gives them."""
    from reelseek.components.inference.finding import find_events, finder_for

    asked = video, event, start_s, end_s
    return find_events(finder_for(*asked, model), *asked)


def load(
    model: str | Path | None = None,
    *,
    method: str | None = None,
    settings: Mapping[str, Any] | None = None,
) -> VideoAgent:
    """Loads a model once, for many questions. `settings` maps dotted names, as `--set` does."""
    from reelseek.components.inference.configuration import resolve
    from reelseek.components.inference.interface import VideoAgent
    from reelseek.components.inference.loading import load_agent

    overrides = [f"{k}={json.dumps(v, default=str)}" for k, v in (settings or {}).items()]
    reference, resolved = resolve(str(model) if model else None, method, overrides, None)
    return VideoAgent(load_agent(reference, resolved), str(model or reference), overrides)


def read_samples(path: str | Path) -> list[Sample]:
    """The rows of a samples file, with absolute paths."""
    from reelseek.components.data import samples

    return samples.read_samples(path)


def score(samples: str | Path, predictions: str | Path) -> dict[str, Any]:
    """The scores of a predictions file, as `reelseek score --json` prints them."""
    from reelseek.components.metrics import rescoring

    return rescoring.score(samples, predictions)


def _library() -> VideoLibrary:
    from reelseek.components.config.workspace import find_workspace
    from reelseek.components.runtime.cache import cache_root

    root = find_workspace()
    return _library_for(_sections(root and (root / "params.yaml").read_bytes()), cache_root())


@lru_cache(maxsize=1)
def _sections(params_yaml: bytes | None) -> str:
    """The settings that a library reads. Parsing them again would take longer than a search."""
    from reelseek.components.config.workspace import current_settings

    used = {"video", "encoder", "search", "captions", "api"}
    return current_settings().model_dump_json(include=used)


@lru_cache(maxsize=1)
def _library_for(sections: str, cache: Path) -> VideoLibrary:
    """Calls share one library, and so one encoder, until the settings or the cache change."""
    from reelseek.components.config.settings import Settings
    from reelseek.components.video.library import VideoLibrary

    return VideoLibrary(Settings.model_validate_json(sections))
