"""`reelseek deploy` under load, from another process.

    python benchmarks/deploy.py clients SAMPLES [--questions 16] [DEPLOY'S OPTIONS]
    python benchmarks/deploy.py memory SAMPLES [--requests 500] [DEPLOY'S OPTIONS]

`clients` has one client, and then eight, ask the same distinct questions. An earlier pass indexes
the videos and caches the frames' features for both. No answer is cached: every token is generated
again, as the counts show, so use a local model. `memory` has eight clients ask questions that all
differ. One request in ten names a corrupt video, and one in ten is dropped by its client.
"""

import argparse
import os
import re
import shutil
import subprocess
import sys
import tempfile
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

import httpx
import psutil
from harness import print_hardware, verdict

import reelseek

CLIENTS, KEY = 8, os.urandom(16).hex()


@contextmanager
def deployed(samples, options):
    """A client of a new server for the samples' videos, and the server's process."""
    with tempfile.TemporaryDirectory() as folder:
        for video in {sample.video for sample in samples}:
            shutil.copy(video, folder)
        Path(folder, "corrupt.mp4").write_text("not a video")
        command = [Path(sys.executable).with_name("reelseek"), "deploy", "--videos", folder]
        with subprocess.Popen(
            [*command, "--port", "0", *options],
            env=os.environ | {"REELSEEK_API_KEY": KEY},
            stdout=subprocess.PIPE,
            text=True,
        ) as server:
            try:
                url = next(m[1] for line in server.stdout if (m := re.match(r"API: +(.*)", line)))
                headers = {"Authorization": f"Bearer {KEY}"}
                with httpx.Client(base_url=url, headers=headers, timeout=None) as client:
                    print("{model}, by the method {method}".format(**client.get("status").json()))
                    yield client, psutil.Process(server.pid)
            finally:
                server.terminate()


def chat_about(sample, suffix=""):
    video = {"type": "video_url", "video_url": {"url": Path(sample.video).name}}
    content = [video, {"type": "text", "text": sample.question + suffix}]
    return {"messages": [{"role": "user", "content": content}], "options": sample.options}


def compare_clients(client, process, samples):
    def ask(sample):
        return client.post("chat/completions", json=chat_about(sample)).raise_for_status().json()

    runs = {}
    for name, count in (("warming up", CLIENTS), ("1 client", 1), (f"{CLIENTS} clients", CLIENTS)):
        began, cpu_s = time.perf_counter(), sum(process.cpu_times()[:2])
        with ThreadPoolExecutor(count) as clients:
            replies = list(clients.map(ask, samples))
        wall_s, cpu_s = time.perf_counter() - began, sum(process.cpu_times()[:2]) - cpu_s
        tokens = sum(reply["usage"]["completion_tokens"] for reply in replies)
        print(
            f"  {name}: {len(samples) / wall_s:.2f} answers a second, "
            f"{cpu_s / len(samples):.2f} s of CPU an answer, {tokens:,} tokens generated",
            flush=True,
        )
        runs[count] = wall_s, [reply["reelseek"]["answer"] for reply in replies]
    same = sum(one == many for one, many in zip(runs[1][1], runs[CLIENTS][1], strict=True))
    print(f"  The same answer both times: {same} of {len(samples)}")
    verdict("Answers a second, eight clients over one", runs[1][0] / runs[CLIENTS][0], at_least=2)


def watch_memory(client, process, samples, requests):
    def ask(number):
        body = chat_about(samples[number % len(samples)], f" (camera {number})")
        if number % 10 == 3:
            return client.post("ask", json={"video": "corrupt.mp4", "question": "Why?"}).status_code
        if number % 10 == 7:
            with client.stream("POST", "chat/completions", json=body | {"stream": True}):
                return "dropped"
        return client.post("chat/completions", json=body).status_code

    outcomes, sizes_mb, step = Counter(), [], requests // 5
    with ThreadPoolExecutor(CLIENTS) as clients:
        for first in range(0, requests, step):
            outcomes.update(clients.map(ask, range(first, first + step)))
            everyone = [process, *process.children(recursive=True)]
            sizes_mb.append(sum(each.memory_info().rss for each in everyone) / 1e6)
            print(
                f"  After {first + step} requests: {sizes_mb[-1]:,.0f} MB with the decoders, "
                f"{process.num_threads()} threads, {process.num_fds()} open files",
                flush=True,
            )
    print(f"  Outcomes: {dict(outcomes)}")
    verdict("Memory at the end over the first reading", sizes_mb[-1] / sizes_mb[0], at_most=1.05)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(usage=__doc__, allow_abbrev=False)
    parser.add_argument("benchmark", choices=("clients", "memory"))
    parser.add_argument("samples")
    parser.add_argument("--questions", type=int, default=16)
    parser.add_argument("--requests", type=int, default=500)
    args, options = parser.parse_known_args()
    distinct = {(s.question, s.options): s for s in reelseek.read_samples(args.samples)}
    samples = list(distinct.values())[: args.questions]
    print_hardware()
    with deployed(samples, options) as running:
        if args.benchmark == "clients":
            compare_clients(*running, samples)
        else:
            watch_memory(*running, samples, args.requests)
