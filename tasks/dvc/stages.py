"""Brings stages up to date. DVC decides what is stale, and runs it in a child process."""

import logging
import sysconfig
import time
from collections.abc import Sequence
from contextlib import nullcontext
from graphlib import TopologicalSorter
from pathlib import Path
from typing import Any, Literal

from reelseek.components.config.params import suggestion
from reelseek.components.config.workspace import LOCAL_FOLDER
from reelseek.components.errors import AwaitingReview, ReelseekError
from reelseek.components.pipeline.graph import declarations
from reelseek.components.runtime.files import atomic
from reelseek.tasks.dvc.repository import repository
from reelseek.tasks.dvc.stage_outputs import refuse_foreign_files
from reelseek.tasks.dvc.stage_result import forget_result, read_result
from reelseek.tasks.processes import child_module
from reelseek.tasks.relay import Relay

logger = logging.getLogger(__name__)

Outcome = Literal["ran", "checked", "restored", "up to date"]


class StageFailed(ReelseekError):
    def __init__(self, message: str, cause: str) -> None:
        super().__init__(message)
        self.cause = cause
        """In the stage's own words, which the terminal has shown already."""


def plan(root: Path, target: str | None) -> list[str]:
    """The target and its ancestors, or every stage, each after the stages that it needs."""
    with repository(root) as repo:
        graph = repo.index.graph
        needs = {
            stage.addressing: [other.addressing for other in graph[stage] if other.cmd]
            for stage in repo.index.stages
            if stage.cmd
        }
    if target is not None and target not in needs:
        raise ReelseekError(f"{target!r} is not a stage. {suggestion(target, list(needs))}")
    wanted = list(needs) if target is None else [target]
    for name in wanted:
        wanted += [need for need in needs[name] if need not in wanted]
    graph_of_wanted = {name: needs[name] for name in needs if name in wanted}
    return list(TopologicalSorter(graph_of_wanted).static_order())


def state_of(repo: Any, name: str) -> Literal["always", "stale", "current"]:
    stage = repo.stage.get_target(name)
    if stage.always_changed or stage.is_callback:
        return "always"
    with repo.lock:
        return "stale" if stage.changed() else "current"


def stale(root: Path, names: Sequence[str]) -> list[str]:
    with repository(root) as repo:
        return [name for name in names if state_of(repo, name) == "stale"]


def link_command(root: Path) -> None:
    """Puts this installation's `reelseek` where dvc.yaml looks when it is not on the PATH."""
    with atomic(root / LOCAL_FOLDER / "bin" / "reelseek") as link:  # Runs may start together.
        link.symlink_to(Path(sysconfig.get_path("scripts")) / "reelseek")


def _duration(seconds: float) -> str:
    minutes, rest = divmod(round(seconds), 60)
    return f"{minutes} min {rest} s" if minutes else f"{seconds:.1f} s"


def reproduce(root: Path, name: str, logged: bool = False) -> Outcome:
    """Runs the stage if it is stale. Unless `logged`, it writes straight to the terminal."""
    with repository(root) as repo:
        state = state_of(repo, name)
    if state == "current":
        logger.info("%s: up to date", name)
        return "up to date"
    if stage := declarations(root).get(name):
        refuse_foreign_files(root, [stage])
    if state == "stale":
        logger.info("%s: starting", name)
    started_s = time.monotonic()
    forget_result(root, name)
    with (
        Relay().pipe() if logged else nullcontext() as output,
        child_module("reelseek.tasks.dvc.repository", name, root, output) as child,
    ):
        failed = child.wait()
    result = read_result(root, name)
    if result and result.outcome == "awaiting review":
        raise AwaitingReview(result.cause)
    if failed:
        remedy = "Finished work is kept, and `reelseek run` continues from it."
        raise StageFailed(f"{name} failed. {remedy}", result.cause if result else "")
    if stage and result is None:  # DVC had its outputs in the run cache.
        logger.info("%s: restored from an earlier run", name)
        return "restored"
    outcome: Outcome = "checked" if state == "always" else "ran"
    logger.info("%s: %s in %s", name, outcome, _duration(time.monotonic() - started_s))
    return outcome
