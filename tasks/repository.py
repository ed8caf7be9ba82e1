"""The workspace's DVC repository. Run as a module, it is `dvc repro --single-item STAGE`."""

import logging
import signal
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from dvc.exceptions import DvcException
from dvc.repo import Repo
from dvc.stage.exceptions import StageCmdFailedError

from reelseek.components.errors import ReelseekError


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
    """Call it with the workspace locked, when no stage that this module started can be running.

    DVC honours a killed run's locks for as long as its process number exists, which in a container
    can be for ever: as a zombie, or as another process after a restart.
    """
    locks = root / ".dvc" / "tmp" / "rwlock"
    if locks.is_file() and b"/tasks/repository.py " in locks.read_bytes():
        locks.unlink()


def reproduce_here(stage: str) -> int:
    # A request to stop reaches the stage too. Waiting for it lets DVC release its locks.
    signal.signal(signal.SIGTERM, lambda *_: None)
    try:
        with repository(Path.cwd()) as repo:
            repo.reproduce(stage, single_item=True)
    except ReelseekError as error:
        cause = error.__cause__ and error.__cause__.__cause__
        if not isinstance(cause, StageCmdFailedError):
            print(f"error: {error}", file=sys.stderr)
        elif str(cause).endswith((f" {-signal.SIGKILL}", f" {128 + signal.SIGKILL}")):
            print(
                f"error: {stage} was killed, which usually means that memory ran out. "
                "Lower its batch size.",
                file=sys.stderr,
            )
        elif not str(cause).endswith((" 1", f" {128 + signal.SIGINT}")):
            print(f"error: {cause}", file=sys.stderr)
        return 1
    return 0


if __name__ == "__main__":
    sys.exit(reproduce_here(sys.argv[1]))
