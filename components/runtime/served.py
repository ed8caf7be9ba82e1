"""Where a workspace's `reelseek serve` listens, for the other commands in that workspace."""

import json
import socket
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import asdict, dataclass
from pathlib import Path

from filelock import FileLock, Timeout

from reelseek.components.config.workspace import LOCAL_FOLDER
from reelseek.components.errors import ReelseekError
from reelseek.components.runtime.files import write_json

_ADDRESSES, _LOCK = Path(LOCAL_FOLDER, "serve.json"), Path(LOCAL_FOLDER, "serve.lock")


@dataclass(frozen=True)
class Served:
    """The addresses of the servers that `serve` started itself."""

    prefect: str | None = None
    mlflow: str | None = None
    store: str | None = None
    """A hash of the address of the store that `mlflow` shows."""


def is_held(lock: Path) -> bool:
    try:
        with FileLock(lock, blocking=False):
            return False
    except Timeout:
        return True


def served(root: Path) -> Served:
    """The addresses, if `serve` is running on this host. Anyone may take a port that it left."""
    with suppress(OSError):
        found = json.loads((root / _ADDRESSES).read_bytes())
        if found.pop("host", None) == socket.gethostname() and is_held(root / _LOCK):
            return Served(**found)
    return Served()


def same_server(typed: str | None, address: str | None) -> bool:
    """Whether a user's address is one of `Served`'s."""
    return bool(typed) and str(typed).rstrip("/").replace("//localhost:", "//127.0.0.1:") == address


def announce(root: Path, addresses: Served) -> None:
    write_json(root / _ADDRESSES, {"host": socket.gethostname(), **asdict(addresses)})


@contextmanager
def only_serve(root: Path) -> Iterator[None]:
    """Refuses a second `serve` in the workspace."""
    try:
        held = FileLock(root / _LOCK).acquire(timeout=1)
    except Timeout:
        api = served(root).prefect
        where = f", with Prefect at {api.removesuffix('/api')}" if api else ""
        raise ReelseekError(f"`reelseek serve` is running in {root} already{where}.") from None
    with held:
        (root / _ADDRESSES).unlink(missing_ok=True)
        try:
            yield
        finally:
            (root / _ADDRESSES).unlink(missing_ok=True)
