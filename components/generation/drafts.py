"""A question between its writing and its checks."""

import random
from collections.abc import Sequence
from dataclasses import dataclass, replace

from reelseek.components.data.rows import Problem
from reelseek.components.generation.dialogues import Interviewer
from reelseek.components.generation.moments import Moment
from reelseek.components.types import LETTERS, Frame, Sample, Span
from reelseek.components.video.library import Video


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

    def _frames(self, moment: Moment) -> tuple[tuple[Frame, ...], tuple[Frame, ...]]:
        return moment.frames(self.video, 1 if self.is_small_model else 3)
