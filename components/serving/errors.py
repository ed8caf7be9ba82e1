"""Failures as HTTP replies, in the shape that OpenAI's clients read."""

import logging
from pathlib import Path
from typing import Any

from starlette.responses import JSONResponse

from reelseek.components.errors import ReelseekError, VideoError
from reelseek.components.video.library import EmptyWindow

logger = logging.getLogger(__name__)
_HEADERS = {401: {"WWW-Authenticate": "Bearer"}, 429: {"Retry-After": "1"}}


class HttpError(ReelseekError):
    def __init__(self, status: int, code: str, message: str) -> None:
        super().__init__(message)
        self.status, self.code = status, code

    def body(self) -> dict[str, Any]:
        kind = "server_error" if self.status >= 500 else "invalid_request_error"
        # A file's name, or a client's text, may hold half of a surrogate pair.
        message = str(self).encode(errors="replace").decode()
        return {"error": {"message": message, "type": kind, "code": self.code}}

    def response(self) -> JSONResponse:
        return JSONResponse(self.body(), self.status, _HEADERS.get(self.status))


def http_error(error: Exception, videos: Path) -> HttpError:
    """What to tell the client. Videos keep the names that it knows them by."""
    if isinstance(error, HttpError):
        return error
    if not isinstance(error, ReelseekError):
        logger.error("A request failed.", exc_info=error)
        return HttpError(500, "internal_error", "The request failed. The server's log says why.")
    message = str(error).replace(f"{videos}/", "")
    if isinstance(error, VideoError):
        return HttpError(422, "unreadable_video", message)
    if isinstance(error, EmptyWindow) or not error.retryable:
        return HttpError(422, "invalid_request", message)
    logger.warning("%s", error)
    return HttpError(503, "unavailable", message)
