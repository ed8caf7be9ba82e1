"""The process in which native decoders run. `watchdog.py` is the other end.

A request is a JSON message; one for frames is followed by the timeline and the frame numbers.
Each reply starts with a byte that gives its kind.
"""

import io
import json
import os
import signal
import time
from collections.abc import Iterator
from contextlib import suppress
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

import numpy as np

from reelseek.components.video.audio import sound
from reelseek.components.video.container import REENCODE, Beat
from reelseek.components.video.decoders import DECODERS
from reelseek.components.video.scanning import scan
from reelseek.components.video.subtitle_tracks import text_events
from reelseek.components.video.timeline import FRAME, OnDamage, UnusableVideo
from reelseek.components.video.watchdog import BEAT, DAMAGE, DATA, DONE, FAILED

_JPEG_QUALITY = 90


def serve(descriptor: int) -> None:
    def on_damage(index: int, missing: bool) -> None:
        parent.send_bytes(DAMAGE + json.dumps([index, missing]).encode())

    with Connection(descriptor) as parent, suppress(EOFError, ConnectionError):
        parent.send_bytes(DONE)
        while True:
            request = json.loads(parent.recv_bytes())
            arrays = [parent.recv_bytes() for _ in range(request["arrays"])]
            try:
                beat = _heartbeat(parent, request["timeout_s"])
                for data in _answer(request, arrays, beat, on_damage):
                    parent.send_bytes(DATA + data)
                parent.send_bytes(DONE)
            except UnusableVideo as error:
                parent.send_bytes(FAILED + str(error).encode())
            except Exception as error:
                parent.send_bytes(FAILED + f"cannot be decoded ({error!r}). {REENCODE}".encode())


def _heartbeat(parent: Connection, timeout_s: float) -> Beat:
    due = 0.0

    def beat() -> None:
        nonlocal due
        if time.monotonic() >= due:
            due = time.monotonic() + min(timeout_s / 10, 1)
            parent.send_bytes(BEAT)
            # Should the parent be killed while a decoder spins, the kernel ends this process.
            signal.setitimer(signal.ITIMER_PROF, 2 * timeout_s * (os.cpu_count() or 1))

    beat()
    return beat


def _answer(
    request: dict[str, Any], arrays: list[bytes], beat: Beat, on_damage: OnDamage
) -> Iterator[bytes]:
    path = Path(request["path"])
    if request["job"] == "scan":
        yield scan(path, beat, request["decode"]).to_bytes()
        return
    if request["job"] == "subtitles":
        yield json.dumps(list(text_events(path, beat))).encode()
        return
    if request["job"] == "sound":
        yield from sound(path, beat)
        return
    timeline, indices = np.frombuffer(arrays[0], FRAME), np.frombuffer(arrays[1], np.int64)
    decoder = DECODERS[request["decoder"]]
    for picture in decoder(path, timeline, indices, request["pixels"], beat, on_damage):
        jpeg = io.BytesIO()
        picture.save(jpeg, "JPEG", quality=_JPEG_QUALITY)
        yield jpeg.getvalue()
