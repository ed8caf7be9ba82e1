"""The review page's web application."""

import logging
import socket
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Annotated, Literal
from urllib.parse import quote

import uvicorn
from fastapi import Depends, FastAPI, HTTPException, Query, Request
from fastapi.exceptions import RequestValidationError
from fastapi.responses import FileResponse, JSONResponse
from fastapi.staticfiles import StaticFiles
from pydantic import BaseModel, ConfigDict, Field, StrictInt

from reelseek.components.errors import ReelseekError, VideoError
from reelseek.components.review import STATIC, media
from reelseek.components.review.decisions import MAX_NAME_CHARACTERS
from reelseek.components.review.guard import Guard
from reelseek.components.review.questions import ReviewItem
from reelseek.components.review.queue import Changed, ReviewQueue, View
from reelseek.components.review.rules import Refused
from reelseek.components.runtime.credentials import Credentials
from reelseek.components.video.subtitles import read_subtitles
from reelseek.components.video.timeline import MAX_DURATION_S

logger = logging.getLogger(__name__)


class _Named(BaseModel):
    model_config = ConfigDict(extra="forbid", str_strip_whitespace=True)
    reviewer: str = Field(min_length=1, max_length=MAX_NAME_CHARACTERS)


class _Open(_Named):
    second_opinion: bool = False
    key: str | None = None
    after: str | None = None


class _Decide(_Named):
    key: str
    verdict: Literal["answered", "equivalent", "corrected", "unanswerable", "ambiguous"]
    answer: str | StrictInt = ""


class _Search(BaseModel):
    query: str = Field(max_length=500)


def _explain(_: Request, error: Exception) -> JSONResponse:
    if isinstance(error, RequestValidationError):
        first = error.errors()[0]
        return JSONResponse({"detail": f"{first['loc'][-1]}: {first['msg']}"}, 422)
    if isinstance(error, Refused | VideoError):
        return JSONResponse({"detail": str(error)}, 410 if isinstance(error, Changed) else 422)
    # A message about a table can quote its cells, labels among them.
    logger.error("%s", error)
    detail = "A file in the workspace cannot be used. The terminal of `reelseek review` says why."
    return JSONResponse({"detail": detail}, 503)


def create_app(queue: ReviewQueue, credentials: Credentials) -> FastAPI:
    searches = media.Searches()

    @asynccontextmanager
    async def lifespan(_: FastAPI) -> AsyncIterator[None]:
        yield
        searches.close()

    app = FastAPI(lifespan=lifespan, openapi_url=None)
    app.add_middleware(Guard, credentials=credentials)
    for kind in (ReelseekError, RequestValidationError):
        app.add_exception_handler(kind, _explain)

    def find_media(key: str) -> ReviewItem:
        if item := queue.media(key):
            return item
        raise HTTPException(404, "That is not one of this data set's videos.")

    @app.post("/api/open")
    def open_question(body: _Open) -> View:
        return queue.open(body.reviewer, body.second_opinion, body.key, body.after)

    @app.post("/api/decide")
    def decide(body: _Decide) -> View:
        return queue.decide(body.reviewer, body.key, body.verdict, body.answer)

    @app.post("/api/undo")
    def undo(body: _Named) -> View:
        return queue.undo(body.reviewer)

    @app.get("/api/report")
    def report() -> View:
        return queue.report()

    @app.get("/media/{key}/video")
    def video(item: Annotated[ReviewItem, Depends(find_media)]) -> FileResponse:
        if kind := media.browser_type(item.sample.video):
            return FileResponse(item.sample.video, media_type=kind)
        raise HTTPException(415, "Browsers do not play this kind of file.")

    @app.get("/media/{key}/timeline")
    def timeline(item: Annotated[ReviewItem, Depends(find_media)]) -> View:
        path, settings = item.sample.video, queue.questions.settings
        times_s = media.scan(path, settings).timeline["time_s"]
        key_times_s = [float(times_s[n]) for n in item.sample.key_frames if n < len(times_s)]
        return {**media.clock(path, settings), "key_times_s": key_times_s}

    @app.get("/media/{key}/strip")
    def strip(
        item: Annotated[ReviewItem, Depends(find_media)],
        number: Annotated[int, Query(ge=0, le=MAX_DURATION_S)],
    ) -> list[media.InlineFrame]:
        return media.strip(item.sample.video, queue.questions.settings, number)

    @app.get("/media/{key}/subtitles")
    def subtitles(
        item: Annotated[ReviewItem, Depends(find_media)],
    ) -> list[tuple[float, float, str]]:
        sample = item.sample
        cues = (
            read_subtitles(sample.subtitles, sample.subtitle_offset_s) if sample.subtitles else ()
        )
        return [(cue.start_s, min(cue.end_s, MAX_DURATION_S), cue.text) for cue in cues]

    @app.post("/media/{key}/search")
    def search(
        item: Annotated[ReviewItem, Depends(find_media)], body: _Search
    ) -> list[media.InlineFrame]:
        return searches.find(item, queue.questions.settings, body.query)

    app.mount("/", StaticFiles(directory=STATIC, html=True))
    return app


def link(listener: socket.socket, credentials: Credentials, reviewer: str | None = None) -> str:
    """The page's address, with the credentials that it asks for."""
    user, password = (quote(part, safe="") for part in (credentials.user, credentials.password))
    query = f"?reviewer={quote(reviewer)}" if reviewer else ""
    return f"http://{user}:{password}@127.0.0.1:{listener.getsockname()[1]}/{query}"


def web_server(queue: ReviewQueue, credentials: Credentials) -> uvicorn.Server:
    # A browser leaves its request for a paused video open, so shutting down cannot wait for it.
    config = uvicorn.Config(
        create_app(queue, credentials), log_config=None, ws="none", timeout_graceful_shutdown=1
    )
    logging.getLogger("uvicorn.error").addFilter(lambda _: not server.should_exit)
    server = uvicorn.Server(config)
    return server
