"""Upgrades a workspace in steps that can each be repeated, so an interrupted upgrade resumes."""

import shutil
from collections.abc import Callable, Iterator
from datetime import UTC, datetime
from functools import partial
from pathlib import Path

from reelseek.components.config import params
from reelseek.components.config.workspace import (
    LOCAL_FOLDER,
    UPGRADING,
    is_outdated,
    load_settings,
)
from reelseek.components.data.split_lock import SPLIT_LOCK
from reelseek.components.errors import ReelseekError
from reelseek.components.runtime.files import write_text
from reelseek.tasks.dvc import stages
from reelseek.tasks.locks import workspace_lock
from reelseek.tasks.upgrade.finished import FinishedStages, split_settings
from reelseek.tasks.upgrade.graph import upgraded_graph
from reelseek.tasks.upgrade.records import lock_sides, recover_databases
from reelseek.tasks.upgrade.registry import retag_versions
from reelseek.tasks.upgrade.settings import upgraded_settings

_BACKUP = Path(LOCAL_FOLDER, "before-upgrade")
_COPIED = ("params.yaml", "dvc.yaml", "dvc.lock", "outputs/fingerprint")


def upgrade(root: Path) -> Iterator[str]:
    """Yields a line for each thing that it has done."""
    with workspace_lock(root):
        if is_outdated(root, params.read(root / "params.yaml")):
            yield from _rewrite(root)
        load_settings(root)  # It refuses the format of a later release.
        unfinished = (root / UPGRADING).exists()
        try:
            if unfinished:
                yield from recover_databases(root)
                yield from _lock_split(root)
            stages.link_command(root)
            retagged = list(retag_versions(root)) if (root / _BACKUP).exists() else []
            yield from retagged
            verdicts = FinishedStages(root, root / _BACKUP).keep()
        except ReelseekError as error:
            cause = "" if isinstance(error, stages.StageFailed) else f"{error}\n"
            raise ReelseekError(
                f"{cause}The upgrade is not finished. Mend that, and run `reelseek upgrade` again."
            ) from error
        (root / UPGRADING).unlink(missing_ok=True)
        if unfinished or retagged or None in verdicts.values():
            yield from _outcome(root, verdicts)
        else:
            yield "This workspace is up to date."


def _rewrite(root: Path) -> Iterator[str]:
    """Rewrites dvc.yaml, then params.yaml, whose `format` says that both are upgraded."""
    upgraders: dict[str, Callable[[str, str], tuple[str, list[str]]]] = {
        "dvc.yaml": upgraded_graph,
        "params.yaml": partial(upgraded_settings, has_run=(root / "dvc.lock").exists()),
    }
    try:
        texts = {name: (root / name).read_text("utf-8-sig") for name in upgraders}
    except UnicodeDecodeError as error:
        raise ReelseekError("Save params.yaml and dvc.yaml as UTF-8, which DVC needs.") from error
    edits = {name: upgraders[name](text, str(root / name)) for name, text in texts.items()}
    if not (root / UPGRADING).exists():
        _back_up(root)
    write_text(root / UPGRADING, "")
    for name, (text, notes) in edits.items():
        write_text((root / name).resolve(), text)
        yield from (f"{name}: {note}" for note in notes)


def _back_up(root: Path) -> None:
    backup = root / _BACKUP
    shutil.rmtree(part := backup.with_suffix(".part"), ignore_errors=True)
    (part / "outputs").mkdir(parents=True)
    for name in (name for name in _COPIED if (root / name).exists()):
        (shutil.copytree if (root / name).is_dir() else shutil.copyfile)(root / name, part / name)
    if backup.exists():  # The user has gone back to the earlier files since.
        backup.rename(f"{backup}-{datetime.now(UTC):%Y%m%dT%H%M%S%f}")
    part.rename(backup)


def _lock_split(root: Path) -> Iterator[str]:
    """Records the earlier split in split.lock, under the seed and shares that drew it."""
    lock, data = root / SPLIT_LOCK, split_settings(root / _BACKUP)
    if data and not lock.exists():
        lock_sides(root, data)
        if lock.exists():
            yield f"{SPLIT_LOCK}: recorded which videos are held out; commit it with params.yaml"


def _outcome(root: Path, verdicts: dict[str, str | None]) -> Iterator[str]:
    if kept := [name for name, reason in verdicts.items() if not reason]:
        yield f"Kept the results of {', '.join(kept)}."
    yield from (f"{name} is out of date: {why}." for name, why in verdicts.items() if why)
    for folder in sorted((root / ".progress").glob("*/")):
        yield f"{folder.name} was unfinished, and will start again."
    yield f"The earlier files are in {_BACKUP}."
    if stale := stages.stale(root, stages.plan(root, None)):
        yield f"`reelseek run` will run {', '.join(stale)}, and whatever their outputs change."
