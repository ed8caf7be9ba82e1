"""Two real models in a served workspace: trained, re-evaluated, refused and promoted."""

import json
from dataclasses import replace
from pathlib import Path

import httpx

from reelseek.components.data.samples import read_samples, write_samples
from reelseek.components.tracking import runs
from reelseek.tasks.locks import workspace_lock
from reelseek.tasks.overrides import prepare
from tests.commands import eventually
from tests.served import serving

BARELY_TRAINED = {"sft.epochs": "0.01", "sft.min_steps": "1", "rl.steps": "1"}
ECHO = "evaluation.sets=[{name: echo, path: echo.jsonl}]"


def write_echo(shell):
    """The tiny model is hardly ever right, so this set's labels are its own answers.

    The gate leaves training videos out. An empty box makes all of them but one a new file.
    """
    root = shell.folder
    samples = read_samples(root / "outputs" / "index" / "train.jsonl")
    for number, video in enumerate(dict.fromkeys(Path(sample.video) for sample in samples)):
        (root / video.name).write_bytes(video.read_bytes() + b"\0\0\0\x08free" * bool(number))
    samples += read_samples(root / "outputs" / "index" / "test.jsonl")
    copies = {path.name: str(path) for path in root.glob("*.mp4")}
    asked = [
        replace(s, video=copies.get(Path(s.video).name, s.video), options=(), answer=None)
        for s in samples
    ]
    write_samples(root / "echo.jsonl", asked)
    shell.run("reelseek", "eval", "echo.jsonl", "--out", "echo")
    said = map(json.loads, (root / "echo" / "predictions.jsonl").read_text().splitlines())
    labels = {reply["id"]: reply["response"] or "nothing" for reply in said}
    write_samples(root / "echo.jsonl", (replace(s, answer=labels[s.id]) for s in asked))


def scheduled_runs(served):
    found = served.post("/flow_runs/filter", flow_runs={"state": {"type": {"any_": ["RUNNING"]}}})
    return [run["id"] for run in found if run["auto_scheduled"]]


def test_a_run_by_api_a_schedule_that_fires_and_the_gate(copy):
    store = runs.client(copy.folder)
    write_echo(copy)
    with serving(copy) as served:
        overrides = [{"setting": key, "value": value} for key, value in BARELY_TRAINED.items()]
        run = served.trigger("pipeline", overrides=overrides)
        assert served.ended(run)["message"] == "Ran sft, rl, rft, evaluate."
        artifacts = served.artifacts(run)
        assert "uniform" in artifacts["results"]
        linked = artifacts["mlflow"].partition(f"[rl]({served.mlflow}/#/")[2].partition(")")[0]
        query = {"run_id": linked.rpartition("/")[2]}
        found = httpx.get(f"{served.mlflow}/api/2.0/mlflow/runs/get", params=query, trust_env=False)
        assert found.json()["run"]["info"]["run_name"] == "rl"
        assert "Version 2 is the champion now" in copy.run("reelseek", "promote")

        with workspace_lock(copy.folder):  # As a training run holds it.
            prepare(copy.folder, [ECHO, "reevaluation.cron=* * * * * */20"]).save()
            fired, *_ = eventually(lambda: scheduled_runs(served))
            prepare(copy.folder, ["reevaluation.cron=null"]).save()
            assert served.ended(fired)["message"] == "models:/reelseek/2 has not dropped."
        eventually(lambda: not scheduled_runs(served))

        assert "was trained on" in copy.run("reelseek", "reevaluate", "1")
        better = json.loads(copy.run("reelseek", "promote", "1", "--json"))
        assert (better["decision"], better["previous"]) == ("promoted", "2")
        assert "trained on their videos" in str(better["reasons"])
        worse = served.ended(served.trigger("promote", version=2))
        assert (worse["type"], worse["name"]) == ("FAILED", "Refused")
        assert "FAIL  echo:" in store.get_model_version("reelseek", "2").tags["promotion.reasons"]
        assert int(store.get_model_version_by_alias("reelseek", "champion").version) == 1

        # From another folder, through the server alone.
        video = next(copy.folder.glob("outputs/ingest/videos/*.mp4"))
        copy.folder, copy.variables["MLFLOW_TRACKING_URI"] = copy.folder.parent, served.mlflow
        asking = ("ask", video, "Which colour?", "--model", "models:/reelseek@champion", "--json")
        assert json.loads(copy.run("reelseek", *asking).splitlines()[-1])["turns"]
