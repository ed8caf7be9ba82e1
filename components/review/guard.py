"""Keeps other web sites, and the machine's other accounts, out of the review page."""

from starlette.datastructures import Headers, MutableHeaders
from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from reelseek.components.runtime.addresses import is_same_origin, names_loopback
from reelseek.components.runtime.credentials import CREDENTIALS, Credentials

MAX_BODY_BYTES = 64 * 1024
SECURITY_HEADERS = {
    "Content-Security-Policy": "default-src 'self'; img-src 'self' data:; base-uri 'none'; "
    "form-action 'none'; frame-ancestors 'none'",
    "Cross-Origin-Resource-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-cache",
}
_CHALLENGE = {"WWW-Authenticate": 'Basic realm="reelseek review"'}


def _refusal(scope: Scope, credentials: Credentials) -> tuple[int, str] | None:
    headers = Headers(scope=scope)
    if not names_loopback(headers):
        return 403, "Open this page at 127.0.0.1 or localhost."
    reads = scope["method"] in ("GET", "HEAD")
    if not (is_same_origin(headers) or (reads and scope["path"] == "/")):
        return 403, "Requests from other sites are refused."
    if not credentials.accepts_header(headers.get("authorization", "")):
        return 401, f"Open the link that `reelseek review` printed, or sign in with {CREDENTIALS}."
    if reads:
        return None
    if headers.get("content-type", "").partition(";")[0] != "application/json":
        return 415, "Send application/json."
    length = headers.get("content-length", "")
    if "transfer-encoding" in headers or not length.isdecimal() or int(length) > MAX_BODY_BYTES:
        return 413, f"A request must state its length, of at most {MAX_BODY_BYTES:,} bytes."
    return None


class Guard:
    def __init__(self, app: ASGIApp, credentials: Credentials) -> None:
        self._app, self._credentials = app, credentials

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                MutableHeaders(scope=message).update(SECURITY_HEADERS)
            await send(message)

        app = self._app
        if scope["type"] == "http" and (refusal := _refusal(scope, self._credentials)):
            status, detail = refusal
            app = JSONResponse({"detail": detail}, status, _CHALLENGE if status == 401 else None)
        await app(scope, receive, with_headers)
