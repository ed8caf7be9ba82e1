"""The workspace's DVC repository. Run as a module, it is `dvc repro --single-item STAGE`."""

import logging
import shutil
import signal
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from dvc.exceptions import DvcException
from dvc.repo import Repo
from dvc.stage.exceptions import StageCmdFailedError

from reelseek.components.config.resources import memory_advice
from reelseek.components.errors import ReelseekError
from reelseek.components.runtime.files import write_text
from reelseek.tasks.dvc.stage_result import forget_result, read_result, record_failure


@contextmanager
def dvc_errors() -> Iterator[None]:
    """Silences DVC's narration, and turns its failures into messages."""
    for name in ("dvc", "dvc_data", "dvc_objects"):
        logging.getLogger(name).setLevel(logging.CRITICAL)
    try:
        yield
    except DvcException as error:
        cause = f": {error.__cause__}" if error.__cause__ else ""
        raise ReelseekError(f"DVC: {error}{cause}") from error


@contextmanager
def repository(root: Path) -> Iterator[Repo]:
    with dvc_errors(), Repo(str(root)) as repo:
        yield repo


def forget_dead_runs(root: Path) -> None:
    """Removes the DVC locks of killed runs. Call it with the workspace locked.

    DVC honours a killed run's locks for as long as its process number exists, which in a container
    can be for ever: as a zombie, or as another process after a restart.
    """
    locks = root / ".dvc" / "tmp" / "rwlock"
    if locks.is_file() and b"/repository.py " in locks.read_bytes():
        locks.unlink()


def _forget_in_run_cache(repo: Repo, hashes: list[str], since_s: float) -> None:
    """Removes the run cache's new entries for these outputs, which the next run would restore."""
    for entry in list(Path(repo.stage_cache.cache_dir).glob("*/*/*")):
        if entry.stat().st_mtime >= since_s and any(md5 in entry.read_text() for md5 in hashes):
            shutil.rmtree(entry.parent, ignore_errors=True)


def _reproduce_unedited(repo: Repo, name: str) -> None:
    """DVC hashes inputs after a command ends, and so would pass off an edit as what was used.

    reelseek's own stages check for themselves. This covers their last moments, and users' stages.
    """
    started_s, stage = time.time(), repo.stage.get_target(name)
    lock = Path(repo.root_dir, "dvc.lock")
    locked = lock.read_text("utf-8") if lock.exists() else "schema: '2.0'\nstages: {}\n"
    for dep in stage.deps:
        if dep.hash_name == "md5-dos2unix":  # DVC's guess for one added since the last run.
            dep.hash_name = "md5"
    before = {dep.def_path: dep.get_hash() for dep in stage.deps if dep.exists}
    for done in repo.reproduce(name, single_item=True):
        hashes = {dep.def_path: dep.hash_info for dep in done.deps}
        if edited := [path for path, then in before.items() if hashes.get(path) != then]:
            made = [out.hash_info.value for out in done.outs if out.hash_info]
            with repo.lock:
                done.remove_outs(force=True)
                write_text(lock, locked)
            _forget_in_run_cache(repo, made, started_s)
            raise ReelseekError(
                f"{', '.join(edited)} changed while {name} was running, so its outputs were "
                "discarded. Run it again."
            )


def _cause(stage: str, error: ReelseekError) -> str | None:
    """Why the stage failed, in words. None if it was interrupted."""
    failure = error.__cause__ and error.__cause__.__cause__
    if not isinstance(failure, StageCmdFailedError):
        return str(error)
    if str(failure).endswith((f" {-signal.SIGKILL}", f" {128 + signal.SIGKILL}")):
        cause = f"{stage} was killed, which usually means that memory ran out."
        return f"{cause} {memory_advice(stage)}"
    stops = (f" {128 + signal.SIGINT}", f" {-signal.SIGTERM}", f" {128 + signal.SIGTERM}")
    return None if str(failure).endswith(stops) else str(failure)


def reproduce_here(stage: str) -> int:
    # A request to stop reaches the stage too. Waiting for it lets DVC release its locks.
    signal.signal(signal.SIGTERM, lambda *_: None)
    forget_result(root := Path.cwd(), stage)
    try:
        with repository(root) as repo:
            _reproduce_unedited(repo, stage)
    except ReelseekError as error:
        # A stage that has recorded its own failure has also printed it.
        result = read_result(root, stage)
        if (result is None or result.outcome == "ran") and (cause := _cause(stage, error)):
            print(f"error: {cause}", file=sys.stderr)
            record_failure(root, stage, ReelseekError(cause))
        return 1
    return 0


if __name__ == "__main__":
    sys.exit(reproduce_here(sys.argv[1]))
