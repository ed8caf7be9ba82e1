"""Starts vLLM's engine, on its own or inside TRL, with room for the inputs that we send it."""

import gc
import importlib.util
import math
import os
import socket
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any
from unittest import mock

import torch
import transformers

from reelseek.components.config.settings import Settings
from reelseek.components.errors import ReelseekError
from reelseek.components.models.encoding import ChatEncoder
from reelseek.components.models.vllm_sampling import VllmSampler
from reelseek.components.models.vlm import dtype_of, export, load_encoder, weights_of
from reelseek.components.runtime.devices import gpu_problem
from reelseek.components.types import FrameSource

_MEMORY_FRACTION = 0.8
"""Alone on a GPU, vLLM still leaves room for the search encoder."""
_CPU_CACHE_BYTES = 2 << 30
"""Left to itself, vLLM would fill most of a machine's memory with keys and values."""
_BATCH_TOKENS = 8192
_MIN_HEAD_SIZE = 32
_ENVIRONMENT = {
    # A process that has asked CUDA anything, as ours has, cannot use it after a fork.
    "VLLM_WORKER_MULTIPROC_METHOD": "spawn",
    # This guards a public server, and would refuse Qwen3-VL an hour's preview.
    "VLLM_MAX_MEDIA_PREPROCESSING_BYTES": "0",
}
_LOOPBACK = {"VLLM_HOST_IP": "127.0.0.1", "GLOO_SOCKET_IFNAME": socket.if_indextoname(1)}
_OTHERWISE = "or set compute.engine to transformers."


def check_vllm() -> None:
    """Refuses unless vLLM is installed and has a device."""
    if not importlib.util.find_spec("vllm"):
        raise ReelseekError(f"compute.engine is vllm. Install the `vllm` extra, {_OTHERWISE}")
    for name, value in _ENVIRONMENT.items():
        os.environ.setdefault(name, value)
    from vllm.platforms import current_platform

    if current_platform.is_unspecified():
        raise ReelseekError(
            "compute.engine is vllm, and vLLM finds no device that it was built for. Use a GPU or "
            f"vLLM's CPU build, {_OTHERWISE}"
        )
    if not current_platform.is_cpu() and (problem := gpu_problem()):
        raise ReelseekError(problem)


def check_model(settings: Settings, config: Any = None) -> None:
    """Refuses a model, by default `model.name`, that vLLM cannot run under these settings."""
    if config is None:
        with suppress(OSError, ValueError):  # The stage that loads the model says why it cannot.
            config = transformers.AutoConfig.from_pretrained(weights_of(settings.model.name)[0])
    if config is None:
        return
    text = config.get_text_config()
    head_size = getattr(text, "head_dim", None) or text.hidden_size // text.num_attention_heads
    if head_size < _MIN_HEAD_SIZE:
        raise ReelseekError(
            f"The model's attention heads have {head_size} values, and vLLM needs "
            f"{_MIN_HEAD_SIZE}. Choose another model.name, {_OTHERWISE}"
        )
    resizing = {
        "method.preview_tokens": settings.method.preview_tokens,
        "method.long_video_s": settings.method.long_video_s,
        "evaluation.preview_tokens": settings.evaluation.preview_tokens,
    }
    if config.model_type == "smolvlm" and (names := [n for n, used in resizing.items() if used]):
        raise ReelseekError(
            "Under vLLM, all of SmolVLM's frames must have one size. "
            f"Set {' and '.join(names)} to null, {_OTHERWISE}"
        )


def _video_tokens(settings: Settings) -> int:
    """The most tokens that a video preview can take, a baseline's included. 0 without one."""
    method = settings.method
    if method.preview_as != "video":
        return 0
    frames = method.preview_frames + method.max_searches * method.frames_per_search
    if method.long_video_s:
        frames = max(frames, (1 + method.max_searches) * method.long_video_frames)
    tokens = math.ceil(frames / 2) * settings.model.frame_tokens
    return min(tokens, method.preview_tokens or tokens)


def _engine_options(encoder: ChatEncoder, settings: Settings) -> dict[str, Any]:
    check_vllm()
    check_model(settings, encoder.config)
    from vllm.platforms import current_platform

    video_tokens = _video_tokens(settings) if encoder.video_family else 0
    # Qwen's processor leaves our frames as they are under any larger limit, and under a tiny one
    # vLLM takes many seconds to count how many frames would fill the context.
    frame_tokens = max(encoder.frame_tokens, 256) if encoder.video_family else encoder.frame_tokens
    options = {
        "use_tqdm_on_load": False,
        # vLLM would otherwise halve a float32 checkpoint's precision.
        "dtype": str(dtype_of(settings.compute)).removeprefix("torch."),
        "logprobs_mode": "processed_logprobs",
        # The default is 999 images. No prompt holds more of them than it holds tokens.
        "limit_mm_per_prompt": {
            "image": encoder.config.get_text_config().max_position_embeddings,
            "video": int(video_tokens > 0),
        },
        # vLLM sets memory aside for the largest image that these allow.
        "mm_processor_kwargs": encoder.family.processor_options(frame_tokens),
        # It encodes a video in one step, and keeps that many tokens' features.
        "max_num_batched_tokens": max(_BATCH_TOKENS, video_tokens),
    }
    if current_platform.is_cpu():
        options |= {"enforce_eager": True, "kv_cache_memory_bytes": _CPU_CACHE_BYTES}
    return options


@contextmanager
def _starting(source: str, alone: bool) -> Iterator[None]:
    """An engine that is `alone`, and so meets no other rank, listens on loopback only."""
    added = {name: value for name, value in _LOOPBACK.items() if alone and name not in os.environ}
    os.environ.update(added)
    try:
        yield
    except (RuntimeError, ValueError) as error:
        cause = (str(error).strip() or type(error).__name__).splitlines()[0]
        raise ReelseekError(
            f"vLLM could not start {source}: {cause}\nMend that, {_OTHERWISE}"
        ) from error
    finally:
        for name in added:  # Ranks on other hosts inherit these variables.
            del os.environ[name]


@contextmanager
def colocated(encoder: ChatEncoder, settings: Settings) -> Iterator[None]:
    """Gives our options to the engine that TRL starts meanwhile, which has no argument for them."""
    options = _engine_options(encoder, settings)
    if encoder.video_family:
        encoder.video_family.rate_dtype = dtype_of(settings.compute)
    if alone := not torch.distributed.is_initialized():
        # TRL's choice of executor would open a port on every interface, to meet nobody.
        options["distributed_executor_backend"] = "uni"
        os.environ["VLLM_ENABLE_V1_MULTIPROCESSING"] = "0"  # TRL writes into the engine's weights.
    from vllm import LLM

    def start(model: str, **trl_options: Any) -> Any:
        with _starting(model, alone):
            return LLM(model, **trl_options | options)

    with mock.patch("trl.generation.vllm_generation.LLM", start):
        yield


def start_vllm(
    reference: str, settings: Settings, frames: FrameSource, **overrides: Any
) -> VllmSampler:
    """A greedy sampler on an engine of its own, which stops when the sampler is collected.

    `overrides` are arguments of vLLM's `LLM`.
    """
    check_vllm()
    from vllm import LLM

    source, adapter = weights_of(reference)
    encoder = load_encoder(source, settings.model.frame_tokens, frames)
    options = {"max_model_len": -1, "gpu_memory_utilization": _MEMORY_FRACTION}
    options |= _engine_options(encoder, settings) | overrides
    scratch = tempfile.TemporaryDirectory()
    if adapter:
        export(reference, settings, frames, Path(source := scratch.name))
    gc.collect()  # The merged model, and any earlier engine, must leave the GPU first.
    torch.cuda.empty_cache()
    with _starting(reference, alone=True):
        engine = LLM(source, **options)
    engine.scratch = scratch  # vLLM reads the processor's files again later.
    return VllmSampler(engine, encoder, temperature=0, seed=0)
