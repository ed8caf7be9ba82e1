"""Makes the tracks of many videos ahead of their use, here or on the Ray cluster."""

import logging
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from reelseek.components.config.overrides import overridden
from reelseek.components.config.settings import Settings
from reelseek.components.errors import VideoError
from reelseek.components.policies.references import cluster_for
from reelseek.components.runtime.cache import cache_root, writing
from reelseek.components.runtime.files import write_text
from reelseek.components.runtime.hashing import content_id, digest
from reelseek.components.runtime.parallel import map_unordered
from reelseek.components.runtime.progress import progress
from reelseek.components.tracks.captions import Captioner
from reelseek.components.tracks.speech import Transcriber, webvtt
from reelseek.components.tracks.store import tracks_folder
from reelseek.components.types import Sample
from reelseek.components.video.library import VideoLibrary
from reelseek.components.video.subtitles import Cue

Track = tuple[Cue, ...]
Tracks = Iterator[tuple[str, Track | VideoError]]
"""Each video with its track, or with why it has none, in the order that they finish."""
logger = logging.getLogger(__name__)


def transcribe_videos(videos: Iterable[str], settings: Settings) -> Tracks:
    def load() -> Callable[[str], Track]:
        return Transcriber(settings).transcript

    return _for_each("Transcribing", videos, load, settings.speech.model, settings)


def caption_videos(videos: Iterable[str], settings: Settings) -> Tracks:
    def load() -> Callable[[str], Track]:
        captioner = Captioner(VideoLibrary(settings))
        return lambda path: captioner.captions(captioner.library.open(path))

    return _for_each("Captioning", videos, load, settings.captions.model, settings)


def with_transcripts(
    samples: Sequence[Sample], settings: Settings, folder: Path | None = None
) -> list[Sample]:
    """Under `speech.transcribe`, each sample without subtitles gets its video's transcript.

    The files go in `folder`, or else in the videos' cache folders. Each is named for its content,
    so a sample changes whenever its transcript does.
    """
    videos = [s.video for s in samples if not s.subtitles and settings.speech.transcribe]
    files = {}
    for video, cues in transcribe_videos(videos, settings):
        if isinstance(cues, VideoError):
            logger.warning("%s Going on without its transcript.", cues)
        elif cues:
            text = webvtt(cues)
            file = (folder or tracks_folder(content_id(video))) / f"{digest(text)}.vtt"
            if not file.exists():
                with writing(folder or cache_root()):
                    write_text(file, text)
            files[video] = str(file)
    return [
        replace(sample, subtitles=files[sample.video], subtitle_offset_s=0.0)
        if sample.video in files and not sample.subtitles
        else sample
        for sample in samples
    ]


def with_transcript(sample: Sample, settings: Settings) -> Sample:
    """As `with_transcripts`, for one question, which is not worth a cluster."""
    return with_transcripts([sample], overridden(settings, [("compute.ray", None)]))[0]


def cache_captions(videos: Iterable[str], settings: Settings) -> None:
    """Fills the cache, so that no episode waits for a captioner."""
    for _, cues in caption_videos(videos, settings):
        if isinstance(cues, VideoError):
            logger.warning("%s", cues)


def _for_each(
    label: str,
    videos: Iterable[str],
    load: Callable[[], Callable[[str], Track]],
    model: str,
    settings: Settings,
) -> Tracks:
    distinct = list(dict.fromkeys(videos))
    results = map_unordered(load, _attempt, distinct, cluster_for(model, settings), str)
    with progress(label, len(distinct), "videos") as bar:
        for result in results:
            yield result
            bar.update()


def _attempt(make: Callable[[str], Track], video: str) -> Track | VideoError:
    try:
        return make(video)
    except VideoError as error:
        return error
