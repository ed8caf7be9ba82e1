"""Subtitles' text in, captions without markup out. pysubs2 reads every format that it knows."""

import html
import math
import re
from collections.abc import Callable, Iterable
from typing import Annotated, NamedTuple

import pysubs2
from pydantic import BaseModel, Field, TypeAdapter, ValidationError
from pydantic_core import from_json
from pysubs2.exceptions import FormatAutodetectionError, UnknownFPSError
from pysubs2.time import timestamp_to_ms

_CLOCK = r"(?:(\d{1,2}):)?(\d{1,2}):(\d{1,2})(?:[.,](\d{1,3})\d*)?"
_TIMING = re.compile(rf"{_CLOCK}\s*--?>\s*{_CLOCK}(?:\s.*)?")
_SRT_OR_VTT = re.compile(r"\A\s*WEBVTT|^[^\S\n]*\d[\d:.,]+[^\S\n]*--?>", re.MULTILINE)
_TAG = re.compile(r"</?[A-Za-z][^<>]*>|<\d[\d:.]+>")
_SPECIAL = re.compile(r"(\{\\[^{}]*\}|\\[Nh])|[:{\\]")


class Caption(NamedTuple):
    """What is on screen for a time, with its line breaks. It may be blank."""

    start_s: float
    end_s: float
    text: str


_Seconds = Annotated[float, Field(gt=-1e9, lt=1e9)]


class _Segment(BaseModel):
    """Whisper's."""

    start: _Seconds
    end: _Seconds
    text: str


class _Line(BaseModel):
    """LongVideoBench's."""

    start: str
    end: str
    line: str


class _Chunk(BaseModel):
    """That of Whisper in transformers, which LongVideoBench also uses."""

    timestamp: tuple[_Seconds, _Seconds | None]
    text: str


def parse(text: str, on_bad_line: Callable[[int], None]) -> list[Caption]:
    """A file's captions, by its content. `on_bad_line` takes the line of each that is left out."""
    text = text.replace("\r\r\n", "\n").replace("\r\n", "\n").replace("\r", "\n")
    if re.match(r'\s*(\{\s*["}]|\[\s*[{\]])', text):
        return _from_json(text)
    if _SRT_OR_VTT.search(text):
        bare = _bare_srt(text, on_bad_line)
        return _captions(pysubs2.SSAFile.from_string(bare, format_="srt", keep_html_tags=True))
    try:
        return _captions(pysubs2.SSAFile.from_string(text))
    except FormatAutodetectionError:
        return []
    except UnknownFPSError:
        raise ValueError("it counts in frames, and states no frame rate") from None
    except Exception as error:  # Each reader fails in its own way on a malformed file.
        raise ValueError(f"it is malformed ({error})") from error


def parse_track(events: Iterable[tuple[int, int, str]]) -> list[Caption]:
    """The captions of a video's track, from each one's start and end in ms and its ASS text."""
    return _captions(pysubs2.SSAEvent(start, end, text) for start, end, text in events)


def _captions(events: Iterable[pysubs2.SSAEvent]) -> list[Caption]:
    shown = (event for event in events if event.is_text)
    return [Caption(e.start / 1000, e.end / 1000, _plain(e.plaintext)) for e in shown]


def _plain(marked_up: str) -> str:
    text = html.unescape(_TAG.sub("", re.sub(r"(?i)<br ?/?>", "\n", marked_up)))
    lines = text.replace("\0", "").split("\n")
    return "\n".join(filter(None, (" ".join(line.split()) for line in lines)))


def _bare_srt(text: str, on_bad_line: Callable[[int], None]) -> str:
    """SRT or WebVTT as the plain SRT that pysubs2 reads without loss.

    Its WebVTT reader takes `.25` for 25 ms, skips `.5`, and adds the next cue's name or a NOTE to
    a cue's text. Both readers take any line with two times in it for a cue's timing.
    """
    vtt, cues = text.lstrip().startswith("WEBVTT"), list[list[str]]()
    cue: list[str] = []  # Its timing, then its lines. One that is not in `cues` is thrown away.
    for number, line in enumerate(text.split("\n"), start=1):
        line = line.strip().lstrip("\ufeff") or line[:1]
        timing = _TIMING.fullmatch(line)
        if timing or ("-->" in line and re.match(r"\S*\d:\d", line) and len(cue) != 1):
            if not vtt and len(cue) > 1 and cue[-1].isdigit():
                cue.pop()  # This cue's number.
            if timing:
                cues.append(cue := ["{}:{}:{},{} --> {}:{}:{},{}".format(*timing.groups("0"))])
            else:
                cue = []
                on_bad_line(number)
        elif vtt and not line.strip() and (not line or len(cue) > 1):
            cue = []  # YouTube starts a cue with a line of one space, which does not end it.
        elif cue:
            cue.append(_escaped(line))
    # pysubs2 drops the number that ends a cue's text, so one follows the last cue too.
    return "".join("\n".join([*cue, "", "1", ""]) for cue in cues)


def _escaped(line: str) -> str:
    """Hides what pysubs2 would take for a time or for ASS markup, unless it is such markup."""
    untimed = re.sub(r"<\d[\d:.]+>", "", line)
    return _SPECIAL.sub(lambda found: found[1] or f"&#{ord(found[0])};", untimed)


def _from_json(text: str) -> list[Caption]:
    try:
        content = from_json(text)
        if isinstance(content, dict):
            content = content.get("segments", content.get("chunks"))
        items = TypeAdapter(list[_Segment | _Line | _Chunk]).validate_python(content)
    except ValidationError as error:
        place = error.errors()[0]["loc"]
        raise ValueError(
            f"item {int(place[0]) + 1} needs `start`, `end` and `text`, or `timestamp` and `text`"
            if place
            else "it is not a JSON list, and has no `segments`"
        ) from None
    captions: list[Caption] = []
    for item in reversed(items):
        if isinstance(item, _Line):
            captions.append(Caption(_seconds(item.start), _seconds(item.end), _plain(item.line)))
        elif isinstance(item, _Chunk):
            start_s, end_s = item.timestamp
            if end_s is None:  # It lasts until the next one, or the last one to the video's end.
                end_s = captions[-1].start_s if captions else math.inf
            captions.append(Caption(start_s, end_s, _plain(item.text)))
    segments = [vars(item) for item in items if isinstance(item, _Segment)]
    return captions[::-1] + _captions(pysubs2.load_from_whisper(segments))


def _seconds(clock: str) -> float:
    if not (found := re.fullmatch(_CLOCK, clock.strip())):
        raise ValueError(f"{clock[:60]!r} is not a time such as 00:01:02.500")
    return timestamp_to_ms(found.groups("0")) / 1000
