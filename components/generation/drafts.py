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
    """The video that is being written about."""

    video: Video
    moments: Sequence[Moment]
    """All of them, whether or not they get questions."""
    interviewer: Interviewer
    frames_per_moment: int

    def shown(self, moment: Moment) -> tuple[Frame, ...]:
        """What the writer sees of it."""
        return moment.frames(self.video, self.frames_per_moment)[0]

    def unseen(self, moment: Moment) -> tuple[Frame, ...]:
        """Other frames of it, where it has any."""
        return moment.frames(self.video, self.frames_per_moment)[1]
