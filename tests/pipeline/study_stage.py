"""Stands in for the stages of a study. Files in the folder $SIGNALS tell it what to do."""

import os
import shutil
import sys
import time
from pathlib import Path

from reelseek.components.errors import ReelseekError
from reelseek.components.methods.method import manifest_for
from reelseek.components.runtime.files import write_json


def run(context):
    settings, signals = context.settings, Path(os.environ["SIGNALS"])
    steps = settings.rl.steps
    name = f"rl-{settings.seed}-{steps}" if context.name == "rl" else context.name
    checkpoint = context.progress / "checkpoint"
    with (signals / "executions").open("a") as file:
        print(name + " resumed" * checkpoint.exists(), file=file)
    checkpoint.touch()
    if (signals / f"fail-{name}").exists():
        raise ReelseekError("The loss is not finite. Lower rl.learning_rate.")
    if (signals / f"hold-{name}").exists():
        print("holding", file=sys.stderr)
        time.sleep(600)
    if context.name == "index":
        shutil.copy(signals / "test.jsonl", context.out)
        return
    manifest_for(settings, "base").write(context.out)
    history = [{"step": n + 1, "reward": settings.seed + n / 4} for n in range(steps)]
    write_json(context.out / "training.json", {"history": history})
