"""Opens a video file, picks its track, and reads on past damage. Runs in the worker."""

import math
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from itertools import islice
from pathlib import Path
from typing import Any

import av
from av.container import InputContainer
from av.stream import Disposition, Stream
from av.video.stream import VideoStream

from reelseek.components.video.timeline import UnusableVideo

Beat = Callable[[], None]
"""Tells the watchdog that work is advancing."""

REENCODE = "Download it again, or re-encode it with `ffmpeg -i IN OUT.mp4`."
BROADCAST_FORMATS = {"mpegts", "mpeg"}
"""Files in these formats can be joined byte for byte, so their counters and clocks may restart."""
# Playlists (HLS, DASH, concat) are left out: they would make FFmpeg open whatever they name.
_FORMATS = "mov,matroska,avi,mpegts,mpeg,flv,asf,ogg,gif,ivf,mxf,nut,dv,rm,yuv4mpegpipe,h264,hevc"
_PACKETS_TO_TELL_A_COVER = 20_000
_TS_SYNC, _TS_PACKET = 0x47, 188


def open_container(path: Path) -> InputContainer:
    options = {"protocol_whitelist": "file", "format_whitelist": _FORMATS}
    try:
        return av.open(f"file:{path}", container_options=options, metadata_errors="replace")
    except av.FFmpegError:
        raise UnusableVideo(f"is not a video, or is only part of one. {REENCODE}") from None


@contextmanager
def opened(path: Path) -> Iterator[tuple[InputContainer, VideoStream]]:
    """The file, and the video track that a player would show."""
    with open_container(path) as container:
        if not (tracks := video_tracks(container)):
            raise UnusableVideo("has no video stream. Give a file with pictures in it.")
        if not (tracks := [track for track in tracks if track.codec_context is not None]):
            raise UnusableVideo(f"uses a codec that FFmpeg cannot decode. {REENCODE}")
        stream = _main_track(path, tracks)
        stream.thread_type = "AUTO"
        yield container, stream


def video_tracks(container: InputContainer) -> list[VideoStream]:
    return [s for s in container.streams.video if not s.disposition & Disposition.attached_pic]


def _main_track(path: Path, tracks: list[VideoStream]) -> VideoStream:
    """The default track, or else the largest. A cover may be stored as a track of one frame."""
    if len(tracks) == 1:
        return tracks[0]
    ranked = sorted(
        tracks, key=lambda s: (not s.disposition & Disposition.default, -s.width * s.height)
    )
    counts = Counter[int]()
    with open_container(path) as probe:
        streams = [probe.streams[track.index] for track in tracks]
        for packet in islice(packets_of(probe, streams), _PACKETS_TO_TELL_A_COVER):
            counts[packet.stream.index] += 1
            if counts[ranked[0].index] > 1:
                break
    return max(ranked, key=lambda track: min(counts[track.index], 2))


def format_of(container: InputContainer) -> str:
    return container.format.name.split(",")[0]


def packets_of(
    container: InputContainer,
    streams: list[Stream],
    beat: Beat = lambda: None,
    on_damage: Callable[[], None] = lambda: None,
) -> Iterator["av.Packet[Any]"]:
    """The streams' packets, as far as the file can be read, without those that were cut off."""
    # A broadcast stream also marks whole packets as corrupt, where its counter restarts.
    keep_marked = format_of(container) in BROADCAST_FORMATS
    try:
        for packet in container.demux(streams):
            beat()
            if packet.is_corrupt and not keep_marked:
                on_damage()
            elif packet.size:
                yield packet
    except av.FFmpegError:
        on_damage()


def frames_of(
    stream: VideoStream, packets: Iterable["av.Packet[Any]"], on_damage: Callable[[], None]
) -> Iterator[av.VideoFrame]:
    """Every frame that decodes. A packet that does not is skipped, as in a player."""

    def decoded(packet: "av.Packet[Any] | None") -> list[av.VideoFrame]:
        try:
            return stream.codec_context.decode(packet)
        except av.FFmpegError:
            on_damage()
            return []

    for packet in packets:
        yield from decoded(packet)
    yield from decoded(None)


def promised_bytes(path: Path, container: InputContainer, stream: VideoStream) -> int:
    """The least size that the file's own header implies; FFmpeg reads a cut file in silence."""
    with path.open("rb") as file:
        head = file.read(256)
    match format_of(container):
        case "mov" if len(stream.index_entries):
            last = stream.index_entries[len(stream.index_entries) - 1]
            return int(last.pos + last.size)
        case "mpegts" if head[0] == _TS_SYNC and head[_TS_PACKET:].startswith(head[:1]):
            return math.ceil(path.stat().st_size / _TS_PACKET) * _TS_PACKET
        case "avi":
            length = int.from_bytes(head[4:8], "little")
            return 0 if length == 0xFFFFFFFF else length + 8
        case "matroska" if (segment := head.find(b"\x18\x53\x80\x67", 0, 240)) >= 0:
            # An EBML size: leading zeros give its width, and all ones mean a live recording.
            start = segment + 4
            width = 9 - head[start].bit_length()
            ones = (1 << 7 * width) - 1
            length = int.from_bytes(head[start : start + width], "big") & ones
            return 0 if length == ones else start + width + length
    return 0
