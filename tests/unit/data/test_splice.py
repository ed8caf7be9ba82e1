import json
import random
import re
import shutil
from collections import Counter, defaultdict
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import reelseek
from reelseek.components.data.importers.table import read_table
from reelseek.components.data.splice_inputs import read_footage
from reelseek.components.data.splicing import plan
from reelseek.components.synthetic.montage import photograph
from reelseek.components.synthetic.splice import Needle, NeedlePool, place, questions
from reelseek.flows.cli import main
from tests.clips import Event, write_clip

GROUPS = {"fruit": "apple kiwi lime pear plum fig date", "tool": "saw axe awl file rasp vice"}
LABELS = {label: group for group, labels in GROUPS.items() for label in labels.split()}
COLOURS = {label: (19 * n, 240 - 19 * n, 90 * (n % 3)) for n, label in enumerate(LABELS)}


@pytest.fixture(scope="module")
def inputs(tmp_path_factory):
    folder, rows = tmp_path_factory.mktemp("needles"), ["Needles", "File;Label;Group"]
    for label, colour in COLOURS.items():
        for n in range(3):
            if label == "saw":
                name = f"saw{n}.mp4"
                write_clip(folder / name, 2 + n, [Event(0, 9, colour, (0, 0, 1, 1))], fps=4)
            else:
                Image.new("RGB", (40 + n, 30), colour).save(folder / (name := f"{label}{n}.png"))
            rows.append(f"{name};{label.title() if n == 2 else label};{LABELS[label]}")
    (folder / "needles.csv").write_text("\n".join(rows))
    (footage := folder / "footage").mkdir()
    for n, name in enumerate(("room1-a", "room1-b", "hall", "stairs", "yard")):
        write_clip(footage / f"{name}.mp4", 3 + n, [], fps=4)
    shutil.copy(footage / "yard.mp4", footage / "yard again.mp4")
    (footage / "events.csv").write_text("video,group\nhall.mp4,house\nstairs.mp4,house\n")
    return folder


def splice(inputs, out, *flags, table="needles.csv"):
    paths = [str(inputs / table), "--footage", str(inputs / "footage"), "--out", str(out)]
    return main(["splice", *paths, "--count", "2", "--duration", "30", *flags])


def test_each_answer_is_on_screen_throughout_its_evidence_and_a_seed_repeats(inputs, tmp_path):
    assert splice(inputs, tmp_path) == 0
    written = {path: path.read_bytes() for path in tmp_path.rglob("*") if path.is_file()}
    rows = read_table(tmp_path / "questions.csv").rows
    assert len(rows) == 24 and not any(row.problems for row in rows)
    for sample in (row.sample for row in rows):
        video, named = reelseek.open_video(sample.video), sample.question[:-1].split()[-1]
        labels = {"after": [named, sample.answer_text], "before": [sample.answer_text, named]}
        labels = labels.get(sample.tags["kind"], [sample.answer_text])
        for label, span_s in zip(labels, sample.evidence_s, strict=True):
            for frame in video.frames_at(span_s):
                assert np.allclose(video.image(frame).getpixel((240, 180)), COLOURS[label], atol=8)
    assert splice(inputs, tmp_path) == 0
    assert written == {path: path.read_bytes() for path in written}
    assert json.loads((tmp_path / "items.jsonl").read_text().splitlines()[0])["items"]


@pytest.mark.parametrize("seed", range(5))
def test_no_needle_recording_or_room_is_on_two_sides(inputs, seed):
    sides = defaultdict(set)
    rooms = {"room1-a": 1, "room1-b": 1, "hall": 2, "stairs": 2, "yard": 3, "yard again": 3}
    for video in plan(inputs / "needles.csv", inputs / "footage", seed, 12, 120):
        for used in (
            *(i.needle.path for i in video.items),
            *(rooms[r.path.stem] for r in video.background),
        ):
            sides[used].add(video.side)
    assert {len(found) for found in sides.values()} == {1}
    assert set.union(*sides.values()) == {"train", "validation", "test"}


def test_no_rule_that_ignores_the_video_beats_chance(inputs):
    videos = plan(inputs / "needles.csv", inputs / "footage", 0, 400, 120)
    for video in videos:
        assert min(Counter(item.needle.group for item in video.items).values()) >= 2
    samples = [sample for video in videos for sample in video.samples]
    random.Random(0).shuffle(samples)
    assert max(Counter(sample.tags["kind"] for sample in samples).values()) < 0.3 * len(samples)
    learned, asked = Counter(s.answer_text for s in samples[:2400]), samples[2400:]
    rules = [
        lambda s: max(s.options, key=learned.get),
        lambda s: max(s.options, key=lambda o: sum(LABELS[o] == LABELS[x] for x in s.options)),
        lambda s: s.options[0],
    ]
    for rule in rules:
        assert 0.21 < sum(rule(s) == s.answer_text for s in asked) / len(asked) < 0.29


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ("kiwi0.png,kiwi,fruit\nneedles.csv,fig,fruit", "line 3: .*needles.csv cannot be read"),
        ("gone.png,kiwi,fruit", "gone.png does not exist"),
        ("kiwi0.png,kiwi,fruit,train\nkiwi0.png,kiwi,fruit,test", "another label or split"),
        ("kiwi0.png,kiwi,fruit\nkiwi1.png,kiwi,fruit", "too few items"),
    ],
)
def test_a_bad_table_is_refused_by_name_before_any_video_is_written(
    inputs, tmp_path, capsys, rows, message
):
    (inputs / "bad.csv").write_text(f"file,label,group,split\n{rows}\n")
    assert splice(inputs, tmp_path, table="bad.csv") == 1
    assert re.search(message, capsys.readouterr().err) and not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    "rooms",
    [
        ["kitchen/day1_am kitchen/day2_am", "yard/day3_am"],
        ["all/hall/2024-05-01/a all/hall/2024-05-02/a", "all/yard/2024-05-01/a"],
        ["2024-05-01/hall/a 2024-05-02/hall/a", "2024-05-01/yard/a"],
        ["2024-05-01/cam1_am 2024-05-02/cam1_am", "2024-05-01/cam2_am"],
        ["all/cam1_am all/cam1_pm", "all/cam2_am"],
    ],
)
def test_a_room_is_known_however_its_recordings_are_filed(tmp_path, rooms):
    wanted = [[tmp_path / f"{name}.mp4" for name in room.split()] for room in rooms]
    for n, path in enumerate(path for room in wanted for path in room):
        path.parent.mkdir(parents=True, exist_ok=True)
        write_clip(path, 1 + n, [], fps=2)
    groups = read_footage(tmp_path).values()
    assert [[recording.path for recording in group] for group in groups] == wanted


def test_a_group_that_is_written_once_holds_for_a_recordings_other_rows(inputs, tmp_path):
    footage = shutil.copytree(inputs / "footage", tmp_path / "footage")
    (footage / "events.csv").write_text("video,group\nhall.mp4,house\nhall.mp4,\nstairs.mp4,house")
    assert len(read_footage(footage)["house"]) == 2


def test_needles_earlier_sets_and_stray_files_are_not_background(inputs, tmp_path):
    footage = shutil.copytree(inputs / "footage", tmp_path / "footage")
    for name in ("clips/saw.mp4", "set/videos/test-01.mp4", ".trash/old.mp4"):
        (footage / name).parent.mkdir(parents=True)
        shutil.copy(inputs / "saw0.mp4" if "saw" in name else footage / "hall.mp4", footage / name)
    for name in ("set/items.jsonl", "~$rooms.xlsx", "._events.csv"):
        (footage / name).write_bytes(b"\0\5\26\7")
    videos = plan(inputs / "needles.csv", footage, 0, 12, 120)
    assert {each.path.parent for video in videos for each in video.background} == {footage}


def test_the_set_may_be_written_to_a_folder_that_holds_the_footage(inputs, tmp_path):
    assert splice(shutil.copytree(inputs, tmp_path / "data"), tmp_path) == 0


def test_a_group_that_is_never_absent_is_not_the_answer_among_absent_labels():
    rng, groups = random.Random(0), "aabbccccc"
    pool = NeedlePool([Needle(Path(), f"{g}{n}", g) for n, g in enumerate(groups)], rng)
    for _ in range(20):
        samples = questions(Path("v.mp4"), place(pool.draw(rng), 120, rng), pool, rng)
        present = [s.answer_text for s in samples if s.tags["kind"] == "present"]
        assert present and all(answer.startswith("c") for answer in present)


@pytest.mark.parametrize(
    ("mode", "stored", "shown"), [("RGBA", (0, 0, 0, 0), 255), ("I;16", 0x8000, 128)]
)
def test_transparent_and_deep_pictures_look_as_in_a_viewer(tmp_path, mode, stored, shown):
    Image.new(mode, (4, 4), stored).save(tmp_path / "a.png")
    assert photograph(tmp_path / "a.png").getpixel((0, 0)) == (shown,) * 3
