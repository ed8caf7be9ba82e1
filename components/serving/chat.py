"""OpenAI's chat completions, as a way to ask. The model is given only the last question."""

import time
from collections.abc import AsyncIterator
from typing import Annotated, Any, Literal
from uuid import uuid4

from pydantic import BaseModel, Field, ValidationError

from reelseek.components.runtime.files import first_fault
from reelseek.components.serving.errors import HttpError
from reelseek.components.serving.jobs import Event
from reelseek.components.serving.schemas import Ask, Name, Options, Seconds
from reelseek.components.types import LETTERS

_EXAMPLE_PART = '{"type": "video_url", "video_url": {"url": "yard.mp4"}}'


class TextPart(BaseModel):
    type: Literal["text"]
    text: str


class VideoUrl(BaseModel):
    url: str = Field(description="A file or folder within the served folder, and not a URL.")


class VideoPart(BaseModel):
    type: Literal["video_url"]
    video_url: VideoUrl | str


class ChatMessage(BaseModel):
    role: str
    content: list[Annotated[TextPart | VideoPart, Field(discriminator="type")]] | str | None = None

    @property
    def text(self) -> str:
        if not isinstance(self.content, list):
            return self.content or ""
        return "\n".join(part.text for part in self.content if isinstance(part, TextPart))

    @property
    def videos(self) -> list[str]:
        parts = self.content if isinstance(self.content, list) else []
        urls = [part.video_url for part in parts if isinstance(part, VideoPart)]
        return [url if isinstance(url, str) else url.url for url in urls]


class StreamOptions(BaseModel):
    include_usage: bool | None = None


class ChatRequest(BaseModel):
    """`model` and the sampling parameters are ignored: the deployed agent answers, greedily."""

    messages: list[ChatMessage]
    stream: bool | None = None
    stream_options: StreamOptions | None = None
    n: Literal[1] | None = None
    options: Options = None
    start_s: Seconds = 0.0
    end_s: Seconds | None = None
    subtitles: Name | None = None

    def as_ask(self) -> Ask:
        """The user's last message, about the video that the user named last."""
        asked = [message for message in self.messages if message.role == "user"]
        videos = next((message.videos for message in reversed(asked) if message.videos), [])
        if len(videos) != 1:
            message = f"Give the user's message one video, as a part such as {_EXAMPLE_PART}."
            raise HttpError(400, "invalid_request", message)
        extras = self.model_dump(include={"options", "start_s", "end_s", "subtitles"})
        try:
            return Ask(video=videos[0], question=asked[-1].text, **extras)
        except ValidationError as error:
            raise HttpError(400, "invalid_request", first_fault(error)) from None


class ChatReply:
    """Builds one reply, whole or in chunks, from the events of its job."""

    def __init__(self, request: ChatRequest, model: str) -> None:
        self._request = request
        self._head = {"id": f"chatcmpl-{uuid4().hex}", "created": int(time.time()), "model": model}
        self._usage: dict[str, Any] = {}
        self._searches_told = 0

    async def whole(self, events: AsyncIterator[Event | None]) -> dict[str, Any]:
        reasoning, reply = "", {}
        async for event in events:
            reasoning += self._note(event)
            if event and event["type"] == "result":
                message = {"role": "assistant", "content": self._content(event)}
                choice = {"index": 0, "message": message | {"reasoning_content": reasoning}}
                reply = self._head | {
                    "object": "chat.completion",
                    "choices": [choice | {"finish_reason": _finish_reason(event)}],
                    "usage": self._usage,
                    "reelseek": without_type(event),
                }
        return reply

    async def chunks(self, events: AsyncIterator[Event | None]) -> AsyncIterator[Any]:
        """Each search as `reasoning_content` when it has run, and then the answer."""
        async for event in events:
            reasoning = self._note(event)
            if event is None:
                yield None
            elif event["type"] == "video":
                yield self._chunk({"role": "assistant", "content": ""})
            elif reasoning:
                yield self._chunk({"reasoning_content": reasoning})
            elif event["type"] == "result":
                yield self._chunk({"content": self._content(event)})
                yield self._chunk({}, _finish_reason(event)) | {"reelseek": without_type(event)}
                if (options := self._request.stream_options) and options.include_usage:
                    yield self._chunk({}) | {"choices": [], "usage": self._usage}
                yield "[DONE]"

    def _note(self, event: Event | None) -> str:
        """Keeps the event's version or usage, and returns any new searches in words."""
        match event:
            case {"type": "video", "model": model}:
                self._head["model"] = model
            case {"type": "usage"} if event:
                self._usage = without_type(event)
            case {"type": "searches", "searches": searches}:
                new, self._searches_told = searches[self._searches_told :], len(searches)
                return "".join(map(_in_words, new))
        return ""

    def _content(self, result: Event) -> str:
        options = dict(zip(LETTERS, self._request.options or (), strict=False))
        answer = result["answer"] or ""
        return f"{answer}. {options[answer]}" if answer in options else answer

    def _chunk(self, delta: dict[str, str], finish_reason: str | None = None) -> dict[str, Any]:
        choice = {"index": 0, "delta": delta, "finish_reason": finish_reason}
        return self._head | {"object": "chat.completion.chunk", "choices": [choice]}


def without_type(event: Event) -> Event:
    return {key: value for key, value in event.items() if key != "type"}


def _finish_reason(result: Event) -> str:
    return "length" if result["stop_reason"] in ("token_limit", "turn_limit") else "stop"


def _in_words(search: dict[str, Any]) -> str:
    wanted = f" for {search['query']!r}" if search.get("query") else ""
    times = ", ".join(f"{time_s:.1f} s" for time_s in search["times_s"]) or "nothing"
    return f"{search.get('thought', '')} Searched{wanted}, and saw {times}.\n".lstrip()
