"""ZeRO on two real CPU ranks. tests/pipeline covers the stages, torchrun and `kill -9`."""

import sys
from pathlib import Path
from types import SimpleNamespace

import pytest
import torch

from reelseek.components.config.settings import Compute
from reelseek.components.errors import ReelseekError
from reelseek.components.models.toy.tiny import tiny_model_folder
from reelseek.components.training.ranks import launch
from tests.commands import CHECKOUT
from tests.gym import scenes

PROGRAM = Path(__file__).with_name("rank_program.py")
STAGES = ("zero2", "zero3")


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    """One pair of ranks trains under each ZeRO stage in turn, as starting them takes longest."""
    folder, events = tmp_path_factory.mktemp("zero"), []
    scenes(folder)
    tiny_model_folder(1)
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("PYTHONPATH", str(CHECKOUT))
        program = [sys.executable, str(PROGRAM), str(folder), *STAGES]
        launch(program, Compute(deepspeed=STAGES[0], processes=2), folder, events.append)
    return folder, events


@pytest.fixture(params=STAGES)
def zero(request, trained):
    folder, events = trained
    return SimpleNamespace(
        runs={(e["name"], e["rank"]): e for e in events if e["stage"] == request.param},
        weights=lambda name: torch.load(folder / request.param / f"{name}.pt"),
    )


def test_sft_on_two_ranks_equals_sft_on_one(zero, gym):
    alone = gym(model={"lora_rank": 0}, sft={"batch_size": 2, "epochs": 2}).fine_tune()
    for metric in ("loss", "grad_norm"):
        shared = [step[metric] for step in zero.runs["sft", 0]["logs"].values()]
        assert shared == pytest.approx([step[metric] for step in alone.logs.values()], rel=1e-3)
    differences = [(zero.weights("sft")[n] - w).abs().mean() for n, w in alone.saved.items()]
    assert max(differences) < 1e-3


def test_ranks_with_no_search_and_with_three_do_not_deadlock(zero):
    assert [zero.runs["uneven", rank]["searches"] for rank in (0, 1)] == [[0], [3]]
    first, second = zero.runs["uneven", 0]["logs"].values()
    assert first["search_turns"] == 1.5
    # Each rank's own rollouts may score alike, but their group spans both ranks.
    assert first["grad_norm"] > 0 and second["kl"] > 0
    assert max(first["logprob_gap"], second["logprob_gap"]) < 1e-4


def test_rl_resumes_from_sharded_checkpoints(zero):
    assert list(zero.runs["resumed", 0]["logs"]) == ["3", "4"]
    torch.testing.assert_close(zero.weights("resumed"), zero.weights("unbroken"), atol=1e-6, rtol=0)


def test_one_ranks_failure_is_named_and_stops_the_other(tmp_path):
    script = 'if [ "$RANK" = 1 ]; then exit 7; else read _; touch "$0/stopped"; fi'
    with pytest.raises(ReelseekError, match="Rank 1: its process ended with status 7"):
        launch(
            ["sh", "-c", script, str(tmp_path)],
            Compute(deepspeed="zero2", processes=2),
            tmp_path,
            print,
        )
    assert (tmp_path / "stopped").exists()
