"""What the benchmarks share: the hardware line, timing, the report and test footage."""

import os
import platform
import statistics
import subprocess
import tempfile
import time
from contextlib import nullcontext, suppress
from pathlib import Path

import av
import numpy as np
import psutil
from PIL import Image
from skimage import data

WORK = Path(tempfile.gettempdir()) / f"reelseek-benchmarks-{os.getuid()}"
"""Generated footage is kept here between runs."""


def print_hardware():
    lines = Path("/proc/cpuinfo").read_text().splitlines() if platform.system() == "Linux" else []
    names = [line.partition(":")[2].strip() for line in lines if line.startswith("model name")]
    memory_gb = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") / 1e9
    print(
        f"{names[0] if names else platform.processor()}, {os.cpu_count()} cores, "
        f"{memory_gb:.0f} GB, load {os.getloadavg()[0]:.1f}, Python {platform.python_version()}"
    )


def side_by_side(jobs, repeats, by_cpu=False):
    """Median seconds of each job. They take turns, so a change in load falls on all."""
    samples = {name: [] for name in jobs}
    for _ in range(repeats):
        for name, job in jobs.items():
            time.sleep(0.3)  # The last job's threads spin for a moment after it ends.
            wall, cpu = time.perf_counter(), time.process_time()
            job()
            samples[name].append((time.perf_counter() - wall, time.process_time() - cpu))
    medians = {}
    for name, pairs in samples.items():
        wall, cpu = map(statistics.median, zip(*pairs, strict=True))
        medians[name] = cpu if by_cpu else wall
        print(f"  {name}: {wall * 1e3:,.1f} ms wall, {cpu * 1e3:,.1f} ms CPU")
    return medians


def measure(label, command, prepare=lambda cache: None, cache=None):
    """Runs a command with a fresh cache, or with `cache`. Memory sums the processes' peaks."""
    with nullcontext(cache) if cache else tempfile.TemporaryDirectory() as folder:
        prepare(Path(folder))
        before = _size(folder)
        start, peaks = time.perf_counter(), {}
        process = psutil.Popen(command, cwd=folder, env=os.environ | {"REELSEEK_CACHE": folder})
        family, polls = [process], 0
        while not (ended := os.wait4(process.pid, os.WNOHANG))[0]:
            with suppress(psutil.Error, OSError, IndexError):
                if polls % 10 == 0:
                    family = [process, *process.children(recursive=True)]
                for member in family:
                    status = Path(f"/proc/{member.pid}/status").read_text()
                    peaks[member.pid] = int(status.split("VmHWM:")[1].split()[0]) * 1024
            polls += 1
            time.sleep(0.05)
        wall_s, (_, status, usage) = time.perf_counter() - start, ended
        if status:
            raise subprocess.CalledProcessError(os.waitstatus_to_exitcode(status), label)
        disk = _size(folder) - before
    cpu_s, peak_mb, disk_mb = usage.ru_utime + usage.ru_stime, sum(peaks.values()) / 1e6, disk / 1e6
    print(
        f"  {label}: {wall_s:.1f} s wall, {cpu_s:.1f} s CPU, {peak_mb:,.0f} MB peak, "
        f"{disk_mb:.1f} MB on disk"
    )
    return {"wall": wall_s, "cpu": cpu_s, "peak": peak_mb, "disk": disk_mb}


def _size(folder):
    return sum(path.stat().st_size for path in Path(folder).rglob("*") if path.is_file())


def verdict(label, value, at_least=None, at_most=None):
    met = value >= at_least if at_most is None else value <= at_most
    target = f"at least {at_least:g}" if at_most is None else f"at most {at_most:g}"
    print(f"{label}: {value:.3f} (target: {target}) {'met' if met else 'MISSED'}")


def photograph(name):
    return Image.fromarray(getattr(data, name)()).convert("RGB")


def panned(photo, size, share):
    """A camera that has moved `share` of the way across the photograph while zooming in."""
    width = photo.width * (0.85 - 0.25 * share)
    height = min(width * size[1] / size[0], photo.height)
    left, top = (photo.width - width) * share, (photo.height - height) * share
    return photo.resize(size, Image.Resampling.BILINEAR, (left, top, left + width, top + height))


def film(name, pictures, fps):
    """Encodes pictures with sensor noise, at x264's defaults (preset medium, CRF 23)."""
    path = WORK / f"{name}.mp4"
    if path.exists():
        return path
    WORK.mkdir(exist_ok=True)
    random, noise = np.random.default_rng(0), None
    with av.open(str(scratch := WORK / f"{name}.part.mp4"), "w") as container:
        stream = container.add_stream("libx264", rate=fps)
        stream.thread_type = "FRAME"
        for picture in pictures:
            if noise is None:
                stream.width, stream.height = picture.size
                noise = random.normal(0, 3, (picture.height * 2, picture.width, 1)).round()
                noise = noise.astype(np.int16)
            grain = noise[random.integers(picture.height) :][: picture.height]
            pixels = (np.asarray(picture) + grain).clip(0, 255).astype(np.uint8)
            container.mux(stream.encode(av.VideoFrame.from_ndarray(pixels, "rgb24")))
        container.mux(stream.encode())
    return scratch.rename(path)


def looped(source, seconds, folder):
    """The source's packets, repeated for about this long. Decoding costs the same each time."""
    with av.open(str(source)) as clip:
        turns = max(round(seconds / (clip.duration / av.time_base)), 1)
    return joined([source] * turns, Path(folder) / f"{source.stem}-{seconds}s.mp4")


def joined(sources, path):
    """Clips that `film` made at one size and rate, one after another, without re-encoding."""
    clips = {}
    for source in set(sources):
        with av.open(str(source)) as clip:
            packets = [
                (bytes(p), p.pts, p.dts, p.is_keyframe) for p in clip.demux(video=0) if p.size
            ]
            clips[source] = packets, clip.streams.video[0].duration
    with av.open(str(sources[0])) as first, av.open(str(path), "w") as container:
        stream, start = container.add_stream_from_template(first.streams.video[0]), 0
        for packets, length in map(clips.get, sources):
            for payload, pts, dts, is_key in packets:
                packet = av.Packet(payload)
                packet.pts, packet.dts, packet.is_keyframe = pts + start, dts + start, is_key
                packet.time_base, packet.stream = first.streams.video[0].time_base, stream
                container.mux(packet)
            start += length
    return path
