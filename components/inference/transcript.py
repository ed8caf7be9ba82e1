"""The subtitles that are shown with a question."""

from collections.abc import Sequence
from dataclasses import replace

from reelseek.components.types import Question, Sample
from reelseek.components.video.subtitles import Cue, read_subtitles
from reelseek.components.video.timeline import evenly


def question_of(sample: Sample, duration_s: float, characters: int) -> Question:
    """The sample without its label, and with a transcript of at most so many `characters`."""
    if not (sample.subtitles and characters):
        return sample.without_target()
    cues = read_subtitles(sample.subtitles, sample.subtitle_offset_s)
    # LongVideoBench cuts its clips from longer videos, and keeps the whole video's subtitles.
    start_s, end_s = sample.window_s or (0.0, duration_s)
    inside = [c for c in cues if c.start_s <= min(end_s, duration_s) and c.end_s >= start_s]
    text = excerpt(inside, characters)
    return replace(sample.without_target(), subtitles=text)


def excerpt(cues: Sequence[Cue], characters: int) -> str:
    """Evenly spaced cues that fit in `characters`, so that the end is not lost to the start."""
    lines = [f"{cue.start_s:.1f}s {cue.text}" for cue in cues]
    count = len(lines)
    while True:
        text = "\n".join(lines[place] for place in evenly(len(lines), count))
        if len(text) <= characters or count == 1:
            return text[:characters]
        count = max(1, count * characters // len(text))
