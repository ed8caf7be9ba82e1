"""Keeps a user's files among the stages' outputs from being deleted with them.

DVC deletes a stage's outputs before its command starts. So `fingerprint`, which precedes every
stage and whose own output DVC is told to leave, checks for them all.
"""

import hashlib
import json
import logging
import os
import shutil
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout

from reelseek.components.config.workspace import LOCAL_FOLDER
from reelseek.components.errors import ReelseekError, first_few
from reelseek.components.pipeline.graph import Declaration
from reelseek.components.runtime.files import files_under, write_json
from reelseek.components.runtime.hashing import content_id
from reelseek.components.runtime.locks import try_lock

_LEFT_BY_FILE_MANAGERS = (".DS_Store", "Thumbs.db")
logger = logging.getLogger(__name__)


def refuse_foreign_files(root: Path, stages: Iterable[Declaration]) -> None:
    """Raises if an output holds a file that its stage did not write, or that has been edited."""
    foreign: list[str] = []
    for stage in stages:
        if _contents(root, stage):
            # A stage that is running has checked for itself.
            with suppress(Timeout), FileLock(_lock(root, stage), timeout=0):
                foreign += _foreign(root, stage)
    _refuse(foreign)


@contextmanager
def replacing(root: Path, stage: Declaration) -> Iterator[None]:
    """Gives the block empty outputs. The earlier ones are deleted only if it succeeds."""
    earlier = root / LOCAL_FOLDER / "earlier" / stage.name
    with _running(root, stage):
        _refuse(_foreign(root, stage))
        if _contents(root, stage) and not earlier.exists():
            _move(stage.outs, root, earlier)
        clear(root, stage)
        _ledger(root, stage).unlink(missing_ok=True)
        try:
            yield
            shutil.rmtree(earlier, ignore_errors=True)
        finally:
            if earlier.exists() and _contents(root, stage):  # They may explain the failure.
                logger.info("The earlier outputs of %s are in %s.", stage.name, earlier)
            elif earlier.exists():
                _delete(root, stage)
                _move(stage.outs, earlier, root)
                shutil.rmtree(earlier)
            with suppress(OSError):  # On a full disk, this must not hide the stage's own error.
                write_json(_ledger(root, stage), _contents(root, stage))


def clear(root: Path, stage: Declaration) -> None:
    _delete(root, stage)
    if (folder := f"outputs/{stage.name}") in stage.outs:
        (root / folder).mkdir(parents=True)


def _delete(root: Path, stage: Declaration) -> None:
    for path in (root / out for out in stage.outs):
        if path.is_dir() and not path.is_symlink():
            shutil.rmtree(path)
        path.unlink(missing_ok=True)


def _move(outs: Iterable[str], source: Path, target: Path) -> None:
    for out in outs:
        if os.path.lexists(source / out):
            (target / out).parent.mkdir(parents=True, exist_ok=True)
            shutil.move(source / out, target / out)


def _ledger(root: Path, stage: Declaration) -> Path:
    """What the stage wrote when it last ended here. It is absent while the stage runs."""
    return root / LOCAL_FOLDER / "written" / f"{stage.name}.json"


def _lock(root: Path, stage: Declaration) -> Path:
    return _ledger(root, stage).with_suffix(".lock")


def _running(root: Path, stage: Declaration) -> AbstractContextManager[object]:
    busy = ReelseekError(f"{stage.name} is already running here. Wait for it, or stop it.")
    return try_lock(lock := _lock(root, stage), lock.parent, busy, wait_s=5)


def _contents(root: Path, stage: Declaration) -> dict[str, str | None]:
    """By path in the workspace, each file's hash. A link to a folder has none."""
    return {
        file.relative_to(root).as_posix(): content_id(file) if file.is_file() else None
        for out in stage.outs
        for file in files_under(root / out)
        if file.name not in _LEFT_BY_FILE_MANAGERS
    }


def _foreign(root: Path, stage: Declaration) -> list[str]:
    ledger, present = _ledger(root, stage), _contents(root, stage)
    written = json.loads(ledger.read_bytes()) if ledger.exists() else {}
    unknown = {path for path, found in present.items() if written.get(path, "") != found}
    if not unknown:
        return []
    unknown -= _recorded_by_dvc(root, stage, unknown)
    if unknown and not ledger.exists() and (root / ".progress" / stage.name).exists():
        # A killed stage could not list what it wrote, so nothing here is known to be ours.
        (kept := root / LOCAL_FOLDER / "interrupted").mkdir(exist_ok=True)
        _move(unknown, root, kept := Path(tempfile.mkdtemp(dir=kept, prefix=f"{stage.name}-")))
        logger.warning("Moved what an interrupted %s left in its outputs to %s.", stage.name, kept)
        return []
    if not unknown:
        write_json(ledger, present)
    return sorted(unknown)


def _recorded_by_dvc(root: Path, stage: Declaration, paths: set[str]) -> set[str]:
    """The paths that are as dvc.lock or DVC's cache has them, as after a pull or a restored run."""
    from reelseek.tasks.dvc.repository import repository

    recorded = set()
    with repository(root) as repo:
        for out in repo.stage.get_target(f"{root / 'dvc.yaml'}:{stage.name}").outs:
            place = Path(out.def_path)
            inside = [path for path in paths if Path(path).is_relative_to(place)]
            if not inside or not out.exists:
                continue
            now = out.get_hash()
            if now == out.hash_info or out.cache.exists(now.value):
                ignored = repo.dvcignore.is_ignored_file
                files = (path for path in inside if path == out.def_path or (root / path).is_file())
                recorded |= {path for path in files if not ignored(str(root / path))}
            elif out.hash_info.isdir:
                listed = {place.joinpath(*key): held.value for key, _, held in out.get_obj() or ()}
                recorded |= {
                    p for p in inside if Path(p) in listed and listed[Path(p)] == md5(root / p)
                }
    return recorded


def md5(path: Path) -> str | None:
    if not path.is_file():
        return None
    with path.open("rb") as file:
        return hashlib.file_digest(file, lambda: hashlib.md5(usedforsecurity=False)).hexdigest()


def _refuse(foreign: list[str]) -> None:
    if foreign:
        raise ReelseekError(
            f"A run would delete {first_few(foreign, 5)}, which reelseek did not write "
            "or which someone has edited. Move what you want to keep out of the stages' outputs, "
            "delete the rest, and run again."
        )
