"""Checks, in one short run, that vLLM samples from the distribution that the loss scores."""

import io
from importlib.metadata import version

import numpy as np
import torch
from PIL import Image

from reelseek.components.config.settings import Settings
from reelseek.components.errors import ReelseekError
from reelseek.components.models.logprobs import token_logprobs
from reelseek.components.models.vllm_engine import start_vllm
from reelseek.components.models.vllm_sampling import VllmSampler
from reelseek.components.models.vlm import dtype_of, load_vlm
from reelseek.components.types import Clip, Frame, Message

MAX_GAP = {torch.float32: 1e-3, torch.bfloat16: 0.05}


class Noise:
    """A `FrameSource` that needs no video: each frame is a seeded random picture."""

    def jpeg(self, frame: Frame) -> bytes:
        pixels = np.random.default_rng(frame.index).integers(256, size=(64, 96, 3), dtype=np.uint8)
        Image.fromarray(pixels).save(file := io.BytesIO(), "JPEG")
        return file.getvalue()

    def image(self, frame: Frame) -> Image.Image:
        return Image.open(io.BytesIO(self.jpeg(frame))).convert("RGB")


def check_against_loss(model_folder: str, settings: Settings) -> str:
    """Samples a reply about a video and an image. Says in a few words what it found."""
    method = settings.method.model_copy(update={"preview_as": "video"})
    settings = settings.model_copy(update={"method": method})
    memory = settings.compute.vllm_memory_fraction
    quick = {"enforce_eager": True, "max_model_len": 2048, "gpu_memory_utilization": memory}
    greedy = start_vllm(model_folder, settings, Noise(), **quick)
    vlm, dtype = load_vlm(model_folder, settings, Noise()), dtype_of(settings.compute)
    if vlm.encoder.video_family:
        vlm.encoder.video_family.rate_dtype = dtype

    frames = tuple(Frame("noise", index, 2.5 * index) for index in range(5))
    clip = Clip(frames[:4], 10.0, None, frames[:4])
    question = Message("user", (clip, "and", frames[4], "What do you see?"))
    sampler = VllmSampler(greedy.engine, greedy.encoder, temperature=1, seed=0)
    (reply,) = sampler.sample([vlm.encoder.encode((question,))], 16)
    answered = vlm.encoder.encode((question, Message("assistant", ("",), tuple(reply.ids))))
    with torch.no_grad():
        ((scored, _),) = token_logprobs(vlm, vlm.model, [answered])
    gap = (scored.cpu() - torch.tensor(reply.logprobs)).abs().mean().item()
    if not gap < MAX_GAP[dtype]:
        raise ReelseekError(
            f"vLLM's log-probabilities differ from the loss's by {gap:.2g}, so RL would learn from "
            "another policy's samples. Reinstall the `vllm` extra, or set compute.engine to "
            "transformers."
        )
    return f"vLLM {version('vllm')} agrees with the loss within {gap:.0e}"
