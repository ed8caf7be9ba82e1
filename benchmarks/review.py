"""Times the review page's work on 100,000 questions: python benchmarks/review.py [VIDEO]

With a video, it also times the playback that the server decodes.
"""

import json
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from reelseek.components.config.settings import Settings
from reelseek.components.review import media
from reelseek.components.review.outcomes import DECISIONS
from reelseek.components.review.questions import ReviewItem
from reelseek.components.review.queue import ReviewQueue
from reelseek.components.runtime.files import write_jsonl
from reelseek.components.types import Sample

QUESTIONS, VIDEOS, REPEATS = 100_000, 100, 10


@contextmanager
def timed(what: str, repeats: int = 1) -> Iterator[None]:
    started = time.perf_counter()
    yield
    print(f"{what}: {(time.perf_counter() - started) / repeats:.3f} s")


def queue(root: Path) -> None:
    for number in range(VIDEOS):
        (root / f"{number}.mp4").write_text(str(number))
    rows = (f"{n % VIDEOS}.mp4,What is on sign {n}?,word {n}\n" for n in range(QUESTIONS))
    (root / "q.csv").write_text("video,question,answer\n" + "".join(rows))
    settings = {"data": {"sources": [{"path": "q.csv", "review": True}]}}
    (root / "params.yaml").write_text(json.dumps(settings))
    with timed(f"Start with {QUESTIONS:,} questions"):
        queue = ReviewQueue(root)
    half = list(queue.questions.items.values())[: QUESTIONS // 2]
    made_up = {"reviewer": "benchmark", "verdict": "answered", "answer": "word"}
    lines = (made_up | {"id": item.sample.id, "content_hash": item.content_hash} for item in half)
    write_jsonl(root / DECISIONS, lines)
    with timed(f"Read {len(half):,} decisions"):
        key = queue.open("benchmark", False, None, None)["question"]["key"]
    with timed("Save an answer and open the next question", REPEATS):
        for _ in range(REPEATS):
            queue.decide("benchmark", key, "answered", "word")
            key = queue.open("benchmark", False, None, key)["question"]["key"]
    with timed("Agreement"):
        queue.report()


def playback(path: str) -> None:
    item, settings = ReviewItem(Sample("", path, ""), "", "", ""), Settings()
    with timed("Open the video"):
        length_s = media.scan(item.sample.video, settings).duration_s
    with timed(f"Seek in {length_s:.0f} s of video and decode {media.STRIP_S} s", REPEATS):
        for step in range(REPEATS):
            media.strip(
                item.sample.video, settings, int(length_s * (step + 0.37) / REPEATS / media.STRIP_S)
            )


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        queue(Path(folder))
    for video in sys.argv[1:]:
        playback(video)
