"""Processes that torchrun or srun started, each as `reelseek stage NAME`.

Rank 0 executes the stage as a lone process would. The others wait for one message from it, which
says what to train, or that there is nothing to train.
"""

import logging
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from datetime import timedelta
from pathlib import Path
from typing import Any

from reelseek.components.config.workspace import LOCAL_FOLDER
from reelseek.components.errors import ReelseekError

logger = logging.getLogger(__name__)
_TORCHRUN = ("RANK", "LOCAL_RANK", "WORLD_SIZE")
# A batch script has SLURM_PROCID and SLURM_NTASKS too, though it is one process.
_SRUN = ("SLURM_PROCID", "SLURM_LOCALID", "SLURM_STEP_NUM_TASKS")
_RANK_VARIABLES = re.compile(
    r"((LOCAL|GROUP|ROLE)_)?(RANK|WORLD_SIZE)|TORCHELASTIC_\w+|SLURM_STEP_NUM_TASKS"
)
_LONGEST_PREPARATION = timedelta(days=7)
"""Before RL, rank 0 may sample every question."""
_GRACE = timedelta(seconds=30)


@dataclass(frozen=True)
class Placement:
    rank: int
    local_rank: int
    world_size: int


def placement() -> Placement | None:
    """This process's rank, or None unless a launcher started it and others with it."""
    for names in (_TORCHRUN, _SRUN):  # srun may start a torchrun on each node.
        if all(os.environ.get(name, "").isdigit() for name in names):
            found = Placement(*(int(os.environ[name]) for name in names))
            return found if found.world_size > 1 else None
    return None


def forget_placement() -> None:
    """Clears a launcher's variables, so that no child or library takes itself for a rank."""
    for name in list(filter(_RANK_VARIABLES.fullmatch, os.environ)):
        del os.environ[name]


@dataclass
class Launch:
    """This process's place among those of a launcher, and the store through which they talk."""

    place: Placement
    store: Any

    def announce(self, message: str) -> None:
        """Sends rank 0's message to the other ranks. Only the first counts."""
        self.store.compare_set("message", "", f"+{message}")

    def await_message(self) -> str:
        import torch

        rank, world_size = self.place.rank, self.place.world_size
        logger.info("Rank %d of %d is waiting for rank 0.", rank, world_size)
        try:
            self.store.wait(["message"], _LONGEST_PREPARATION)
            return str(self.store.get("message").decode().removeprefix("+"))
        except torch.distributed.DistError as error:
            raise ReelseekError(f"Rank {rank} lost rank 0, whose output says why.") from error

    def leave(self) -> None:
        """Rank 0 leaves last, as it may hold the store, and goes on to clear the ranks' files."""
        with suppress(RuntimeError):  # Whichever rank failed has said so.
            if self.place.rank:
                self.store.set(f"left/{self.place.rank}", "")
            else:
                self.announce("")
                self.store.wait([f"left/{n}" for n in range(1, self.place.world_size)], _GRACE)


current: Launch | None = None


@contextmanager
def joined(root: Path, stage: str, place: Placement) -> Iterator[Launch]:
    """Meets the launcher's other processes, and is `current` meanwhile."""
    global current
    current = Launch(place, _store(root, stage, place))
    forget_placement()
    try:
        yield current
    finally:
        current.leave()
        current = None


def _store(root: Path, stage: str, place: Placement) -> Any:
    import torch

    distributed: Any = torch.distributed
    if all(name in os.environ for name in _TORCHRUN):
        try:
            store, _, _ = next(distributed.rendezvous("env://"))
        except (ValueError, distributed.DistError) as error:
            raise ReelseekError(
                f"Rank {place.rank} cannot meet the others: {str(error).splitlines()[0]}\n"
                "Check MASTER_ADDR and MASTER_PORT. To run alone, unset RANK and WORLD_SIZE."
            ) from error
        attempt = os.environ.get("TORCHELASTIC_RESTART_COUNT", "0")
        return distributed.PrefixStore(f"reelseek/{stage}/{attempt}", store)
    # srun names no address to meet at, but every node sees the workspace.
    step = "-".join(
        os.environ.get(f"SLURM_{n}", "0") for n in ("JOB_ID", "RESTART_COUNT", "STEP_ID")
    )
    (folder := root / LOCAL_FOLDER / "launches").mkdir(parents=True, exist_ok=True)
    return distributed.FileStore(str(folder / f"{step}-{stage}"), place.world_size)
