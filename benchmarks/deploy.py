"""`reelseek deploy` under load, from another process.

    python benchmarks/deploy.py clients SAMPLES [--questions 16] [--new-frames] [DEPLOY'S OPTIONS]
    python benchmarks/deploy.py memory SAMPLES [--requests 500] [DEPLOY'S OPTIONS]

`clients` has eight clients, and then one, ask the same distinct questions, each time of a new
server that has answered one other. An earlier pass caches the frames' features for both, unless
`--new-frames` makes each server compute them. No answer is cached: every token is generated again,
as the counts show, so use a local model. `memory` has eight clients ask questions that all differ.
One request in ten names a corrupt video, and one in ten is dropped by its client.
"""

import argparse
import operator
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


def timed_pass(label, count, samples, options):
    """Seconds on the clock and of processor time, and the answers, with `count` clients."""
    with deployed(samples, options) as (client, process):

        def ask(sample):
            body = chat_about(sample)
            return client.post("chat/completions", json=body).raise_for_status().json()

        client.post("search", json={"video": ".", "query": "indexes the videos"}).raise_for_status()
        ask(samples[0])
        began, cpu_s = time.perf_counter(), sum(process.cpu_times()[:2])
        with ThreadPoolExecutor(count) as clients:
            replies = list(clients.map(ask, samples[1:]))
        wall_s, cpu_s = time.perf_counter() - began, sum(process.cpu_times()[:2]) - cpu_s
    tokens = sum(reply["usage"]["completion_tokens"] for reply in replies)
    print(
        f"  {label}: {len(replies) / wall_s:.3f} answers a second, {len(replies) / cpu_s:.3f} a "
        f"second of the server's processor time, {tokens:,} tokens generated",
        flush=True,
    )
    return wall_s, cpu_s, [reply["reelseek"]["answer"] for reply in replies]


def compare_clients(samples, options, new_frames):
    if new_frames:
        options = [*options, "--set", "model.cache_features=false"]
    else:
        timed_pass("Caching the features", CLIENTS, samples, options)
    # The eight go first, so that they pay for any query that is not yet embedded.
    many_wall_s, many_cpu_s, many = timed_pass(f"{CLIENTS} clients", CLIENTS, samples, options)
    one_wall_s, one_cpu_s, one = timed_pass("1 client", 1, samples, options)
    print(f"The same answer both times: {sum(map(operator.eq, one, many))} of {len(one)}")
    verdict("Answers a second, eight clients over one", one_wall_s / many_wall_s, at_least=2)
    verdict("The same by processor time", one_cpu_s / many_cpu_s, at_least=2)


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
    parser.add_argument("--new-frames", action="store_true")
    parser.add_argument("--requests", type=int, default=500)
    args, options = parser.parse_known_args()
    distinct = {(s.question, s.options): s for s in reelseek.read_samples(args.samples)}
    samples = list(distinct.values())[: args.questions + 1]
    print_hardware()
    if args.benchmark == "clients":
        compare_clients(samples, options, args.new_frames)
    else:
        with deployed(samples, options) as running:
            watch_memory(*running, samples, args.requests)
