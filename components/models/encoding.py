"""Conversations as tokens. Sampling, SFT and RL all encode here, so they cannot disagree."""

import hashlib
import io
import re
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import lru_cache
from typing import Any

import torch
from PIL import Image

from reelseek.components.models.families import FAMILIES, Block, Family, Grid, QwenVl, in_pairs
from reelseek.components.runtime.hashing import picture_id
from reelseek.components.types import Clip, Conversation, Frame, FrameSource

_SLOT = "\x00"
_THINK = "<think>"


@dataclass(frozen=True)
class Picture:
    """A frame at the size a model sees it. Equal keys mean equal pixels."""

    frame: Frame
    grid: Grid
    key: str
    second: Frame | None = None
    """In a video input, the next frame, which shares these tokens."""

    @property
    def tokens(self) -> int:
        return self.grid[0] * self.grid[1]


@dataclass(frozen=True)
class VideoInput:
    """A clip's place among a conversation's tokens."""

    clip: Clip
    patches: tuple[Picture, ...]
    tokens: range
    """Their offsets, markers and timestamps included."""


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
    videos: list[VideoInput] = field(default_factory=list)
    """Their temporal patches are among `pictures`."""

    def allowed_after(self, reply: Sequence[int]) -> list[int]:
        """The tokens that keep an unfinished reply on the way to one of the choices."""
        begun, length = tuple(reply), len(reply)
        return sorted({choice[length] for choice in self.choices if choice[:length] == begun})

    def continued(self, reply: Sequence[int]) -> "Encoded":
        """The prompt that invites the rest of an unfinished reply."""
        begun, length = tuple(reply), len(reply)
        following = self.positions[:, -1:] + torch.arange(1, length + 1)
        return replace(
            self,
            ids=[*self.ids, *begun],
            loss_mask=self.loss_mask + [True] * length,
            positions=torch.cat([self.positions, following], dim=1),
            choices=tuple(choice[length:] for choice in self.choices if choice[:length] == begun),
        )

    @property
    def keys(self) -> list[int | str]:
        """The ids, except that placeholders name their picture. Equal prefixes compute alike."""
        keys: list[int | str] = list(self.ids)
        for start, picture in self.pictures.items():
            # The same pixels at another rate have other positions.
            key = f"{picture.key}@{self.positions[0, start]}" if picture.second else picture.key
            keys[start : start + picture.tokens] = [key] * picture.tokens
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
        self.video_family = self.family if isinstance(self.family, QwenVl) else None
        """The family again, if it has a video input."""
        self._frames = frames
        self.frame_tokens = frame_tokens
        self._picture = lru_cache(maxsize=65_536)(self._look_up)
        self._patches = lru_cache(maxsize=256)(self._look_up_patches)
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
        blocks: list[Block] = []
        videos: list[VideoInput] = []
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

        def add_block(shown: Sequence[Picture], placeholder: int, times: Sequence[int]) -> None:
            add(self.family.before_frame)
            blocks.append((len(ids), shown[0].grid, times))
            for picture in shown:
                pictures[len(ids)] = picture
                ids.extend([placeholder] * picture.tokens)
            add(self.family.after_frame)

        def add_video(clip: Clip, family: QwenVl) -> None:
            add([])
            patches = self._patches(clip.frames, *self._bounds(clip.frame_tokens))
            start, done = len(ids), 0
            for label, times in family.video_blocks(clip):
                add(self.text_ids(label))
                add_block(patches[done : done + len(times)], family.placeholders[1], times)
                done += len(times)
            videos.append(VideoInput(clip, patches, range(start, len(ids))))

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
            for part in message.parts if self.video_family else message.still_parts:
                if isinstance(part, str):
                    text += part
                elif isinstance(part, Frame):
                    picture = self._picture(part, *self._bounds(message.frame_tokens))
                    add_block([picture], self.family.placeholders[0], [0])
                elif self.video_family:
                    add_video(part, self.video_family)
        if not finished:
            add_template(between[-1])
            add([])

        loss_mask = [False] * len(ids)
        for span in written:
            loss_mask[span.start : span.stop] = [True] * len(span)
        replies = () if self._opens_thought else tuple(map(self._reply_ids, choices))
        positions = self.family.positions(len(ids), blocks)
        return Encoded(ids, loss_mask, pictures, positions, replies, videos)

    def _bounds(self, budget: tuple[int, float] | None) -> tuple[int, float]:
        fewest, most = budget or (1, self.frame_tokens)
        return min(fewest, self.frame_tokens), min(most, self.frame_tokens)

    def _reply_ids(self, text: str) -> tuple[int, ...]:
        before = self._template(("user", "assistant"), False)[-2]
        return (*self.text_ids(before[len(before.rstrip(" ")) :] + text), self.end_of_turn)

    def image(self, picture: Picture) -> Image.Image:
        return self.family.resize(self._frames.image(picture.frame), picture.grid)

    def images(self, picture: Picture) -> list[Image.Image]:
        """The one or two frames of a picture, resized."""
        frames = filter(None, (picture.frame, picture.second))
        return [self.family.resize(self._frames.image(frame), picture.grid) for frame in frames]

    def pixels(self, pictures: Sequence[Picture]) -> dict[str, torch.Tensor]:
        """The vision tower's inputs for images, or for temporal patches, of one size."""
        if self.video_family and pictures[0].second:
            return self.video_family.pair_pixels(list(map(self.images, pictures)))
        return self.family.pixels(list(map(self.image, pictures)))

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

    def _look_up(self, frame: Frame, min_tokens: int, max_tokens: float) -> Picture:
        jpeg = self._frames.jpeg(frame)
        grid = self.family.grid(Image.open(io.BytesIO(jpeg)).size, min_tokens, max_tokens)
        return Picture(frame, grid, f"{picture_id(jpeg)}-{grid[0]}x{grid[1]}")

    def _look_up_patches(
        self, frames: tuple[Frame, ...], min_tokens: int, max_tokens: float
    ) -> tuple[Picture, ...]:
        """A video's temporal patches, all of its first frame's size."""
        rows, columns = grid = self._picture(frames[0], min_tokens, max_tokens).grid
        patches = []
        for one, two in in_pairs(frames):
            digest = hashlib.sha256(self._frames.jpeg(one) + self._frames.jpeg(two)).hexdigest()
            patches.append(Picture(one, grid, f"{digest[:32]}-2x{rows}x{columns}", two))
        return tuple(patches)
