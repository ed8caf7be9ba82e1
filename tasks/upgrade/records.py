"""Records that format 1 lacked, or wrote to the wrong place."""

import json
import sqlite3
from collections.abc import Iterator
from contextlib import closing, suppress
from pathlib import Path

from reelseek.components.config.settings import Data
from reelseek.components.data.split_lock import split_lock
from reelseek.components.runtime.files import atomic
from reelseek.components.tracking.store import artifacts_folder
from reelseek.tasks.prefect import prefect_server

_IS_PREFECTS = "SELECT 1 FROM sqlite_master WHERE name = 'flow_run'"
_IS_MLFLOWS = (
    f"SELECT 1 FROM experiments WHERE artifact_location = ? AND NOT EXISTS ({_IS_PREFECTS})"
)


def lock_sides(root: Path, data: Data) -> None:
    """Locks the sides that the workspace's last `ingest` chose, if it has run."""
    if not (path := root / "outputs" / "ingest" / "split.json").exists():
        return
    split = json.loads(path.read_bytes())
    test, validation = set(split["test"]), set(split.get("validation", ()))
    with split_lock(root) as lock:
        lock.follow_replacements(split["videos"])
        for content in split["videos"].values():
            lock.draw("test", data).setdefault(content, content in test)
            if validation and content not in test:
                lock.draw("validation", data).setdefault(content, content in validation)


def recover_databases(root: Path) -> Iterator[str]:
    """Copies home the databases that format 1 wrote to the workspace's path cut at its `?`."""
    artifacts = artifacts_folder(root)
    yield from _recover(artifacts.with_name("mlflow.db"), _IS_MLFLOWS, artifacts.as_uri())
    if prefect_server.log_file(root).exists():
        yield from _recover(prefect_server.home(root) / "prefect.db", _IS_PREFECTS)


def _recover(path: Path, proof: str, *arguments: str) -> Iterator[str]:
    """Copies the stray file if the query `proof` finds a row in it. It may be another tool's."""
    stray = Path(str(path).partition("?")[0])
    if path.exists() or not stray.is_file():
        return
    with suppress(sqlite3.DatabaseError), closing(sqlite3.connect(stray)) as source:
        if source.execute(proof, arguments).fetchone():
            with atomic(path) as scratch, closing(sqlite3.connect(scratch)) as copy:
                source.backup(copy)
            yield f"Copied {stray} to {path}. This workspace no longer uses the first."
