"""Reads the subtitles that a video file carries. Runs in the worker."""

from collections.abc import Iterator
from pathlib import Path

import av
from av.stream import Disposition
from av.subtitles.subtitle import AssSubtitle

from reelseek.components.video.container import Beat, open_container, packets_of
from reelseek.components.video.timeline import UnusableVideo

_FIELDS_BEFORE_TEXT = 8


def text_events(path: Path, beat: Beat) -> Iterator[tuple[int, int, str]]:
    """The default text track's cues: start and end in ms on a player's clock, and ASS text."""
    with open_container(path) as container:
        tracks = container.streams.subtitles
        texts = [s for s in tracks if s.codec_context and s.codec_context.codec.text_sub]
        if not texts:
            kind = "only subtitles that are pictures" if tracks else "no subtitle track"
            raise UnusableVideo(f"has {kind}. Give a subtitle file instead.")
        # A forced track has only the lines in another language than the rest.
        stream = min(
            texts,
            key=lambda s: (
                bool(s.disposition & Disposition.forced),
                not s.disposition & Disposition.default,
            ),
        )
        # A file of subtitles alone starts with its first line, which is not the video's start.
        start = container.start_time if container.streams.video else 0
        origin_ms = max(start or 0, 0) * 1000 / av.time_base
        # The other tracks are read too, so that a long silence is not taken for a stall.
        for packet in packets_of(container, list(container.streams), beat):
            if packet.stream_index != stream.index or packet.pts is None:
                continue
            start_ms = float(packet.pts * packet.time_base * 1000) - origin_ms
            end_ms = start_ms + float((packet.duration or 0) * packet.time_base * 1000)
            for cue in stream.decode(packet):
                if isinstance(cue, AssSubtitle):
                    text = cue.ass.decode(errors="replace").split(",", _FIELDS_BEFORE_TEXT)[-1]
                    yield round(start_ms), round(end_ms), text
