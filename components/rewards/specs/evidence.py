"""Which propositions of a sample's specification are in the clips that an episode retrieved."""

import re
import unicodedata
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from reelseek.components.rewards.specs.formula import Atom, atoms, parse
from reelseek.components.rewards.specs.semantics import Truths, satisfies
from reelseek.components.types import Episode, Sample
from reelseek.components.video.clip_index import clips_over
from reelseek.components.video.library import Video, VideoLibrary
from reelseek.components.video.selection import Vectors

_SHARE_OF_WORDS = 0.8
"""Of a spoken proposition. A long quotation is seldom exact."""
_UNSPACED = r"\u0e00-\u0e7f\u3040-\u30ff\u3400-\u9fff"  # Thai, Japanese and Chinese.
_WORD = re.compile(rf"[{_UNSPACED}]|[^\W_{_UNSPACED}]+")


def cosines(library: VideoLibrary, proposition: Atom, clips: Vectors) -> NDArray[np.float64]:
    text = library.clip_texts.query(proposition.text)
    return np.asarray(np.einsum("ij,j->i", clips, text), np.float64)


@dataclass(frozen=True)
class Detector:
    """Finds a specification's propositions in the clips that an episode retrieved."""

    library: VideoLibrary
    threshold: float

    def coverage(self, sample: Sample, episode: Episode) -> float:
        """The paper's V: the share of propositions found. Operators and order play no part."""
        found = self._found(sample, episode)
        return sum(bool(truths.any()) for truths in found.values()) / max(len(found), 1)

    def satisfied(self, sample: Sample, episode: Episode) -> bool:
        """Whether the formula holds on the retrieved clips, taken in the video's order."""
        found = self._found(sample, episode)
        return bool(found) and satisfies(parse(str(sample.specification)), found)

    def _found(self, sample: Sample, episode: Episode) -> dict[Atom, Truths]:
        clips = sorted({clip for frame in episode.searched for clip in clips_over(*frame.span_s)})
        if not (clips and sample.specification):
            return {}
        video = self.library.open(sample.video, sample.subtitles, sample.subtitle_offset_s)
        wanted = atoms(parse(sample.specification))
        said = _said(video, clips) if any(each.spoken for each in wanted) else {}
        return {
            each: _heard(each, said) if each.spoken else self._seen(each, video, clips)
            for each in wanted
        }

    def _seen(self, proposition: Atom, video: Video, clips: Sequence[int]) -> Truths:
        index = self.library.clips(video.id)
        rows = np.isin(index.numbers, clips)  # A thinned grid leaves some clips without a row.
        shown = cosines(self.library, proposition, index.vectors[rows]) > self.threshold
        return np.isin(clips, index.numbers[rows][shown])


def _words(text: str) -> Counter[str]:
    plain = re.sub("['\u2018\u2019]", "", unicodedata.normalize("NFKC", text).casefold())
    return Counter(_WORD.findall(plain))


def _said(video: Video, clips: Sequence[int]) -> dict[int, Counter[str]]:
    said: dict[int, Counter[str]] = {clip: Counter() for clip in clips}
    for cue in video.cues:
        for clip in clips_over(cue.start_s, min(cue.end_s, video.duration_s)):
            if clip in said:
                said[clip] += _words(cue.text)
    return said


def _heard(proposition: Atom, said: dict[int, Counter[str]]) -> Truths:
    wanted = _words(proposition.text)

    def among(words: Counter[str]) -> bool:
        return (wanted & words).total() / max(wanted.total(), 1) >= _SHARE_OF_WORDS

    whole = {clip for clip, words in said.items() if among(words)}
    # A sentence may run on from one clip's lines into the next's, and then counts in both.
    rest = said.keys() - whole
    split = {clip for clip in rest if clip + 1 in rest and among(said[clip] + said[clip + 1])}
    return np.array([clip in whole or clip in split or clip - 1 in split for clip in said])
