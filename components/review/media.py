"""A video for the page: its file if a browser may play it, else pictures decoded on demand."""

import multiprocessing
import signal
import threading
from base64 import b64encode
from contextlib import suppress
from functools import lru_cache
from multiprocessing.connection import Connection
from multiprocessing.process import BaseProcess
from pathlib import Path
from typing import Any

import numpy as np
from tqdm import tqdm

from reelseek.components.config.settings import Search, Settings
from reelseek.components.errors import ReelseekError, VideoError
from reelseek.components.review.questions import ReviewItem
from reelseek.components.runtime.hashing import content_id
from reelseek.components.runtime.logs import set_up_logs
from reelseek.components.video import timeline, watchdog
from reelseek.components.video.library import VideoLibrary

STRIP_S = 2
STRIP_FPS = 8
_STRIP_PIXELS = 1280 * 720
_SEARCH_RESULTS = 8
InlineFrame = dict[str, Any]


def browser_type(path: str) -> str | None:
    """The MIME type of a video that browsers play. It goes by content, so no other is served."""
    try:
        with Path(path).open("rb") as file:
            head = file.read(8)
    except OSError:
        return None
    if head[4:] in (b"ftyp", b"moov", b"mdat", b"wide"):
        return "video/mp4"
    return "video/webm" if head.startswith(b"\x1a\x45\xdf\xa3") else None


def _picture(time_s: float, jpeg: bytes) -> InlineFrame:
    return {"time_s": time_s, "src": f"data:image/jpeg;base64,{b64encode(jpeg).decode()}"}


@lru_cache(maxsize=16)
def _scan(video_id: str, path: str, timeout_s: float) -> timeline.Scan:
    return watchdog.read_scan(Path(path), timeout_s)


def scan(path: str, settings: Settings) -> timeline.Scan:
    return _scan(content_id(path), path, settings.video.timeout_s)


def clock(path: str, settings: Settings) -> dict[str, float]:
    """What the player needs to know before it asks for strips."""
    found = scan(path, settings)
    return {"duration_s": found.duration_s, "origin_s": found.origin_s, "strip_s": STRIP_S}


def strip(path: str, settings: Settings, number: int) -> list[InlineFrame]:
    """The frames of one stretch of `STRIP_S` seconds. The cost does not grow with the video."""
    frames, timeout_s = scan(path, settings).timeline, settings.video.timeout_s
    ticks_s = number * STRIP_S + np.arange(STRIP_S * STRIP_FPS) / STRIP_FPS
    indices = np.unique(timeline.on_screen(frames["time_s"], ticks_s))
    jpegs = list(watchdog.read_jpegs(Path(path), frames, indices, "pyav", _STRIP_PIXELS, timeout_s))
    return list(map(_picture, frames["time_s"][indices].tolist(), jpegs))


class Searches:
    """Runs reviewers' searches in a child process, as indexing occupies the decoder for minutes."""

    def __init__(self) -> None:
        self._turn, self._closed = threading.Lock(), False
        self._child: tuple[BaseProcess, Connection] | None = None

    def find(self, item: ReviewItem, settings: Settings, query: str) -> list[InlineFrame]:
        with self._turn:
            if self._closed:
                return []
            if self._child is None or not self._child[0].is_alive():
                ours, theirs = multiprocessing.Pipe()
                spawn = multiprocessing.get_context("spawn")
                self._child = spawn.Process(target=_serve, args=[theirs], daemon=True), ours
                with theirs:
                    self._child[0].start()
            try:
                self._child[1].send((item.sample.video, settings, query))
                reply: list[InlineFrame] | str = self._child[1].recv()
            except (EOFError, OSError):
                reply = "The search stopped. See the terminal, and check that memory is free."
        if isinstance(reply, str):
            raise VideoError(reply)
        return reply

    def close(self) -> None:
        self._closed = True
        if self._child:
            self._child[0].kill()
            self._child[0].join()


def _search(library: VideoLibrary, path: str, query: str) -> list[InlineFrame]:
    video = library.open(path)
    best = video.search(query, count=1)
    return [
        _picture(frame.time_s, library.jpeg(frame)) | {"best": frame in best}
        for frame in video.search(query, count=_SEARCH_RESULTS)
    ]


def _serve(parent: Connection) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    set_up_logs()
    tqdm.set_lock(threading.RLock())  # Its own is a semaphore, which a killed process leaks.
    library = None
    with suppress(EOFError, ConnectionError):
        while True:
            path, settings, query = parent.recv()
            # The agent's selector may ignore the query, or return one moment eight times.
            settings = settings.model_copy(update={"search": Search(selector="dpp")})
            if library is None or library.settings != settings:
                library = VideoLibrary(settings)
            try:
                parent.send(_search(library, path, query))
            except ReelseekError as error:
                parent.send(str(error))
