"""The servers behind `reelseek serve`, and how other commands in the workspace find them."""

import json
import os
import socket
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from filelock import FileLock, Timeout

from reelseek.components.config.workspace import LOCAL_FOLDER
from reelseek.components.errors import ReelseekError
from reelseek.components.runtime.files import write_json
from reelseek.components.tracking import runs
from reelseek.tasks.locks import is_held
from reelseek.tasks.prefect import prefect_server
from reelseek.tasks.processes import child_process

PREFECT_PORT = 4200
_ADDRESSES, _LOCK = Path(LOCAL_FOLDER, "serve.json"), Path(LOCAL_FOLDER, "serve.lock")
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
    """Runs from the command line then show in the same UIs. The user's own choice wins."""
    with suppress(FileNotFoundError):
        if (root / _ADDRESSES).exists() and is_held(root / _LOCK):
            addresses = json.loads((root / _ADDRESSES).read_bytes())
            if runs.external_uri():
                addresses.pop(runs.UI_VARIABLE, None)
            for name, address in addresses.items():
                os.environ[name] = os.environ.get(name) or address
            prefect_server.bypass_proxy()


def check_team_store(root: Path) -> None:
    """Some stages first need it when their work is done."""
    if runs.external_uri():
        runs.client(root)


def _listen(wanted: int, insist: bool) -> socket.socket:
    try:
        return socket.create_server(("127.0.0.1", wanted))
    except (OSError, OverflowError) as error:
        if insist:
            raise ReelseekError(
                f"Cannot listen on port {wanted}: {error}. Choose another with --port."
            ) from error
        return socket.create_server(("127.0.0.1", 0))


@contextmanager
def _mlflow_ui(root: Path, wanted: int) -> Iterator[tuple[_Child, str]]:
    with _listen(wanted, insist=False) as probe:
        port = probe.getsockname()[1]
    (artifacts := root / "mlruns" / "artifacts").mkdir(parents=True, exist_ok=True)
    command = [
        *(sys.executable, "-P", "-m", "mlflow", "server", "--host", "127.0.0.1"),
        *("--port", str(port), "--workers", "1"),
        *("--no-serve-artifacts", "--default-artifact-root", artifacts.as_uri()),
    ]
    variables = {
        "MLFLOW_BACKEND_STORE_URI": runs.store_uri(root),  # It may hold a password.
        "MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false",
        "MLFLOW_ENABLE_AI_GATEWAY": "false",
    }
    log = root / LOCAL_FOLDER / "mlflow.log"
    with (
        log.open("wb") as output,
        child_process(command, env=os.environ | variables, stdout=output, stderr=output) as process,
    ):
        yield _Child("The MLflow UI", process, log), f"http://127.0.0.1:{port}"


def _await_mlflow(child: _Child, url: str) -> None:
    import httpx

    deadline_s = time.monotonic() + _START_TIMEOUT_S
    with httpx.Client(trust_env=False) as client:
        while time.monotonic() < deadline_s:
            child.check()
            with suppress(httpx.HTTPError):
                client.get(f"{url}/health").raise_for_status()
                return
            time.sleep(0.3)
    raise ReelseekError(f"The MLflow UI did not start. See {child.log}.")


@contextmanager
def _only_serve(root: Path) -> Iterator[None]:
    try:
        held = FileLock(root / _LOCK).acquire(timeout=1)
    except Timeout:
        join_served(root)
        where = f", with Prefect at {url}" if (url := prefect_server.ui_url()) else ""
        raise ReelseekError(f"`reelseek serve` is running in {root} already{where}.") from None
    with held:
        (root / _ADDRESSES).unlink(missing_ok=True)
        try:
            yield
        finally:
            (root / _ADDRESSES).unlink(missing_ok=True)


def serve(root: Path, port: int | None) -> None:
    """Returns only by an exception. Parts stop in the reverse of this order."""
    with _only_serve(root), ExitStack() as stack:
        shared, children, own = bool(prefect_server.external_url()), [], {}
        wanted = PREFECT_PORT if port is None else port
        check_team_store(root)
        if not shared:
            listener = _listen(wanted, insist=port is not None)
            server = stack.enter_context(prefect_server.with_ui(root, listener))
            children.append(_Child("The Prefect server", server, prefect_server.log_file(root)))
            own["PREFECT_API_URL"] = str(prefect_server.external_url())
        if not runs.ui_url():
            child, url = stack.enter_context(_mlflow_ui(root, wanted and wanted + 1))
            children.append(child)
            _await_mlflow(child, url)
            own[runs.UI_VARIABLE] = os.environ[runs.UI_VARIABLE] = url
        prefect_server.quiet_console()
        banner = f"Prefect: {prefect_server.ui_url()}\nMLflow:  {runs.ui_url()}"
        module = ("-m", "reelseek.flows.deployments", "shared" if shared else "own", banner)
        # The user's files in the workspace must not shadow modules, in any flow run either.
        variables = os.environ | {"PYTHONSAFEPATH": "1"}
        write_json(root / _ADDRESSES, own)
        runner = stack.enter_context(
            child_process([sys.executable, *module], cwd=root, env=variables)
        )
        children.append(_Child("The runner of the deployments", runner))
        while True:
            for child in children:
                child.check()
            time.sleep(0.5)
