"""RL's right rollouts, kept for the fine-tuning that may follow it."""

import shutil
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING

from reelseek.components.rewards.terms import graded_accuracy
from reelseek.components.runtime.files import atomic, write_records

if TYPE_CHECKING:  # `rft` reads the file, and need not wait for torch.
    from reelseek.components.training.rollouts import Rollout

ROLLOUTS_FILE = "rollouts.jsonl"


@dataclass(frozen=True)
class RolloutStore:
    folder: Path

    def add(self, step: int, rank: int, rollouts: Sequence["Rollout"]) -> None:
        """Saves the right ones. A step that is taken again after a restart replaces its file.

        Previews are left out, as they are most of an episode's size and can be made again.
        """
        right = (r.episode for r in rollouts if graded_accuracy(r.sample, r.episode) == 1)
        kept = (replace(episode.without_tokens(), preview=()) for episode in right)
        write_records(self.folder / f"{step:09}-{rank:05}.jsonl", kept)

    def collect(self, path: Path) -> None:
        """Joins the steps' files into one at `path`, earliest first."""
        with atomic(path) as scratch, scratch.open("wb") as whole:
            for part in sorted(self.folder.glob("[0-9]*.jsonl")):
                with part.open("rb") as file:
                    shutil.copyfileobj(file, whole)
