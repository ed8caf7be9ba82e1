"""Run as a module, it is Prefect's server for a workspace: `DESCRIPTOR WORKSPACE ui|private`."""

import sys
from pathlib import Path
from typing import Any

from starlette.routing import Mount
from starlette.staticfiles import StaticFiles
from starlette.types import ASGIApp, Scope

from reelseek.components.runtime.credentials import workspace_credentials
from reelseek.components.runtime.process import tune_process
from reelseek.tasks.prefect.guard import guarded, run_on
from reelseek.tasks.prefect.prefect_server import REPORTS, home


def _wait_for_a_busy_database() -> None:
    """Has each transaction take SQLite's write lock as it begins, which waits for its turn.

    Prefect takes the lock at the first write. After a read, SQLite then fails at once, as a 503.
    """
    from prefect.server.database.configurations import AioSqliteConfiguration
    from prefect.server.database.dependencies import set_database_config
    from prefect.settings import PREFECT_API_DATABASE_CONNECTION_URL

    class Immediate(AioSqliteConfiguration):
        def begin_transaction(self, session: Any, with_for_update: bool = False) -> Any:
            return super().begin_transaction(session, with_for_update=True)

    if (url := PREFECT_API_DATABASE_CONNECTION_URL.value()).startswith("sqlite"):
        set_database_config(Immediate(connection_url=url))


def _is_public(scope: Scope) -> bool:
    """The UI's own files hold no data. Prefect checks the password itself in each WebSocket."""
    if scope["type"] == "websocket" or scope["path"] in ("/api/health", "/api/ready"):
        return True
    return not scope["path"].startswith(("/api", f"/{REPORTS}"))


def _app(root: Path, private: bool) -> ASGIApp:
    from prefect.server.api.server import create_app

    _wait_for_a_busy_database()
    app = create_app(ephemeral=private)
    (reports := home(root) / REPORTS).mkdir(exist_ok=True)
    app.router.routes.insert(0, Mount(f"/{REPORTS}", StaticFiles(directory=reports)))
    return guarded(app, workspace_credentials(root), _is_public)


if __name__ == "__main__":
    tune_process()
    run_on(int(sys.argv[1]), _app(Path(sys.argv[2]), sys.argv[3] == "private"))
