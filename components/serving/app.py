"""The routes."""

import json
from collections.abc import AsyncIterator, Callable
from importlib.metadata import version
from pathlib import Path
from typing import Annotated, Any, TypeVar

from fastapi import APIRouter, Depends, FastAPI, Query, Request
from fastapi.exceptions import RequestValidationError
from fastapi.responses import FileResponse, Response, StreamingResponse
from fastapi.security import HTTPBearer
from fastapi.staticfiles import StaticFiles
from starlette.concurrency import run_in_threadpool
from starlette.exceptions import HTTPException
from starlette.middleware.body_limit import RequestBodyLimitMiddleware

from reelseek.components.errors import ReelseekError
from reelseek.components.review import STATIC as SHARED
from reelseek.components.review import media
from reelseek.components.review.corrections import add_correction
from reelseek.components.serving import schemas
from reelseek.components.serving.chat import ChatReply, ChatRequest, without_type
from reelseek.components.serving.errors import HttpError, http_error
from reelseek.components.serving.guard import Guard
from reelseek.components.serving.jobs import Jobs
from reelseek.components.serving.service import Service, Work
from reelseek.components.types import Sample
from reelseek.components.video.library import VideoLibrary
from reelseek.components.video.timeline import MAX_DURATION_S

Body = TypeVar("Body", bound=schemas.Footage)
_STATIC = Path(__file__).with_name("static")
_ERRORS: dict[int | str, dict[str, Any]] = {
    status: {"model": schemas.ErrorReply, "description": description}
    for status, description in {
        400: "A name that is a URL or leaves the served folder, or a malformed chat.",
        401: "The key is missing or wrong.",
        404: "There is no such video.",
        422: "An invalid field, an unreadable video, or a window outside the video.",
        429: "The server has as many requests as it takes. Try again after `Retry-After`.",
        503: "The model could not reply.",
    }.items()
}


def create_app(service: Service, jobs: Jobs, key: str, workspace: Path | None) -> FastAPI:
    """Corrections go to `workspace`, and are refused without one."""
    # FastAPI's pages of documentation are off, because they load scripts from other hosts.
    app = FastAPI(
        title="reelseek",
        version=version("reelseek"),
        description="Questions about long videos, answered with their evidence. "
        "`GET /v1/status` states the limits.",
        docs_url=None,
        redoc_url=None,
    )
    app.add_middleware(RequestBodyLimitMiddleware, max_body_size=schemas.MAX_BODY_BYTES)
    app.add_middleware(Guard, key=key)

    async def explain(_: Request, error: Exception) -> Response:
        return http_error(_as_refusal(error), service.folder.root).response()

    for kind in (ReelseekError, RequestValidationError, HTTPException):
        app.add_exception_handler(kind, explain)

    @app.get("/health")
    async def health() -> dict[str, str]:
        """Replies once the model is loaded. It needs no key."""
        return {"status": "ok"}

    # `Guard` checks the key. This only describes it.
    described = [Depends(HTTPBearer(auto_error=False))]
    for router in (_model_routes(service, jobs), _folder_routes(service, workspace, jobs)):
        app.include_router(router, prefix="/v1", dependencies=described, responses=_ERRORS)
    app.include_router(_media_routes(service), dependencies=described, responses=_ERRORS)
    app.mount("/shared", StaticFiles(directory=SHARED))
    app.mount("/static", StaticFiles(directory=_STATIC))

    @app.get("/", include_in_schema=False)
    def page() -> FileResponse:
        return FileResponse(_STATIC / "index.html")

    return app


def _as_refusal(error: Exception) -> Exception:
    if isinstance(error, RequestValidationError):
        first = error.errors()[0]
        if first["type"] == "json_invalid" or tuple(first["loc"]) == ("body",):
            message = "Send a JSON object, with the header `Content-Type: application/json`."
        else:
            # pydantic names a union's member among the keys, as in `list[...]`.
            keys = [key for key in map(str, first["loc"][1:]) if "[" not in key]
            message = f"{'.'.join(keys)}: {first['msg']}"
        return HttpError(422, "invalid_request", message)
    if isinstance(error, HTTPException):
        return HttpError(error.status_code, "invalid_request", error.detail)
    return error


def _json(value: Any) -> Response:
    """In ASCII, since a model's reply may hold half of a surrogate pair."""
    return Response(json.dumps(value), media_type="application/json")


def _event_stream(items: AsyncIterator[Any]) -> StreamingResponse:
    """Server-sent events. None becomes a comment, which keeps proxies from timing out."""

    async def lines() -> AsyncIterator[str]:
        try:
            async for item in items:
                text = item if isinstance(item, str) else json.dumps(item)
                yield ":\n\n" if item is None else f"data: {text}\n\n"
        except HttpError as error:
            yield f"data: {json.dumps(error.body())}\n\n"

    return StreamingResponse(
        lines(), media_type="text/event-stream", headers={"X-Accel-Buffering": "no"}
    )


def _model_routes(service: Service, jobs: Jobs) -> APIRouter:
    router = APIRouter()

    async def run(prepare: Callable[[Body], Work], body: Body, request: Request) -> Response:
        events = jobs.start(await run_in_threadpool(prepare, body)).events(request)
        if body.stream:
            return _event_stream(events)
        results = [event async for event in events if event and event["type"] == "result"]
        return _json(without_type(results[0]) if results else None)  # None: the client has gone.

    @router.post("/ask", response_model=schemas.AskReply)
    async def ask(body: schemas.Ask, request: Request) -> Response:
        """Answers a question. For a folder it first picks the video, and names it in `video`."""
        return await run(service.ask, body, request)

    @router.post("/find", response_model=schemas.FindReply)
    async def find(body: schemas.Find, request: Request) -> Response:
        """Finds every occurrence of an event, or none."""
        return await run(service.find, body, request)

    @router.post("/search", response_model=schemas.SearchReply)
    async def search(body: schemas.Search, request: Request) -> Response:
        """Returns the frames that match a description best."""
        return await run(service.search, body, request)

    @router.post("/chat/completions")
    async def chat(body: ChatRequest, request: Request) -> Response:
        """OpenAI's route, with the video as a `video_url` part. `reelseek` holds the evidence."""
        work = await run_in_threadpool(service.ask, body.as_ask())
        events = jobs.start(work).events(request)
        reply = ChatReply(body, service.deployment.current.name)
        if body.stream:
            return _event_stream(reply.chunks(events))
        return _json(await reply.whole(events))

    @router.get("/models")
    async def models() -> dict[str, Any]:
        """The version that answers now, as OpenAI lists models."""
        return {"object": "list", "data": [await model(service.deployment.current.name)]}

    @router.get("/models/{name:path}")
    async def model(name: str) -> dict[str, Any]:
        """One entry of that list."""
        if name != (current := service.deployment.current.name):
            raise HttpError(404, "model_not_found", f"The model that answers here is {current}.")
        return {"id": name, "object": "model", "created": 0, "owned_by": "reelseek"}

    return router


def _folder_routes(service: Service, workspace: Path | None, jobs: Jobs) -> APIRouter:
    router, folder = APIRouter(), service.folder

    @router.get("/status")
    async def status() -> schemas.Status:
        """The version that answers now, the load and the limits."""
        current = service.deployment.current
        return schemas.Status(
            model=current.name,
            method=current.loaded.settings.method.name,
            requests=len(jobs.running),
            takes_corrections=workspace is not None,
            limits=schemas.Limits(requests=jobs.limit, batch_size=current.batch_size),
        )

    @router.get("/videos")
    def videos() -> schemas.VideoList:
        """The names of the videos that are served."""
        return schemas.VideoList(videos=list(map(folder.name, folder.videos(folder.root))))

    @router.post("/corrections", status_code=201)
    def correct(body: schemas.Correction) -> schemas.Receipt:
        """Puts the right answer in the workspace's review queue. It counts once it is reviewed."""
        if workspace is None:
            message = "This server keeps no corrections. Start it in a workspace."
            raise HttpError(409, "no_workspace", message)
        sample = Sample(
            "",
            str(folder.video(body.video)),
            body.question,
            tuple(body.options or ()),
            body.answer,
            tuple(body.evidence_s),
            events_s=None if body.events_s is None else tuple(body.events_s),
        )
        return schemas.Receipt(id=add_correction(workspace, sample, body.model, body.wrong_answer))

    return router


def _media_routes(service: Service) -> APIRouter:
    """The player's routes, which are the same as the review page's."""
    router = APIRouter(prefix="/media/{name:path}")
    Video = Annotated[Path, Depends(service.folder.video)]

    def library() -> VideoLibrary:
        return service.deployment.current.loaded.library

    @router.get("/frame", response_class=Response)
    def frame(path: Video, time_s: Annotated[float, Query(ge=0, le=MAX_DURATION_S)]) -> Response:
        """The frame on screen at a time, as a JPEG."""
        video = library().open(path)
        (shown,) = video.frames_at([time_s])
        return Response(video.library.jpeg(shown), media_type="image/jpeg")

    @router.get("/video", include_in_schema=False)
    def video(path: Video) -> FileResponse:
        if kind := media.browser_type(str(path)):
            return FileResponse(path, media_type=kind)
        raise HttpError(415, "unplayable_video", "Browsers do not play this kind of file.")

    @router.get("/timeline", include_in_schema=False)
    def timeline(path: Video) -> dict[str, float]:
        return media.clock(str(path), library().settings)

    @router.get("/strip", include_in_schema=False)
    def strip(
        path: Video, number: Annotated[int, Query(ge=0, le=MAX_DURATION_S)]
    ) -> list[media.InlineFrame]:
        return media.strip(str(path), library().settings, number)

    return router
