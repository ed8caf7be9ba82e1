"""Conversations as tokens. Sampling, SFT and RL all encode here, so they cannot disagree."""

import hashlib
import io
import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import torch
from PIL import Image

from reelseek.components.models.families import FAMILIES, Family, Grid
from reelseek.components.types import Conversation, Frame, FrameSource

_SLOT = "\x00"
_THINK = "<think>"


@dataclass(frozen=True)
class Picture:
    """A frame at the size a model sees it. Equal keys mean equal pixels."""

    frame: Frame
    grid: Grid
    key: str

    @property
    def tokens(self) -> int:
        return self.grid[0] * self.grid[1]


@dataclass(frozen=True, eq=False)
class Encoded:
    ids: list[int]
    loss_mask: list[bool]
    """True at the tokens that the assistant wrote, the only ones that carry loss."""
    pictures: dict[int, Picture]
    """Each picture, under the offset of its first placeholder token."""
    positions: torch.Tensor
    """Rotary positions, shaped (axes, tokens)."""
    choices: tuple[tuple[int, ...], ...] = ()
    """If any, the reply must be one of these. Each ends with the end of the turn."""

    def allowed_after(self, reply: Sequence[int]) -> list[int]:
        """The tokens that keep an unfinished reply on the way to one of the choices."""
        begun, length = tuple(reply), len(reply)
        return sorted({choice[length] for choice in self.choices if choice[:length] == begun})

    @property
    def keys(self) -> list[int | str]:
        """The ids, except that placeholders name their picture. Equal prefixes compute alike."""
        keys: list[int | str] = list(self.ids)
        for start, picture in self.pictures.items():
            keys[start : start + picture.tokens] = [picture.key] * picture.tokens
        return keys


@dataclass(frozen=True)
class Sampled:
    ids: list[int]
    logprobs: list[float]


class ChatEncoder:
    """Follows the model's own chat template, but lets no message's text become a control token."""

    def __init__(self, config: Any, processor: Any, frames: FrameSource, frame_tokens: int) -> None:
        self.config = config
        self.processor = processor
        self._tokenizer = processor.tokenizer
        self.family: Family = FAMILIES[config.model_type](config, processor)
        self._frames = frames
        self.frame_tokens = frame_tokens
        self._picture = lru_cache(maxsize=65_536)(self._look_up)
        # An episode is encoded afresh at every turn, from pieces that recur.
        self._text_ids = lru_cache(maxsize=4096)(self._tokenize)
        self._template = lru_cache(maxsize=256)(self._render)
        self._controls = {
            token.content: number
            for number, token in self._tokenizer.added_tokens_decoder.items()
            if token.special
        }
        longest_first = sorted(self._controls, key=len, reverse=True)
        self._control = re.compile(f"({'|'.join(map(re.escape, longest_first))})")
        after_reply = self._template(("user", "assistant"), False)
        self.end_of_turn = self._controls[self._control.findall(after_reply[-1])[0]]
        self._opens_thought = self._template(("user",), True)[-1].rstrip().endswith(_THINK)

    def encode(self, conversation: Conversation, choices: Sequence[str] = ()) -> Encoded:
        """Ends after the last reply if the assistant spoke last, and invites one otherwise.

        `choices` are the only replies allowed, except to a model that always thinks first.
        """
        finished = conversation[-1].role == "assistant"
        roles = tuple(message.role for message in conversation)
        between = list(self._template(roles, not finished))
        if self._opens_thought:
            # Such a template rewrites earlier replies, which must stay as they were sampled.
            for at in (at for at, role in enumerate(roles) if role == "assistant"):
                between[at] = self._template(roles[:at], True)[-1]
        ids: list[int] = []
        written: list[range] = []
        pictures: dict[int, Picture] = {}
        text = ""  # Plain text waits here, so that it is split into tokens as one run.

        def add(tokens: list[int]) -> None:
            nonlocal text
            ids.extend(self.text_ids(text) + tokens)
            text = ""

        def add_template(piece: str) -> None:
            nonlocal text
            for part in self._control.split(piece):
                if part not in self._controls:
                    text += part
                elif not (
                    written and written[-1].stop == len(ids) and ids[-1] == self._controls[part]
                ):
                    add([self._controls[part]])  # Unless the reply has just ended its own turn.

        for message, before in zip(conversation, between, strict=False):
            add_template(before)
            if message.role == "assistant":
                # A template's space before a reply belongs to the reply's first token.
                gap = text[len(text.rstrip(" ")) :]
                text = text.removesuffix(gap)
                said = "".join(map(str, message.parts))
                said = said.removeprefix(_THINK) if self._opens_thought else said
                reply = list(message.token_ids) or [*self.text_ids(gap + said), self.end_of_turn]
                add(reply)
                written.append(range(len(ids) - len(reply), len(ids)))
                continue
            for part in message.parts:
                if isinstance(part, str):
                    text += part
                    continue
                bounds = message.frame_tokens or (1, self.frame_tokens)
                picture = self._picture(part, *(min(n, self.frame_tokens) for n in bounds))
                add(self.family.before_frame)
                pictures[len(ids)] = picture
                add([self.family.placeholders[0]] * picture.tokens + self.family.after_frame)
        if not finished:
            add_template(between[-1])
            add([])

        loss_mask = [False] * len(ids)
        for span in written:
            loss_mask[span.start : span.stop] = [True] * len(span)
        grids = [(start, picture.grid) for start, picture in pictures.items()]
        replies = () if self._opens_thought else tuple(map(self._reply_ids, choices))
        return Encoded(ids, loss_mask, pictures, self.family.positions(len(ids), grids), replies)

    def _reply_ids(self, text: str) -> tuple[int, ...]:
        before = self._template(("user", "assistant"), False)[-2]
        return (*self.text_ids(before[len(before.rstrip(" ")) :] + text), self.end_of_turn)

    def image(self, picture: Picture) -> Image.Image:
        return self.family.resize(self._frames.image(picture.frame), picture.grid)

    def text_ids(self, text: str) -> list[int]:
        return list(self._text_ids(text))

    def decode(self, ids: list[int]) -> str:
        return str(self._tokenizer.decode(ids, skip_special_tokens=True)).strip()

    def _tokenize(self, text: str) -> list[int]:
        if not text:
            return []
        ids: list[int] = self._tokenizer.encode(
            text, add_special_tokens=False, split_special_tokens=True, verbose=False
        )
        return ids

    def _render(self, roles: tuple[str, ...], invite_reply: bool) -> list[str]:
        """The template's own text before, between and after the messages' contents."""
        slots = [{"role": role, "content": [{"type": "text", "text": _SLOT}]} for role in roles]
        rendered: str = self.processor.apply_chat_template(
            slots, tokenize=False, add_generation_prompt=invite_reply
        )
        return rendered.split(_SLOT)

    def _look_up(self, frame: Frame, min_tokens: int, max_tokens: int) -> Picture:
        jpeg = self._frames.jpeg(frame)
        grid = self.family.grid(Image.open(io.BytesIO(jpeg)).size, min_tokens, max_tokens)
        return Picture(frame, grid, f"{hashlib.sha256(jpeg).hexdigest()[:32]}-{grid[0]}x{grid[1]}")
