"""A run's wait for reviewers. It approves nothing: `curate` reads their decisions afterwards."""

import logging
import os
import select
import threading
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext, suppress
from pathlib import Path
from typing import Literal
from uuid import UUID

from prefect import pause_flow_run, resume_flow_run
from prefect.exceptions import FlowPauseTimeout, NotPausedError
from prefect.runtime import flow_run

from reelseek.components.errors import ReelseekError
from reelseek.components.review.outcomes import PENDING
from reelseek.tasks import locks
from reelseek.tasks.dvc import stages
from reelseek.tasks.prefect import flow_runs, prefect_server

PAUSE_DAYS = 30
_POLL_S = 2
logger = logging.getLogger(__name__)


def on_review() -> Literal["pause", "prompt", "stop"]:
    """Under the run's private server and with no terminal, nobody could resume a pause."""
    if os.isatty(0) and os.isatty(2):
        return "prompt"
    return "pause" if prefect_server.has_ui() else "stop"


def _pending_stamp(root: Path) -> tuple[int, int] | None:
    with suppress(FileNotFoundError):
        status = (root / PENDING).stat()
        return status.st_ino, status.st_mtime_ns
    return None


def reproduce_or_await(root: Path, name: str) -> stages.Outcome:
    """DVC reports every stop alike. A stage that stopped for reviews has just listed them."""
    before = _pending_stamp(root)
    try:
        return stages.reproduce(root, name, logged=prefect_server.has_ui() or not os.isatty(2))
    except ReelseekError:
        if _pending_stamp(root) in (None, before):
            raise
        return "awaiting review"


@contextmanager
def _resumed_by_enter(run_id: UUID) -> Iterator[None]:
    over = threading.Event()

    def listen() -> None:
        pressed = False
        while not over.wait(0.1):
            if pressed:
                with suppress(NotPausedError):  # The key can come before the pause has begun.
                    resume_flow_run(run_id)
                    return
            elif select.select([0], [], [], 0)[0]:
                if not os.read(0, 4096):
                    return
                pressed = True

    threading.Thread(target=listen, daemon=True).start()
    try:
        yield
    finally:
        over.set()


def await_reviews(root: Path) -> None:
    """Call it in a flow. Other runs may use the workspace until this one is resumed."""
    count = (root / PENDING).read_bytes().count(b"\n")
    waiting, mode = f"{count} samples await review", on_review()
    if mode == "stop":
        raise ReelseekError(
            f"{waiting}. After `reelseek review`, `reelseek run` continues from here."
        )
    run_id = UUID(flow_run.id)
    how = (
        "press Enter here to resume. Or stop with Ctrl-C; `reelseek run` continues later"
        if mode == "prompt"
        else f"resume in Prefect's UI, or with `prefect api POST /flow_runs/{run_id}/resume`"
    )
    keyboard = _resumed_by_enter(run_id) if mode == "prompt" else nullcontext()
    with locks.workspace_unlocked(root, flow_runs.queued), keyboard:
        logger.info("Paused: %s. Run `reelseek review` in %s, then %s.", waiting, root, how)
        try:
            pause_flow_run(timeout=PAUSE_DAYS * 86_400, poll_interval=_POLL_S)
        except FlowPauseTimeout:
            raise ReelseekError(
                f"The run was not resumed within {PAUSE_DAYS} days. Decisions and finished work "
                "are kept, and `reelseek run` continues from them."
            ) from None
    logger.info("Resumed.")
