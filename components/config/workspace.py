"""A workspace is a folder whose dvc.yaml runs reelseek's stages. Its settings are params.yaml."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from reelseek.components.config import params
from reelseek.components.config.overrides import overridden, parse_overrides
from reelseek.components.config.settings import Settings
from reelseek.components.errors import ReelseekError

# What belongs to one machine and not in Git or DVC: the lock, timings and Prefect's database.
LOCAL_FOLDER = ".reelseek"
RUN_LOCK = Path(LOCAL_FOLDER, "run.lock")
UPGRADING = Path(LOCAL_FOLDER, "upgrading")
"""Exists from the first change that `reelseek upgrade` makes until its last."""


def usage_file(root: Path, stage: str) -> Path:
    """The stage's wall time and peak memory when it last ran here."""
    return root / LOCAL_FOLDER / "usage" / f"{stage}.json"


def is_workspace(folder: Path) -> bool:
    graph = folder / "dvc.yaml"
    return graph.is_file() and b"reelseek stage " in graph.read_bytes()


def find_workspace() -> Path | None:
    """The current folder or the nearest one above it that is a workspace."""
    here = Path.cwd()
    return next(filter(is_workspace, (here, *here.parents)), None)


def require_workspace() -> Path:
    root = find_workspace()
    if root is None:
        raise ReelseekError(
            f"{Path.cwd()} is not in a reelseek workspace. "
            "Make one with `reelseek init DIR`, then `cd DIR`."
        )
    return root


def enter_workspace() -> Path:
    """Makes the workspace the current folder, as paths in settings are relative to it."""
    os.chdir(root := require_workspace())
    return root


def is_outdated(root: Path, document: Any) -> bool:
    """Whether an earlier release made the workspace whose params.yaml holds `document`."""
    if "format" in document or not is_workspace(root):
        return bool(document.get("format") == 1)
    # A user may delete any setting. Only format 1 had `seed` decide the split.
    ingest = params.read(root / "dvc.yaml").get("stages", {}).get("ingest", {})
    return "seed" in ingest.get("params", ())


def read_params(root: Path) -> Any:
    """The content of params.yaml, not yet validated."""
    if is_outdated(root, document := params.read(root / "params.yaml")):
        raise ReelseekError(
            f"An earlier release of reelseek made {root}. Run `reelseek upgrade` there: it keeps "
            "your settings, your stages and finished training."
        )
    return document


def refuse_unfinished_upgrade(root: Path) -> None:
    """Raises during an upgrade, as a run would repeat the training that it has yet to keep."""
    if (root / UPGRADING).exists():
        raise ReelseekError(f"The upgrade of {root} is not finished. Run `reelseek upgrade`.")


def load_settings(root: Path) -> Settings:
    return params.validate(read_params(root), str(root / "params.yaml"))


def current_settings(overrides: Sequence[str] = ()) -> Settings:
    """The current workspace's settings, or the `cpu` profile outside one, with any `--set`."""
    root = find_workspace()
    return overridden(load_settings(root) if root else Settings(), parse_overrides(overrides))
