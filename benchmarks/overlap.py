"""Episodes a second against a served model: each going on when it is ready, and in lock step.

    python benchmarks/overlap.py [--concurrency N] [--batch-size N] [--repeats N]

The server is a stand-in on loopback that only waits, as one with continuous batching and room to
spare would: 0.25 s to the first token, then 50 tokens a second. A turn's length is log-normal, with
a median of 60 tokens and a tenth over 147. Each of 64 episodes makes 0 to 6 searches, answers, and
answers again from its frames. The judge takes 0.5 s for each verdict. The client, the loop and the
searches are the real ones, with the `tiny` encoder, so a search costs only milliseconds.

In lock step a batch advances a turn at a time, with its tools run one after another, and the judge
starts when the last batch has ended.
"""

import argparse
import json
import os
import random
import re
import statistics
import tempfile
import threading
import time
import zlib
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from unittest.mock import patch
from uuid import uuid4

from harness import film, panned, photograph, print_hardware, verdict

from reelseek.components.config.settings import Settings
from reelseek.components.evaluation import answering
from reelseek.components.evaluation.questions import prepare
from reelseek.components.rewards.background import in_background
from reelseek.components.rewards.judge import load_judge
from reelseek.components.types import Sample

EPISODES, MOST_SEARCHES = 64, 6
FIRST_TOKEN_S, TOKEN_S, VERDICT_S = 0.25, 0.02, 0.5


def reply_to(request):
    """The text and its delay. The text follows every byte of the conversation, frames included."""
    sent = json.dumps(request["messages"])
    mark = zlib.crc32(sent.encode())
    if request["model"] == "judge":
        return ("yes", "no")[mark % 2], VERDICT_S
    number = re.search(r"item (\d+)", sent)[1]
    roles = [message["role"] for message in request["messages"]]
    turn = roles.count("assistant") if "system" in roles else -1
    tokens = min(500, random.Random(f"{number} {turn}").lognormvariate(4.1, 0.7))
    action = f"<answer>thing {mark}</answer>"
    if 0 <= turn < random.Random(number).randint(0, MOST_SEARCHES):
        arguments = {"query": f"thing {mark}", "start_time": mark % 20}
        call = json.dumps({"name": "seek_video_frames", "arguments": arguments})
        action = f"<tool_call>{call}</tool_call>"
    return f"<think>Thought {mark}.</think>{action}", FIRST_TOKEN_S + tokens * TOKEN_S


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        text, delay_s = reply_to(json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
        time.sleep(delay_s)
        self.send_response(200)
        self.end_headers()
        choice = {"message": {"content": text}, "finish_reason": "stop"}
        self.wfile.write(json.dumps({"choices": [choice]}).encode())

    def log_message(self, *_):
        pass


class Server(ThreadingHTTPServer):
    request_queue_size = 512


def run(settings, samples, port, folder, overlapped):
    """The judged episodes, and the seconds that they took. No reply comes from the cache."""
    os.environ["OPENAI_BASE_URL"] = f"http://127.0.0.1:{port}/{uuid4()}"
    candidate, judge = answering.Candidate("openai:agent", settings, "agent"), load_judge(settings)
    questions, journal = (
        prepare(samples, "questions", settings.model.batch_size),
        folder / uuid4().hex,
    )
    video = candidate.library.open(samples[0].video)
    video.search(uuid4().hex)  # Loads the encoder.
    started_s = time.perf_counter()
    if overlapped:
        with in_background(judge) as background:
            (timed,) = answering.answer(candidate, questions, journal, background)
            episodes = background.review(samples, [each.episode for each in timed], True)
    else:
        with patch.object(answering, "threads_for", return_value=None):
            (timed,) = answering.answer(candidate, questions, journal)
        episodes = judge.review(samples, [each.episode for each in timed], True)
    return episodes, time.perf_counter() - started_s


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--concurrency", type=int, default=EPISODES, help="api.concurrency")
    parser.add_argument("--batch-size", type=int, default=EPISODES, help="model.batch_size")
    parser.add_argument("--repeats", type=int, default=3)
    args = parser.parse_args()
    print_hardware()
    settings = Settings(
        encoder={"name": "tiny"},
        model={"batch_size": args.batch_size},
        method={"prompt_style": "full", "max_searches": MOST_SEARCHES, "max_turn_tokens": 512},
        judge={"model": "openai:judge"},
        api={
            "concurrency": args.concurrency,
            "usd_per_million_input": 0,
            "usd_per_million_output": 0,
        },
    )
    photo = photograph("astronaut")
    video = film("overlap", (panned(photo, (160, 96), n / 60) for n in range(60)), 2)
    samples = [
        Sample(str(n), str(video), f"What is item {n}?", (), "a cup") for n in range(EPISODES)
    ]
    seconds, results = {"lock step": [], "overlapped": []}, []
    with tempfile.TemporaryDirectory() as folder, Server(("127.0.0.1", 0), Handler) as server:
        os.environ |= {"REELSEEK_CACHE": folder, "OPENAI_API_KEY": "none"}
        threading.Thread(target=server.serve_forever, daemon=True).start()
        for _ in range(args.repeats):
            for name, times_s in seconds.items():
                how = server.server_port, Path(folder), name == "overlapped"
                episodes, took_s = run(settings, samples, *how)
                results.append(episodes)
                times_s.append(took_s)
        server.shutdown()
    assert all(episode.answer and episode.verdicts for episode in results[0])
    assert all(episodes == results[0] for episodes in results), "The episodes differ."
    print(f"Every run gave the same {EPISODES} episodes and verdicts.")
    medians_s = {name: statistics.median(times_s) for name, times_s in seconds.items()}
    for name, median_s in medians_s.items():
        each = ", ".join(f"{took_s:.1f}" for took_s in seconds[name])
        print(f"  {name}: {EPISODES / median_s:.2f} episodes a second ({each} s)")
    verdict("Speed-up", medians_s["lock step"] / medians_s["overlapped"], at_least=2)


if __name__ == "__main__":
    main()
