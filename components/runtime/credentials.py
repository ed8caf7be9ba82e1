"""The workspace's secret, which its servers ask for. Loopback is open to every local account."""

import secrets
from base64 import b64encode
from dataclasses import dataclass, field
from pathlib import Path

from filelock import FileLock

from reelseek.components.config.workspace import LOCAL_FOLDER
from reelseek.components.errors import ReelseekError
from reelseek.components.runtime.files import atomic

CREDENTIALS = Path(LOCAL_FOLDER, "credentials")
_OWNER_ONLY = 0o600


@dataclass(frozen=True)
class Credentials:
    user: str
    password: str = field(repr=False)

    @property
    def pair(self) -> str:
        """`USER:PASSWORD`, as the file holds it."""
        return f"{self.user}:{self.password}"

    def accepts_header(self, authorization: str) -> bool:
        """Whether an `Authorization` header is HTTP basic authentication with these credentials."""
        scheme, _, token = authorization.partition(" ")
        offered, wanted = token.encode(errors="replace"), b64encode(self.pair.encode())
        return scheme.lower() == "basic" and secrets.compare_digest(offered, wanted)


def workspace_credentials(root: Path) -> Credentials:
    """Reads `.reelseek/credentials`, making it on first need. Only its owner can read the file."""
    path = root / CREDENTIALS
    try:
        with FileLock(path.with_suffix(".lock")):
            if not path.exists():
                with atomic(path) as scratch:
                    scratch.touch(_OWNER_ONLY)
                    scratch.write_text(f"reelseek:{secrets.token_hex(24)}\n", encoding="utf-8")
        path.chmod(_OWNER_ONLY)
        text = path.read_text(encoding="utf-8-sig", errors="replace").strip()
    except OSError as error:
        raise ReelseekError(
            f"Cannot use {path}: {error.strerror}. Run this as the workspace's owner."
        ) from error
    user, _, password = text.partition(":")
    if not (user and password and text.isascii() and text.isprintable()):
        raise ReelseekError(
            f"{path} must be one line of ASCII, USER:PASSWORD. Delete it, and a new one is made."
        )
    return Credentials(user, password)
