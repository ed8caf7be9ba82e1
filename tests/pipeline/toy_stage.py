"""Stands in for a stage in tests of the machinery. Files in the workspace tell it what to do."""

import os
import subprocess
import sys
import time

from reelseek.components.errors import AwaitingReview, ReelseekError
from reelseek.components.pipeline.context import track


def run(context):
    assert not any(context.out.iterdir())
    with (context.root / "executions").open("a") as file:
        print(context.name, file=file)
    checkpoint = context.progress / "checkpoint"
    print(f"{context.name} {'resumes' if checkpoint.exists() else 'begins'}", file=sys.stderr)
    checkpoint.touch()
    if (context.root / f"fail-{context.name}").exists():
        raise ReelseekError("clip.mp4 is damaged. Download it again.")
    if (context.root / f"review-{context.name}").exists():
        (context.root / "reviews" / "pending.jsonl").write_text("{}\n")
        raise AwaitingReview("1 of 1 samples await review.")
    if (context.root / f"track-{context.name}").exists():
        with track(context):
            pass
    if (hold := context.root / f"hold-{context.name}").exists():
        worker = subprocess.Popen(["sleep", "600"])
        print(f"holding {os.getpid()} {worker.pid}", file=sys.stderr)
        while hold.exists():
            time.sleep(0.05)
        worker.kill()
    value = context.settings.seed if context.name == "first" else context.settings.rl.steps
    (context.out / "value").write_text(str(value))
