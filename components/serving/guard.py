"""Asks every request but `/health` for the key.

A browser cannot put the key on its requests for a video, so the page trades it for a cookie.
"""

import base64
import hashlib
import re
import secrets
from pathlib import Path

from starlette.datastructures import MutableHeaders
from starlette.requests import Request
from starlette.responses import HTMLResponse, Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from reelseek.components.review.guard import SECURITY_HEADERS
from reelseek.components.serving.errors import HttpError

_NO_KEY = "Send the server's key, REELSEEK_API_KEY, in the header `Authorization: Bearer KEY`."


class Guard:
    def __init__(self, app: ASGIApp, key: str) -> None:
        self._app, self._key = app, key
        self._cookie = secrets.token_urlsafe()  # Browsers sign in again after a restart.
        self._sign_in_page = Path(__file__).with_name("sign_in.html").read_text("utf-8")

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                headers = MutableHeaders(scope=message)
                for name, value in SECURITY_HEADERS.items():
                    headers.setdefault(name, value)
            await send(message)

        instead = self._intercept(Request(scope)) if scope["type"] == "http" else None
        await (instead or self._app)(scope, receive, with_headers)

    def _intercept(self, request: Request) -> Response | None:
        route = request.method, request.scope["path"]
        scheme, _, key = request.headers.get("authorization", "").partition(" ")
        has_key = scheme.lower() == "bearer" and _equal(key.strip(), self._key)
        if has_key and route == ("POST", "/sign-in"):
            signed_in, secure = Response(status_code=204), request.scope["scheme"] == "https"
            signed_in.set_cookie(
                _cookie_name(request), self._cookie, httponly=True, samesite="strict", secure=secure
            )
            return signed_in
        if has_key or route[1] == "/health" or self._is_signed_in(request):
            return None
        if route == ("GET", "/"):
            policy = _policy_for(self._sign_in_page)
            headers = {"WWW-Authenticate": "Bearer", "Content-Security-Policy": policy}
            return HTMLResponse(self._sign_in_page, 401, headers)
        return HttpError(401, "invalid_api_key", _NO_KEY).response()

    def _is_signed_in(self, request: Request) -> bool:
        """A page on another port of this host is sent the cookie too, but cannot post JSON."""
        headers = request.headers
        is_json = headers.get("content-type", "").partition(";")[0] == "application/json"
        return (
            _equal(request.cookies.get(_cookie_name(request), ""), self._cookie)
            and headers.get("sec-fetch-site", "none") in ("none", "same-origin")
            and (request.method in ("GET", "HEAD") or is_json)
        )


def _cookie_name(request: Request) -> str:
    return f"reelseek-{request.scope['server'][1]}"


def _equal(offered: str, secret: str) -> bool:
    return secrets.compare_digest(offered.encode(errors="replace"), secret.encode())


def _policy_for(page: str) -> str:
    """A content security policy that allows the page's inline style and script, and no other."""
    sources = [
        f"{tag}-src 'sha256-{base64.b64encode(hashlib.sha256(text.encode()).digest()).decode()}'"
        for tag, text in re.findall(r"<(style|script)>(.*?)</\1>", page, re.DOTALL)
    ]
    return "; ".join([SECURITY_HEADERS["Content-Security-Policy"], *sources])
