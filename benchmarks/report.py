"""Writes a report of 3,000 long episodes and uses it in Chromium: python benchmarks/report.py

Every episode has a 445-frame preview and 8 searches of 8 frames, and no two thumbnails are alike.
"""

import io
import random
import shutil
import statistics
import time

from harness import WORK, panned, photograph, print_hardware, verdict
from playwright.sync_api import sync_playwright

from reelseek.components.metrics.scores import score_episodes
from reelseek.components.report.page import write_report
from reelseek.components.types import (
    Completion,
    Episode,
    Frame,
    Observation,
    Sample,
    ToolCall,
    Turn,
)

MODELS, QUESTIONS, VIDEOS = ("uniform", "sft", "rl"), 1000, 334
PREVIEW, SEARCHES, FRAMES, STEPS = 445, 8, 8, 50_000
# From the event to the first frame painted after it.
TIMED = """async ([selector, text]) => {
    const element = document.querySelector(selector), started = performance.now();
    if (text === null) element.click();
    else { element.value = text; element.dispatchEvent(new Event("input", {bubbles: true})); }
    await new Promise((done) => requestAnimationFrame(() => setTimeout(done)));
    return performance.now() - started;
}"""
ACTIONS = {
    "text search": ("[name=search]", "ba"),
    "filter": ("[value=wrong]", None),
    "next page": (".next", None),
    "open an episode": (".episode > summary", None),
    "expand a page": ("[name=expand]", None),
}


class Photographs:
    """JPEGs that are ready, as in the frame cache: one for each thumbnail."""

    def __init__(self, count):
        photos = [photograph(name) for name in ("astronaut", "coffee", "chelsea", "rocket")]
        self._ready = []
        for at in range(count):
            panned(photos[at % 4], (448, 252), at / count).save(jpeg := io.BytesIO(), "JPEG")
            self._ready.append(jpeg.getvalue())

    def jpeg(self, frame):
        return self._ready.pop()


def evaluation(rng):
    vocabulary = ["".join(rng.choices("abcdeghiklmou", k=5)) for _ in range(3000)]

    def phrase(length):
        return " ".join(rng.choices(vocabulary, k=length))

    def frame(video, time_s):
        return Frame(str(video), round(30 * time_s), round(30 * time_s) / 30)

    def search(video):
        start_s = rng.randrange(1500)
        window_s = (start_s, start_s + rng.randrange(30, 500))
        found = sorted(rng.uniform(*window_s) for _ in range(FRAMES))
        arguments = {"query": phrase(5), "start_time": window_s[0], "end_time": window_s[1]}
        seen = Observation(tuple(frame(video, time_s) for time_s in found), window_s)
        call = ToolCall("seek_video_frames", arguments)
        return Turn(Completion(""), phrase(60), (call,), None, True, (seen,))

    previews = [
        tuple(frame(video, at * (2000 + video) / PREVIEW) for at in range(PREVIEW))
        for video in range(VIDEOS)
    ]
    samples, episodes = [], {name: [] for name in MODELS}
    for number in range(QUESTIONS):
        video, start_s = number % VIDEOS, rng.randrange(1900)
        options = tuple(phrase(5) for _ in range(4))
        tags = {"duration": rng.choice(["short", "medium", "long"]), "task": f"task {number % 12}"}
        evidence_s = ((start_s, start_s + 40),)
        samples.append(
            Sample(str(number), f"{video}.mp4", phrase(15), options, "B", evidence_s, tags=tags)
        )
        for place, runs in enumerate(episodes.values()):
            answer, reanswer = rng.choices("ACD" + "B" * (2 + place), k=2)
            last = Turn(Completion(""), f"{phrase(60)}, so {answer}.", (), answer, True)
            turns = (*(search(video) for _ in range(SEARCHES)), last)
            runs.append(
                Episode(str(number), "answered", 2000 + video, previews[video], turns, reanswer)
            )
    return samples, episodes


def main():
    print_hardware()
    rng, path = random.Random(0), WORK / "report.html"
    samples, episodes = evaluation(rng)
    metrics = {name: score_episodes(samples, runs) for name, runs in episodes.items()}
    names = ("loss", "reward", "reward/format", "reward/accuracy", "search_turns", "kl")
    curve = [
        {"step": step, **{name: rng.gauss(step / STEPS + 1, 0.2) for name in names}}
        for step in range(1, STEPS + 1)
    ]
    frames = Photographs(10_000)
    started = time.perf_counter()
    write_report(
        path,
        metrics=metrics,
        samples=samples,
        episodes=episodes,
        frames=frames,
        curves={"rl": curve},
        rewards={"format": 1, "accuracy": 1, "completeness": 1},
    )
    print(f"{path}: {path.stat().st_size / 1e6:.1f} MB in {time.perf_counter() - started:.1f} s")

    with sync_playwright() as playwright:
        program = shutil.which("chromium") or shutil.which("chromium-browser")
        page = playwright.chromium.launch(executable_path=program).new_page()
        loads_s, actions_ms = [], {name: [] for name in ACTIONS}
        for _ in range(3):
            page.goto("about:blank")
            started = time.perf_counter()
            page.goto(path.as_uri())
            page.locator(".episode").first.wait_for()
            loads_s.append(time.perf_counter() - started)
            page.locator("#filters").scroll_into_view_if_needed()
            for name, action in ACTIONS.items():
                actions_ms[name].append(page.evaluate(TIMED, list(action)))
    verdict("Seconds to load", statistics.median(loads_s), at_most=5)
    for name, times_ms in actions_ms.items():
        verdict(f"Seconds for: {name}", statistics.median(times_ms) / 1000, at_most=1)


if __name__ == "__main__":
    main()
