"""The time and memory of `reelseek find` on hours of mostly still footage, from an empty cache.

    python benchmarks/long_scan.py DATA [HOURS ...] [--event TEXT] [--small] [FLAGS OF find]

DATA is the folder that REELSEEK_TEST_DATA names. Each hour is the empty lobby of footage/lobby.mp4,
with the camera's own noise, and its six visits spread through it. Later hours repeat the first, so
the model's vision features are reused there. `--small` is 160 x 90 at 2 frames a second, to see
cheaply how the cost grows.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from itertools import islice
from pathlib import Path

import av
from harness import WORK, print_hardware

from reelseek.components.synthetic import montage

EMPTY_S = 5
VISITS_S = ((5, 21), (21, 48), (48, 72), (72, 90), (90, 122), (122, 138))


def pieces(lobby, fps, size):
    """Clips of the empty lobby, forwards and then backwards, and of each visit."""
    paths = [WORK / f"lobby-{size[1]}-{number}.mp4" for number in range(len(VISITS_S) + 1)]
    if not paths[-1].exists():
        pictures = montage.footage(lobby, 0, fps, size)
        empty = list(islice(pictures, EMPTY_S * fps))
        montage.write_video(paths[0], empty + empty[::-1], fps)
        for path, (start_s, end_s) in zip(paths[1:], VISITS_S, strict=True):
            montage.write_video(path, islice(pictures, (end_s - start_s) * fps), fps)
    return paths


def write_recording(path, hours, empty, *visits):
    """Copies the clips' packets, which takes a moment where encoding would take hours."""
    hour = [clip for visit in visits for clip in (*[empty] * 29, visit, *[empty] * 29)]
    with av.open(str(path), "w") as container, av.open(str(empty)) as first:
        stream, offset = container.add_stream_from_template(first.streams.video[0]), 0
        for clip in hour * hours:
            with av.open(str(clip)) as source:
                for packet in source.demux(video=0):
                    if packet.size:
                        packet.pts, packet.dts = packet.pts + offset, packet.dts + offset
                        packet.stream = stream
                        container.mux(packet)
                offset += source.streams.video[0].duration


def measure(video, event, flags):
    reelseek = Path(sys.executable).with_name("reelseek")
    environment = os.environ | {"REELSEEK_CACHE": str(video.with_name("cache"))}
    command, started_s = [reelseek, "find", video, event, "--json", *flags], time.perf_counter()
    with subprocess.Popen(command, env=environment, stdout=subprocess.PIPE) as process:
        result, usage = json.load(process.stdout), os.wait4(process.pid, 0)[2]
    print(
        f"{result['scanned_s'] / 3600:.2f} h: {time.perf_counter() - started_s:.0f} s wall, "
        f"{usage.ru_utime + usage.ru_stime:.0f} s CPU, {usage.ru_maxrss / 1e6:.2f} GB, "
        f"{result['checked_frames']} frames checked, {len(result['events'])} occurrences"
    )
    print("  ", [(each["start_s"], each["end_s"]) for each in result["events"][:12]])


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("hours", type=int, nargs="*", default=[1, 10])
    parser.add_argument("--event", default="a person stands at the table")
    parser.add_argument("--small", action="store_true")
    args, flags = parser.parse_known_args()
    print_hardware()
    WORK.mkdir(exist_ok=True)
    shape = (2, (160, 90)) if args.small else (10, (640, 360))
    clips = pieces(args.data / "footage/lobby.mp4", *shape)
    for length in args.hours:
        with tempfile.TemporaryDirectory() as scratch:
            write_recording(recording := Path(scratch, "lobby.mp4"), length, *clips)
            measure(recording, args.event, flags)
