"""Asks a model whether frames show an event, and keeps its verdicts so that a scan resumes."""

import math
import os
import re
from collections.abc import Sequence
from dataclasses import dataclass

from reelseek.components.errors import PolicyError
from reelseek.components.inference.loading import LoadedAgent
from reelseek.components.inference.weights import weights_id
from reelseek.components.policies.references import HOSTED
from reelseek.components.runtime.cache import cache_key, cache_root, writing
from reelseek.components.runtime.journal import Journal
from reelseek.components.types import Completion, Frame, Message, Request
from reelseek.components.video.checkpoints import hub_revision
from reelseek.components.video.library import Video

PROMPT = 'Does this image show "{event}"? Answer yes or no.'
CHOICES = ("Yes", "No")
_MAX_TOKENS = 512
"""Room for a model that thinks first. Any other stops after one word."""
_WORD = re.compile(r"\b(yes|no)\b", re.IGNORECASE)


@dataclass(frozen=True)
class _Verdict:
    probability: float


class Verifier:
    """For one event in one video."""

    def __init__(self, loaded: LoadedAgent, video: Video, event: str) -> None:
        self._loaded, self._video = loaded, video
        self._prompt = PROMPT.format(event=event)
        name = loaded.new_policy().name
        if name.startswith(HOSTED):
            model = [name, os.environ.get("OPENAI_BASE_URL")]
        else:
            model = [weights := weights_id(name), hub_revision(weights.partition(" + ")[0])]
        settings = loaded.settings
        sight = (settings.video.max_pixels, settings.model.frame_tokens, settings.find.frames)
        numbers = (settings.compute.precision, settings.model.quantization)
        key = cache_key(model, sight, numbers, settings.video.decoder, self._prompt)
        with writing(cache_root()):
            self._saved = Journal(cache_root() / "videos" / video.id / "find" / key, _Verdict)

    def check(self, frames: Sequence[Frame]) -> list[float | PolicyError]:
        """The probability of yes for each frame. Failures are not saved, so a rerun asks again."""
        new = [frame for frame in frames if str(frame.index) not in self._saved.done]
        replies = (
            self._loaded.new_policy().reply(list(map(self._request, new)), _MAX_TOKENS)
            if new
            else []
        )
        failures = {}
        for frame, reply in zip(new, replies, strict=True):
            verdict = reply if isinstance(reply, PolicyError) else probability_of_yes(reply)
            if isinstance(verdict, PolicyError):
                failures[frame] = verdict
            else:
                with writing(cache_root()):
                    self._saved.add(str(frame.index), _Verdict(verdict))
        return [failures.get(f) or self._saved.done[str(f.index)].probability for f in frames]

    def _request(self, frame: Frame) -> Request:
        earlier = min(self._loaded.settings.find.frames - 1, int(frame.time_s))
        shown = (*self._video.frames_at(frame.time_s - n for n in range(earlier, 0, -1)), frame)
        conversation = (Message("user", (*shown, self._prompt)),)
        return Request(f"{frame.video_id}-{frame.index}", conversation, choices=CHOICES)


def probability_of_yes(reply: Completion) -> float | PolicyError:
    """From the reply's log-probabilities where it has them, and otherwise 1 or 0."""
    text = reply.text.rpartition("</think>")[2].strip()
    if reply.truncated or not (word := _WORD.search(text)):
        return PolicyError(f"The model replied neither yes nor no, but {text[:80]!r}.", False)
    # The greedy choice of two is at least as likely as the other.
    certainty = max(math.exp(sum(reply.logprobs)), 0.5) if reply.text in CHOICES else 1.0
    return certainty if word[1].lower() == "yes" else 1 - certainty
