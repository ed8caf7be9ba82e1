"""Servers' addresses. Any page that a user visits can send requests to loopback."""

import re
import socket
from collections.abc import Mapping

from reelseek.components.errors import ReelseekError

LOOPBACK = "127.0.0.1"
# Any port, because an SSH tunnel may use another.
_LOOPBACK_NAMES = re.compile(r"(127\.0\.0\.1|localhost|\[::1\])(:\d{1,5})?", re.IGNORECASE)


def names_loopback(headers: Mapping[str, str]) -> bool:
    return bool(_LOOPBACK_NAMES.fullmatch(headers.get("host", "")))


def is_same_origin(headers: Mapping[str, str]) -> bool:
    """Whether a request comes from the server's page, or from a program that is no browser."""
    origin = f"http://{headers.get('host')}"
    site = headers.get("sec-fetch-site", "none")
    return headers.get("origin", origin) == origin and site in ("none", "same-origin")


def without_password(url: str) -> str:
    """An address, or a message that quotes some, with any `USER:PASSWORD@` removed."""
    return re.sub(r"://[^/\s]*@", "://", url).rstrip("/")


def listen(host: str, port: int) -> socket.socket:
    try:
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        listener = socket.create_server((host, port), family=family)
    except (OSError, OverflowError) as error:
        raise ReelseekError(
            f"Cannot listen on {host}, port {port} ({error}). Choose another with --port N, or any "
            "free one with --port 0."
        ) from error
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener
