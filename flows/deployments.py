"""A workspace's deployments. Run as a module, it serves them until it is stopped."""

import asyncio
import logging
import re
import signal
import socket
import sys
from contextlib import nullcontext, suppress
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, Self
from uuid import UUID

import httpx
from prefect import Flow, get_client
from prefect.client.schemas.filters import FlowRunFilter
from prefect.client.schemas.objects import FlowRun
from prefect.client.schemas.responses import DeploymentResponse
from prefect.deployments.runner import RunnerDeployment
from prefect.exceptions import ObjectNotFound
from prefect.runner import Runner
from prefect.schedules import Cron
from prefect.states import Crashed
from prefect.types.entrypoint import EntrypointType

from reelseek.components.config import params
from reelseek.components.config.settings import Reevaluation, Settings
from reelseek.components.config.workspace import load_settings
from reelseek.components.errors import ReelseekError
from reelseek.components.runtime.hashing import digest
from reelseek.components.runtime.logs import set_up_logs
from reelseek.components.runtime.served import same_server, served
from reelseek.flows.champion import promote, reevaluate
from reelseek.flows.pipeline import ALL, pipeline
from reelseek.tasks import locks
from reelseek.tasks.dvc import stages
from reelseek.tasks.prefect import prefect_server, stopping

COMMAND_LINE = "command line"
"""The tag of a run that `reelseek run` executes itself."""
_SWITCHES_ARE_THE_USERS = "reelseek"
"""Our deployments' tag. One without it is paused because the first release did that on stopping."""
_POLL_S = 2
_UNDER_WAY = ["PENDING", "RUNNING", "PAUSED", "CANCELLING"]
logger = logging.getLogger("reelseek.flows.deployments")


class _Runner(Runner):
    """Prefect's runner, with runs kept in order. It overrides private methods of one version."""

    def __init__(self, root: Path) -> None:
        super().__init__(
            query_seconds=_POLL_S, prefetch_seconds=_POLL_S, limit=None, pause_on_shutdown=False
        )
        self.root = root
        self.pipeline_id: UUID | None = None

    async def __aenter__(self) -> Self:
        """One poll's runs start together, so each gets its place in the queue beforehand."""
        await super().__aenter__()
        poller: Any = self._scheduled_run_poller
        submit = poller._submit_run

        async def in_order(run: FlowRun, *arguments: Any) -> None:
            queues = run.deployment_id == self.pipeline_id
            with locks.place_in_queue(self.root, str(run.id)) if queues else nullcontext():
                await submit(run, *arguments)

        poller._submit_run = in_order
        return self

    async def _cancel_run(self, flow_run: FlowRun | UUID, state_msg: str | None = None) -> None:
        await super()._cancel_run(flow_run, state_msg or stopping.CANCELLED)


def _when(choice: Reevaluation, deployment: RunnerDeployment) -> str:
    if not choice.cron:
        return "on request only"
    if deployment.paused or not any(getattr(s, "active", True) for s in deployment.schedules or ()):
        return "on request only, as its schedule is switched off in Prefect"
    return f'at "{choice.cron}" ({choice.timezone})'


def _place(root: Path) -> str:
    return f"In {root} on {socket.gethostname()}."


def _owner(root: Path) -> str:
    return digest(_place(root))[:12]


def _find(flow: Flow[..., Any], suffix: str) -> DeploymentResponse | None:
    with get_client(sync_client=True) as client, suppress(ObjectNotFound):
        return client.read_deployment_by_name(f"{flow.name}/{flow.name}{suffix}")
    return None


def _suffix(root: Path) -> str:
    """What follows the deployments' names. On a team's server, the first workspace has none."""
    if same_server(prefect_server.external_url(), served(root).prefect):
        return ""
    private = f"-{re.sub(r'[^A-Za-z0-9]+', '-', root.name)}-{_owner(root)[:6]}"
    for suffix in (private, ""):
        if found := _find(pipeline, suffix):
            return suffix if _owner(root) == found.version else private
    return ""


def pipeline_deployment(root: Path) -> UUID | None:
    """The workspace's, if `serve` has ever made it on this server."""
    found = _find(pipeline, _suffix(root))
    return found.id if found else None


def _deployment(flow: Flow[..., Any], root: Path, suffix: str) -> RunnerDeployment:
    """What the user has switched off in the UI stays off."""
    paused, active, choice = False, True, load_settings(root).reevaluation
    if (found := _find(flow, suffix)) and _SWITCHES_ARE_THE_USERS in found.tags:
        paused, active = found.paused, all(schedule.active for schedule in found.schedules)
    cron = choice.cron if flow is reevaluate else None
    summary = str(flow.description).partition("\n")[0]
    return RunnerDeployment.from_flow(
        flow,
        name=flow.name + suffix,
        description=f"{summary}\n\n    {_place(root)}",
        version=_owner(root),
        schedules=[Cron(cron, timezone=choice.timezone, active=active)] if cron else [],
        paused=paused,
        tags=[_SWITCHES_ARE_THE_USERS],
        entrypoint_type=EntrypointType.MODULE_PATH,
    )


def _list_choices(deployment: RunnerDeployment, root: Path) -> None:
    """The form lists this workspace's stages, and every setting."""
    schema = deployment._parameter_openapi_schema
    schema.properties["target"]["enum"] = [ALL, *stages.plan(root, None)]
    settings = params.flatten(Settings().model_dump())
    schema.definitions["Override"]["properties"]["setting"]["enum"] = list(settings)


def _runs(ids: list[UUID], types: list[str], **more: Any) -> list[FlowRun]:
    wanted = {"deployment_id": {"any_": ids}, "state": {"type": {"any_": types}}, **more}
    with get_client(sync_client=True) as client:
        return client.read_flow_runs(flow_run_filter=FlowRunFilter.model_validate(wanted))


def _end_leftovers(ids: list[UUID]) -> None:
    """Runs that an earlier, killed `serve` left behind would show as running for ever."""
    stopped: Any = Crashed(message=stopping.SERVE_STOPPED)
    with get_client(sync_client=True) as client:
        for run in _runs(ids, _UNDER_WAY):
            if run.state_name != "Suspended" and COMMAND_LINE not in run.tags:
                client.set_flow_run_state(run.id, stopped, force=True)


def _drop_missed(ids: list[UUID]) -> None:
    """What the schedule asked for while nothing served it would otherwise all start at once."""
    now = datetime.now(UTC)
    due = {"tags": {"all_": ["auto-scheduled"]}, "expected_start_time": {"before_": now}}
    with get_client(sync_client=True) as client:
        while missed := _runs(ids, ["SCHEDULED"], **due):
            for run in missed:
                client.delete_flow_run(run.id)


async def _follow_schedule(root: Path, suffix: str, applied: Reevaluation) -> None:
    seen_ns = 0
    while True:
        await asyncio.sleep(_POLL_S)
        try:
            if (edited_ns := (root / "params.yaml").stat().st_mtime_ns) == seen_ns:
                continue
            now = load_settings(root).reevaluation
            if (now.cron, now.timezone) != (applied.cron, applied.timezone):
                await (deployment := _deployment(reevaluate, root, suffix)).aapply()
                logger.info("reevaluate now runs %s.", _when(applied := now, deployment))
        except (OSError, httpx.HTTPError):  # An editor is saving, or the server is away.
            continue
        except ReelseekError as error:
            logger.warning("%s The schedule stays as it was.", error)
        seen_ns = edited_ns


async def _serve(root: Path, shared: bool, banner: str) -> None:
    prefect_server.check_reachable(None if shared else root)
    runner, suffix, choice = _Runner(root), _suffix(root), load_settings(root).reevaluation
    deployments = [_deployment(flow, root, suffix) for flow in (pipeline, promote, reevaluate)]
    _list_choices(deployments[0], root)
    ids = [await runner.aadd_deployment(deployment) for deployment in deployments]
    runner.pipeline_id = ids[0]
    _end_leftovers(ids)
    _drop_missed(ids)
    names = ", ".join(f"{one.flow_name}/{one.name}" for one in deployments)
    print(f"{banner}\nDeployments: {names}\nreevaluate runs {_when(choice, deployments[-1])}.")
    print("Ready. Ctrl-C stops it all.", flush=True)
    running = asyncio.create_task(runner.start())
    await asyncio.sleep(0)  # The runner installs its own handler, which exits with a traceback.
    following = asyncio.create_task(_follow_schedule(root, suffix, choice))
    asyncio.get_running_loop().add_signal_handler(signal.SIGTERM, following.cancel)
    await asyncio.wait([running, following], return_when=asyncio.FIRST_COMPLETED)
    if runner.started:
        await runner.astop()
        await running
    elif running.done():
        running.result()
    _end_leftovers(ids)


if __name__ == "__main__":
    logging.getLogger().handlers.clear()
    set_up_logs()
    try:
        asyncio.run(_serve(Path.cwd(), sys.argv[1] == "shared", sys.argv[2]))
    except ReelseekError as error:
        sys.exit(f"error: {error}")
