"""Keeps native decoders in a child process, which can be killed when one spins or crashes.

Each request takes an idle child, or starts one, so a slow video holds up no other. A child is a
fresh interpreter rather than a `multiprocessing` worker, which would either inherit a model's
memory and threads or run the user's script again.
"""

import atexit
import json
import os
import subprocess
import sys
import threading
from collections.abc import Generator, Sequence
from contextlib import suppress
from multiprocessing import Pipe
from pathlib import Path
from typing import Any

import numpy as np

from reelseek.components.errors import ReelseekError, VideoError
from reelseek.components.video.timeline import Indices, OnDamage, Scan, Timeline

BEAT, DAMAGE, DATA, DONE, FAILED = b".", b"?", b"+", b"=", b"!"
_START_TIMEOUT_S = 300
_MAX_CHILDREN = 16
"""Requests beyond this many at once wait their turn."""
_PROGRAM = (
    "import sys; sys.path[:] = sys.argv[2:]; "
    "from reelseek.components.video.worker import serve; serve(int(sys.argv[1]))"
)


class _Child:
    def __init__(self) -> None:
        self.pipe, theirs = Pipe()
        with theirs:
            self.process = subprocess.Popen(
                [sys.executable, "-c", _PROGRAM, str(theirs.fileno()), *map(str, sys.path)],
                pass_fds=[theirs.fileno()],
                stdin=subprocess.DEVNULL,
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
                start_new_session=True,
                env={**os.environ, "OPENBLAS_NUM_THREADS": "1"},
            )
        try:
            self.receive(_START_TIMEOUT_S)
        except (EOFError, OSError):
            self.stop()
            raise ReelseekError(
                "The video decoder did not start. To see why, run: "
                f"{sys.executable} -c 'import reelseek.components.video.worker'"
            ) from None

    def receive(self, timeout_s: float) -> bytes:
        if not self.pipe.poll(timeout_s):
            raise TimeoutError
        return self.pipe.recv_bytes()

    def stop(self) -> None:
        self.process.kill()
        self.process.wait()
        self.pipe.close()


class _Watchdog:
    def __init__(self) -> None:
        self._children: set[_Child] = set()
        self._idle: list[_Child] = []
        self._slots = threading.Semaphore(_MAX_CHILDREN)

    def stop(self) -> None:
        for child in list(self._children):
            self._stop(child)

    def disown(self) -> None:
        """After a fork, the children and any requests in flight belong to the other process."""
        for child in self._children:
            child.pipe.close()
            child.process.returncode = 0
        self._children, self._idle, self._slots = set(), [], threading.Semaphore(_MAX_CHILDREN)

    def _stop(self, child: _Child) -> None:
        self._children.discard(child)
        child.stop()

    def _take_child(self) -> _Child:
        with suppress(IndexError):
            while (child := self._idle.pop()).process.poll() is not None:
                self._stop(child)
            return child
        self._children.add(child := _Child())
        return child

    def ask(
        self,
        path: Path,
        timeout_s: float,
        arrays: Sequence[bytes] = (),
        on_damage: OnDamage | None = None,
        **request: Any,
    ) -> Generator[bytes, None, None]:
        request |= {"path": str(path.absolute()), "timeout_s": timeout_s, "arrays": len(arrays)}
        with self._slots:
            child, kind = self._take_child(), BEAT
            try:
                for message in [json.dumps(request).encode(), *arrays]:
                    child.pipe.send_bytes(message)
                while kind != DONE:
                    reply = child.receive(timeout_s)
                    kind = reply[:1]
                    if kind == FAILED:
                        raise VideoError(f"{path} {reply[1:].decode()}")
                    if kind == DAMAGE and on_damage:
                        on_damage(*json.loads(reply[1:]))
                    if kind == DATA:
                        yield reply[1:]
            except TimeoutError:
                raise VideoError(
                    f"{path} made the decoder stall for {timeout_s:g} s, so it was stopped. "
                    "Re-encode the video, or raise video.timeout_s if its disk is slow."
                ) from None
            except (EOFError, OSError):
                raise VideoError(
                    f"{path} made the decoder crash. Check that memory did not run out, or "
                    "re-encode the video."
                ) from None
            finally:
                if kind in (DONE, FAILED):
                    self._idle.append(child)
                else:  # Replies left in the pipe would be taken for the next video's frames.
                    self._stop(child)


_watchdog = _Watchdog()
atexit.register(_watchdog.stop)
os.register_at_fork(after_in_child=_watchdog.disown)


def read_scan(path: Path, timeout_s: float, decode: bool = False) -> Scan:
    """The video's frames and length. With `decode`, only frames that really decode are listed."""
    (data,) = _watchdog.ask(path, timeout_s, job="scan", decode=decode)
    return Scan.from_bytes(data)


def read_subtitle_track(path: Path, timeout_s: float) -> list[tuple[int, int, str]]:
    """The start and end in ms, and the ASS text, of each cue in the video's own subtitles."""
    (data,) = _watchdog.ask(path, timeout_s, job="subtitles")
    return [(start_ms, end_ms, text) for start_ms, end_ms, text in json.loads(data)]


def read_sound(path: Path, timeout_s: float) -> Generator[bytes, None, None]:
    """The parts of `audio.sound`. It holds a child until exhausted or closed."""
    return _watchdog.ask(path, timeout_s, job="sound")


def read_jpegs(
    path: Path,
    timeline: Timeline,
    indices: Indices,
    decoder: str,
    pixels: int,
    timeout_s: float,
    on_damage: OnDamage | None = None,
) -> Generator[bytes, None, None]:
    """One JPEG for each of the rising frame numbers. It holds a child until exhausted or closed."""
    arrays = [timeline.tobytes(), indices.astype(np.int64).tobytes()]
    request = {"job": "frames", "decoder": decoder, "pixels": pixels}
    return _watchdog.ask(path, timeout_s, arrays, on_damage, **request)
