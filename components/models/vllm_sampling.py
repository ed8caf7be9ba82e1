"""Sampling on a running vLLM engine, from the token ids and pixels that the loss sees."""

import random
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from reelseek.components.errors import ReelseekError
from reelseek.components.models.encoding import ChatEncoder, Encoded, Picture, Sampled, VideoInput
from reelseek.components.models.families import AS_GIVEN, QwenVl
from reelseek.components.runtime.hashing import digest


class VllmSampler:
    """vLLM's prefix cache does the work of keeping states across turns and within a group."""

    def __init__(self, engine: Any, encoder: ChatEncoder, temperature: float, seed: int) -> None:
        self.encoder = encoder
        self.context: int = engine.model_config.max_model_len
        self.engine = engine
        self._temperature = temperature
        self._random = random.Random(seed)
        # By key, the pixels of this call's images and videos, and those of the call before it.
        self._media: dict[str, Any] = {}
        self._earlier_media: dict[str, Any] = {}

    def sample(self, prompts: Sequence[Encoded], max_tokens: int) -> list[Sampled]:
        """A reply that must be one of a prompt's choices is drawn a token at a time."""
        self._earlier_media, self._media = self._media, {}
        replies = [Sampled([], []) for _ in prompts]
        active = list(zip(prompts, replies, strict=True))
        while active := [pair for pair in active if self._needs_engine(*pair, max_tokens)]:
            for (_, reply), more in zip(active, self._generate(active, max_tokens), strict=True):
                reply.ids.extend(more.ids)
                reply.logprobs.extend(more.logprobs)
            active = [(prompt, reply) for prompt, reply in active if prompt.choices]
        return replies

    def _needs_engine(self, prompt: Encoded, reply: Sampled, max_tokens: int) -> bool:
        """Adds the tokens that the choices leave no doubt of, and says if the reply goes on."""
        while len(reply.ids) < max_tokens and reply.ids[-1:] != [self.encoder.end_of_turn]:
            if len(allowed := prompt.allowed_after(reply.ids)) != 1:
                return True
            reply.ids.extend(allowed)
            reply.logprobs.append(0.0)
        return False

    def _generate(self, begun: Sequence[tuple[Encoded, Sampled]], max_tokens: int) -> list[Sampled]:
        from vllm import SamplingParams

        prompts = [replace(prompt, ids=prompt.ids + reply.ids) for prompt, reply in begun]
        options = [
            SamplingParams(
                temperature=self._temperature,
                max_tokens=1 if prompt.choices else max_tokens,
                seed=self._random.getrandbits(31),
                logprobs=0,
                detokenize=False,
                ignore_eos=True,
                stop_token_ids=[self.encoder.end_of_turn],
                logit_bias=dict.fromkeys(self.encoder.family.placeholders, -100.0),
                allowed_token_ids=prompt.allowed_after(reply.ids) or None,
            )
            for prompt, reply in begun
        ]
        outputs = self.engine.generate(list(map(self._request, prompts)), options, use_tqdm=False)
        replies = []
        for prompt, output in zip(prompts, outputs, strict=True):
            if list(output.prompt_token_ids) != prompt.ids:
                raise ReelseekError(
                    f"vLLM made {len(output.prompt_token_ids)} tokens of a conversation that has "
                    f"{len(prompt.ids)} here, so it sizes this model's frames differently. "
                    "Set compute.engine to transformers."
                )
            (reply,) = output.outputs
            steps = zip(reply.token_ids, reply.logprobs, strict=True)
            replies.append(Sampled(list(reply.token_ids), [at[t].logprob for t, at in steps]))
        return replies

    def _request(self, prompt: Encoded) -> dict[str, Any]:
        """vLLM expands each placeholder itself, and would expand ours a second time."""
        family, video_family = self.encoder.family, self.encoder.video_family
        keys: dict[str, list[str]] = {}
        spans = []
        for start, picture in prompt.pictures.items():
            if not picture.second:
                stop = start + picture.tokens + len(family.after_frame)
                spans.append((start - len(family.before_frame), stop, family.unexpanded_frame()))
                keys.setdefault("image", []).append(self._load_image(picture))
        for video in prompt.videos:
            assert video_family
            spans.append((video.tokens.start, video.tokens.stop, video_family.unexpanded_video()))
            keys.setdefault("video", []).append(self._load_video(video, video_family))
        ids, done = [], 0
        for start, stop, placeholder in sorted(spans):
            ids += prompt.ids[done:start] + placeholder
            done = stop
        request: dict[str, Any] = {"prompt_token_ids": ids + prompt.ids[done:]}
        if keys:
            data = {kind: [self._media[key] for key in named] for kind, named in keys.items()}
            request |= {"multi_modal_data": data, "multi_modal_uuids": keys}
        if prompt.videos:
            request["mm_processor_kwargs"] = {"videos_kwargs": dict(AS_GIVEN)}
        return request

    def _load_image(self, picture: Picture) -> str:
        if picture.key not in self._media:
            known = self._earlier_media.get(picture.key)
            self._media[picture.key] = known or self.encoder.image(picture)
        return picture.key

    def _load_video(self, video: VideoInput, family: QwenVl) -> str:
        metadata = family.video_metadata(video.clip)
        key = digest([[patch.key for patch in video.patches], metadata])
        if key not in self._media:
            self._media[key] = self._earlier_media.get(key) or (self._frames_of(video), metadata)
        return key

    def _frames_of(self, video: VideoInput) -> Any:
        """Shaped (frames, height, width, 3)."""
        images = [image for patch in video.patches for image in self.encoder.images(patch)]
        return np.stack(list(map(np.asarray, images[: len(video.clip.frames)])))
