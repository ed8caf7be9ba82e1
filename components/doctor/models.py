"""Checks that sampling and the loss see the same tokens and frames as plain transformers does."""

from pathlib import Path

import torch
from filelock import FileLock

from reelseek.components.config.settings import Model, Settings
from reelseek.components.errors import ReelseekError
from reelseek.components.models.encoding import Encoded
from reelseek.components.models.logprobs import policy_logprobs, token_logprobs
from reelseek.components.models.sampling import TokenGenerator
from reelseek.components.models.toy.tiny import build_tiny_qwen
from reelseek.components.models.vllm_check import MAX_GAP, Noise, check_against_loss
from reelseek.components.models.vlm import Vlm, dtype_of, load_vlm
from reelseek.components.types import Conversation, Frame, Message

_REMEDY = "Install the releases of torch and transformers that reelseek's pyproject.toml names."


def small_model(settings: Settings, folder: Path, model_type: str = "qwen3_vl") -> Settings:
    """The machine's settings, with a small random model and everything else at its default."""
    with FileLock(folder / "models.lock"):
        if not (folder / model_type).exists():
            build_tiny_qwen(folder / model_type, model_type)
    model = Model(name=str(folder / model_type), frame_tokens=12, cache_features=False)
    return Settings(model=model, compute=settings.compute)


def question(first_frame: int = 0) -> Conversation:
    frames = (Frame("noise", index, index) for index in (first_frame, first_frame + 1))
    return (Message("user", (*frames, "What changed?")),)


def require_small_gap(gap: float, between: str, settings: Settings) -> None:
    if not gap < MAX_GAP[dtype_of(settings.compute)]:
        raise ReelseekError(f"Log-probabilities differ by {gap:.2g} between {between}. {_REMEDY}")


def _on_pixels(vlm: Vlm, encoded: Encoded) -> torch.Tensor:
    ids = torch.tensor([encoded.ids])
    inputs = vlm.family.pixels(list(map(vlm.encoder.image, encoded.pictures.values())))
    inputs |= {"input_ids": ids, "mm_token_type_ids": (ids == vlm.family.placeholders[0]).long()}
    logits = vlm.model(**{name: x.to(vlm.model.device) for name, x in inputs.items()}).logits
    logprobs = policy_logprobs(vlm, logits[0, :-1], 1.0).cpu().gather(1, ids[0, 1:, None])
    return logprobs[torch.tensor(encoded.loss_mask[1:]), 0]


@torch.no_grad()
def sampling(settings: Settings, folder: Path) -> str:
    gaps = []
    for model_type in ("qwen2_5_vl", "qwen3_vl"):
        small = small_model(settings, folder, model_type)
        vlm = load_vlm(small.model.name, small, Noise())
        replies = TokenGenerator(vlm, 1.0, 0).sample([vlm.encoder.encode(question())] * 3, 8)
        said = [Message("assistant", (), tuple(reply.ids)) for reply in replies]
        sequences = [vlm.encoder.encode((*question(), message)) for message in said]
        scored = torch.cat([logprobs for logprobs, _ in token_logprobs(vlm, vlm.model, sequences)])
        others = {
            "sampling": torch.tensor([value for reply in replies for value in reply.logprobs]),
            "plain transformers": torch.cat([_on_pixels(vlm, one) for one in sequences]),
        }
        for name, logprobs in others.items():
            gaps.append(float((scored.cpu() - logprobs).abs().max()))
            require_small_gap(gaps[-1], f"the loss and {name}", settings)
        # bfloat16's tolerance could hide a model that ignores its frames.
        shown = ([vlm.encoder.encode((*question(first), said[0]))] for first in (0, 2))
        one, other = (token_logprobs(vlm, vlm.model, sequence)[0][0] for sequence in shown)
        if torch.equal(one, other):
            raise ReelseekError(f"The loss does not depend on the frames. {_REMEDY}")
    return f"within {max(gaps):.0e} of the loss and of plain transformers"


def vllm(settings: Settings, folder: Path) -> str:
    small = small_model(settings, folder, "qwen2_5_vl")
    return check_against_loss(small.model.name, small)
