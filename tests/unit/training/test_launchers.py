"""srun's variables, given to two real processes. tests/pipeline trains under the real torchrun."""

import os
import subprocess
import sys

import pytest

from reelseek.components.config.settings import Compute
from reelseek.components.errors import ReelseekError
from reelseek.components.training import launchers, ranks
from reelseek.components.training.launchers import Placement

SRUN = {"SLURM_PROCID": "9", "SLURM_LOCALID": "1", "SLURM_STEP_NUM_TASKS": "16"}
FOLLOWER = """
from pathlib import Path
from reelseek.components.training import launchers, ranks
for stage in ("sft", "rft"):
    with launchers.joined(Path.cwd(), stage, launchers.Placement(1, 0, 2)) as launch:
        ranks.follow(launch)
"""


@pytest.mark.parametrize(
    ("variables", "expected"),
    [
        (SRUN, Placement(9, 1, 16)),
        (SRUN | {"RANK": "3", "LOCAL_RANK": "3", "WORLD_SIZE": "4"}, Placement(3, 3, 4)),
        ({"SLURM_PROCID": "0", "SLURM_LOCALID": "0", "SLURM_NTASKS": "16"}, None),  # sbatch
        (SRUN | {"SLURM_PROCID": "0", "SLURM_STEP_NUM_TASKS": "1"}, None),
        ({"RANK": "captain", "LOCAL_RANK": "0", "WORLD_SIZE": "2"}, None),
    ],
)
def test_only_one_of_several_launched_processes_is_a_rank(monkeypatch, variables, expected):
    monkeypatch.setattr(os, "environ", dict(variables))
    assert launchers.placement() == expected
    launchers.forget_placement()
    assert launchers.placement() is None


def test_each_process_starts_its_own_rank_and_none_waits_for_a_stage_that_fails(tmp_path):
    program = ["sh", "-c", f'touch "{tmp_path}/rank-$RANK-$LOCAL_RANK-of-$WORLD_SIZE"']
    with subprocess.Popen([sys.executable, "-c", FOLLOWER], cwd=tmp_path) as follower:
        with launchers.joined(tmp_path, "sft", Placement(0, 0, 2)):
            ranks.launch(program, Compute(deepspeed="zero2", processes=8), tmp_path / "logs", print)
        with pytest.raises(ReelseekError), launchers.joined(tmp_path, "rft", Placement(0, 0, 2)):
            raise ReelseekError("rft needs outputs/rl.")
    assert follower.returncode == 0
    assert sorted(p.name for p in tmp_path.glob("rank-*")) == ["rank-0-0-of-2", "rank-1-0-of-2"]
