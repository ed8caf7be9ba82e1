"""The servers behind `reelseek serve`, and how other commands in the workspace find them."""

import os
import socket
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path

from reelseek.components.config.workspace import LOCAL_FOLDER
from reelseek.components.errors import ReelseekError
from reelseek.components.runtime.addresses import LOOPBACK, listen
from reelseek.components.runtime.credentials import CREDENTIALS, workspace_credentials
from reelseek.components.runtime.hashing import digest
from reelseek.components.runtime.served import Served, announce, only_serve, same_server, served
from reelseek.components.tracking import store
from reelseek.tasks.prefect import prefect_server
from reelseek.tasks.processes import child_process, child_server

PREFECT_PORT = 4200
_MLFLOW_APP = "reelseek.tasks.prefect.mlflow_app"
_START_TIMEOUT_S = 300


@dataclass(frozen=True)
class _Child:
    name: str
    process: "subprocess.Popen[bytes]"
    log: Path | None = None

    def check(self) -> None:
        if self.process.poll() is not None:
            where = f" See {self.log}." if self.log else ""
            raise ReelseekError(f"{self.name} stopped, and so did everything else.{where}")


def join_served(root: Path) -> None:
    """Points Prefect at the workspace's `serve`, if it runs and the user has named no other."""
    api, chosen = served(root).prefect, prefect_server.external_url()
    if api and (not chosen or same_server(chosen, api)):
        prefect_server.connect(root, api)


def check_store(root: Path) -> None:
    """Raises now if MLflow's store is unusable, as some stages need it only when they end."""
    (store.client if store.external_uri() else store.checked_uri)(root)


def _listen_anywhere(preferred: int) -> socket.socket:
    try:
        return listen(LOOPBACK, preferred)
    except ReelseekError:
        return listen(LOOPBACK, 0)


@contextmanager
def _mlflow_ui(root: Path, wanted: int) -> Iterator[tuple[_Child, str]]:
    """Starts MLflow's UI, and yields its process and address once it answers."""
    import httpx

    listener, log = _listen_anywhere(wanted), root / LOCAL_FOLDER / "mlflow.log"
    url = f"http://127.0.0.1:{listener.getsockname()[1]}"
    server = child_server(_MLFLOW_APP, listener, [str(root)], log, os.environ)
    with store.writing(root), server as process:
        try:
            httpx.get(f"{url}/health", timeout=_START_TIMEOUT_S, trust_env=False).raise_for_status()
        except httpx.HTTPError:
            raise ReelseekError(f"The MLflow UI did not start. See {log}.") from None
        yield _Child("The MLflow UI", process, log), url


def serve(root: Path, port: int | None) -> None:
    """Runs the servers and the deployments until one fails or the user interrupts."""
    with only_serve(root), ExitStack() as stack:
        shared, children = bool(prefect_server.external_url()), []
        wanted, api, mlflow = PREFECT_PORT if port is None else port, None, None
        check_store(root)
        workspace_credentials(root)
        if not shared:
            listener = _listen_anywhere(wanted) if port is None else listen(LOOPBACK, port)
            server = stack.enter_context(prefect_server.with_ui(root, listener))
            children.append(_Child("The Prefect server", server, prefect_server.log_file(root)))
            api = prefect_server.external_url()
        if not store.ui_url(root):
            child, mlflow = stack.enter_context(_mlflow_ui(root, wanted and wanted + 1))
            children.append(child)
        announce(root, Served(api, mlflow, mlflow and digest(store.store_uri(root))))
        prefect_server.quiet_console()
        banner = f"Prefect: {prefect_server.ui_url()}\nMLflow:  {store.ui_url(root)}"
        if children:
            banner += f"\nSign in with the USER:PASSWORD in {CREDENTIALS}."
        module = ("-m", "reelseek.flows.deployments", "shared" if shared else "own", banner)
        # The user's files in the workspace must not shadow modules, in any flow run either.
        variables = os.environ | {"PYTHONSAFEPATH": "1"}
        runner = stack.enter_context(
            child_process([sys.executable, *module], cwd=root, env=variables)
        )
        children.append(_Child("The runner of the deployments", runner))
        while True:
            for child in children:
                child.check()
            time.sleep(0.5)
