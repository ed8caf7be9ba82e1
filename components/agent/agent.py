"""An agent's rules, and the conversation that they make of an episode."""

import json
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import zip_longest
from string import Template
from typing import Literal

from reelseek.components.agent.dialects import AnswerOnly, Dialect
from reelseek.components.agent.preview import Preview
from reelseek.components.agent.tool import Tool
from reelseek.components.config.settings import Fidelity
from reelseek.components.types import (
    LETTERS,
    Clip,
    Completion,
    Conversation,
    Episode,
    Frame,
    Message,
    Observation,
    Question,
    ToolCall,
    Turn,
)

_OPENING = {"frames", "question", "duration", "timing", "last_frame", "max_searches"}
PROMPT_FIELDS = {
    "system": {"tools", "max_searches", "max_frames"},
    "question": _OPENING,
    "timing": set(),
    "choices": {"options"},
    "option": {"letter", "number", "text"},
    "open": set(),
    "event": {"event"},
    "window": {"start", "end"},
    "subtitles": {"subtitles"},
    "label": {"time", "number"},
    "found_label": {"time", "number"},
    "caption": {"text"},
    "observation": {"frames", "times"},
    "text": {"text"},
    "frame_number": {"time", "number"},
    "error": {"error"},
    "go_on": set(),
    "last_turn": set(),
    "reanswer": {"frames", "question"},
    "fallback_system": set(),
    "fallback": _OPENING,
}
"""Each prompt, and the `$fields` that it may use."""

_DEFAULT_PROMPTS = {
    "timing": " Each follows its time.",
    "option": "$letter. $text",
    "subtitles": "$subtitles\n",
    "label": "${time}s",
    "caption": "$text\n",
    "text": "$text\n",
    "event": "When does this happen: $event? Give every start-end in seconds, or none.",
    "window": " Look only from $start to $end s.",
}
_FRAMES = "\x00frames\x00"
_OPTION_NUMBER = re.compile(r"\(?(\d{1,2})(?:[.):]\s|[.):]?$)")
Part = str | Frame | Clip
Bounds = tuple[int, int]


@dataclass(frozen=True)
class LongVideo:
    """A video over `after_s` has its own preview, and as many frames of that size from a call."""

    after_s: float
    preview: Preview
    frames: int
    frame_tokens: int


@dataclass(frozen=True)
class Agent:
    prompts: Mapping[str, str]
    dialect: Dialect
    tools: Mapping[str, Tool]
    preview: Preview
    max_searches: int
    frames_per_search: int
    max_turn_tokens: int
    long_video: LongVideo | None = None
    captions: bool = False
    checks: Fidelity | None = None
    """If set, an episode ends at the first turn that fails agent/checks.py."""
    attempts: int = 1
    answers_from_frames: bool = False
    """Whether, at inference, the searches are followed by a fresh answer from their frames."""
    observation_role: Literal["tool", "user"] = "tool"
    chooses_by: Literal["letter", "text"] | None = None
    """If set, a local model can only reply to a multiple-choice question with an option."""

    def choices(self, question: Question) -> tuple[str, ...]:
        """The replies that are open to the model, in the options' order. Empty if any is."""
        letters = tuple(LETTERS[: len(question.options)])
        if self.chooses_by == "letter" and self._numbers_options:
            return tuple(map(str, range(len(letters))))
        if self.chooses_by == "letter" and {*letters} & {o.upper() for o in question.options}:
            return tuple(f"Option {letter}" for letter in letters)  # "A" might be a text.
        return {"letter": letters, "text": question.options, None: ()}[self.chooses_by]

    @property
    def _numbers_options(self) -> bool:
        return "number" in Template(self.prompts.get("option", "")).get_identifiers()

    def parse(self, completion: Completion, question: Question) -> Turn:
        """The turn that a reply makes. Where options are numbered, a number becomes its letter."""
        turn = self.dialect.parse(completion)
        number = _OPTION_NUMBER.match(turn.answer or "") if self._numbers_options else None
        if number and int(number[1]) < len(question.options):
            return replace(turn, answer=f"Option {LETTERS[int(number[1])]}")
        return turn

    def _long(self, duration_s: float) -> LongVideo | None:
        long = self.long_video
        return long if long and duration_s > long.after_s else None

    def preview_for(self, duration_s: float) -> Preview:
        return long.preview if (long := self._long(duration_s)) else self.preview

    def frames_for(self, duration_s: float) -> int:
        """The most that one call may return."""
        return long.frames if (long := self._long(duration_s)) else self.frames_per_search

    def frame_tokens_for(self, duration_s: float) -> int | None:
        return long.frame_tokens if (long := self._long(duration_s)) else None

    def fallback(self) -> "Agent | None":
        """The last resort, if there is one: the preview, and no tools."""
        if not self.prompts.get("fallback"):
            return None
        replaced = {
            "system": self.prompts.get("fallback_system", ""),
            "question": self.prompts["fallback"],
        }
        dialect, prompts = AnswerOnly(self.dialect), {**self.prompts, **replaced}
        return replace(self, prompts=prompts, dialect=dialect, max_searches=0, checks=None)

    def for_question(self, question: Question) -> "Agent":
        """For an event question, the agent with a time in any frame label that lacks one."""
        untimed = {
            name: f"{label.removesuffix(':')} at ${{time}}s:"
            if label
            else _DEFAULT_PROMPTS["label"]
            for name in ("label", "found_label")
            if question.asks_when
            and (label := self.prompts.get(name)) is not None
            and "time" not in Template(label).get_identifiers()
        }
        return replace(self, prompts={**self.prompts, **untimed}) if untimed else self

    def conversation(self, question: Question, episode: Episode) -> Conversation:
        """What the model has seen and said so far."""
        if (timed := self.for_question(question)) is not self:
            return timed.conversation(question, episode)
        duration_s, most = episode.duration_s, self.frames_for(episode.duration_s)
        tools = "\n".join(json.dumps(tool.schema(most)) for tool in self.tools.values())
        system = self._fill("system", tools=tools, max_searches=self.max_searches, max_frames=most)
        messages = [Message("system", system)] if system else []
        size = (1, tokens) if (tokens := self.frame_tokens_for(duration_s)) else None
        messages.append(self._opening(question, episode, size))
        searches = 0
        for turn in episode.turns:
            messages.append(
                Message("assistant", (turn.completion.text,), turn.completion.token_ids)
            )
            if turn.observations:
                searches += len(turn.observations)
                closing = self._fill("go_on" if searches < self.max_searches else "last_turn")
                pairs = zip_longest(turn.observations, turn.calls[: len(turn.observations)])
                seen = [part for pair in pairs for part in self._observation(*pair)]
                messages.append(Message(self.observation_role, (*seen, *closing), (), size))
        return tuple(messages)

    def _opening(self, question: Question, episode: Episode, size: Bounds | None) -> Message:
        """The preview and the question. Without a budget, frames are of `size`."""
        duration_s, frames = episode.duration_s, (*episode.preview, *episode.retrieved)
        preview = self.preview_for(duration_s)
        stills = preview.stills(frames, duration_s)
        images = self._labelled(stills, "label")
        # A video input tells its frames' times by one rate, from zero.
        even = not (question.window_s or any(frame.until_s for frame in frames))
        clip = None
        if preview.as_video and even and frames:
            clip = Clip(frames, duration_s, preview.pair_tokens(len(frames)) or size, images)
        parts = self._fill(
            "question",
            [clip] if clip else images,
            question=self._subtitles(question) + self._question(question),
            duration=f"{duration_s:.1f}".removesuffix(".0"),
            timing="" if clip else self._text("timing"),
            last_frame=episode.frame_count - 1,
            max_searches=self.max_searches,
        )
        held = sum(bool(frame.until_s) for frame in stills)
        budget = preview.frame_tokens(duration_s, len(stills), held)
        return Message("user", parts, frame_tokens=budget or size)

    def reanswer_conversation(self, question: Question, episode: Episode) -> Conversation:
        """The searched frames and the question alone: no preview, transcript, thought or tools."""
        frames = self.for_question(question)._labelled(episode.searched, "label")
        return (Message("user", self._fill("reanswer", frames, question=self._question(question))),)

    def labelled(self, frame: Frame, label: str = "label") -> tuple[str, Frame, str]:
        """The frame between the prompt named `label` and its caption."""
        before = self._text(label, time=_time_of(frame), number=frame.index)
        return before, frame, frame.caption and self._text("caption", text=frame.caption)

    def _labelled(self, frames: Sequence[Frame], label: str) -> tuple[str | Frame, ...]:
        return tuple(part for frame in frames for part in self.labelled(frame, label) if part)

    def _subtitles(self, question: Question) -> str:
        return question.subtitles and self._text("subtitles", subtitles=question.subtitles)

    def _question(self, question: Question) -> str:
        if question.asks_when:
            asked = self._text("event", event=question.text.rstrip(".?"))
            if window_s := question.window_s:
                asked += self._text("window", start=f"{window_s[0]:g}", end=f"{window_s[1]:g}")
            return asked
        if not question.options:
            return question.text + self._text("open")
        options = "\n".join(
            self._text("option", letter=letter, number=number, text=text)
            for number, (letter, text) in enumerate(zip(LETTERS, question.options, strict=False))
        )
        return question.text + self._text("choices", options=options)

    def _observation(self, observation: Observation, call: ToolCall | None) -> tuple[Part, ...]:
        if observation.error:
            return self._fill("error", error=observation.error)
        looked_up = observation.frame_number is not None and not observation.frames
        if call and looked_up and "frame_number" in self.prompts:
            asked = call.arguments.get("time", "")
            return self._fill("frame_number", time=asked, number=observation.frame_number)
        told = self._fill("text", text=observation.text) if observation.text else ()
        if observation.text and not observation.frames:
            return told
        times = ",".join(f"{_time_of(frame)}s" for frame in observation.frames)
        label = "found_label" if "found_label" in self.prompts else "label"
        frames = self._labelled(observation.frames, label)
        return (*told, *self._fill("observation", frames, times=times))

    def _text(self, name: str, **fields: object) -> str:
        values = {field: str(value).replace("\x00", "") for field, value in fields.items()}
        template = self.prompts.get(name, _DEFAULT_PROMPTS.get(name, ""))
        return Template(template).substitute(values, frames=_FRAMES)

    def _fill(self, name: str, shown: Sequence[Part] = (), **fields: object) -> tuple[Part, ...]:
        """The prompt `name`, with `shown` where `$frames` stands."""
        before, _, after = self._text(name, **fields).partition(_FRAMES)
        return tuple(part for part in (before, *shown, after) if part)


def _time_of(frame: Frame) -> str:
    """A frame's time as text. A held frame has a range, so the model knows that it stayed up."""
    return f"{frame.time_s:.1f}" + (f"-{frame.until_s:.1f}" if frame.until_s else "")
