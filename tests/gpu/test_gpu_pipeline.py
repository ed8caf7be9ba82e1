"""What needs a CUDA GPU, and also a whole install and downloaded models."""

import json

import numpy as np
import pytest

from reelseek.components.runtime.devices import has_gpu
from reelseek.components.video import encoders
from reelseek.components.video.checkpoints import locate
from reelseek.components.video.library import VideoLibrary
from tests.commands import Shell
from tests.scenes import SETTINGS, scene

pytestmark = pytest.mark.skipif(not has_gpu(), reason="needs a CUDA GPU")
pytest.importorskip("mlflow")
runs = pytest.importorskip("reelseek.components.tracking.runs")
BFLOAT16_GAP = 0.05


def test_half_precision_embeddings_agree_with_the_cpus(tmp_path, monkeypatch):
    video = VideoLibrary(SETTINGS).open(scene(tmp_path).video)
    pictures = list(map(video.image, video.uniform(4)))
    checkpoint = locate("google/siglip-base-patch16-224")
    on_gpu = encoders.Encoder(checkpoint).images(pictures)
    monkeypatch.setattr(encoders, "has_gpu", lambda: False)
    assert (
        np.einsum("ij,ij->i", on_gpu, encoders.Encoder(checkpoint).images(pictures)).min() > 0.999
    )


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
