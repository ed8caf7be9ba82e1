"""The paths that need a CUDA GPU: bfloat16 kernels, NCCL, and vLLM's engine."""

import json

import numpy as np
import pytest
import torch

from reelseek.components.tracking import runs
from reelseek.components.video.checkpoints import locate
from reelseek.components.video.encoders import Encoder
from reelseek.components.video.library import VideoLibrary
from tests.commands import Shell
from tests.gym import TrainingHarness, scenes
from tests.scenes import SETTINGS, scene
from tests.vlms import FAMILIES, build

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA GPU")
BFLOAT16_GAP = 0.05


def test_half_precision_embeddings_agree_with_the_cpus(tmp_path, monkeypatch):
    video = VideoLibrary(SETTINGS).open(scene(tmp_path).video)
    pictures = list(map(video.image, video.uniform(4)))
    checkpoint = locate("google/siglip-base-patch16-224")
    on_gpu = Encoder(checkpoint).images(pictures)
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    assert np.einsum("ij,ij->i", on_gpu, Encoder(checkpoint).images(pictures)).min() > 0.999


@pytest.mark.skipif(torch.cuda.device_count() > 1, reason="set CUDA_VISIBLE_DEVICES=0")
@pytest.mark.parametrize("family", FAMILIES)
def test_the_loss_has_the_log_probabilities_of_sampling(family, tmp_path):
    model = {"name": build(family, tmp_path / "model")}
    run = TrainingHarness(scenes(tmp_path), tmp_path / "checkpoints", {"model": model}).reinforce()
    assert max(step["logprob_gap"] for step in run.logs.values()) < BFLOAT16_GAP


def test_the_pipeline_runs_under_zero3_and_vllm(tmp_path):
    pytest.importorskip("vllm", reason="the vllm extra is not installed")
    shell = Shell(tmp_path)
    shell.run("reelseek", "init", ".")
    small = "data.sample_set={videos: 4, duration_s: 30}"
    compute = "compute={engine: vllm, deepspeed: zero3, processes: 1}"
    shell.run("reelseek", "run", "--set", small, "--set", compute, "--set", "sft.epochs=4")
    assert json.loads((tmp_path / "outputs" / "metrics.json").read_text())["rl"]["search_rate"] > 0
    store = runs.client(tmp_path)
    experiment = store.get_experiment_by_name("reelseek").experiment_id
    (run,) = store.search_runs([experiment], "attributes.run_name = 'rl'")
    assert run.data.metrics["logprob_gap"] < BFLOAT16_GAP
