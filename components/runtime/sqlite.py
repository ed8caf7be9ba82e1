"""The SQLite databases of MLflow and Prefect: their addresses, and one host at a time."""

import socket
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from urllib.parse import quote
from uuid import uuid4

from reelseek.components.errors import ReelseekError

_HEARTBEAT_S, _EXPIRY_S = 10, 60


def database_url(path: Path, dialect: str = "sqlite") -> str:
    """SQLAlchemy ends a plain path at its first `?`, so such a path is given as a file URI."""
    if "?" in str(path):
        return f"{dialect}:///file:{quote(str(path), safe='')}?uri=true"
    return f"{dialect}:///{path}"


def _leases(database: Path) -> Path:
    return database.with_name(f"{database.name}-hosts")


def refuse_other_hosts(database: Path, remedy: str) -> None:
    """Raises while a process on another host holds a `lease` on the database."""
    for file in _leases(database).glob("*"):
        host = file.name.rpartition("@")[2]
        with suppress(FileNotFoundError):
            if host != socket.gethostname() and time.time() - file.stat().st_mtime < _EXPIRY_S:
                raise ReelseekError(
                    f"{database} is in use on {host}, and two hosts would corrupt it. Work on "
                    f"that host, or {remedy}. If the process there was killed, wait a minute."
                )


@contextmanager
def lease(database: Path, remedy: str) -> Iterator[None]:
    """Keeps other hosts away from the database, without trusting the file system's locks."""
    file, over = _leases(database) / f"{uuid4().hex}@{socket.gethostname()}", threading.Event()

    def renew() -> None:
        while not over.wait(_HEARTBEAT_S):
            with suppress(OSError):
                file.touch()

    file.parent.mkdir(parents=True, exist_ok=True)
    file.touch()
    try:
        refuse_other_hosts(database, remedy)
        threading.Thread(target=renew, daemon=True).start()
        yield
    finally:
        over.set()
        file.unlink(missing_ok=True)
