"""Upgrades a finished workspace that has the first release's graph, settings and fingerprints."""

import json

from reelseek.tasks.dvc import stages
from tests.commands import ran
from tests.released import record_as_released


def test_training_is_kept_unless_its_data_now_means_something_else(copy, monkeypatch):
    root = copy.folder
    # As if the release had reported something in other words, and had taught from other traces.
    dropped = {"id": "x", "stage": "index", "reason": "unreadable_video", "detail": "Old words."}
    (root / "outputs" / "index" / "dropped.jsonl").write_text(json.dumps(dropped) + "\n")
    traces = root / "outputs" / "filter_solvable" / "traces.jsonl"
    traces.write_text("".join(traces.read_text().splitlines(keepends=True)[1:]))
    record_as_released(root)
    split = (root / "outputs" / "ingest" / "split.json").read_bytes()

    output = copy.run("reelseek", "upgrade")
    assert ran(output) == ["ingest", "curate", "index", "filter_solvable"]
    assert "Kept the results of filter_guessable, " in output
    assert "sft is out of date: filter_solvable now gives it other data." in output
    assert "baseline is out of date" not in output and "split.lock: recorded" in output
    assert (root / "outputs" / "ingest" / "split.json").read_bytes() == split
    monkeypatch.chdir(root)
    assert set(stages.stale(root, stages.plan(root, None))) == {"retrieve", "sft", "evaluate"}
