"""A workspace's deployments. Run as a module, it serves them until it is stopped."""

import asyncio
import logging
import re
import signal
import socket
import sys
from contextlib import suppress
from pathlib import Path
from typing import Any
from uuid import UUID

import httpx
from prefect import Flow, get_client
from prefect.client.schemas.filters import FlowRunFilter
from prefect.client.schemas.schedules import CronSchedule
from prefect.deployments.runner import RunnerDeployment
from prefect.exceptions import ObjectNotFound
from prefect.runner import Runner
from prefect.states import Crashed
from prefect.types.entrypoint import EntrypointType
from pydantic import ValidationError

from reelseek.components.config import params
from reelseek.components.config.settings import Reevaluation, Settings
from reelseek.components.config.workspace import load_settings
from reelseek.components.errors import ReelseekError
from reelseek.components.runtime.hashing import digest
from reelseek.components.runtime.logs import set_up_logs
from reelseek.flows.champion import promote, reevaluate
from reelseek.flows.pipeline import ALL, pipeline
from reelseek.tasks.dvc import stages
from reelseek.tasks.prefect import prefect_server

_POLL_S = 2
_UNDER_WAY = ["PENDING", "RUNNING", "PAUSED", "CANCELLING"]
logger = logging.getLogger("reelseek.flows.deployments")


def schedules(choice: Reevaluation) -> list[CronSchedule]:
    if choice.cron is None:
        return []
    try:
        return [CronSchedule(cron=choice.cron, timezone=choice.timezone)]
    except ValidationError as error:
        setting = error.errors()[0]["loc"][0]
        example = 'five fields, such as "0 3 * * *"' if setting == "cron" else "Europe/Paris or UTC"
        raise ReelseekError(
            f"reevaluation.{setting}: {getattr(choice, str(setting))!r} is not valid. "
            f"Write {example}."
        ) from error


def _when(choice: Reevaluation) -> str:
    return f'at "{choice.cron}" ({choice.timezone})' if choice.cron else "on request only"


def _place(root: Path) -> str:
    return f"In {root} on {socket.gethostname()}."


def _owner(root: Path) -> str:
    return digest(_place(root))[:12]


def _suffix(root: Path) -> str:
    """On a team's server the first workspace gets the plain names, and no other replaces them."""
    own = f"-{re.sub(r'[^A-Za-z0-9]+', '-', root.name)}-{_owner(root)[:6]}"
    with get_client(sync_client=True) as client:
        for suffix in (own, ""):
            with suppress(ObjectNotFound):
                found = client.read_deployment_by_name(f"pipeline/pipeline{suffix}")
                return suffix if _owner(root) == found.version else own
    return ""


def _deployment(flow: Flow[..., Any], root: Path, suffix: str) -> RunnerDeployment:
    summary = str(flow.description).partition("\n")[0]
    return RunnerDeployment.from_flow(
        flow,
        name=flow.name + suffix,
        description=f"{summary}\n\n    {_place(root)}",
        version=_owner(root),
        schedules=schedules(load_settings(root).reevaluation) if flow is reevaluate else [],
        paused=False,
        entrypoint_type=EntrypointType.MODULE_PATH,
    )


def _list_choices(deployment: RunnerDeployment, root: Path) -> None:
    """The form lists this workspace's stages, and every setting."""
    schema = deployment._parameter_openapi_schema
    schema.properties["target"]["enum"] = [ALL, *stages.plan(root, None)]
    settings = params.flatten(Settings().model_dump())
    schema.definitions["Override"]["properties"]["setting"]["enum"] = list(settings)


def _end_leftovers(ids: list[UUID]) -> None:
    """Runs that an earlier, killed `serve` left behind would show as running for ever."""
    wanted = {"deployment_id": {"any_": ids}, "state": {"type": {"any_": _UNDER_WAY}}}
    stopped: Any = Crashed(
        message="`reelseek serve` stopped. A new run continues from finished work."
    )
    with get_client(sync_client=True) as client:
        for run in client.read_flow_runs(flow_run_filter=FlowRunFilter.model_validate(wanted)):
            client.set_flow_run_state(run.id, stopped, force=True)


async def _follow_schedule(root: Path, suffix: str, applied: Reevaluation) -> None:
    seen_ns = 0
    while True:
        await asyncio.sleep(_POLL_S)
        try:
            if (edited_ns := (root / "params.yaml").stat().st_mtime_ns) == seen_ns:
                continue
            now = load_settings(root).reevaluation
            if (now.cron, now.timezone) != (applied.cron, applied.timezone):
                await _deployment(reevaluate, root, suffix).aapply()
                logger.info("reevaluate now runs %s.", _when(applied := now))
        except (OSError, httpx.HTTPError):  # An editor is saving, or the server is away.
            continue
        except ReelseekError as error:
            logger.warning("%s The schedule stays as it was.", error)
        seen_ns = edited_ns


async def _serve(root: Path, shared: bool, banner: str) -> None:
    prefect_server.check_reachable(None if shared else root)
    runner = Runner(query_seconds=_POLL_S, prefetch_seconds=_POLL_S, limit=None)
    suffix, choice = _suffix(root) if shared else "", load_settings(root).reevaluation
    deployments = [_deployment(flow, root, suffix) for flow in (pipeline, promote, reevaluate)]
    _list_choices(deployments[0], root)
    ids = [await runner.aadd_deployment(deployment) for deployment in deployments]
    _end_leftovers(ids)
    names = ", ".join(f"{one.flow_name}/{one.name}" for one in deployments)
    print(f"{banner}\nDeployments: {names}\nreevaluate runs {_when(choice)}.")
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
