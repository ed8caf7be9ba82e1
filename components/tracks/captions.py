"""A vision-language model's description of each shot."""

import logging
import re
import threading
from collections.abc import Iterator, Sequence
from functools import cached_property
from pathlib import Path

from reelseek.components.config.overrides import overridden
from reelseek.components.errors import PolicyError, ReelseekError
from reelseek.components.policies.references import HOSTED, load_policies
from reelseek.components.runtime.cache import cache_key
from reelseek.components.runtime.journal import Journal
from reelseek.components.runtime.progress import progress
from reelseek.components.tracks.shots import Shot, find_shots
from reelseek.components.tracks.store import cached_track, model_key
from reelseek.components.types import Completion, Message, Policy, Request
from reelseek.components.video.library import Video, VideoLibrary
from reelseek.components.video.subtitles import Cue

_LOCAL_TOKENS, _HOSTED_TOKENS = 56, 512
"""A local reply is cut back to its last whole sentence. A hosted one that is cut off is lost."""
_WHOLE_SENTENCES = re.compile(r".*[.!?](?=\s|$)")
logger = logging.getLogger(__name__)


class Captioner:
    """Loads `captions.model` only when the cache lacks something."""

    def __init__(self, library: VideoLibrary, policy: Policy | None = None) -> None:
        """`policy` is that model's greedy policy, if the caller has loaded it already."""
        self.library, self._config, self._given = library, library.settings.captions, policy
        self._turn = threading.Lock()
        """A tool may ask from several threads, and a local model takes one batch at a time."""

    def captions(self, video: Video) -> tuple[Cue, ...]:
        """One cue for each of `find_shots(video)`. It is empty where a model refused the shot."""
        config, shots = self._config, find_shots(video)
        asked = model_key(config.model), config.prompt, config.frames, config.frame_tokens
        key = cache_key(asked, [(shot.start_s, shot.frame.index) for shot in shots])

        def build(journal: Path) -> Iterator[Cue]:
            return self._describe_all(self.library.open(video.path), shots, Journal(journal, Cue))

        return cached_track(video.path, video.id, f"captions-{key}", Cue, build)

    @cached_property
    def _policy(self) -> Policy:
        changes = {
            "model.frame_tokens": self._config.frame_tokens,
            "model.quantization": "none",  # It is not in the captions' cache key.
            "model.cache_features": False,  # Each frame is seen once.
            "compute.engine": "transformers",  # The agent's vLLM may hold the GPU's memory.
        }
        settings = overridden(self.library.settings, list(changes.items()))
        return self._given or load_policies(self._config.model, settings, self.library)(0.0, 0)

    def _describe_all(
        self, video: Video, shots: Sequence[Shot], journal: Journal[Cue]
    ) -> Iterator[Cue]:
        left = [shot for shot in shots if str(shot.start_s) not in journal.done]
        size = self.library.settings.model.batch_size
        tokens = _HOSTED_TOKENS if self._config.model.startswith(HOSTED) else _LOCAL_TOKENS
        label = f"Captioning {video.path.name}"
        with progress(label, len(shots), "shots", len(journal.done)) as bar:
            for batch in (left[at : at + size] for at in range(0, len(left), size)):
                requests = [self._request(video, shot) for shot in batch]
                with self._turn:
                    replies = self._policy.reply(requests, tokens)
                for shot, reply in zip(batch, replies, strict=True):
                    text = _text_of(reply, f"{video.path} at {shot.start_s:.1f} s")
                    journal.add(str(shot.start_s), Cue(shot.start_s, shot.end_s, text))
                bar.update(len(batch))
        return (journal.done[str(shot.start_s)] for shot in shots)

    def _request(self, video: Video, shot: Shot) -> Request:
        count, frames = self._config.frames, [shot.frame]
        if count > 1:  # The middles of equal parts, which keep clear of the cuts.
            margin_s = (shot.end_s - shot.start_s) / count / 2
            frames = list(video.uniform(count, shot.start_s + margin_s, shot.end_s - margin_s))
        return Request(str(shot.start_s), (Message("user", (*frames, self._config.prompt)),))


def _text_of(reply: Completion | PolicyError, place: str) -> str:
    if isinstance(reply, Completion):
        text = " ".join(reply.text.split())
        return whole[0] if reply.truncated and (whole := _WHOLE_SENTENCES.match(text)) else text
    if reply.retryable:
        raise ReelseekError(f"Cannot caption {place}: {reply}\nThe captions so far are saved.")
    logger.warning("%s is left without a caption: %s", place, reply)
    return ""
