"""The vocabulary that every other module shares."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from string import ascii_uppercase
from typing import TYPE_CHECKING, Any, Literal, Protocol

from reelseek.components.errors import Failure, PolicyError, ReelseekError

if TYPE_CHECKING:
    from PIL import Image

Span = tuple[float, float]
ScoredSpan = tuple[float, float, float]
"""A start and an end in seconds, and a confidence."""
StopReason = Literal["answered", "turn_limit", "no_action", "token_limit", "violation", "error"]
Aspect = Literal["answer", "partly", "reanswer", "consistent"]
LETTERS = ascii_uppercase


def write_spans(spans: Iterable[Sequence[float]]) -> str:
    """The answer to an event question as text: `12.5-16 s, 40-44 s`, or `none`."""
    pairs = ((round(span[0], 3), round(span[1], 3)) for span in spans)
    return ", ".join(f"{start:.10g}-{end:.10g} s" for start, end in pairs) or "none"


@dataclass(frozen=True)
class Question:
    """What an agent may know. It holds no answer and no evidence."""

    id: str
    video: str
    text: str
    options: tuple[str, ...] = ()
    subtitles: str = ""
    """The lines of subtitles to show, each after its time."""
    subtitle_file: str | None = None
    subtitle_offset_s: float = 0.0
    asks_when: bool = False
    """Whether `text` describes an event, whose every occurrence is wanted."""
    window_s: Span | None = None
    """The stretch of the video that such a question is about. None is all of it."""


@dataclass(frozen=True)
class Sample:
    """One row of a samples file. In memory, `video` and `subtitles` are absolute paths."""

    id: str
    video: str
    question: str
    options: tuple[str, ...] = ()
    answer: str | None = None
    evidence_s: tuple[Span, ...] = ()
    key_frames: tuple[int, ...] = ()
    key_times_s: tuple[float, ...] = ()
    subtitles: str | None = None
    tags: Mapping[str, str] = field(default_factory=dict)
    subtitle_offset_s: float = 0.0
    """The time in the subtitles at which the video starts."""
    benchmark: str | None = None
    """The import format whose official aggregation applies."""
    specification: str | None = None
    """A temporal-logic formula for what must be seen. It may give the answer away."""
    events_s: tuple[Span, ...] | None = None
    """Makes it an event question: every span in which `question` happens. Empty means never."""
    window_s: Span | None = None
    """The stretch that `events_s` covers, if not the whole video. Times are still the video's."""
    duration_s: float | None = None
    """The video's length, so that false alarms an hour can be counted without the file."""

    def without_target(self) -> Question:
        track = self.subtitles, self.subtitle_offset_s
        event = self.events_s is not None, self.window_s
        return Question(self.id, self.video, self.question, self.options, "", *track, *event)

    @property
    def label(self) -> str | None:
        """`answer`, or an event question's spans as text. None if the sample is unlabelled."""
        return self.answer if self.events_s is None else write_spans(self.events_s)

    @property
    def answer_text(self) -> str | None:
        """The answer in words: for multiple choice, the right option's text."""
        return dict(zip(LETTERS, self.options, strict=False)).get(self.label or "", self.label)


@dataclass(frozen=True)
class Frame:
    """A picture in a video. Pixels load on demand from a `FrameSource`."""

    video_id: str
    """A hash of the video file's content."""
    index: int
    """The native frame number, counted from zero in presentation order."""
    time_s: float
    """The frame's own presentation time, on a player's clock."""
    caption: str = field(default="", compare=False, repr=False)
    """In an episode with `method.captions`, the subtitle that is up at that time."""
    until_s: float | None = field(default=None, compare=False, repr=False)
    """When the frame leaves the screen, if it is held there for over a second, as a slide is."""
    score: float | None = field(default=None, compare=False, repr=False, metadata={"exclude": True})
    """From a search, the cosine of the frame with the query. Episodes are stored without it."""

    @property
    def span_s(self) -> Span:
        """The first and last moments that the frame stands for: equal, unless it is held."""
        return self.time_s, self.until_s - 0.001 if self.until_s else self.time_s


@dataclass(frozen=True)
class Clip:
    """Evenly spaced frames of a whole video, for a model's native video input."""

    frames: tuple[Frame, ...]
    duration_s: float
    frame_tokens: tuple[int, float] | None
    """Fewest and most tokens for each pair of frames, where a budget narrows them."""
    stills: tuple[str | Frame, ...]
    """The labelled images that replace it for a model that takes no video."""


class FrameSource(Protocol):
    def jpeg(self, frame: Frame) -> bytes: ...

    def image(self, frame: Frame) -> "Image.Image": ...


@dataclass(frozen=True)
class Completion:
    """A model's reply. Local models keep the sampled tokens, so that RL never re-tokenises."""

    text: str
    truncated: bool = False
    token_ids: tuple[int, ...] = ()
    logprobs: tuple[float, ...] = ()
    prompt_tokens: int = 0
    reply_tokens: int = 0


@dataclass(frozen=True)
class Message:
    role: Literal["system", "user", "assistant", "tool"]
    parts: tuple[str | Frame | Clip, ...]
    token_ids: tuple[int, ...] = ()
    """For an assistant message, the tokens that were sampled, if they are known."""
    frame_tokens: tuple[int, int] | None = None
    """Fewest and most tokens for each of this message's frames, where a budget narrows them."""

    @property
    def still_parts(self) -> tuple[str | Frame, ...]:
        """The parts, with each clip replaced by its labelled images."""
        groups = (part.stills if isinstance(part, Clip) else (part,) for part in self.parts)
        return tuple(part for group in groups for part in group)


Conversation = tuple[Message, ...]


@dataclass(frozen=True)
class Request:
    question_id: str
    conversation: Conversation
    episode: "Episode | None" = field(default=None, compare=False)
    """What the conversation was written from, which spares a scripted policy reading it."""
    choices: tuple[str, ...] = ()
    """If any, a local model's reply is one of these."""
    begun: Completion | None = None
    """A local model's truncated reply to this request, which it continues and returns whole."""


class Policy(Protocol):
    name: str

    def reply(self, requests: Sequence[Request], max_tokens: int) -> list[Completion | PolicyError]:
        """One result per request, so that one failure costs no other request its reply."""


@dataclass(frozen=True)
class Argument:
    """Describes a tool's argument to the model, as in `Annotated[float, Argument("...")]`.

    If the argument has a default, that also stands in for a value that cannot be read.
    """

    description: str
    type: str | None = None
    """The JSON type that the model is told, if not the annotation's."""
    required: bool = False
    """Whether the model is told to give it, although it has a default."""


@dataclass(frozen=True)
class ToolCall:
    name: str
    arguments: Mapping[str, Any]


@dataclass(frozen=True)
class Observation:
    """A tool's reply. `error` describes a call that the model got wrong."""

    frames: tuple[Frame, ...] = ()
    window_s: Span | None = None
    error: str | None = None
    text: str = ""
    frame_number: int | None = None
    """What a look-up found."""


@dataclass(frozen=True)
class Turn:
    """One assistant message, what it was understood to mean, and what the tools replied."""

    completion: Completion
    thought: str = ""
    calls: tuple[ToolCall, ...] = ()
    answer: str | None = None
    well_formed: bool = False
    observations: tuple[Observation, ...] = ()


@dataclass(frozen=True)
class Episode:
    """Everything that happened while one question was answered. Metrics derive from this."""

    id: str
    """The sample's id."""
    stop_reason: StopReason
    duration_s: float = 0.0
    preview: tuple[Frame, ...] = ()
    turns: tuple[Turn, ...] = ()
    reanswer: str | None = None
    """The reply given from the searched frames alone; None if that was not asked."""
    error: str | None = None
    """Why the episode could not be run. Set exactly when `stop_reason` is "error"."""
    policy: str = ""
    """Who wrote the turns: a model reference, or "template"."""
    judge: str | None = None
    """The model that gave `verdicts`. Without one, rules decide."""
    verdicts: Mapping[Aspect, bool] = field(default_factory=dict)
    """What the judge was asked and decided. Rules decide what is absent."""
    judge_error: str | None = None
    """Why the judge gave no verdict. The episode is then left unscored."""
    subtitle_lines: int = 0
    """How many lines of subtitles the model was shown, or could come upon."""
    frame_count: int = 0
    violation: str | None = None
    """The check that the last turn failed. Set exactly when `stop_reason` is "violation"."""
    earlier: tuple["Episode", ...] = ()
    """Earlier attempts at the same question, whose searches count as this one's."""
    retrieved: tuple[Frame, ...] = ()
    """What a search with the question returned, for a method that opens with it."""
    retryable: bool | None = None
    """Whether a rerun might mend `error` or `judge_error`. None if that was not recorded."""
    events_s: tuple[ScoredSpan, ...] | None = None
    """The events found, best first, where they have confidences. Otherwise `answer` states them."""

    @property
    def failure(self) -> Failure | None:
        cause = self.error or self.judge_error
        return Failure(self.id, cause, self.retryable is not False) if cause else None

    def failed(self, error: ReelseekError) -> "Episode":
        return replace(self, stop_reason="error", error=str(error), retryable=error.retryable)

    @property
    def answer(self) -> str | None:
        return self.turns[-1].answer if self.stop_reason == "answered" else None

    @property
    def observations(self) -> tuple[Observation, ...]:
        turns = (turn for attempt in (*self.earlier, self) for turn in attempt.turns)
        return tuple(seen for turn in turns for seen in turn.observations)

    @property
    def searched(self) -> tuple[Frame, ...]:
        """Frames that searches returned, in retrieval order with duplicates kept."""
        return (*self.retrieved, *(frame for seen in self.observations for frame in seen.frames))

    @property
    def search_turns(self) -> int:
        return len(self.observations)

    def without_tokens(self) -> "Episode":
        """Sampled tokens mean something only to the model that drew them, so none are stored."""
        bare = (
            replace(turn, completion=replace(turn.completion, token_ids=(), logprobs=()))
            for turn in self.turns
        )
        earlier = tuple(attempt.without_tokens() for attempt in self.earlier)
        return replace(self, turns=tuple(bare), earlier=earlier)


@dataclass(frozen=True)
class Dropped:
    """A sample that a stage set aside."""

    id: str
    stage: str
    reason: str
    """A short snake_case name to count by, such as "unreadable_video"."""
    detail: str
    """The cause, and the remedy where there is one."""
    source: str = ""
    """Set by `curate`, before which an id may be in use twice."""
