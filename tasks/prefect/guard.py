"""Serves Prefect's or MLflow's web application to the workspace's owner alone.

Whoever can write a deployment, or move the champion, can run code as that user.
"""

import socket
from collections.abc import Callable

import uvicorn
from starlette.datastructures import Headers, MutableHeaders
from starlette.responses import JSONResponse, PlainTextResponse, Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from reelseek.components.runtime.addresses import is_same_origin, names_loopback
from reelseek.components.runtime.credentials import CREDENTIALS, Credentials

# Prefect's newer UI calls an analytics host even when analytics are switched off.
_NO_OTHER_HOST = "default-src 'self' 'unsafe-inline' 'unsafe-eval' data: blob:"
_UNAUTHENTICATED = {
    "error_code": "UNAUTHENTICATED",
    "message": f"This server asks for the USER:PASSWORD in its workspace's {CREDENTIALS}. Programs "
    "take it from PREFECT_API_AUTH_STRING, or MLFLOW_TRACKING_USERNAME and "
    "MLFLOW_TRACKING_PASSWORD.",
}


def guarded(app: ASGIApp, credentials: Credentials, is_public: Callable[[Scope], bool]) -> ASGIApp:
    """Refuses other sites' pages, and asks for the credentials unless a request `is_public`."""

    def refusal(scope: Scope) -> Response | None:
        headers = Headers(scope=scope)
        a_link = scope.get("method") == "GET" and headers.get("sec-fetch-dest") == "document"
        if not (names_loopback(headers) and (a_link or is_same_origin(headers))):
            return PlainTextResponse("Open this page at 127.0.0.1 or localhost.", 403)
        if is_public(scope) or credentials.accepts_header(headers.get("authorization", "")):
            return None
        return JSONResponse(_UNAUTHENTICATED, 401, {"WWW-Authenticate": 'Basic realm="reelseek"'})

    async def guard(scope: Scope, receive: Receive, send: Send) -> None:
        async def confined(message: Message) -> None:
            if message["type"] == "http.response.start":
                MutableHeaders(scope=message).append("Content-Security-Policy", _NO_OTHER_HOST)
            await send(message)

        answer = None if scope["type"] == "lifespan" else refusal(scope)
        await (answer or app)(scope, receive, confined)

    return guard


def run_on(descriptor: int, app: ASGIApp) -> None:
    """Serves on a listening socket that the parent process has opened."""
    config = uvicorn.Config(app, log_level="warning", timeout_graceful_shutdown=2)
    uvicorn.Server(config).run([socket.socket(fileno=descriptor)])
