"""Puts several short clips in one of Whisper's windows, which costs the same however full it is."""

from collections.abc import Callable, Iterator, Sequence

import numpy as np

from reelseek.components.tracks.voice import MAX_PASSAGE_S, Samples
from reelseek.components.video.subtitles import Cue
from reelseek.components.video.timeline import AUDIO_RATE

_PAUSE = np.zeros(AUDIO_RATE * 3 // 2, np.int16)
_SLACK_S = 0.6
"""How far a cue may run into a neighbouring clip without being taken to hold its words."""


def recognize_packed(
    clips: Sequence[Samples], recognize: Callable[[Sequence[Samples]], list[list[Cue]]]
) -> list[list[Cue]]:
    """Each clip's cues. A clip whose words cannot be told from its neighbours' is heard alone."""
    packs = list(_packs(clips))
    windows = [np.concatenate([p for clip in pack for p in (_PAUSE, clip)][1:]) for pack in packs]
    heard = zip(packs, recognize(windows), strict=True)
    found = [cues for pack, together in heard for cues in _unpacked(pack, together)]
    unclear = [clip for clip, cues in zip(clips, found, strict=True) if cues is None]
    alone = iter(recognize(unclear) if unclear else ())
    return [next(alone) if cues is None else cues for cues in found]


def _packs(clips: Sequence[Samples]) -> Iterator[list[Samples]]:
    pack: list[Samples] = []
    for clip in clips:
        if (
            pack
            and sum(len(c) + len(_PAUSE) for c in pack) + len(clip) > MAX_PASSAGE_S * AUDIO_RATE
        ):
            yield pack
            pack = []
        pack.append(clip)
    yield pack


def _unpacked(pack: Sequence[Samples], cues: list[Cue]) -> list[list[Cue] | None]:
    """Each clip's cues, timed from its start, or None where that is in doubt."""
    if len(pack) == 1:
        return [cues]
    lengths_s = np.array([len(clip) for clip in pack]) / AUDIO_RATE
    starts_s = np.cumsum([0, *(lengths_s[:-1] + len(_PAUSE) / AUDIO_RATE)])
    found: list[list[Cue]] = [[] for _ in pack]
    unclear = set[int]()
    for cue in cues:
        shared_s = np.minimum(cue.end_s, starts_s + lengths_s) - np.maximum(cue.start_s, starts_s)
        if len(spanned := np.flatnonzero(shared_s > np.minimum(_SLACK_S, lengths_s / 2))) > 1:
            unclear.update(spanned.tolist())
        elif shared_s[at := int(shared_s.argmax())] > 0:
            start_s = float(starts_s[at])
            found[at].append(Cue(cue.start_s - start_s, cue.end_s - start_s, cue.text))
    # The words of a clip that got no cue may be in a neighbour's.
    missed = [at for at, kept in enumerate(found) if not kept and at not in unclear]
    unclear.update(at + step for at in missed for step in (-1, 0, 1))
    return [None if at in unclear else kept for at, kept in enumerate(found)]
