"""A run's wait for reviewers. It approves nothing: `curate` reads their decisions afterwards."""

import logging
import os
import select
import time
from pathlib import Path
from typing import Any, Literal
from uuid import UUID

from prefect import get_client
from prefect.runtime import flow_run
from prefect.states import Paused

from reelseek.components.errors import ReelseekError
from reelseek.components.review.outcomes import PENDING
from reelseek.tasks import locks
from reelseek.tasks.prefect import flow_runs, prefect_server, stopping

PAUSE_DAYS = 30
_POLL_S = 1
logger = logging.getLogger(__name__)


def on_review() -> Literal["pause", "prompt", "stop"]:
    """How a run waits for reviews. Without a terminal or a UI, nobody could resume a pause."""
    if os.isatty(0) and os.isatty(2):
        return "prompt"
    return "pause" if prefect_server.has_ui() else "stop"


def _pause(message: str, by_keyboard: bool) -> None:
    """Returns once the run is resumed. Prefect's `pause_flow_run` takes no message."""
    run_id, timeout_s = UUID(flow_run.id), PAUSE_DAYS * 86_400
    deadline_s = time.monotonic() + timeout_s
    paused: Any = Paused(message=message, timeout_seconds=timeout_s)
    with get_client(sync_client=True) as client:
        client.set_flow_run_state(run_id, paused)
        while stopping.current_state(client).is_paused():
            if time.monotonic() > deadline_s:
                raise ReelseekError(
                    f"The run was not resumed within {PAUSE_DAYS} days. Decisions and finished "
                    "work are kept, and `reelseek run` continues from them."
                )
            typed = select.select([0] if by_keyboard else [], [], [], _POLL_S)[0]
            if typed and (by_keyboard := bool(os.read(0, 4096))):  # Nothing is the end of input.
                client.resume_flow_run(run_id)


def await_reviews(root: Path) -> None:
    """Pauses the flow run for reviews. Other runs may use the workspace until it is resumed."""
    count = (root / PENDING).read_bytes().count(b"\n")
    waiting, mode = f"{count} samples await review", on_review()
    if mode == "stop":
        raise ReelseekError(
            f"{waiting}. After `reelseek review`, `reelseek run` continues from here."
        )
    how = (
        "press Enter here to resume. Or stop with Ctrl-C; `reelseek run` continues later"
        if mode == "prompt"
        else f"resume in Prefect's UI, or with `prefect api POST /flow_runs/{flow_run.id}/resume`"
    )
    message = f"{waiting}. Run `reelseek review` in {root}, then {how}."
    with locks.workspace_unlocked(root, flow_runs.queued):
        logger.info("Paused: %s", message)
        _pause(message, by_keyboard=mode == "prompt")
    logger.info("Resumed.")
