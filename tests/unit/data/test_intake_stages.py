"""Ingest and curate never decode, so small files of text stand in for a user's videos."""

import json
import shutil
from pathlib import Path

import pytest

from reelseek.components.config.settings import Settings
from reelseek.components.data.samples import read_rows, read_samples
from reelseek.components.data.sources import named_files
from reelseek.components.errors import ReelseekError
from reelseek.components.pipeline.context import StageContext
from reelseek.components.review.outcomes import DECISIONS, PENDING, content_hash
from reelseek.components.runtime.files import read_records
from reelseek.components.stages import curate, ingest
from reelseek.components.types import Dropped, Sample

HEADER = "id,video,question,options,answer,evidence_s,subtitles\n"
CLEAN = "a1,a.mp4,Colour?,,red\nb1,b.mp4,Colour?,,blue\n"


class Workspace:
    def __init__(self, root, rows, **source):
        self.root = root
        self.settings = Settings(data={"sources": [{"path": "data/q.csv", **source}]})
        self.table = root / "data" / "q.csv"
        self.table.parent.mkdir(parents=True)
        self.table.write_text(HEADER + rows)
        for name, content in {"a": "1", "copy": "1", "b": "2"}.items():
            (root / "data" / f"{name}.mp4").write_text(content)

    def configure(self, sets=(), **data):
        data = self.settings.data.model_dump() | data
        self.settings = Settings(data=data, evaluation={"sets": sets})

    def outputs(self):
        return {file.name: file.read_bytes() for file in self.root.glob("outputs/curate/*")}

    def stage(self, name, module):
        context = StageContext(name, self.settings, self.root, self.root / ".progress")
        shutil.rmtree(context.out, ignore_errors=True)
        context.out.mkdir(parents=True)
        module.run(context)
        return context.out

    def run(self):
        self.stage("ingest", ingest)
        out = self.stage("curate", curate)
        self.sides = [read_samples(out / f"{side}.jsonl") for side in ("train", "test")]
        self.kept = {sample.id: sample for side in self.sides for sample in side}
        self.dropped = read_records(out / "dropped.jsonl", Dropped)
        self.summary = json.loads((out / "validation.json").read_text())

    def pending(self):
        with pytest.raises(ReelseekError, match=r"await review.*reviews/pending\.jsonl"):
            self.run()
        lines = map(json.loads, (self.root / PENDING).read_text().splitlines())
        return {line["id"]: line for line in lines}

    def decide(self, line, answer, verdict="answered", to=DECISIONS, **more):
        decision = line | {"reviewer": "test", "answer": answer, "verdict": verdict} | more
        with (self.root / to).open("a") as file:
            file.write(json.dumps(decision) + "\n")


def test_curate_sets_aside_the_unusable_and_keeps_harmless_dirt(tmp_path, caplog):
    workspace = Workspace(
        tmp_path,
        "a1,gone.mp4,Colour?,,red\n" + CLEAN + "a2,copy.mp4,Size?,,big,9-3,gone.srt\n"
        "a3,copy.mp4,colour?,,Red\nb2,b.mp4,Which?,x|y,z\nb3,b.mp4,Why?\n",
    )
    workspace.run()
    sides = sorted([sample.id for sample in side] for side in workspace.sides)
    assert sides == [["a1", "a2"], ["b1"]]
    assert workspace.kept["a2"].subtitles is None
    assert [(record.id, record.reason) for record in workspace.dropped] == [
        ("a1", "missing_video"),
        ("a3", "duplicate_question"),
        ("b2", "unmatched_answer"),
        ("b3", "unlabelled"),
    ]
    assert workspace.dropped[0].detail.startswith("data/q.csv, line 2: data/gone.mp4 ")
    assert workspace.summary["before"]["warnings"] == {"bad_time": 1, "missing_subtitles": 1}
    assert workspace.summary["after"]["errors"] == {}
    assert "1 bad_time\n  data/q.csv, line 5" in caplog.text


def test_outputs_do_not_depend_on_where_the_workspace_is(tmp_path):
    outputs = []
    for root in (tmp_path / "one", tmp_path / "deeper" / "two"):
        Workspace(root, CLEAN + "c1,gone.mp4,Colour?,,red\n").run()
        outputs.append({file.name: file.read_bytes() for file in root.glob("outputs/*/*")})
    assert len(outputs[0]) == 8
    assert outputs[0] == outputs[1]


def test_without_sources_the_sample_set_is_generated_and_all_usable(tmp_path):
    workspace = Workspace(tmp_path, "")
    sample_set = {"videos": 2, "duration_s": 20, "questions_per_video": 1}
    workspace.settings = Settings(data={"sample_set": sample_set})
    workspace.run()
    assert [len(side) for side in workspace.sides] == [1, 1]
    ingested = tmp_path / "outputs" / "ingest"
    assert {row.source for row in read_rows(ingested / "samples.jsonl")} == {"sample set"}
    assert json.loads((ingested / "split.json").read_text())["weights"] == {}
    assert all("/outputs/ingest/videos/" in sample.video for sample in workspace.kept.values())


def test_copies_of_one_video_cannot_be_split(tmp_path):
    with pytest.raises(ReelseekError, match=r"one video, data/a\.mp4"):
        Workspace(tmp_path, CLEAN.replace("b.mp4", "copy.mp4")).run()


def test_a_wrong_videos_folder_passes_ingest_and_stops_curate_with_counts(tmp_path):
    workspace = Workspace(tmp_path, CLEAN, videos="clips")
    workspace.stage("ingest", ingest)
    with pytest.raises(ReelseekError, match=r"(?s)2 missing_video.*clips/a\.mp4.*data\.sources"):
        workspace.stage("curate", curate)
    report = workspace.outputs()["report.html"].decode()
    assert "Too little is left" in report
    assert "data/q.csv, line 3" in report


def test_named_files_are_listed_whether_or_not_they_exist(tmp_path):
    workspace = Workspace(tmp_path, "a1,a.mp4,Q?,,x,,a.srt\nb1,gone.mp4,Q?\n")
    named = [tmp_path / "data" / name for name in ("a.mp4", "a.srt", "gone.mp4")]
    sources = workspace.settings.data.sources
    assert named_files(sources, tmp_path) == ([workspace.table], named)
    workspace.table.unlink()
    assert named_files(sources, tmp_path) == ([workspace.table], [])


def test_every_row_ends_in_one_file_and_names_its_source(tmp_path):
    workspace = Workspace(tmp_path, CLEAN + "7,a.mp4,Size?,,big\n")
    question = {"video_uid": "b", "question": "Which?", "choices": ["x", "y"], "qid": 7}
    questions = [question | {"right_answer": "A"}, question | {"qid": 8, "video_uid": "gone"}]
    (tmp_path / "data" / "cg.json").write_text(json.dumps(questions))
    second = {"format": "cgbench", "path": "data/cg.json"}
    workspace.configure(sources=[{"path": "data/q.csv", "weight": 3}, second | {"weight": 1}])
    workspace.run()
    rows = read_rows(tmp_path / "outputs/ingest/samples.jsonl")
    assert [row.source for row in rows] == ["data/q.csv"] * 3 + ["data/cg.json"] * 2
    assert set(workspace.kept) == {"a1", "b1", "7", "cgbench-7"}
    assert [(record.id, record.source) for record in workspace.dropped] == [("8", "data/cg.json")]
    split = json.loads((tmp_path / "outputs/ingest/split.json").read_text())
    assert split["weights"] == {"data/q.csv": 3, "data/cg.json": 1}

    workspace.configure(sources=[{"path": "data/q.csv", "weight": 3}, second])
    with pytest.raises(ReelseekError, match=r"data/cg\.json has none"):
        workspace.run()


@pytest.mark.parametrize("seed", range(3))
def test_clips_of_one_recording_stay_on_one_side(tmp_path, seed):
    workspace = Workspace(tmp_path, "")
    clips = [(day, f"{day}{number}") for day in "xy" for number in range(4)]
    asked = {"question": "Q?", "options": {"A": "x", "B": "y"}, "answer": "A"}
    questions = [asked | {"video_id": day, "vclip_id": clip} for day, clip in clips]
    (tmp_path / "ego.json").write_text(json.dumps(questions))
    for _, clip in clips:
        (tmp_path / f"{clip}.mp4").write_text(clip)
    source = {"format": "haystack-ego4d", "path": "ego.json"}
    workspace.settings = Settings(data={"sources": [source], "seed": seed})
    split = json.loads((workspace.stage("ingest", ingest) / "split.json").read_text())
    test = sorted(video for video, content in split["videos"].items() if content in split["test"])
    assert test in ([f"{day}{number}.mp4" for number in range(4)] for day in "xy")


def test_a_training_video_in_an_evaluation_set_stops_curate_unless_allowed(tmp_path, caplog):
    workspace = Workspace(tmp_path, CLEAN)
    workspace.run()
    before = workspace.outputs()
    trained, tested = (Path(side[0].video) for side in workspace.sides)
    shutil.copy(trained, tmp_path / "renamed.mp4")
    sets = [{"name": "mine", "path": "set.csv"}]
    workspace.configure(sets)
    for video, how in (("renamed.mp4", "content as renamed"), (f"x/{trained.stem}.mkv", "id")):
        (tmp_path / "set.csv").write_text(f"video,question\n{video},Who?\n")
        named = rf"(?s)set mine:\n  data/{trained.name} has the same {how}.*data\.allow_overlap"
        with pytest.raises(ReelseekError, match=named):
            workspace.run()

    workspace.configure(sets, allow_overlap=True)
    workspace.run()
    assert "allow_overlap is on" in caplog.text
    assert workspace.outputs() == before
    (tmp_path / "set.csv").write_text(f"video,question\n{tested},Who?\n")
    workspace.configure(sets)
    workspace.run()
    assert workspace.outputs() == before


def test_one_id_on_both_sides_of_the_split_stops_curate_before_any_review(tmp_path):
    workspace = Workspace(tmp_path, CLEAN.replace("b.mp4", "a.mkv"), review=True)
    (tmp_path / "data" / "a.mkv").write_text("another encoding")
    with pytest.raises(ReelseekError, match=r"held-out videos:\n  data/a\.m.. has the same id, a,"):
        workspace.run()


def test_verified_only_goes_on_without_what_awaits_review(tmp_path):
    workspace = Workspace(tmp_path, CLEAN + "a2,a.mp4,Size?,,big\n", review=True)
    lines = workspace.pending()
    workspace.decide(lines["a1"], "red")
    workspace.configure(verified_only=True)
    with pytest.raises(ReelseekError, match=r"(?s)2 unreviewed.*reelseek review"):
        workspace.run()
    workspace.decide(lines["b1"], "blue")
    workspace.run()
    assert set(workspace.kept) == {"a1", "b1"}
    assert [(record.id, record.reason) for record in workspace.dropped] == [("a2", "unreviewed")]
    assert not (tmp_path / PENDING).exists()


def test_only_samples_that_reviewers_confirm_are_kept(tmp_path):
    names = ["wrong", "same", "fixed", "unclear", "split", "undone"]
    rows = "".join(f"{name},a.mp4,{name}?,,red\n" for name in names)
    workspace = Workspace(tmp_path, CLEAN + rows + "choice,b.mp4,Which?,x|y,A\n", review=True)
    lines = workspace.pending()
    assert set(lines["a1"]) == {"format", "id", "content_hash", "video", "question", "options"}
    workspace.decide(lines["a1"], "It is red.")
    workspace.decide(lines["wrong"], "green")
    workspace.decide(lines["same"], "crimson")
    workspace.decide(lines["same"], "crimson", "equivalent")
    workspace.decide(lines["fixed"], "pink", "corrected", corrected_answer="pink")
    workspace.decide(lines["unclear"], None, "ambiguous")
    workspace.decide(lines["split"], "red")
    workspace.decide(
        lines["split"], "pink", "corrected", corrected_answer="pink", reviewer="test 2"
    )
    workspace.decide(lines["undone"], "red")
    workspace.decide(lines["undone"], None, "unanswerable")
    workspace.decide(lines["undone"], None, "undo")
    workspace.decide(lines["choice"], "y", "corrected", corrected_answer="y")
    workspace.decide(lines["b1"], "blue")
    workspace.decide(lines["b1"], None, "undo")
    assert list(workspace.pending()) == ["b1"]

    workspace.decide(lines["b1"], "blue")
    workspace.run()
    assert {name: sample.answer for name, sample in workspace.kept.items()} == {
        **dict.fromkeys(["a1", "same", "undone"], "red"),
        **{"b1": "blue", "fixed": "pink", "choice": "B"},
    }
    assert {record.id: record.reason for record in workspace.dropped} == {
        "wrong": "review_disagreed",
        "unclear": "review_ambiguous",
        "split": "reviewers_differ",
    }
    assert not (tmp_path / PENDING).exists()


def test_an_edited_label_or_a_replaced_video_returns_to_review(tmp_path):
    workspace = Workspace(tmp_path, CLEAN, review=True)
    for line, answer in zip(workspace.pending().values(), ["red", "blue"], strict=True):
        workspace.decide(line, answer)
    workspace.table.write_text(HEADER + CLEAN.replace("red", "pink"))
    assert list(workspace.pending()) == ["a1"]
    (tmp_path / "data" / "b.mp4").write_text("recut")
    assert list(workspace.pending()) == ["a1", "b1"]


def test_decisions_typed_into_the_pending_file_are_not_overwritten(tmp_path):
    workspace = Workspace(tmp_path, CLEAN, review=True)
    workspace.decide(workspace.pending()["a1"], "red", to=PENDING)
    with pytest.raises(ReelseekError, match="Move those lines"):
        workspace.run()
    assert '"verdict"' in (tmp_path / PENDING).read_text()


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"verdict": "ok"}, "verdict"),
        ({"answer": None}, "own answer"),
        ({"reviewer": " "}, "reviewer"),
        ({"verdict": "corrected"}, "corrected_answer"),
        ({"format": 2}, "Upgrade"),
    ],
)
def test_an_incomplete_decision_is_refused_by_line(tmp_path, change, message):
    workspace = Workspace(tmp_path, CLEAN, review=True)
    workspace.decide(workspace.pending()["a1"], **{"answer": "red"} | change)
    with pytest.raises(ReelseekError, match=rf"decisions\.jsonl, line 1: .*{message}"):
        workspace.run()


def test_the_content_hash_of_stored_decisions_never_changes():
    sample = Sample("a", "/anywhere.mp4", "Q?", ("x", "y"), "A")
    assert content_hash(sample, "v") == "d6f5819c1de9bde7691728ecde7d0c22"
