"""Each family on vLLM, against transformers, in float32."""

import psutil
import pytest
import skimage.data
from PIL import Image

from reelseek.components.config.settings import Settings
from reelseek.components.models.vllm_check import Noise, check_against_loss
from reelseek.components.policies.references import load_policies
from reelseek.components.training.weights import save_trained
from reelseek.components.types import Clip, Frame, Message, Request
from tests.gym import TrainingHarness, scenes
from tests.scenes import settings
from tests.vlms import FAMILIES, build, sharpen

VLLM = {"engine": "vllm", "precision": "float32"}
COLOURS = ("red", "dark red", "dark green")


@pytest.fixture
def in_process(monkeypatch):
    """Spares each engine a process of its own, and that process's imports."""
    monkeypatch.setenv("VLLM_ENABLE_V1_MULTIPROCESSING", "0")


def assert_same_replies(reference, chosen, frames, requests, max_tokens):
    """Greedy ones, under both engines. Returns them."""
    compute = chosen.compute.model_copy(update={"engine": "transformers"})
    served, local = (
        load_policies(reference, each, frames)(0.0, 0).reply(requests, max_tokens)
        for each in (chosen, chosen.model_copy(update={"compute": compute}))
    )
    assert [reply.token_ids for reply in served] == [reply.token_ids for reply in local]
    for one, other in zip(served, local, strict=True):
        assert one.logprobs == pytest.approx(other.logprobs, abs=1e-3)
    return [reply.text for reply in served]


@pytest.mark.parametrize(("family", "lora_rank"), list(zip(FAMILIES, (0, 4, 4), strict=True)))
def test_rollouts_follow_the_weights_and_evaluation_agrees(in_process, tmp_path, family, lora_rank):
    sections = {
        "model": {"name": sharpen(build(family, tmp_path / "base")), "lora_rank": lora_rank},
        "method": {"preview_as": "video", "preview_frames": 6},
        "compute": VLLM,
        "rl": {"max_episode_tokens": 1024},
    }
    run = TrainingHarness(scenes(tmp_path), tmp_path / "checkpoints", sections).reinforce()
    assert bool(run.rollouts[0].encoded.videos) == (family != "smolvlm")
    # The first update has moved the weights, so the second step's gap shows that vLLM got them.
    assert run.logs[2]["search_turns"] > 0 and run.logs[2]["kl"] > 1e-4
    gap = max(step["logprob_gap"] for step in run.logs.values())
    print(f"logprob_gap of {family}: {gap:.1e}")
    assert gap < 1e-4
    ports = [one.laddr for one in psutil.Process().net_connections() if one.status == "LISTEN"]
    assert {port.ip for port in ports} <= {"127.0.0.1"}

    save_trained(run.vlm, run.settings, tmp_path / "trained", [])
    agent, asked = run.environment.agent, [(r.sample, r.episode) for r in run.rollouts]
    talks = [agent.conversation(sample.without_target(), episode) for sample, episode in asked]
    requests = [Request("q", talk[:1]) for talk in talks]
    requests += [Request("q", talk[:-1], choices=COLOURS) for talk in run.conversations()]
    replies = assert_same_replies(
        str(tmp_path / "trained"), run.settings, run.library, requests, 12
    )
    assert set(replies[len(talks) :]) <= set(COLOURS)


def test_the_largest_baselines_fit(in_process, tmp_path):
    """LongVT's send 1,024 frames: as images, and as a video past vLLM's usual encoder budget."""
    method = {"preview_as": "video", "preview_frames": 512, "max_searches": 4}
    chosen = settings(
        model={"frame_tokens": 20}, method=method | {"frames_per_search": 128}, compute=VLLM
    )
    frames = tuple(Frame("noise", n % 7, 3.5 * n) for n in range(1024))
    messages = [
        Message("user", (*frames, "What?"), frame_tokens=(1, 1)),
        Message("user", (Clip(frames, 3584.0, (16, 20), ()), "What?")),
    ]
    requests = [Request("q", (message,)) for message in messages]
    assert_same_replies(build("qwen2_5_vl", tmp_path), chosen, Noise(), requests, 2)


def test_the_doctors_check_passes_in_bfloat16_too(in_process, tmp_path):
    chosen = settings(compute=VLLM | {"precision": "bfloat16"})
    assert "agrees" in check_against_loss(build("qwen2_5_vl", tmp_path), chosen)


class Photographs(Noise):
    def image(self, frame):
        return Image.fromarray((skimage.data.chelsea, skimage.data.coffee)[frame.index]())


def test_smolvlm2_gives_the_same_greedy_replies_at_the_default_size(monkeypatch):
    monkeypatch.setenv("VLLM_ENABLE_V1_MULTIPROCESSING", "1")  # The engine is spawned.
    chosen, cat, cup = Settings(compute=VLLM), Frame("photos", 0, 0.0), Frame("photos", 1, 1.0)
    asked = [(cat, "What animal is this?"), (cup, "Describe it."), (cat, cup, "What is shown?")]
    requests = [Request("q", (Message("user", parts),)) for parts in asked]
    requests.append(Request("q", requests[0].conversation, choices=("A cat", "A car", "Coffee")))
    replies = assert_same_replies(chosen.model.name, chosen, Photographs(), requests, 16)
    print(replies)
    assert "cat" in replies[0].lower() and len(set(replies)) == len(replies)
