import json
import re
import shutil

import pytest

from reelseek.components.config.settings import Settings
from reelseek.components.pipeline import fingerprint
from reelseek.components.tracking import runs
from tests.commands import CHECKOUT

READERS_OF_THE_MODEL = {
    "rft",
    "filter_guessable",
    "filter_solvable",
    "baseline",
    "retrieve",
    "sft",
    "rl",
    "evaluate",
}
SETTINGS = Settings.model_validate(
    {
        "data": {"sources": [{"path": "q.csv"}, {"format": "nextgqa", "path": "next"}]},
        "model": {"name": "base"},
        "evaluation": {"sets": [{"name": "set", "path": "set.csv"}]},
    }
)
NEXT = "video_id,question,qid,a0,a1\n1,Why?,0,x,y\n"
SPANS = json.dumps({"1": {"location": {"0": [[1, 2]]}}})


@pytest.fixture
def root(tmp_path):
    folder = tmp_path / "workspace"
    (folder / "base").mkdir(parents=True)
    shutil.copy(CHECKOUT / "dvc.yaml", folder)
    (folder / "q.csv").write_text("video,question,answer\nclip.mp4,What?,this\n")
    (folder / "clip.mp4").write_text("one")
    (folder / "base" / "model.safetensors").write_text("one")
    (folder / "set.csv").write_text("video,question,subtitles\nset.mp4,What?,set.srt\n")
    (folder / "next").mkdir()
    (folder / "next" / "val.csv").write_text(NEXT)
    return folder


def inputs(root, settings=SETTINGS):
    found = fingerprint.fingerprints(settings, root)
    return {path.stem: value["inputs"] for path, value in found.items()}


@pytest.mark.parametrize(
    ("file", "content", "stale"),
    [
        ("q.csv", "video,question,answer\nclip.mp4,What?,that\n", {"ingest", "curate"}),
        ("clip.mp4", "two", {"ingest", "curate", "index", "specs", *READERS_OF_THE_MODEL}),
        ("base/model.safetensors", "two", READERS_OF_THE_MODEL),
        ("clip.mp4", "one", set()),
        ("next/gsub_val.json", SPANS, {"ingest", "curate"}),
        ("next/test.csv", NEXT.replace("Why", "How"), {"ingest", "curate"}),
        ("next/unrelated.json", "{}", set()),
        ("set.csv", "video,question\nset.mp4,Who?\n", {"curate", "evaluate"}),
        ("set.mp4", "one", {"curate", "evaluate"}),
        ("set.srt", "one", {"curate", "evaluate"}),
    ],
)
def test_replacing_a_file_changes_the_fingerprints_of_its_readers(root, file, content, stale):
    before = inputs(root)
    (root / file).write_text(content)
    assert {stage for stage, now in inputs(root).items() if now != before[stage]} == stale


@pytest.mark.parametrize("setting", ["teacher", "rl_teacher"])
def test_a_local_teachers_weights_concern_the_second_filter(root, setting):
    own = Settings(filter={setting: "base"})
    before = inputs(root, own)
    (root / "base" / "model.safetensors").write_text("two")
    assert [s for s, now in inputs(root, own).items() if now != before[s]] == ["filter_solvable"]


def test_an_evaluation_set_without_sources_concerns_only_its_readers(root):
    found = inputs(root, Settings(evaluation=SETTINGS.evaluation))
    without = inputs(root, Settings())
    assert {stage for stage in found if found[stage] != without[stage]} == {"curate", "evaluate"}


def test_a_moved_workspace_has_the_same_fingerprints(root):
    assert inputs(root) == inputs(root.rename(root.with_name("moved")))


def test_a_hub_model_counts_by_its_revision(root, monkeypatch):
    """The hub itself cannot be given a new commit, so its answer is replaced."""
    settings = Settings(encoder={"name": "tiny"})
    before = inputs(root, settings)
    assert re.fullmatch("[0-9a-f]{40}", before["sft"]["model.name"])
    monkeypatch.setattr(fingerprint, "hub_revision", lambda name: "/" in name and "0" * 40)
    stale = {stage for stage, now in inputs(root, settings).items() if now != before[stage]}
    assert stale == READERS_OF_THE_MODEL


def test_a_registry_alias_counts_by_the_version_behind_it(root, monkeypatch):
    monkeypatch.delenv("MLFLOW_TRACKING_URI", raising=False)
    monkeypatch.chdir(root)
    (root / "params.yaml").write_text("format: 2")
    store = runs.client(root)
    store.create_registered_model("teacher")
    for number in "12":
        (folder := root / number / "data" / "model").mkdir(parents=True)
        (folder / "model.safetensors").write_text(number)
        store.create_model_version("teacher", (root / number).as_uri())
    settings, found = Settings(filter={"teacher": "models:/teacher@champion"}), []
    for number in "121":
        store.set_registered_model_alias("teacher", "champion", number)
        found.append(inputs(root, settings))
    assert [stage for stage in found[0] if found[0][stage] != found[1][stage]] == [
        "filter_solvable"
    ]
    assert found[0] == found[2]


def test_a_methods_rewards_concern_no_stage_before_rl(root):
    settings, found = Settings(method={"name": "mine.yaml"}), []
    for weight in (1, 2):
        (root / "mine.yaml").write_text(f"extends: timesearch-r\nrewards: {{accuracy: {weight}}}")
        found.append(inputs(root, settings))
    assert {s for s in found[0] if found[0][s] != found[1][s]} == {"specs", "rl", "evaluate"}
