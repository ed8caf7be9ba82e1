"""Starts Prefect's server on loopback, private to one run or with its UI, or finds the user's.

Prefect's own temporary server survives a killed parent, and starts only after the parent has
imported Prefect.
"""

import os
import socket
import subprocess
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path

from reelseek.components.config.workspace import LOCAL_FOLDER
from reelseek.components.errors import ReelseekError
from reelseek.components.runtime import sqlite
from reelseek.components.runtime.addresses import LOOPBACK, listen, without_password
from reelseek.components.runtime.credentials import workspace_credentials
from reelseek.tasks.processes import child_server

REPORTS = "reports"
"""The folder in `home` that the server shows under the same name."""
_START_TIMEOUT_S = 300
_USE_A_SERVER = "set PREFECT_API_URL to a Prefect server on both"
_PRIVATE = "REELSEEK_PRIVATE_PREFECT_URL"


def external_url() -> str | None:
    return os.environ.get("PREFECT_API_URL") or None


def has_ui() -> bool:
    """Whether anyone can watch, resume or cancel a run on the server in use."""
    return external_url() not in (None, os.environ.get(_PRIVATE))


def ui_url() -> str | None:
    url = os.environ.get("PREFECT_UI_URL") or external_url()
    return url and without_password(url).removesuffix("/api")


def home(root: Path) -> Path:
    return root / LOCAL_FOLDER / "prefect"


def log_file(root: Path) -> Path:
    return home(root) / "server.log"


def connect(root: Path, api_url: str) -> None:
    """Points Prefect's client, in this process and its children, at the workspace's server."""
    listed = os.environ.get("no_proxy", os.environ.get("NO_PROXY", ""))
    os.environ.update(
        no_proxy=f"127.0.0.1,{listed}",
        PREFECT_API_URL=api_url,
        PREFECT_API_AUTH_STRING=workspace_credentials(root).pair,
        PREFECT_HOME=str(home(root)),
        PREFECT_PROFILES_PATH=str(home(root) / "profiles.toml"),
    )


def quiet_console() -> None:
    """Failures are reported in the stage's own words. Prefect keeps its tracebacks for its UI."""
    os.environ.setdefault("PREFECT_LOGGING_HANDLERS_CONSOLE_LEVEL", "CRITICAL")


def check_reachable(owner: Path | None) -> None:
    """Raises unless the server answers. `owner` is the workspace that started it, if one did."""
    import httpx
    from prefect import get_client

    try:
        with get_client({"timeout": _START_TIMEOUT_S}, sync_client=True) as client:
            client.read_flows(limit=1)  # Unlike /health, it needs the password.
    except httpx.HTTPError as error:
        remedy = "Start the server that PREFECT_API_URL names, or unset the variable."
        if owner:
            log = log_file(owner)
            last = log.read_text(errors="replace").strip().rpartition("\n")[2]
            said = f", which ends: {last}\n" if last else ". "
            remedy = f"See {log}{said}Deleting {log.parent} loses only Prefect's history."
        if isinstance(error, httpx.HTTPStatusError) and error.response.status_code in (401, 403):
            remedy = "Set PREFECT_API_AUTH_STRING, or for Prefect Cloud PREFECT_API_KEY."
        cause = without_password(str(error).partition("\n")[0])
        raise ReelseekError(f"The Prefect server did not answer ({cause}). {remedy}") from None


@contextmanager
def _started(
    root: Path, listener: socket.socket, kind: str, **variables: str
) -> Iterator["subprocess.Popen[bytes]"]:
    """Starts the server on `listener`, in whose queue requests wait until it is ready."""
    database = home(root) / "prefect.db"
    connect(root, f"http://127.0.0.1:{listener.getsockname()[1]}/api")
    variables |= {
        "PREFECT_API_DATABASE_CONNECTION_URL": sqlite.database_url(database, "sqlite+aiosqlite"),
        "PREFECT_SERVER_MEMO_STORE_PATH": str(home(root) / "memo_store.toml"),
    }
    password = {"PREFECT_SERVER_API_AUTH_STRING": os.environ["PREFECT_API_AUTH_STRING"]}
    variables, module = variables | os.environ | password, "reelseek.tasks.prefect.prefect_app"
    with (
        sqlite.lease(database, _USE_A_SERVER),
        child_server(module, listener, [str(root), kind], log_file(root), variables) as process,
    ):
        yield process


def with_ui(
    root: Path, listener: socket.socket
) -> AbstractContextManager["subprocess.Popen[bytes]"]:
    return _started(
        root,
        listener,
        "ui",
        PREFECT_UI_API_URL="/api",
        PREFECT_UI_URL=f"http://127.0.0.1:{listener.getsockname()[1]}",
        PREFECT_UI_STATIC_DIRECTORY=str(home(root) / "ui"),
        PREFECT_SERVER_UI_SHOW_PROMOTIONAL_CONTENT="false",
        PREFECT_SERVER_LOGGING_LEVEL="WARNING",
    )


@contextmanager
def _private_server(root: Path) -> Iterator[None]:
    listener = listen(LOOPBACK, 0)
    with _started(root, listener, "private", PREFECT_SERVER_REGISTER_BLOCKS_ON_START="false"):
        os.environ[_PRIVATE] = os.environ["PREFECT_API_URL"]
        check_reachable(root)
        try:
            yield
        finally:
            from prefect.events.worker import EventsWorker
            from prefect.logging.handlers import APILogWorker

            EventsWorker.drain_all(timeout=5)
            APILogWorker.drain_all(timeout=5)


@contextmanager
def prefect_api(root: Path) -> Iterator[None]:
    """Enter it before importing Prefect, which reads its settings from the environment once."""
    quiet_console()
    if external_url():
        check_reachable(None)
        from httpx import TransportError

        try:
            yield
        except TransportError as error:
            raise ReelseekError(
                f"The Prefect server stopped answering ({error}). Finished work is kept, and "
                "`reelseek run` continues from it."
            ) from error
    else:
        with _private_server(root):
            yield
