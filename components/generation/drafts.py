"""A question between its writing and its checks."""

import random
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from reelseek.components.data.rows import Problem
from reelseek.components.generation.dialogues import Interviewer
from reelseek.components.generation.moments import Moment
from reelseek.components.types import LETTERS, Frame, Sample, Span
from reelseek.components.video.library import Video

BEFORE_CUT_S, _AFTER_CUT_S = 4.0, 10.0
"""How much of two scenes is evidence for their order."""


@dataclass(frozen=True)
class Draft:
    moment: Moment
    question: str
    answer: str
    wrong: tuple[str, ...] = ()
    """The other options. An open question has none."""
    anchor: str = ""
    """The part of the question that says which moment is meant, such as "a man on a bicycle"."""
    kind: str = ""
    topic: str = ""
    """The thing asked about, such as "door". A video gets each answer about it only once."""
    asks_next: bool = False
    """Whether the answer lies in what follows the moment."""
    evidence_s: tuple[Span, ...] = ()
    problem: Problem | None = None
    """Why it was set aside."""

    def lost(self, reason: str, detail: str) -> "Draft":
        return replace(self, problem=Problem(reason, detail))

    def sample(self, turn: int = 0) -> Sample:
        """Its options are shuffled by its own words, then rotated by `turn` places."""
        if not self.wrong:
            return Sample("", "", self.question, answer=self.answer, evidence_s=self.evidence_s)
        options = [self.answer, *self.wrong]
        random.Random(self.question).shuffle(options)
        options = options[turn:] + options[:turn]
        letter = LETTERS[options.index(self.answer)]
        return Sample("", "", self.question, tuple(options), letter, self.evidence_s)


@dataclass(frozen=True)
class Subject:
    """The video that is being written about, and the model that writes."""

    video: Video
    moments: Sequence[Moment]
    """All of them, whether or not they get questions."""
    interviewer: Interviewer
    is_small_model: bool
    """Such a model is given one frame, confuses options' letters and says yes to anything."""

    def shown(self, moment: Moment) -> tuple[Frame, ...]:
        """The frames that a moment's questions are written from."""
        return self._frames(moment)[0]

    def unseen(self, moment: Moment) -> tuple[Frame, ...]:
        """The frames that its questions are checked against: other ones, where it has any."""
        return self._frames(moment)[1]

    def cosine(self, text: str, scene: Moment) -> float:
        """How well the image encoder finds that the text fits the scene."""
        return float(self.video.library.embedder.query(text) @ np.asarray(scene.vector))

    def after(self, moment: Moment) -> Moment | None:
        """The first seconds of the scene that follows the moment's last span."""
        end_s, scenes = moment.spans[-1][1], (each for each in self.moments if not each.speech)
        spans = (span for scene in scenes for span in scene.spans if span[0] <= end_s < span[1])
        return next((Moment(((end_s, min(b, end_s + _AFTER_CUT_S)),)) for _, b in spans), None)

    def _frames(self, moment: Moment) -> tuple[tuple[Frame, ...], tuple[Frame, ...]]:
        return moment.frames(self.video, 1 if self.is_small_model else 3)
