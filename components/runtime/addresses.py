"""Servers' addresses. Any page that a user visits can send requests to loopback."""

import re
from collections.abc import Mapping

# Any port, because an SSH tunnel may use another.
_LOOPBACK = re.compile(r"(127\.0\.0\.1|localhost|\[::1\])(:\d{1,5})?", re.IGNORECASE)


def names_loopback(headers: Mapping[str, str]) -> bool:
    return bool(_LOOPBACK.fullmatch(headers.get("host", "")))


def from_own_page(headers: Mapping[str, str]) -> bool:
    """Also true of a program, which sends neither header."""
    origin = f"http://{headers.get('host')}"
    site = headers.get("sec-fetch-site", "none")
    return headers.get("origin", origin) == origin and site in ("none", "same-origin")


def without_password(url: str) -> str:
    """Also of each address within a message."""
    return re.sub(r"://[^/\s]*@", "://", url).rstrip("/")
