"""The flows that look after the champion: `promote` and `reevaluate`."""

import logging
from contextlib import redirect_stderr
from typing import Any

from prefect import State, flow
from prefect.states import Completed, Failed

from reelseek.components.config.workspace import load_settings, require_workspace
from reelseek.components.runtime.process import tune_process
from reelseek.components.tracking.runs import latest_page
from reelseek.tasks.prefect import artifacts, flow_runs
from reelseek.tasks.relay import Relay

logger = logging.getLogger(__name__)


@flow(name="promote", persist_result=False)
def promote(
    version: int | None = None, force: bool = False, reason: str = "", rollback: bool = False
) -> State[Any]:
    """Makes a version the champion, if it passes the gate.

    Args:
        version: By default, the workspace's current model.
        force: Promote it even if it fails the gate. This needs a reason.
        reason: Recorded with the decision.
        rollback: Go back to the previous champion instead.
    """

    def work() -> State[Any]:
        from reelseek.components.operations.promotion import decide

        root, wanted = require_workspace(), None if version is None else str(version)
        decision = decide(root, load_settings(root), wanted, force, reason, rollback)
        logger.log(
            logging.ERROR if decision.decision == "refused" else logging.INFO, "%s", decision
        )
        artifacts.attach_text("decision", str(decision), "The gate's checks.")
        page = None if decision.decision == "unchanged" else latest_page(root, "promote")
        artifacts.attach_mlflow(root, {"promote": page})
        if decision.decision == "refused":
            return Failed(name="Refused", message=str(decision))
        return Completed(message=decision.headline)

    return flow_runs.reported(work)


@flow(name="reevaluate", persist_result=False)
def reevaluate(version: int | None = None, accept: bool = False) -> State[Any]:
    """Evaluates the champion on the current sets, and fails if it has dropped.

    Args:
        version: Evaluate this version instead.
        accept: Take the result as the reference for later drops.
    """

    def work() -> State[Any]:
        tune_process()
        from reelseek.components.operations import reevaluation

        root, wanted = require_workspace(), None if version is None else str(version)
        try:
            with redirect_stderr(Relay()):
                result = reevaluation.reevaluate(root, load_settings(root), wanted, accept)
        except reevaluation.NothingToDo as reason:
            return Completed(name="Skipped", message=str(reason))
        logger.info("%s", result.tables)
        logger.log(logging.ERROR if result.drops else logging.INFO, "%s", result.verdict)
        artifacts.attach_text("reevaluation", result.tables, "The scores on each set.")
        artifacts.attach_mlflow(root, {"reevaluate": latest_page(root, "reevaluate")})
        return (Failed if result.drops else Completed)(message=result.verdict)

    return flow_runs.reported(work)
