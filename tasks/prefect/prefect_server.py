"""Prefect's server on loopback: private to one run, or with its UI. As a module, it is the server.

Prefect's own temporary server survives a killed parent, and starts only after the parent has
imported Prefect.
"""

import os
import secrets
import socket
import subprocess
import sys
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path
from typing import Any

from reelseek.components.config.workspace import LOCAL_FOLDER
from reelseek.components.errors import ReelseekError
from reelseek.components.runtime.addresses import from_own_page, names_loopback, without_password
from reelseek.components.runtime.process import tune_process
from reelseek.tasks.processes import child_process

_START_TIMEOUT_S = 300
_PRIVATE = "REELSEEK_PRIVATE_PREFECT_URL"


def external_url() -> str | None:
    return os.environ.get("PREFECT_API_URL") or None


def has_ui() -> bool:
    """Whether anyone can watch, resume or cancel a run on the server in use."""
    return external_url() not in (None, os.environ.get(_PRIVATE))


def ui_url() -> str | None:
    url = os.environ.get("PREFECT_UI_URL") or external_url()
    return url and without_password(url).removesuffix("/api")


def log_file(root: Path) -> Path:
    return root / LOCAL_FOLDER / "prefect" / "server.log"


def bypass_proxy() -> None:
    listed = os.environ.get("no_proxy", os.environ.get("NO_PROXY", ""))
    os.environ["no_proxy"] = f"127.0.0.1,{listed}"


def quiet_console() -> None:
    """Failures are reported in the stage's own words. Prefect keeps its tracebacks for its UI."""
    os.environ.setdefault("PREFECT_LOGGING_HANDLERS_CONSOLE_LEVEL", "CRITICAL")


def check_reachable(owner: Path | None) -> None:
    """`owner` is the workspace that started the server, if one did."""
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
    """Requests wait in the socket's queue until the server is ready."""
    (home := log_file(root).parent).mkdir(parents=True, exist_ok=True)
    bypass_proxy()
    os.environ.update(
        PREFECT_API_URL=f"http://127.0.0.1:{listener.getsockname()[1]}/api",
        PREFECT_HOME=str(home),
        PREFECT_PROFILES_PATH=str(home / "profiles.toml"),
        PREFECT_SERVER_MEMO_STORE_PATH=str(home / "memo_store.toml"),
    )
    command = [sys.executable, "-P", "-m", __name__, str(listener.fileno()), kind]
    options: dict[str, Any] = {"pass_fds": [listener.fileno()], "env": variables | os.environ}
    with (
        listener,
        log_file(root).open("wb") as output,
        child_process(command, stdout=output, stderr=output, **options) as process,
    ):
        listener.close()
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
        PREFECT_UI_STATIC_DIRECTORY=str(log_file(root).parent / "ui"),
        PREFECT_SERVER_UI_SHOW_PROMOTIONAL_CONTENT="false",
        PREFECT_SERVER_LOGGING_LEVEL="WARNING",
    )


@contextmanager
def _private_server(root: Path) -> Iterator[None]:
    password, listener = f"reelseek:{secrets.token_hex()}", socket.create_server(("127.0.0.1", 0))
    os.environ.update(PREFECT_API_AUTH_STRING=password, PREFECT_SERVER_API_AUTH_STRING=password)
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


def _guarded(app: Any) -> Any:
    """Whoever can write a deployment can run code here, so other sites' pages are refused."""
    from starlette.datastructures import Headers
    from starlette.responses import PlainTextResponse

    async def guard(scope: Any, receive: Any, send: Any) -> None:
        if scope["type"] != "lifespan":
            headers = Headers(scope=scope)
            a_link = scope.get("method") == "GET" and headers.get("sec-fetch-dest") == "document"
            if not (names_loopback(headers) and (a_link or from_own_page(headers))):
                refusal = PlainTextResponse("Open this page at 127.0.0.1 or localhost.", 403)
                return await refusal(scope, receive, send)
        await app(scope, receive, send)

    return guard


if __name__ == "__main__":
    tune_process()
    import uvicorn
    from prefect.server.api.server import create_app

    guarded = _guarded(create_app(ephemeral=sys.argv[2] == "private"))
    config = uvicorn.Config(guarded, log_level="warning", timeout_graceful_shutdown=2)
    uvicorn.Server(config).run([socket.socket(fileno=int(sys.argv[1]))])
