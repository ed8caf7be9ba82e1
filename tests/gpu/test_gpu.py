"""The paths that need a CUDA GPU. They need only a checkout, as docs/train/gpu.md shows."""

import json
import re
import subprocess
import sys

import pytest
import torch

from reelseek.components.runtime.devices import has_gpu
from tests.commands import CHECKOUT
from tests.gym import TrainingHarness, scenes
from tests.vlms import build

pytestmark = pytest.mark.skipif(not has_gpu(), reason="needs a CUDA GPU")
one_gpu = pytest.mark.skipif(torch.cuda.device_count() > 1, reason="set CUDA_VISIBLE_DEVICES=0")
BFLOAT16_GAP = 0.05


def python(*arguments):
    done = subprocess.run(
        [sys.executable, *arguments], cwd=CHECKOUT, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def test_doctor_finds_the_gpu_sound():
    """With their extras installed, this covers 4-bit weights, vLLM and NCCL too."""
    device, precision, *_ = json.loads(python("-m", "reelseek", "doctor", "--json"))["checks"]
    assert torch.cuda.get_device_name(0) in device["detail"] and "bfloat16" in precision["detail"]


@one_gpu
@pytest.mark.parametrize("lora_rank", [0, 4])
@pytest.mark.parametrize("family", ["qwen2_5_vl", "qwen3_vl"])
def test_the_loss_has_the_log_probabilities_of_sampling(family, lora_rank, tmp_path):
    sections = {
        "model": {"name": build(family, tmp_path / "model"), "lora_rank": lora_rank},
        "compute": {"activation_checkpointing": True},
    }
    run = TrainingHarness(scenes(tmp_path), tmp_path / "checkpoints", sections).reinforce()
    assert max(step["logprob_gap"] for step in run.logs.values()) < BFLOAT16_GAP


@one_gpu
def test_the_gpu_profiles_worst_step_is_within_its_estimate_and_24_gb():
    output = python("benchmarks/memory.py", "step")
    phases = re.findall(r"([\d.]+) GB in all, estimated ([\d.]+)", output)
    assert len(phases) == 2
    assert all(float(measured) < float(estimate) < 24 for measured, estimate in phases), output
