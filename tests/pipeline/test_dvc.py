"""DVC's own commands on the tiny run, and kill -9 in the middle of each of its stages."""

import json
import os
import re
import shutil
import time

import psutil

from reelseek.components.pipeline.graph import declarations
from reelseek.components.tracking import runs
from tests.commands import Shell, differing, outputs, wait_until_gone

# For each stage, a file that shows it to be under way, with work done where it saves any.
UNDER_WAY = {
    "fingerprint": ".progress/fingerprint/*",
    "ingest": "outputs/ingest/videos/*.mp4",
    "curate": ".progress/curate/*",
    "index": "cache/videos/*/*/*",
    "filter_guessable": ".progress/filter_guessable/*/guesses",
    "filter_solvable": ".progress/filter_solvable/*/sft",
    "specs": ".progress/specs/*",
    "baseline": ".progress/baseline/*/mlflow-run",
    "retrieve": ".progress/retrieve/*/mlflow-run",
    "sft": ".progress/sft/*/**/checkpoint-100/complete",
    "rl": ".progress/rl/*/**/checkpoint-1/complete",
    "rft": ".progress/rft/*",
    "evaluate": "outputs/evaluate/sft/metrics.json",
    "register": ".progress/register/*/model/config.json",
}


def executed(output):
    return re.findall(r"Running stage '(\w+)'", output)


def commit(shell):
    shell.run("git", "add", ".")
    shell.run("git", "commit", "--no-gpg-sign", "-m", ".")


def stage_process(dvc, name):
    while True:
        for child in psutil.Process(dvc.pid).children(recursive=True):
            try:
                if child.cmdline()[-2:] == ["stage", name]:
                    return child
            except psutil.Error:
                continue
        assert dvc.poll() is None, dvc.stdout.read()
        time.sleep(0.02)


def test_kill_9_in_each_stage_in_turn_gives_the_unbroken_runs_bytes(tiny, copy):
    assert list(UNDER_WAY) == list(declarations(copy.folder))
    for folder in ("outputs", ".dvc/cache", "mlruns"):
        shutil.rmtree(copy.folder / folder)
    copy.variables["REELSEEK_CACHE"] = str(copy.folder / "cache")
    for name, sign in UNDER_WAY.items():
        with copy.start("dvc", "repro") as dvc:
            stage = copy.behind(stage_process(dvc, name).pid)
            while not any(copy.folder.glob(sign)):
                assert dvc.poll() is None, dvc.stdout.read()
                time.sleep(0.002)
            family = stage.children(recursive=True)
            stage.kill()
            assert f"failed to reproduce '{name}'" in dvc.communicate()[0]
        wait_until_gone(family)
    copy.run("dvc", "repro")
    assert not differing(outputs(tiny.root), outputs(copy.folder))
    (ours,), (unbroken,) = (
        runs.client(root).search_model_versions() for root in (copy.folder, tiny.root)
    )
    assert ours.tags["model_hash"] == unbroken.tags["model_hash"]


def test_a_fresh_clone_retrains_nothing_and_an_experiment_only_what_the_dry_run_says(copy):
    identity = {"user.name": "test", "user.email": "test@example.invalid"}
    copy.run("dvc", "remote", "add", "--default", "store", str(copy.folder.parent / "remote"))
    for name, value in identity.items():
        copy.run("git", "config", name, value)
    commit(copy)
    copy.run("dvc", "push")
    options = (f"--config={name}={value}" for name, value in identity.items())
    copy.run("git", "clone", *options, ".", "../clone")
    activated = {"PATH": f"{copy.scripts}{os.pathsep}{os.environ['PATH']}"}
    clone = Shell(copy.folder.parent / "clone", copy.scripts, copy.variables | activated)
    clone.run("dvc", "pull")
    assert not differing(outputs(copy.folder), outputs(clone.folder))

    assert "would run" not in clone.run("reelseek", "run", "--dry-run")
    forecast = clone.run("reelseek", "run", "--dry-run", "--set", "rl.steps=1")
    assert re.findall(r"(\w+) +would run", forecast) == ["rl", "rft", "evaluate"]
    assert not clone.run("git", "status", "--short")
    output = clone.run("dvc", "exp", "run", "-S", "rl.steps=1")
    assert executed(output) == ["fingerprint", "rl", "rft", "evaluate", "register"]
    tokens = re.search(r"training +([\d,]+)", forecast)[1]
    assert "Worst-case memory" in forecast and f"Worst case: {tokens} tokens" in output
    (version,) = runs.client(clone.folder).search_model_versions()
    assert version.tags["git_commit"].startswith(clone.run("git", "rev-parse", "HEAD").strip())

    assert '"sft" -> "rl"' in clone.run("dvc", "dag", "--dot")
    changes = json.loads(clone.run("dvc", "metrics", "diff", "--all", "--json"))
    assert changes["outputs/metrics.json"]["sft.accuracy"]["diff"] == 0
    plots = json.loads(clone.run("dvc", "plots", "show", "--json"))
    (reward,) = next(drawn for name, drawn in plots["data"].items() if "RL reward" in name)
    assert "errors" not in plots and len(reward["content"]["data"]["values"]) == 1
