import json
import shutil

import pytest

from reelseek.components import fingerprint
from reelseek.components.settings import Settings
from tests.commands import CHECKOUT

READERS_OF_THE_MODEL = {
    "rft",
    "filter_guessable",
    "filter_solvable",
    "baseline",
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
        ("base/model.safetensors", "two", READERS_OF_THE_MODEL - {"filter_solvable"}),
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
    assert {stage for stage, used in found.items() if used} == {"curate", "evaluate"}


def test_a_moved_workspace_has_the_same_fingerprints(root):
    assert inputs(root) == inputs(root.rename(root.with_name("moved")))


def test_code_covers_lazy_imports_workers_and_presets_but_not_other_stages(tmp_path, monkeypatch):
    files = {
        "stages/rl.py": "def run():\n    from reelseek.components.methods import presets",
        "stages/sft.py": "",
        "methods/presets.py": "from ..video.reader import open_video",
        "methods/one.yaml": "",
        "methods/unused.py": "",
        "video/reader.py": "COMMAND = ['-m', 'reelseek.components.video.worker']",
        "video/worker.py": "import reelseek.components.video.reader",
        "evaluation/report.html": "",
    }
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(text)
    monkeypatch.setattr(fingerprint, "_COMPONENTS", tmp_path)
    assert list(fingerprint.code("rl")) == [
        "methods/one.yaml",
        "methods/presets.py",
        "stages/rl.py",
        "video/reader.py",
        "video/worker.py",
    ]
