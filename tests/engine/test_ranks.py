"""RL as the `paper` profile runs it: ZeRO-3 shards every weight, and each rank has an engine.

Run as a program, this file is one rank.
"""

import gc
import os
import sys
from pathlib import Path

import psutil
import pytest

from reelseek.components.config.settings import Compute
from reelseek.components.training import ranks
from tests.commands import CHECKOUT
from tests.gym import Dice, TrainingHarness, scenes
from tests.vlms import build, sharpen

COMPUTE = {"engine": "vllm", "precision": "float32", "deepspeed": "zero3"}


def test_every_ranks_engine_follows_the_sharded_weights(tmp_path, monkeypatch):
    pytest.importorskip("deepspeed", reason="the deepspeed extra is not installed")
    monkeypatch.setenv("PYTHONPATH", str(CHECKOUT))
    model, events = sharpen(build("qwen2_5_vl", tmp_path / "base")), []
    compute = Compute(**COMPUTE, processes=min(ranks.gpu_count(), 2) or 2)
    ranks.launch([sys.executable, __file__, model, str(tmp_path)], compute, tmp_path, events.append)

    first, second = next(event["logs"] for event in events if event["logs"]).values()
    print("logprob_gap under ZeRO-3:", first["logprob_gap"], second["logprob_gap"])
    assert first["grad_norm"] > 0 and second["kl"] > 1e-4 and second["search_turns"] > 0
    assert max(first["logprob_gap"], second["logprob_gap"]) < 1e-4
    assert {address for event in events for address in event["listening"]} <= {"127.0.0.1"}
    assert not any("Traceback" in log.read_text() for log in tmp_path.glob("rank-*.log"))


def train(report):
    """Only rank 0 searches, so the ranks call their engines unequally often."""
    gc.freeze()
    model, folder, rank = sys.argv[1], Path(sys.argv[2]), int(os.environ["RANK"])
    sections = {
        "model": {"name": model, "lora_rank": 0},
        "method": {"preview_as": "video", "preview_frames": 6},
        "compute": COMPUTE | {"activation_checkpointing": True},
        "rl": {"max_episode_tokens": 1024, "revisit": True},
    }
    (videos := folder / f"videos-{rank}").mkdir()
    run = TrainingHarness(scenes(videos), folder / "checkpoints", sections, Dice(0.7 * (not rank)))
    run.reinforce()
    ports = [one.laddr for one in psutil.Process().net_connections() if one.status == "LISTEN"]
    report({"logs": run.logs, "listening": [port.ip for port in ports]})


if __name__ == "__main__":
    ranks.serve(train)
