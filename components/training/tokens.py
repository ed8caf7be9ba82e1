"""The most tokens that one episode can take, known before anything is trained."""

import math
from collections.abc import Sequence
from dataclasses import astuple, dataclass, replace

from reelseek.components.agent.agent import Agent
from reelseek.components.agent.captions import MAX_CHARACTERS
from reelseek.components.agent.preview import FRAME_MARKERS, frame_overhead
from reelseek.components.config.settings import Settings
from reelseek.components.errors import ReelseekError
from reelseek.components.models.encoding import ChatEncoder
from reelseek.components.types import (
    Clip,
    Completion,
    Episode,
    Frame,
    Observation,
    Question,
    Sample,
    Turn,
)
from reelseek.components.video.timeline import MAX_DURATION_S, MAX_NATIVE_FRAMES


@dataclass(frozen=True)
class WorstCase:
    prompt: int
    """The preview and the question."""
    episode: int
    """The prompt, every turn at its longest, and every search at its fullest."""
    written: int
    """The assistant's share of `episode`."""


def longest_question(samples: Sequence[Sample]) -> Question:
    longest = max(samples, key=lambda s: len("\nA. ".join((s.question, *s.options)).encode()))
    return longest.without_target()


def worst_case(agent: Agent, encoder: ChatEncoder, question: Question) -> WorstCase:
    """Upper bounds on an episode's tokens, for a video of any length and shape."""
    agent = agent.for_question(question)
    cases = [_worst(agent, encoder, question, MAX_DURATION_S - 0.1)]
    if agent.long_video:
        cases.append(_worst(agent, encoder, question, agent.long_video.after_s))
    return WorstCase(*map(max, zip(*map(astuple, cases), strict=True)))


def _worst(agent: Agent, encoder: ChatEncoder, question: Question, duration_s: float) -> WorstCase:
    wordy = "x " * (MAX_CHARACTERS // 2) * agent.captions
    frame = Frame("", MAX_NATIVE_FRAMES - 1, duration_s, wordy)
    reply = Completion("", token_ids=(0,) * agent.max_turn_tokens)
    found = Observation((frame,) * agent.frames_for(duration_s))
    turns = (*[Turn(reply, observations=(found,))] * agent.max_searches, Turn(reply))
    episode = Episode(question.id, "answered", duration_s, (), turns, frame_count=frame.index + 1)
    conversation = agent.conversation(question, episode)
    # A line break stands for each frame, so that the labels on either side stay apart.
    text = tuple(
        replace(message, parts=tuple(p if isinstance(p, str) else "\n" for p in message.parts))
        for message in conversation
    )
    encoded, opening = encoder.encode(text), agent.preview_for(duration_s)
    size = min(encoder.frame_tokens, agent.frame_tokens_for(duration_s) or encoder.frame_tokens)
    preview = opening.max_frames * (size + frame_overhead(duration_s))
    # The preview's budget allows for a time before each frame, and for no other text.
    label, _, caption = agent.labelled(frame)
    extra = max(0, len(label + caption) + FRAME_MARKERS - frame_overhead(duration_s))
    preview = min(preview, opening.tokens or preview) + opening.max_frames * extra
    if opening.as_video and opening.max_frames and encoder.video_family:
        # Some videos still get labelled images, so this can only raise the bound.
        clip = Clip((frame,) * opening.max_frames, duration_s, None, ())
        labels = [label for label, _ in encoder.video_family.video_blocks(clip)]
        markers = sum(len(encoder.text_ids(label)) + 2 for label in labels)
        patches = math.ceil(opening.max_frames / 2) * size
        preview = max(preview, min(patches, opening.tokens or patches) + markers)
    return WorstCase(
        prompt=encoded.loss_mask.index(True) + preview,
        episode=len(encoded.ids) + preview + len(episode.searched) * (size + FRAME_MARKERS),
        written=sum(encoded.loss_mask),
    )


def check_room(worst: WorstCase, settings: Settings) -> None:
    needed, limit = worst.prompt + settings.method.max_turn_tokens, settings.rl.max_episode_tokens
    if needed > limit:
        raise ReelseekError(
            f"A prompt and one turn can take {needed:,} tokens, and rl.max_episode_tokens is "
            f"{limit:,}. Raise it, or set method.preview_tokens."
        )
