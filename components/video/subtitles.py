"""Subtitles from a file or a video's own track, as plain lines on a player's clock."""

import logging
from dataclasses import dataclass, replace
from functools import lru_cache
from pathlib import Path

from reelseek.components.errors import ReelseekError
from reelseek.components.runtime.text import decode_text
from reelseek.components.video import watchdog
from reelseek.components.video.subtitle_formats import Caption, parse, parse_track

logger = logging.getLogger(__name__)
MAX_BYTES = 20_000_000
_CONTAINERS = {".mkv", ".mks", ".webm", ".mp4", ".m4v", ".mov", ".ts", ".m2ts", ".mts", ".avi"}
_TRACK_TIMEOUT_S = 120
_BLIP_S = 0.1
"""Too brief to read a caption in, or to be a pause between two."""
_ROLLING_SHARE = 0.25


@dataclass(frozen=True)
class Cue:
    start_s: float
    end_s: float
    text: str


def read_subtitles(path: str | Path, offset_s: float = 0.0) -> tuple[Cue, ...]:
    """Cues in time order, less `offset_s`: LongVideoBench's `starting_timestamp_for_subtitles`."""
    path = Path(path)
    try:
        if not path.is_file():
            cause = "is not a file" if path.exists() else "does not exist"
            raise ReelseekError(f"The subtitle file {path} {cause}. Correct the path.")
        status = path.stat()
        cues = _read(path, (status.st_ino, status.st_size, status.st_ctime_ns))
    except OSError as error:
        raise ReelseekError(
            f"The subtitles in {path} cannot be read: {error.strerror}. Check their permissions."
        ) from error
    except ValueError as error:
        raise ReelseekError(
            f"The subtitles in {path} cannot be read: {error}. Give SRT, WebVTT, ASS, TTML, SAMI, "
            "Whisper's or LongVideoBench's JSON, or a video with a text track."
        ) from error
    return tuple(
        Cue(round(max(cue.start_s - offset_s, 0), 3), round(cue.end_s - offset_s, 3), cue.text)
        for cue in cues
        if cue.end_s >= offset_s
    )


@lru_cache(maxsize=64)
def _read(path: Path, version: object) -> tuple[Cue, ...]:
    """Remembered for each `version` of the file, since a track is spread over all the video."""
    bad_lines: list[int] = []
    if path.suffix.lower() in _CONTAINERS:
        captions = parse_track(watchdog.read_subtitle_track(path, _TRACK_TIMEOUT_S))
    elif path.stat().st_size > MAX_BYTES:
        raise ValueError(f"the file is over the limit of {MAX_BYTES // 10**6} MB")
    else:
        captions = parse(decode_text(path.read_bytes(), path), bad_lines.append)
    if not captions:
        raise ValueError(
            f"line {bad_lines[0]} is not a pair of times" if bad_lines else "it holds no cues"
        )
    if bad_lines:
        logger.warning(
            "%s: left out %d of %d cues, whose times cannot be read. The first is on line %d; "
            "write it as 00:01:02,500 --> 00:01:04,000.",
            *(path, len(bad_lines), len(bad_lines) + len(captions), bad_lines[0]),
        )
    # ASS draws an outlined line as the same text on several layers.
    return _cues(sorted(dict.fromkeys(captions), key=lambda caption: caption.start_s))


def _cues(captions: list[Caption]) -> tuple[Cue, ...]:
    """One cue for each caption. Rolling captions, which repeat what is up, give each line once."""
    carried = [_carried(*pair) for pair in zip([None, *captions], captions, strict=False)]
    # Two speakers may say the same thing in turn, so repeats alone do not show that a file rolls.
    rolls = sum(
        bool(kept) and (kept != caption.text or caption.end_s - caption.start_s < _BLIP_S)
        for caption, kept in zip(captions, carried, strict=True)
    )
    if rolls < _ROLLING_SHARE * len(captions):
        carried = [""] * len(captions)
    cues: list[Cue] = []
    for caption, kept in zip(captions, carried, strict=True):
        new = caption.text.removeprefix(kept)
        if kept and not new.startswith("\n"):
            cues[-1] = replace(cues[-1], end_s=caption.end_s, text=cues[-1].text + new)
        elif new:
            cues.append(Cue(caption.start_s, caption.end_s, new))
    return tuple(replace(cue, text=" ".join(cue.text.split())) for cue in cues)


def _carried(before: Caption | None, caption: Caption) -> str:
    """The last lines of the caption just before, if this one starts with them."""
    if before is None or not before.text or abs(caption.start_s - before.end_s) >= _BLIP_S:
        return ""
    lines = before.text.split("\n")[-4:]  # Broadcast captions roll up to four lines.
    tails = ["\n".join(lines[at:]) for at in range(len(lines))]
    grown = (tail for tail in tails if caption.text.startswith((f"{tail}\n", f"{tail} ")))
    return next(grown, caption.text if caption.text in tails else "")
