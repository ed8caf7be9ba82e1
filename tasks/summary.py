"""What a run ends with: its results, and what to open next."""

import json
import os
import shlex
import shutil
import sysconfig
import textwrap
from pathlib import Path

from reelseek.components.tracking import store


def _command(name: str, *arguments: str) -> str:
    """A line to paste, which also works where the environment is not activated."""
    script = Path(sysconfig.get_path("scripts")) / name
    if shutil.which(name) != str(script):
        name = os.path.relpath(script) if script.is_relative_to(Path.cwd()) else str(script)
    return shlex.join((name, *arguments))


def _mlflow_ui(root: Path) -> str:
    if url := store.ui_url(root):
        return url
    if store.external_uri():  # Not printed, because it may hold a password.
        return "the store that MLFLOW_TRACKING_URI names"
    return _command("reelseek", "serve")


def results(root: Path) -> str:
    from reelseek.components.metrics.text import results_table

    outputs = root / "outputs"
    notes = json.loads((outputs / "evaluate" / "notes.json").read_bytes())
    sets = json.loads((outputs / "evaluate" / "sets.json").read_bytes())
    return "\n".join(
        (
            *(f"{name}\n{results_table(metrics)}\n" for name, metrics in sets.items()),
            *(["Held-out videos"] if sets else []),
            results_table(json.loads((outputs / "metrics.json").read_bytes())),
            *(textwrap.fill(note, 88) for note in notes),
        )
    )


def summary(root: Path, stages: list[str]) -> str:
    outputs = Path(os.path.relpath(root / "outputs"))
    if "evaluate" not in stages:
        return f"\nUp to date through {stages[-1]}. The stages' results are in {outputs}/."
    return "\n".join(
        (
            f"\n{results(root)}\n",
            f"Report: {outputs / 'report.html'}",
            f"Runs:   {_mlflow_ui(root)}",
            f"Ask:    {_command('reelseek', 'ask', 'VIDEO', 'QUESTION')}",
        )
    )
