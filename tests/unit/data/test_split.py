import json
from pathlib import Path

import openpyxl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from reelseek.components.config.settings import Annotations, Data, Settings
from reelseek.components.data.importers.annotations import Reader
from reelseek.components.data.importers.table import read_table
from reelseek.components.data.official_splits import tagged_by_split
from reelseek.components.data.rows import Row
from reelseek.components.data.samples import read_rows, read_samples, write_rows
from reelseek.components.data.split import assign_sides, units
from reelseek.components.data.split_lock import SplitLock
from reelseek.components.errors import ReelseekError
from reelseek.components.pipeline.context import StageContext
from reelseek.components.runtime.files import write_json
from reelseek.components.stages import curate, ingest
from reelseek.components.types import Sample
from reelseek.tasks.upgrade.records import lock_sides


def draw(videos, lock=None, copies=(), **data):
    rows = [Row(Sample(video, video, "Q?", answer="x"), video) for video in videos]
    found = units(rows, {video: video for video in videos}, copies)
    return assign_sides(found, Data(**data), lock or SplitLock())


def run(root, table, stages=(ingest,), seed=0, **data):
    """Each video's side. `table` has `video,split,group` rows, and a video holds its own name."""
    lines = table.split()
    for line in lines:
        if not (video := root / line.split(",")[0]).exists():
            video.write_text(video.name)
    rows = [f"Q{number}?,x,{line}\n" for number, line in enumerate(lines)]
    (root / "q.csv").write_text("question,answer,video,Split,Group\n" + "".join(rows))
    settings = Settings(seed=seed, data={"sources": [{"path": "q.csv"}], **data})
    for stage in stages:
        context = StageContext(stage.__name__.rpartition(".")[2], settings, root, root / "progress")
        context.out.mkdir(parents=True, exist_ok=True)
        stage.run(context)
    split = json.loads((root / "outputs/ingest/split.json").read_text())
    return {
        video: next((side for side in ("test", "validation") if content in split[side]), "train")
        for video, content in split["videos"].items()
    }


@given(st.floats(0.01, 0.45), st.floats(0.01, 0.3), st.integers(0, 99), st.integers(1, 7))
def test_a_growing_set_stays_near_its_shares_and_no_video_moves(test, validation, seed, step):
    lock, before = SplitLock(), {}
    for count in range(4, 40, step):
        videos = [str(number) for number in range(count)]
        sides = draw(videos, lock, test_fraction=test, validation_fraction=validation, seed=seed)
        assert before.items() <= sides.items()
        assert set(sides.values()) == {"train", "validation", "test"}
        assert abs(list(sides.values()).count("test") - test * count) <= 1
        assert abs(list(sides.values()).count("validation") - validation * count) <= 1.5
        before = sides


@given(st.integers(2, 40), st.floats(0.001, 0.999), st.integers(0, 99))
def test_a_first_split_has_both_sides_whatever_the_order(count, fraction, seed):
    videos, data = [str(number) for number in range(count)], {"test_fraction": fraction}
    sides = draw(videos, seed=seed, **data)
    assert set(sides.values()) == {"train", "test"}
    assert draw(videos[::-1], seed=seed, **data) == sides


@given(st.integers(10, 60), st.floats(0.01, 0.4), st.integers(0, 99))
def test_validation_videos_come_out_of_training(count, fraction, seed):
    videos = [str(number) for number in range(count)]
    before, after = draw(videos, seed=seed), draw(videos, seed=seed, validation_fraction=fraction)
    moved = [(before[video], after[video]) for video in videos if before[video] != after[video]]
    assert moved == [("train", "validation")] * max(1, round(fraction * count))
    with pytest.raises(ReelseekError, match="leaves none to train on"):
        draw(videos, validation_fraction=0.9)


def test_only_the_datas_seed_changes_the_split_and_added_videos_move_none(tmp_path):
    videos = [f"v{number}" for number in range(24)]
    first = run(tmp_path, " ".join(videos[:6]))
    assert run(tmp_path, " ".join(videos[:6]), seed=5) == first
    assert draw(videos, seed=1) != draw(videos)
    grown = run(tmp_path, " ".join(videos), validation_fraction=0.1)
    assert all((grown[video] == "test") == (side == "test") for video, side in first.items())
    assert run(tmp_path, " ".join(videos[:6])) == first
    (tmp_path / "split.lock").write_text("<<<<<<< HEAD")
    with pytest.raises(ReelseekError, match=r"split\.lock cannot be read.*Git"):
        run(tmp_path, " ".join(videos))


def test_the_split_of_a_workspace_without_a_lock_can_be_kept(tmp_path):
    first = run(tmp_path, "a b c d e f", validation_fraction=0.2)
    written = (tmp_path / "split.lock").read_text()
    (tmp_path / "split.lock").unlink()
    lock_sides(tmp_path, Data(validation_fraction=0.2))
    assert (tmp_path / "split.lock").read_text() == written
    assert first.items() <= run(tmp_path, " ".join("abcdefghijkl"), validation_fraction=0.2).items()


def test_a_video_moves_only_to_join_its_copy_or_to_fill_an_empty_side(caplog):
    lock = SplitLock()
    sides = draw("abcdefgh", lock)
    test, train = ([v for v in sides if sides[v] == side] for side in ("test", "train"))
    assert draw("abcdefgh", lock, [(test[0], train[0])]) == sides | {test[0]: "train"}
    assert "changes sides" in caplog.text
    assert set(draw(train, lock).values()) == {"train", "test"}


def test_the_split_column_replaces_the_draw(tmp_path):
    table = "a,Training b,DEV c,held-out d,test_set e, f,,Room1 g,val,room1 h,tset"
    sides = run(tmp_path, table, (ingest, curate), validation_fraction=0.5)
    assert sides == {
        **dict.fromkeys("aeh", "train"),
        **dict.fromkeys("bfg", "validation"),
        **dict.fromkeys("cd", "test"),
    }
    curated = tmp_path / "outputs/curate"
    assert len(read_samples(curated / "validation.jsonl")) == 3
    assert "line 9: split 'tset' is unknown" in (curated / "dropped.jsonl").read_text()


def test_without_test_videos_the_validation_ones_are_held_out(tmp_path):
    assert run(tmp_path, "a,train b,val") == {"a": "train", "b": "test"}


def test_official_splits_in_files_folders_sheets_and_lists_are_kept_apart(tmp_path, caplog):
    questions = {name: [{"video": name, "question": "Q?"}] for name in ("train", "val", "test")}
    book = openpyxl.Workbook()
    for name, listed in questions.items():
        for file in (f"files/my_{name}-01.json", f"folders/{name}/q.json"):
            write_json(tmp_path / file, listed)
        sheet = book.create_sheet(name.title())
        sheet.append(["video", "question"])
        sheet.append([name, "Q?"])
    book.save(tmp_path / "sheets.xlsx")
    write_json(tmp_path / "lists.json", questions)
    field = [
        {"video_path": name, "question": "Q?", "answer": "x", "split": name} for name in questions
    ]
    write_json(tmp_path / "field.json", field)
    entries = [Annotations(path=path) for path in ("files", "folders", "sheets.xlsx", "lists.json")]
    for entry in (*entries, Annotations(format="videosiah", path="field.json")):
        rows = Reader(entry, tmp_path).read()
        sides = {Path(row.sample.video).stem: row.split for row in rows}
        assert sides == {"train": "train", "val": "validation", "test": "test"}
    assert Reader(Annotations(path="folders/val"), tmp_path).read()[0].split is None
    assert [row.sample.tags["split"] for row in tagged_by_split(rows, "q")] == list(sides.values())
    assert "q holds several splits (1 train, 1 validation, 1 test)" in caplog.text


def test_validation_is_drawn_from_training_where_the_table_names_none(tmp_path):
    sides = run(tmp_path, "a,train b,train c,train d,test", validation_fraction=0.25)
    assert sides["d"] == "test"
    assert sorted(sides.values()) == ["test", "train", "train", "validation"]


@pytest.mark.parametrize("seed", range(4))
def test_a_group_stays_on_one_side(tmp_path, seed):
    table = " ".join(f"{room}{number},,{room}" for room in "wxyz" for number in range(3))
    sides = run(tmp_path, table, test_fraction=0.25 + seed / 8)
    assert len({(video[0], side) for video, side in sides.items()}) == 4


@pytest.mark.parametrize(
    ("table", "message"),
    [
        ("a,train b,test a,test", "line 4 says test and q.csv, line 2 says train, for one video"),
        ("a,train,gate b,test,Gate", "line 3 says test .* for the group 'Gate'"),
        ("a,train b,train", "no test video"),
        ("a,test b,test", "no train video"),
    ],
)
def test_a_split_that_cannot_hold_is_named(tmp_path, table, message):
    with pytest.raises(ReelseekError, match=message):
        run(tmp_path, table)


def test_split_and_group_are_stored_only_where_they_are_given(tmp_path):
    table = "video,question,split,group,tags.kind\na,Q?,Val,7,next\nb,Q?,,,\n"
    (tmp_path / "q.csv").write_text(table)
    write_rows(tmp_path / "s.jsonl", read_table(tmp_path / "q.csv").rows, tmp_path)
    marked, plain = read_rows(tmp_path / "s.jsonl")
    assert (marked.split, marked.group, marked.sample.tags) == ("validation", "7", {"kind": "next"})
    assert (plain.split, plain.group) == (None, "")
    assert (tmp_path / "s.jsonl").read_text().count('"split"') == 1


def test_converting_every_video_to_another_container_moves_none(tmp_path):
    def sides(suffix):
        found = run(tmp_path, " ".join(f"{n}.{suffix},," for n in range(12)))
        return {Path(video).stem: side for video, side in found.items()}

    assert sides("mkv") == sides("mp4")
