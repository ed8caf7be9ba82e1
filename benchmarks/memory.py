"""Peak memory, on the GPU if there is one, and otherwise as the process's resident size on Linux.

`loss` scores a long reply over Qwen's vocabulary, in chunks and with all its logits at once.
`step` plays the worst case of the `gpu` profile's RL step, beside the estimate of `--dry-run`.
"""

import argparse
import ctypes
import gc
import os
import re
import tempfile
from pathlib import Path
from unittest.mock import patch

import torch
from grpo_rig import Script, add_model_options, build_model, our_trainer, ready, sample, step
from harness import print_hardware

from reelseek.components.config import params
from reelseek.components.config.overrides import overridden, parse_overrides
from reelseek.components.config.settings import Settings
from reelseek.components.models import logprobs
from reelseek.components.models.toy.tiny import build_tiny_qwen
from reelseek.components.models.vlm import load_vlm
from reelseek.components.pipeline.defaults import params_text
from reelseek.components.runtime.devices import has_gpu
from reelseek.components.training.memory import estimate_bytes
from reelseek.components.training.tokens import WorstCase
from reelseek.components.training.weights import make_trainable
from reelseek.components.types import Message

QWEN_VOCABULARY = 151_936


def _status(name):
    return 1024 * int(re.search(rf"{name}:\s*(\d+)", Path("/proc/self/status").read_text())[1])


def reset_peak():
    """Returns the bytes in use."""
    gc.collect()
    if has_gpu():
        torch.cuda.reset_peak_memory_stats()
        return torch.cuda.memory_allocated()
    ctypes.CDLL(None).malloc_trim(0)
    Path("/proc/self/clear_refs").write_text("5")
    return _status("VmRSS")


def peak():
    return torch.cuda.max_memory_allocated() if has_gpu() else _status("VmHWM")


def loss(args, folder):
    """The model is narrow, so that its own activations do not count."""
    build_tiny_qwen(folder / "model", "qwen3_vl")
    settings = Settings(model={"name": str(folder / "model")})
    vlm = load_vlm(settings.model.name, settings, None)
    vlm.model.resize_token_embeddings(QWEN_VOCABULARY, mean_resizing=False)
    make_trainable(vlm, settings)
    weights = [weight for weight in vlm.model.parameters() if weight.requires_grad]

    def measure(label, tokens, chunk):
        reply = Message("assistant", (), tuple(n * 7 % 256 for n in range(tokens)))
        encoded = vlm.encoder.encode((Message("user", ("Go on.",)), reply))
        before = reset_peak()
        with patch.object(logprobs, "LOGITS_PER_CHUNK", chunk):
            ((scores, _),) = logprobs.token_logprobs(vlm, vlm.model, [encoded])
        gradient = torch.cat([g.flatten() for g in torch.autograd.grad(scores.mean(), weights)])
        print(f"  {label}, {tokens:,} trained tokens: {(peak() - before) / 1e9:.2f} GB", flush=True)
        return gradient

    whole = measure("All logits at once", args.whole_tokens, 1 << 62)
    chunked = measure("In chunks", args.whole_tokens, logprobs.LOGITS_PER_CHUNK)
    print(f"  The gradients differ by {(whole - chunked).norm() / whole.norm():.1e} of their norm.")
    if args.tokens != args.whole_tokens:
        measure("In chunks", args.tokens, logprobs.LOGITS_PER_CHUNK)


def rl_step(args, folder):
    config = build_model(folder / "model", args)
    profile = params.validate(params.parse(params_text("gpu"), "gpu"), "gpu")
    changes = [("model.name", str(folder / "model")), ("rl.questions_per_step", 1)]
    settings = overridden(profile, [*changes, *parse_overrides(args.set)])
    group, question = settings.rl.group_size, sample((512, 256))
    script = Script(min(group, settings.rl.rollouts_per_generation), settings.method.max_searches)
    trainer = ready(our_trainer(settings, question, script, folder))
    peaks, generate = {}, trainer._generate

    def sampling(prompts):
        result = generate(prompts)
        peaks["rl sampling"] = peak()
        reset_peak()
        return result

    trainer._generate, held = sampling, reset_peak()
    step(trainer, [{"prompt": "0"}] * group)
    peaks["rl update"] = peak()

    longest = max(trainer._rollouts, key=lambda rollout: len(rollout.encoded.ids))
    played = WorstCase(longest.prompt_length, len(longest.encoded.ids), len(longest.logprobs))
    estimates = estimate_bytes(config, settings, played, played, ranks=1)
    print(f"  {group} rollouts of {played.episode:,} tokens, with a prompt of {played.prompt:,}")
    for phase, measured in peaks.items():
        uses = estimates[phase]
        working = sum(uses[use] for use in ("attention states", "activations", "logits"))
        print(
            f"  {phase}: {(measured - held) / 1e9:.2f} GB above the model, estimated "
            f"{working / 1e9:.2f}; {measured / 1e9:.2f} GB in all, estimated "
            f"{sum(uses.values()) / 1e9:.2f}"
        )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parts = parser.add_subparsers(required=True)
    (part := parts.add_parser("loss")).set_defaults(work=loss)
    part.add_argument("--tokens", type=int, default=8000)
    part.add_argument("--whole-tokens", type=int, default=8000, help="each 1,000 need 2.5 GB")
    (part := parts.add_parser("step")).set_defaults(work=rl_step)
    add_model_options(part)
    part.add_argument("--set", metavar="KEY=VALUE", action="append", default=[])
    arguments = parser.parse_args()
    print_hardware()
    ctypes.CDLL(None).mallopt(-3, 1 << 17)  # glibc then gives each freed tensor back at once.
    with tempfile.TemporaryDirectory() as scratch:
        os.environ["REELSEEK_CACHE"] = scratch
        arguments.work(arguments, Path(scratch))
