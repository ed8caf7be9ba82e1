"""Lists a video's frames on a player's clock, and finds damaged parts. Runs in the worker."""

from array import array
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import av
import av.logging
import numpy as np
from av.container import InputContainer
from av.video.stream import VideoStream

from reelseek.components.video.container import (
    BROADCAST_FORMATS,
    REENCODE,
    Beat,
    format_of,
    frames_of,
    opened,
    packets_of,
    promised_bytes,
    video_tracks,
)
from reelseek.components.video.timeline import (
    FRAME,
    HELD_S,
    MAX_DURATION_S,
    NO_PTS,
    REORDERED_FRAMES,
    TOLERANCE_S,
    Scan,
    Timeline,
    UnusableVideo,
    check_length,
    check_size,
    usual_gap_s,
)

_STAMPED_FORMATS = {"mov", "matroska", "mpegts", "flv", "ivf"}
_ONE_FRAME_A_PACKET = {"h264", "hevc", "av1", "vp8", "vp9", "mjpeg", "prores"}
_FIELD_ORDER_PROGRESSIVE = 1
_MAX_STEP_BACK_S = 1.0
_MAX_BROADCAST_GAP_S = 3600
_CODEC_DELAY_S = 0.1
"""Encoders' delays put the tracks of an ordinary file up to this far apart."""
_MARK_LEAD = 2
"""A restart of the continuity counter is marked this many packets before the one that has it."""


@dataclass
class _Packets:
    """What reading a file's packets tells, without decoding. Times are the file's raw stamps."""

    stamps: "array[int]" = field(default_factory=lambda: array("q"))
    keys: "array[int]" = field(default_factory=lambda: array("b"))
    pair_with_frames: bool = True
    first_pts: int | None = None
    """That of the first packet, which an edit list may hide."""
    damaged: set[int] = field(default_factory=set)
    """Positions in `stamps`, which are close to the frames' numbers."""
    video_end_s: float = -np.inf
    audio_end_s: float = -np.inf


def scan(path: Path, beat: Beat, decode: bool = False) -> Scan:
    """Counts and rates in headers are often wrong, so frames are listed from the packets.

    With `decode`, or where packets and frames may not pair up, every frame is decoded instead.
    """
    size = path.stat().st_size
    if not size:
        raise UnusableVideo("is empty. Download it again.")
    with opened(path) as (container, stream):
        if stream.width and stream.height:
            check_size(stream.width, stream.height)
        check_length(float((stream.duration or 0) * (stream.time_base or 0)), stream.frames)
        promised = promised_bytes(path, container, stream)
        packets = _read_packets(container, stream, beat)
        timeline = None if decode else _from_packets(packets, stream, format_of(container))
        damaged, decoded, restarts_s = packets.damaged, timeline is None, 0.0
        if timeline is None:
            timeline, restarts_s = _from_frames(path, damaged, beat)
        if not len(timeline):
            raise UnusableVideo(f"holds no frame that decodes. {REENCODE}")
        if promised > size:
            damaged.add(len(timeline))
        times_s, last = timeline["time_s"], len(timeline) - 1
        origin_s = _origin_s(container, stream, float(times_s[0]))
        last_s = float(times_s[-1]) - restarts_s
        # Packets after the last frame that decodes say nothing of how long it is shown.
        ends_early = max(damaged, default=0) > last
        whole = bool(promised) and not damaged
        stated_s = 0 if ends_early else _stated_hold_s(container, packets, last_s, whole)
        timeline["time_s"] = (times_s - origin_s).round(6)
        duration_s = round(float(times_s[-1]) + _last_hold_s(timeline, stated_s), 3)
        check_length(duration_s, len(timeline))
        track = [each.index for each in video_tracks(container)].index(stream.index)
    numbers = sorted({min(number, last) for number in damaged})
    return Scan(timeline, origin_s, duration_s, track, decoded, numbers)


def _origin_s(container: InputContainer, stream: VideoStream, first_s: float) -> float:
    """The raw stamp at which a player's clock reads zero: the start of the earliest track."""
    if container.start_time is None:
        return first_s
    # An AVI's frames are timed by their arrival, which the decoder delays.
    by_arrival = format_of(container) == "avi"
    start_s = float((stream.start_time or 0) * (stream.time_base or 0)) if by_arrival else first_s
    lead_s = start_s - container.start_time / av.time_base
    return first_s - lead_s if lead_s > _CODEC_DELAY_S else first_s


def _stated_hold_s(
    container: InputContainer, packets: _Packets, last_s: float, whole: bool
) -> float:
    """How long the file plays after its last frame appears, which is at raw stamp `last_s`."""
    end_s, kind = packets.video_end_s, format_of(container)
    if whole and container.duration and kind == "mov":
        # Around B-frames, a packet's duration may be another frame's.
        end_s = min(end_s, ((container.start_time or 0) + container.duration) / av.time_base)
    others_s = packets.audio_end_s
    if whole and container.duration and kind == "matroska":
        # Matroska's packets often carry the usual duration in place of their own.
        others_s = container.duration / av.time_base
        end_s = min(end_s, others_s) if others_s >= last_s else end_s
    return (others_s if others_s > max(end_s, last_s) + HELD_S else end_s) - last_s


def _last_hold_s(timeline: Timeline, stated_s: float) -> float:
    """The usual gap between frames, unless the file states a clearly other, credible time."""
    usual_s = usual_gap_s(timeline["time_s"])
    if timeline["time_s"][-1] + stated_s > MAX_DURATION_S:
        return usual_s
    stated_s = max(stated_s, TOLERANCE_S)
    return usual_s if -HELD_S <= stated_s - usual_s <= _CODEC_DELAY_S else stated_s


@contextmanager
def _logged_errors() -> Iterator[list[tuple[int, str, str]]]:
    """FFmpeg's errors as they are logged. Decoding threads can deadlock on the log: start none."""
    av.logging.set_level(av.logging.ERROR)
    try:
        with av.logging.Capture() as logs:
            yield logs
    finally:
        av.logging.set_level(None)


def _read_packets(container: InputContainer, stream: VideoStream, beat: Beat) -> _Packets:
    codec, kind = stream.codec_context.codec.canonical_name, format_of(container)
    found = _Packets(
        pair_with_frames=kind in _STAMPED_FORMATS
        and codec in _ONE_FRAME_A_PACKET
        and stream.codec_context.field_order <= _FIELD_ORDER_PROGRESSIVE
    )
    stamps, marked = found.stamps, set[int]()
    video: deque[av.Packet[Any]] = deque(maxlen=REORDERED_FRAMES)
    audio: deque[av.Packet[Any]] = deque(maxlen=1)

    def note_damage() -> None:
        found.damaged.add(len(stamps))

    def check_log() -> None:
        # Matroska's reader skips what it cannot parse, and says so only in the log.
        if kind == "matroska" and any(name == container.format.name for _, name, _ in logs):
            note_damage()
        logs.clear()

    with _logged_errors() as logs:
        for packet in packets_of(container, [stream, *container.streams.audio], beat, note_damage):
            if logs:
                check_log()
            if packet.stream_index != stream.index:
                if not packet.is_discard:
                    audio.append(packet)
                continue
            if packet.pts is None or (found.first_pts is None and not packet.is_keyframe):
                found.pair_with_frames = False
            if found.first_pts is None:
                found.first_pts = packet.pts
            if packet.is_corrupt:
                marked.add(len(stamps))
            if not packet.is_discard and _is_shown(codec, packet):
                video.append(packet)
                stamps.append(packet.pts or 0)
                found.keys.append(packet.is_keyframe)
                check_length(0, len(stamps))
        check_log()
    # A counter that restarts at a key frame is where two whole segments were joined.
    found.damaged |= {
        at for at in marked if not any(found.keys[at + _MARK_LEAD : at + _MARK_LEAD + 1])
    }
    found.video_end_s, found.audio_end_s = _end_s(video), _end_s(audio)
    read_s = max(found.video_end_s, found.audio_end_s)
    if kind == "flv" and (container.duration or 0) / av.time_base > read_s + HELD_S:
        note_damage()
    return found


def _end_s(packets: "deque[av.Packet[Any]]") -> float:
    ends = ((p.pts + (p.duration or 0)) * p.time_base for p in packets if p.pts is not None)
    return float(max(ends, default=-np.inf))


def _is_shown(codec: str, packet: "av.Packet[Any]") -> bool:
    """VP8 and VP9 may store a reference picture, never displayed, as a packet of its own."""
    if codec == "vp8":
        return bool(memoryview(packet)[0] & 0x10)
    if codec == "vp9":
        data = memoryview(packet)
        superframe = data[-1] & 0xE0 == 0xC0
        header = data[0] << 1 if data[0] & 0x30 == 0x30 else data[0]  # Profile 3 has a spare bit.
        return superframe or bool(header & 0b1010)  # show_existing_frame or show_frame
    return True


def _from_packets(packets: _Packets, stream: VideoStream, kind: str) -> Timeline | None:
    """The frames at their raw stamps. None where packets and frames may not pair up."""
    if not (packets.pair_with_frames and packets.stamps):
        return None
    order, unit_s = np.argsort(packets.stamps), float(stream.time_base or 0)
    pts, steps_s = np.asarray(packets.stamps)[order], np.diff(packets.stamps) * unit_s
    # Frames shown before the first key frame refer to pictures that were cut away.
    if pts[0] < packets.first_pts or not np.diff(pts).all() or clock_restarts(steps_s, kind).any():
        return None
    return _timeline(pts * unit_s, pts, np.asarray(packets.keys)[order])


def clock_restarts(steps_s: Any, kind: str) -> Any:
    """Whether each step between stamps is the clock being set anew, as in joined recordings."""
    longest_s = _MAX_BROADCAST_GAP_S if kind in BROADCAST_FORMATS else np.inf
    return (steps_s < -_MAX_STEP_BACK_S) | (steps_s > longest_s)


def _from_frames(path: Path, damaged: set[int], beat: Beat) -> tuple[Timeline, float]:
    """The frames that decode, and the seconds added to the last raw stamp to undo restarts."""
    times_s, stamps, keys, restarts_s = array("d"), array("q"), array("b"), 0.0

    def note_damage() -> None:
        # A recording may start between key frames, whose packets cannot decode.
        if stamps:
            damaged.add(len(stamps))

    with opened(path) as (container, stream):
        # AVI stores no presentation times, so FFmpeg's guesses are shuffled around B-frames.
        kind = format_of(container)
        trusted, by_arrival = kind in _STAMPED_FORMATS, kind == "avi"
        unit_s = float(stream.time_base or 0)
        period_s = 1 / float(stream.guessed_rate or 25)
        for frame in frames_of(stream, packets_of(container, [stream], beat), note_damage):
            stamp = frame.dts if by_arrival else frame.pts
            time_s = (stamp or 0) * unit_s + restarts_s
            if stamp is None:
                time_s, trusted = times_s[-1] + period_s if times_s else 0.0, False
            elif times_s and clock_restarts(time_s - times_s[-1], kind):
                restarts_s += times_s[-1] + period_s - time_s
                time_s, trusted = times_s[-1] + period_s, False
            elif times_s and time_s <= times_s[-1]:
                time_s, trusted = times_s[-1] + 2 * TOLERANCE_S, False
            if frame.is_corrupt:
                damaged.add(len(stamps))
            times_s.append(time_s)
            stamps.append(stamp or 0)
            keys.append(frame.key_frame)
            check_length(time_s - times_s[0], len(times_s))
    return _timeline(times_s, stamps if trusted else NO_PTS, keys), restarts_s


def _timeline(times_s: Any, pts: Any, keys: Any) -> Timeline:
    timeline = np.zeros(len(times_s), FRAME)
    timeline["time_s"], timeline["pts"], timeline["key"] = times_s, pts, keys
    return timeline
