"""Two real models in a served workspace: trained, re-evaluated, refused and promoted."""

import json
import re
from dataclasses import replace

from reelseek.components.data.samples import read_samples, write_samples
from reelseek.components.tracking.store import client
from reelseek.tasks.locks import workspace_lock
from reelseek.tasks.overrides import prepare
from tests.commands import eventually
from tests.served import serving

BARELY_TRAINED = {"sft.epochs": "0.01", "sft.min_steps": "1", "rl.steps": "1"}
ECHO = "evaluation.sets=[{name: echo, path: echo.jsonl}]"


def write_echo(shell):
    """The tiny model is hardly ever right, so this set's labels are its own answers."""
    root = shell.folder
    train, test = (read_samples(root / f"outputs/index/{side}.jsonl") for side in ("train", "test"))
    # It may not finish an answer, so the held-out video is asked about in many wordings.
    texts = sorted(
        {s.question + more for s in train + test for more in ("", " Look.", " Be brief.")}
    )
    many = [replace(test[0], id=f"q{n}", question=text) for n, text in enumerate(texts)]
    asked = [replace(s, options=(), answer=None) for s in train[:2] + many]
    write_samples(root / "echo.jsonl", asked)
    shell.run("reelseek", "eval", "echo.jsonl", "--out", "echo", "--set", "data.allow_overlap=true")
    said = map(json.loads, (root / "echo" / "predictions.jsonl").read_text().splitlines())
    labels = {reply["id"]: reply["response"] for reply in said}
    kept = [*asked[:2], *(s for s in asked[2:] if labels[s.id])]
    assert len(kept) > 2
    write_samples(root / "echo.jsonl", (replace(s, answer=labels[s.id] or "nothing") for s in kept))


def scheduled_runs(served):
    found = served.post("/flow_runs/filter", flow_runs={"state": {"type": {"any_": ["RUNNING"]}}})
    return [run["id"] for run in found if run["auto_scheduled"]]


def test_a_run_by_api_a_schedule_that_fires_and_the_gate(copy):
    store = client(copy.folder)
    write_echo(copy)
    with serving(copy) as served:
        overrides = [{"setting": key, "value": value} for key, value in BARELY_TRAINED.items()]
        run = served.trigger("pipeline", overrides=overrides)
        assert served.ended(run)["message"] == "Ran sft, rl, rft, evaluate."
        artifacts = served.artifacts(run)
        assert "uniform" in artifacts["results"]
        links = dict(re.findall(r"\[(.+?)\]\((.+?)\)", artifacts["mlflow"]))
        assert links["The registered version"] == f"{served.mlflow}/#/models/reelseek/versions/2"
        tags = store.get_model_version("reelseek", "2").tags
        assert tags["prefect.flow_run_id"] == run
        for stage, name, versions in (("rl", "rl-2", "2"), ("baseline", "baseline", "1 2")):
            made = store.get_run(links[stage].rpartition("/")[2])
            assert (made.info.run_name, made.data.tags["versions"]) == (name, versions)
            assert tags[f"run.{stage}"] == made.info.run_id
        promoted = copy.run("reelseek", "promote")
        assert "Version 2 is the champion now" in promoted and "against uniform's" in promoted

        with workspace_lock(copy.folder):  # As a training run holds it.
            prepare(copy.folder, [ECHO, "reevaluation.cron=* * * * * */20"]).save()
            fired, *_ = eventually(lambda: scheduled_runs(served))
            prepare(copy.folder, ["reevaluation.cron=null"]).save()
            assert served.ended(fired)["message"] == "models:/reelseek/2 has not dropped."
        eventually(lambda: not scheduled_runs(served))

        assert "was trained on" in copy.run("reelseek", "reevaluate", "1")
        better = json.loads(copy.run("reelseek", "promote", "1", "--json").splitlines()[-1])
        assert (better["decision"], better["previous"]) == ("promoted", "2")
        assert "trained on their videos" in str(better["reasons"])
        worse = served.ended(served.trigger("promote", version=2))
        assert (worse["type"], worse["name"]) == ("FAILED", "Refused")
        assert "FAIL  echo:" in store.get_model_version("reelseek", "2").tags["promotion.reasons"]
        assert int(store.get_model_version_by_alias("reelseek", "champion").version) == 1

        # From another folder, through the server alone.
        video = next(copy.folder.glob("outputs/ingest/videos/*.mp4"))
        copy.folder, copy.variables["MLFLOW_TRACKING_URI"] = copy.folder.parent, served.mlflow
        names = ("MLFLOW_TRACKING_USERNAME", "MLFLOW_TRACKING_PASSWORD")
        copy.variables |= dict(zip(names, served.auth, strict=True))
        asking = ("ask", video, "Which colour?", "--model", "models:/reelseek@champion", "--json")
        assert json.loads(copy.run("reelseek", *asking).splitlines()[-1])["turns"]
