"""What the routes take and give. OpenAPI's description of them is made from these."""

from dataclasses import dataclass
from typing import Annotated, Literal

from pydantic import BaseModel, ConfigDict, Field, StringConstraints

from reelseek.components.inference.asking import Answer
from reelseek.components.inference.finding import FindResult
from reelseek.components.types import LETTERS

MAX_BODY_BYTES = 256 * 1024
MAX_TEXT_CHARACTERS = 4000
MAX_OPTION_CHARACTERS = 1000
MAX_SEARCH_FRAMES = 256
MAX_SPANS = 1000

Text = Annotated[
    str, StringConstraints(strip_whitespace=True, min_length=1, max_length=MAX_TEXT_CHARACTERS)
]
Option = Annotated[
    str, StringConstraints(strip_whitespace=True, min_length=1, max_length=MAX_OPTION_CHARACTERS)
]
Options = Annotated[list[Option] | None, Field(max_length=len(LETTERS))]
Name = Annotated[str, StringConstraints(min_length=1, max_length=4096)]
Seconds = Annotated[float, Field(ge=0, allow_inf_nan=False)]
Spans = Annotated[list[tuple[Seconds, Seconds]], Field(max_length=MAX_SPANS)]


class _Body(BaseModel):
    model_config = ConfigDict(extra="forbid")


class Footage(_Body):
    video: Name = Field(description="A file or folder within the served folder. `.` is all of it.")
    start_s: Seconds = 0.0
    end_s: Seconds | None = None
    stream: bool = Field(
        default=False, description="Reply with server-sent events: progress, then the `result`."
    )


class Ask(Footage):
    question: Text
    options: Options = None
    subtitles: Name | None = Field(default=None, description="A file within the served folder.")


class Find(Footage):
    event: Text


class Search(Footage):
    query: Text
    count: int = Field(default=8, ge=1, le=MAX_SEARCH_FRAMES)


class Correction(_Body):
    """Give `answer` for a question, or `events_s` for an event."""

    video: Name
    question: Text = Field(description="The question, or the event's description.")
    options: Options = None
    answer: Text | None = Field(default=None, description="The right answer.")
    evidence_s: Spans = Field(default=[], description="Where the right answer can be seen.")
    events_s: Spans | None = Field(default=None, description="Every time the event happens.")
    model: Name | None = Field(default=None, description="The `model` of the wrong reply.")
    wrong_answer: Annotated[str, StringConstraints(max_length=MAX_BODY_BYTES)] | None = None


@dataclass(frozen=True, kw_only=True)
class AskReply(Answer):
    """As `reelseek ask --json` prints it, with the version that answered."""

    model: str
    skipped: list[dict[str, str]]
    """Each `video` of a folder that could not be read, and the `reason`."""


@dataclass(frozen=True, kw_only=True)
class FindReply(FindResult):
    """As `reelseek find --json` prints it, with the model that checked the frames."""

    model: str


class SearchHit(BaseModel):
    video: str
    time_s: float
    score: float
    time_of_day: str | None


class SearchReply(BaseModel):
    frames: list[SearchHit] = Field(description="The best comes first.")
    skipped: list[dict[str, str]] = Field(description="Each unreadable `video`, and the `reason`.")
    model: str


class Limits(BaseModel):
    requests: int = Field(description="Under way or waiting. One more gets a 429.")
    batch_size: int
    body_bytes: int = MAX_BODY_BYTES
    text_characters: int = MAX_TEXT_CHARACTERS
    options: int = len(LETTERS)
    option_characters: int = MAX_OPTION_CHARACTERS
    search_frames: int = MAX_SEARCH_FRAMES


class Status(BaseModel):
    model: str
    method: str
    requests: int = Field(description="Under way or waiting now.")
    takes_corrections: bool
    limits: Limits


class VideoList(BaseModel):
    videos: list[str]


class Receipt(BaseModel):
    id: str
    status: Literal["awaiting_review"] = "awaiting_review"


class ErrorDetail(BaseModel):
    message: str
    type: str
    code: str


class ErrorReply(BaseModel):
    error: ErrorDetail
