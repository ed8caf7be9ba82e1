"""Runs the application: its socket, its key, its housekeeping and its orderly end."""

import asyncio
import logging
import os
import secrets
import socket
import tempfile
import threading
import time
from pathlib import Path

import uvicorn

from reelseek.components.errors import ReelseekError
from reelseek.components.policies.spending import shared_ledger
from reelseek.components.serving.app import create_app
from reelseek.components.serving.deployment import POLL_S
from reelseek.components.serving.jobs import Jobs
from reelseek.components.serving.service import Service

KEY_VARIABLE = "REELSEEK_API_KEY"
_DAY_S = 24 * 3600
logger = logging.getLogger(__name__)


def api_key() -> tuple[str, bool]:
    """The key, and whether it was made just now."""
    given = os.environ.get(KEY_VARIABLE, "").strip()
    if not (given.isascii() and given.isprintable()):
        raise ReelseekError(f"{KEY_VARIABLE} must be one line of ASCII, as it is sent in a header.")
    return given or secrets.token_hex(24), not given


class Server(uvicorn.Server):
    def __init__(
        self, service: Service, key: str, max_requests: int, workspace: Path | None
    ) -> None:
        self._deployment = service.deployment
        self._jobs = Jobs(max_requests, service.folder.root)
        app = create_app(service, self._jobs, key, workspace)
        # A browser leaves its request for a paused video open, so shutting down cannot wait for it.
        super().__init__(
            uvicorn.Config(app, log_config=None, ws="none", timeout_graceful_shutdown=1)
        )
        logging.getLogger("uvicorn.error").addFilter(lambda _: not self.should_exit)

    def run_on(self, listener: socket.socket) -> None:
        stopped = threading.Event()
        with tempfile.TemporaryDirectory() as folder:
            ledger = Path(folder, "spending")
            threading.Thread(target=self._keep_house, args=(ledger, stopped), daemon=True).start()
            try:
                with shared_ledger(ledger, fresh=True):
                    self.run([listener])
            finally:
                stopped.set()
                self._jobs.cancel_all()

    def _keep_house(self, ledger: Path, stopped: threading.Event) -> None:
        """Follows the model's alias, and renews a hosted model's `api.max_usd` each day."""
        day_began = time.monotonic()
        while not stopped.wait(POLL_S):
            self._deployment.follow()
            if time.monotonic() - day_began > _DAY_S:
                day_began = time.monotonic()
                ledger.unlink(missing_ok=True)

    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        """Takes no more connections, and finishes the answers that are under way."""
        for server in self.servers:
            server.close()
        if self._jobs.running:
            logger.info("Finishing %d requests. Ctrl-C stops at once.", len(self._jobs.running))
        while self._jobs.running and not self.force_exit:
            await asyncio.sleep(0.05)
        await super().shutdown(sockets)
