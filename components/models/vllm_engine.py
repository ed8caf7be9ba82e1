"""Sampling with vLLM, from the token ids and pixels that the loss sees."""

import gc
import importlib.util
import random
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import torch
from PIL import Image

from reelseek.components.config.settings import Settings
from reelseek.components.errors import ReelseekError
from reelseek.components.models.encoding import ChatEncoder, Encoded, Sampled
from reelseek.components.models.vlm import dtype_of, export, load_encoder, weights_of
from reelseek.components.types import FrameSource

_MEMORY_FRACTION = 0.8
"""Alone on a GPU, vLLM still leaves room for the search encoder."""


def check_vllm() -> None:
    remedy = "or set compute.engine to transformers."
    if not torch.cuda.is_available():
        raise ReelseekError(f"compute.engine is vllm, which needs a CUDA GPU. Use one, {remedy}")
    if not importlib.util.find_spec("vllm"):
        raise ReelseekError(f"compute.engine is vllm. Install reelseek's `vllm` extra, {remedy}")


class VllmSampler:
    """vLLM's prefix cache does the work of keeping states across turns and within a group."""

    def __init__(self, engine: Any, encoder: ChatEncoder, temperature: float, seed: int) -> None:
        self.encoder = encoder
        self.context: int = engine.model_config.max_model_len
        self.engine = engine
        self._temperature = temperature
        self._random = random.Random(seed)
        self._images: dict[str, Image.Image] = {}  # Those of the last call, for the next turn.

    def sample(self, prompts: Sequence[Encoded], max_tokens: int) -> list[Sampled]:
        """A reply that must be one of a prompt's choices is drawn one token at a time."""
        replies, end = [Sampled([], []) for _ in prompts], self.encoder.end_of_turn
        active = list(zip(prompts, replies, strict=True))
        while active:
            begun = [replace(prompt, ids=prompt.ids + reply.ids) for prompt, reply in active]
            allowed = [prompt.allowed_after(reply.ids) for prompt, reply in active]
            for (_, reply), more in zip(
                active, self._generate(begun, allowed, max_tokens), strict=True
            ):
                reply.ids.extend(more.ids)
                reply.logprobs.extend(more.logprobs)
            active = [
                (p, r)
                for p, r in active
                if p.choices and r.ids[-1] != end and len(r.ids) < max_tokens
            ]
        return replies

    def _generate(
        self, prompts: Sequence[Encoded], allowed: Sequence[list[int]], max_tokens: int
    ) -> list[Sampled]:
        from vllm import SamplingParams

        options = [
            SamplingParams(
                temperature=self._temperature,
                max_tokens=1 if tokens else max_tokens,
                seed=self._random.getrandbits(31),
                logprobs=0,
                detokenize=False,
                ignore_eos=True,
                stop_token_ids=[self.encoder.end_of_turn],
                logit_bias=dict.fromkeys(self.encoder.family.placeholders, -100.0),
                allowed_token_ids=tokens or None,
            )
            for tokens in allowed
        ]
        outputs = self.engine.generate(self._requests(prompts), options, use_tqdm=False)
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

    def _requests(self, prompts: Sequence[Encoded]) -> list[dict[str, Any]]:
        """vLLM expands each frame's placeholder itself, and would expand ours a second time."""
        family = self.encoder.family
        needed = {
            picture.key: picture for prompt in prompts for picture in prompt.pictures.values()
        }
        self._images = {k: self._images.get(k) or self.encoder.image(p) for k, p in needed.items()}
        requests = []
        for prompt in prompts:
            ids, done = [], 0
            for start, picture in prompt.pictures.items():
                ids += prompt.ids[done : start - len(family.before_frame)]
                ids += family.unexpanded_frame()
                done = start + picture.tokens + len(family.after_frame)
            request: dict[str, Any] = {"prompt_token_ids": ids + prompt.ids[done:]}
            if pictures := list(prompt.pictures.values()):
                request["multi_modal_data"] = {"image": [self._images[p.key] for p in pictures]}
                request["multi_modal_uuids"] = {"image": [picture.key for picture in pictures]}
                request["mm_processor_kwargs"] = family.processor_options(self.encoder.frame_tokens)
            requests.append(request)
        return requests


def _input_limits(encoder: ChatEncoder) -> dict[str, Any]:
    """Without these, vLLM sets memory aside for the largest video and image that a model takes."""
    options = encoder.family.processor_options(encoder.frame_tokens)
    return {"limit_mm_per_prompt": {"video": 0}, "mm_processor_kwargs": options}


@contextmanager
def colocated(encoder: ChatEncoder) -> Iterator[None]:
    """Gives our limits to the engine that TRL starts meanwhile, which has no argument for them."""
    check_vllm()
    from trl.generation import vllm_generation

    stock = vllm_generation.LLM
    vllm_generation.LLM = partial(stock, **_input_limits(encoder))
    try:
        yield
    finally:
        vllm_generation.LLM = stock


def start_vllm(reference: str, settings: Settings, frames: FrameSource) -> VllmSampler:
    """A greedy sampler on an engine of its own, which stops when the sampler is collected."""
    check_vllm()
    from vllm import LLM

    source, adapter = weights_of(reference)
    encoder = load_encoder(source, settings.model.frame_tokens, frames)
    scratch = tempfile.TemporaryDirectory()
    if adapter:
        export(reference, settings, frames, Path(source := scratch.name))
    gc.collect()  # The merged model, and any earlier engine, must leave the GPU first.
    torch.cuda.empty_cache()
    engine = LLM(
        source,
        dtype=str(dtype_of(settings.compute)).removeprefix("torch."),
        max_model_len=-1,
        gpu_memory_utilization=_MEMORY_FRACTION,
        **_input_limits(encoder),
    )
    engine.scratch = scratch  # vLLM reads the processor's files again later.
    return VllmSampler(engine, encoder, temperature=0, seed=0)
