"""Finds and opens MLflow's store: mlruns/ in the workspace, or what MLFLOW_TRACKING_URI names."""

import os
import re
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING
from urllib.parse import unquote

from reelseek.components.config.workspace import LOCAL_FOLDER
from reelseek.components.errors import ReelseekError
from reelseek.components.runtime import sqlite, telemetry
from reelseek.components.runtime.addresses import without_password
from reelseek.components.runtime.hashing import digest
from reelseek.components.runtime.served import same_server, served

if TYPE_CHECKING:
    from mlflow import MlflowClient

_CHOSEN = "REELSEEK_LOCAL_MLFLOW_URI"
_DISPOSABLE = ("outputs", ".progress", ".dvc")
_HOLD_COPIES = (".dvc/tmp", f"{LOCAL_FOLDER}/studies")
_USE_A_SERVER = "set MLFLOW_TRACKING_URI to an MLflow server on both"


def lasting_root(root: Path) -> Path:
    """The user's workspace, also from a disposable one within it: a study's, or `dvc exp run`'s."""
    root = root.resolve()
    for top in root.parents:
        if any(root.is_relative_to(top / folder) for folder in _HOLD_COPIES):
            return top
    return root


def artifacts_folder(root: Path) -> Path:
    return lasting_root(root) / "mlruns" / "artifacts"


def _default_database(root: Path) -> Path:
    return lasting_root(root) / "mlruns" / "mlflow.db"


def external_uri() -> str | None:
    """The user's own store, if any. MLflow copies `use_store`'s choice into the same variable."""
    uri = os.environ.get("MLFLOW_TRACKING_URI")
    return uri if uri and uri != os.environ.get(_CHOSEN) else None


def _served_at(root: Path, uri: str) -> str | None:
    """The address at which the workspace's `serve` shows this store, if it does."""
    servers = served(lasting_root(root))
    return servers.mlflow if servers.store == digest(uri) else None


def _database(root: Path) -> Path | None:
    """The store's file, if it is SQLite. A relative path is relative to the workspace."""
    uri = external_uri()
    default = _default_database(root)
    if not uri or same_server(uri, _served_at(root, sqlite.database_url(default))):
        return default
    if not uri.startswith("sqlite:///"):
        return None
    path = uri.removeprefix("sqlite:///").partition("?")[0]
    return lasting_root(root) / (unquote(path[5:]) if path.startswith("file:") else path)


def is_local_store(root: Path) -> bool:
    """Whether the store is this workspace's mlruns/, by whatever name."""
    database = _database(root)
    return database is not None and database.resolve() == _default_database(root).resolve()


def store_uri(root: Path) -> str:
    uri, database = external_uri() or "", _database(root)
    if database is None or uri.startswith("sqlite:////"):
        return uri
    return sqlite.database_url(database)


def is_server(uri: str) -> bool:
    return uri.startswith(("http://", "https://"))


def ui_url(root: Path) -> str | None:
    """Where a browser finds the store, if a server shows it. Any password is left out."""
    uri = store_uri(root)
    return without_password(uri) if is_server(uri) else _served_at(root, uri)


def writing(root: Path) -> AbstractContextManager[None]:
    """Hold it for as long as the store is written to."""
    database = _database(root)
    return sqlite.lease(database, _USE_A_SERVER) if database else nullcontext()


@contextmanager
def store_errors() -> Iterator[None]:
    """MLflow's failures as messages. Its own quote the address, with any password."""
    telemetry.switch_off()
    from mlflow.exceptions import MlflowException

    try:
        yield
    except MlflowException as error:
        cause = without_password(error.message.partition("\n")[0])[:300]
        store = "the store that MLFLOW_TRACKING_URI names" if external_uri() else "mlruns/"
        raise ReelseekError(f"MLflow: {cause}\nCheck {store}, and run again.") from None


@cache
def _check_reachable(uri: str) -> None:
    """MLflow itself would retry in silence for minutes."""
    from mlflow.utils.credentials import get_default_host_creds
    from mlflow.utils.rest_utils import http_request

    with store_errors():
        http_request(get_default_host_creds(uri), "/health", "GET", max_retries=1, timeout=20)


def checked_uri(root: Path) -> str:
    """`store_uri`, once it is sure that the store is there and is safe to use."""
    uri = store_uri(root)
    if database := _database(root):
        for folder in (lasting_root(root) / name for name in _DISPOSABLE):
            if Path(os.path.normpath(database)).is_relative_to(folder):
                raise ReelseekError(
                    f"MLFLOW_TRACKING_URI names a store in {folder}, whose files get deleted. "
                    "Move the store, or unset the variable."
                )
        sqlite.refuse_other_hosts(database, _USE_A_SERVER)
        database.parent.mkdir(parents=True, exist_ok=True)
    elif is_server(uri):
        _check_reachable(uri)
    elif re.fullmatch(r"[^/]*:\d+/?", uri):
        raise ReelseekError("MLFLOW_TRACKING_URI has no scheme. Begin it with http:// or https://.")
    return uri


def client(root: Path) -> "MlflowClient":
    telemetry.switch_off()
    from mlflow import MlflowClient

    uri = checked_uri(root)
    with store_errors():
        return MlflowClient(tracking_uri=uri, registry_uri=uri)


def use_store(root: Path) -> None:
    """Points MLflow's module-level functions, and so `models:/` references, at the store."""
    client(root)
    import mlflow

    uri = store_uri(root)
    if not external_uri():
        os.environ[_CHOSEN] = uri
    mlflow.set_tracking_uri(uri)
    mlflow.set_registry_uri(uri)
