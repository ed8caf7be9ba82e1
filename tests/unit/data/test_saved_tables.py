"""Tables as spreadsheets, pandas and other tools really save them."""

import datetime
import json
import shutil

import numpy as np
import openpyxl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from reelseek.components.config.settings import Annotations
from reelseek.components.data import cells
from reelseek.components.data.importers.annotations import Reader
from reelseek.components.data.importers.table import read_table
from reelseek.components.data.samples import read_rows, read_samples, write_samples
from reelseek.components.data.validation.lengths import within_video
from reelseek.components.types import Sample

COLOURS = ("Red", "White", "Black", "Pink")
GAPPED = dict(zip("ABDE", COLOURS, strict=True))


def read_one(folder, **values):
    (folder / "q.json").write_text(json.dumps([{"video": "a.mp4", "question": "Q?"} | values]))
    return read_table(folder / "q.json").rows[0]


@pytest.mark.parametrize(
    ("values", "answer"),
    [
        ({"options": GAPPED}, "D"),
        (GAPPED, "D"),
        ({"options": {f"option_{key.lower()}": text for key, text in GAPPED.items()}}, "d"),
        ({"options": [f"{key}. {text}" for key, text in GAPPED.items()]}, "D"),
        ({"options": [{"label": key, "text": text} for key, text in GAPPED.items()][::-1]}, "D"),
        ({"options": [{key: text} for key, text in GAPPED.items()]}, "D. Black"),
        ({"options": list(GAPPED.items())}, "D"),
        ({"options": {"text": COLOURS, "label": list(GAPPED)}}, "D"),
        ({"options": [{"text": text} for text in COLOURS]}, "C"),
        ({"options": dict(zip((8, 9, 10, 11), COLOURS, strict=True))}, 10),
        ({"options": str(np.array(COLOURS))}, "C"),
        ({"options": repr(np.array(COLOURS))}, "C"),
        ({"options": str(COLOURS)}, "black"),
    ],
)
def test_the_answer_is_the_option_that_the_file_means(tmp_path, values, answer):
    row = read_one(tmp_path, **values, answer=answer)
    assert (row.sample.options, row.sample.answer_text, row.problems) == (COLOURS, "Black", ())


@pytest.mark.parametrize(
    ("options", "answer", "reason"),
    [
        (GAPPED, "C", "unmatched_answer"),
        (["B. Red", "A. White"], "A", "unmatched_answer"),
        ({"1": "2", "2": "3"}, "2", "unmatched_answer"),
        ([{"x": 1, "y": 2}, {"x": 3, "y": 4}], "A", "bad_options"),
    ],
)
def test_options_that_leave_the_answer_in_doubt_are_named(tmp_path, options, answer, reason):
    assert [p.reason for p in read_one(tmp_path, options=options, answer=answer).problems] == [
        reason
    ]


@given(st.lists(st.text(st.characters(categories=["L", "N", "P", "S", "Z"])), max_size=30))
def test_numpys_text_for_any_strings_is_read_back(texts):
    array = np.array(texts, object)
    assert cells.literal(str(array)) == cells.literal(repr(array)) == texts


@pytest.mark.parametrize(
    "saved",
    [
        np.array([[4.5, 8], [10, 12]]),
        np.array([np.array([4.5, 8]), np.array([10.0, 12]), None], object)[:2],
        [[np.float64(4.5), np.float64(8)], [np.int64(10), np.int64(12)]],
    ],
)
def test_numpys_text_for_spans_is_read(tmp_path, saved):
    assert read_one(tmp_path, evidence_s=str(saved)).sample.evidence_s == ((4.5, 8), (10, 12))
    assert read_one(tmp_path, evidence_s="[4.5 8. ]").sample.evidence_s == ((4.5, 8),)


def test_a_workbooks_answers_are_read_as_shown_and_its_times_as_typed(tmp_path):
    book = openpyxl.Workbook()
    book.active.append(["video", "question", "answer", "evidence_s"])
    formats = {"d-mmm": datetime.datetime(2026, 2, 1), "h:mm AM/PM": datetime.time(15, 5), "000": 7}
    for number, (code, value) in enumerate(formats.items(), start=2):
        book.active.append(["a.mp4", "Q?", value, 4.5])
        book.active[f"C{number}"].number_format, book.active[f"D{number}"].number_format = code, "0"
    book.save(tmp_path / "q.xlsx")
    rows = read_table(tmp_path / "q.xlsx").rows
    assert [row.sample.answer for row in rows] == ["1-Feb", "3:05 PM", "007"]
    assert [[p.reason for p in row.problems] for row in rows] == [["date_cell"], [], []]
    assert {row.sample.evidence_s for row in rows} == {((4.5, 4.5),)}


def test_minutes_that_a_spreadsheet_saved_as_hours_are_minutes(tmp_path):
    assert read_one(tmp_path, start_s="23:50", end_s="24:10:00").sample.evidence_s == (
        (1430, 1450),
    )
    for late in ("27:30:07", 100_000):
        row = read_one(tmp_path, start_s=1, end_s=late)
        assert (row.sample.evidence_s, row.problems[0].reason) == ((), "bad_time")


def test_evidence_is_cut_to_its_video_but_a_rounded_end_is_left():
    spans = ((1, 12.6), (10, 600), (3900, 4200))
    sample = Sample("a", "a.mp4", "Q?", (), "x", spans, (5, 900), (2, 90))
    cut, problem = within_video(sample, 12, 300)
    assert (cut.evidence_s, cut.key_frames, cut.key_times_s) == (((1, 12.6), (10, 12)), (5,), (2,))
    assert "ends at 12 s, before its evidence at 10-600 s, 3900-4200 s" in problem.detail
    assert within_video(cut, 12, 300) == (cut, None)


def test_two_dots_after_a_link_lead_where_the_system_leads(tmp_path):
    (tmp_path / "set/t").mkdir(parents=True)
    (tmp_path / "set/t/q.csv").write_text("video,question\n../a.mp4,Q?\nb.mp4,Q?\n")
    (tmp_path / "data").symlink_to("set/t")
    videos = [row.sample.video for row in read_table(tmp_path / "data/q.csv").rows]
    assert videos == [f"{tmp_path}/set/a.mp4", f"{tmp_path}/data/b.mp4"]


@pytest.mark.parametrize("namesake", [False, True])
def test_samples_in_a_linked_outputs_folder_find_their_videos(tmp_path, namesake):
    root, disk = tmp_path / "workspace", tmp_path / "disk"
    (disk / "outputs").mkdir(parents=True)
    root.mkdir()
    (root / "outputs").symlink_to(disk / "outputs")
    (root / "a.mp4").write_text("ours")
    if namesake:
        shutil.copy(root / "a.mp4", disk)
    samples = [Sample("a", f"{root}/a.mp4", "Q?")]
    write_samples(root / "outputs/ingest/s.jsonl", samples, root)
    assert read_samples(root / "outputs/ingest/s.jsonl") == samples


@pytest.mark.parametrize("more", [{}, {"format": 1}, {"notes": "mine"}])
def test_a_samples_file_keeps_its_meaning_as_a_table(tmp_path, more):
    sample = {"id": "1", "video": "a.mp4", "question": "Q?", "options": ["B", "A"], "answer": "A"}
    sample |= {"source_video": "r1", "subtitle_offset_s": -2, "benchmark": "mlvu", "split": "dev"}
    (file := tmp_path / "h.jsonl").write_text(json.dumps(sample | more))
    assert read_table(file).rows == read_rows(file)
    assert read_table(file, mapping={"tags.id": "id"}).rows[0].sample.answer == "A"


def test_subtitles_named_with_their_language_are_found_english_first(tmp_path):
    asked = {"question_id": "1", "task_type": "t", "question": "Q?", "options": ["A. x", "B. y"]}
    (tmp_path / "q.json").write_text(json.dumps([asked | {"videoID": name} for name in "abcd"]))
    (tmp_path / "subtitle").mkdir()
    wanted = ["a.en-US.vtt", "b.vtt", "c.zh-Hans.srt"]
    for name in (*wanted, "a.de.srt", "b.en.srt", "d.info.json"):
        (tmp_path / "subtitle" / name).touch()
    rows = Reader(Annotations(format="videomme", path="q.json"), tmp_path).read()
    found = [row.sample.subtitles for row in rows]
    assert found == [*(f"{tmp_path}/subtitle/{name}" for name in wanted), None]
