import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from reelseek.components.config.settings import Annotations
from reelseek.components.data.identity import Contents
from reelseek.components.data.importers.annotations import Reader
from reelseek.components.data.samples import read_samples, write_rows
from reelseek.components.data.sources import read_questions
from reelseek.components.data.validation.checks import rejected
from reelseek.components.data.validation.lengths import within_video
from reelseek.components.errors import ReelseekError
from reelseek.components.types import Sample
from tests.clips import write_clip


def read(folder, *lines, header="video,event,start,end", **entry):
    (folder / "events.csv").write_text("\n".join([header, *lines]))
    return Reader(Annotations(format="events", path="events.csv", **entry), folder).read()


def labels(rows):
    return [
        (r.sample.video[-5], r.sample.question, r.sample.window_s, r.sample.events_s) for r in rows
    ]


def test_every_listed_video_is_asked_about_every_event(tmp_path):
    lines = "a.mp4,A fall,1:00,1:04,x", "a.mp4,a  fall,5,9.5,", "b.mp4,smoke,7,,y", "c.mp4,,,,y"
    rows = read(tmp_path, *lines, header="Video,Event,Start time,end_s,group")
    assert labels(rows) == [
        ("a", "A fall", None, ((5, 9.5), (60, 64))),
        ("a", "smoke", None, ()),
        ("b", "A fall", None, ()),
        ("b", "smoke", None, ((7, 7),)),
        ("c", "A fall", None, ()),
        ("c", "smoke", None, ()),
    ]
    assert [row.group for row in rows] == list("xxyyyy")
    assert rejected(rows, Contents({}, {})) == {}
    write_rows(tmp_path / "samples.jsonl", rows)
    assert read_samples(tmp_path / "samples.jsonl") == [row.sample for row in rows]
    assert labels(read_questions(tmp_path / "events.csv")) == labels(rows)


def test_a_long_video_is_cut_into_stretches_and_never_inside_an_event(tmp_path):
    write_clip(tmp_path / "a.mp4", 30, fps=2)
    rows = read(tmp_path, "a.mp4,fall,8,12", stretch_s=10)
    assert [row[2:] for row in labels(rows)] == [
        ((0, 13), ((8, 12),)),
        ((13, 20), ()),
        ((20, 30), ()),
    ]
    assert rejected(rows) == {}


@given(st.sets(st.tuples(st.integers(0, 95), st.integers(0, 30)), min_size=1), st.integers(1, 120))
def test_stretches_hold_each_event_once_and_leave_no_gap(tmp_path_factory, events, stretch_s):
    spans = sorted({(start, min(100, start + length)) for start, length in events})
    lines = (f"a.mp4,fall,{start},{end},100" for start, end in spans)
    header = "video,event,start,end,video_duration"
    rows = read(tmp_path_factory.getbasetemp(), *lines, header=header, stretch_s=stretch_s)
    assert [span for row in rows for span in row.sample.events_s] == spans
    edges = [edge for row in rows for edge in row.sample.window_s or (0, 100)]
    assert [0, *edges[1::2]] == [*edges[::2], 100]


def test_only_what_was_watched_makes_negatives(tmp_path):
    lines = "a.mp4,fall,50,54,no", "b.mp4,,,,no", "c.mp4,,,,0:00-1:00; 5:00-6:00", "d.mp4,,,,yes"
    assert labels(read(tmp_path, *lines, header="video,event,start,end,watched")) == [
        ("a", "fall", (40, 64), ((50, 54),)),
        ("c", "fall", (0, 60), ()),
        ("c", "fall", (300, 360), ()),
        ("d", "fall", None, ()),
    ]


@pytest.mark.parametrize(
    "line", ["fall,9,5", "fall,soon,5", "fall,,", ",1,2", "fall,7,8", "fall,1,2,5"]
)
def test_a_row_that_cannot_be_read_leaves_no_label(tmp_path, line):
    write_clip(tmp_path / "a.mp4", 4, fps=2)
    (row,) = read(tmp_path, "a.mp4,fall,0,1", f"a.mp4,{line}")
    assert row.sample.label is None and "line 3" in row.origin + row.problems[0].detail
    assert rejected([row])[0][0].reason in ("bad_event", "extra_cells")


def test_a_table_in_the_wrong_format_or_without_a_video_is_refused(tmp_path):
    with pytest.raises(ReelseekError, match="line 3: no video is named"):
        read(tmp_path, "a.mp4,fall,0,1", ",fall,5,6")
    with pytest.raises(ReelseekError, match="looks like the events format"):
        Reader(Annotations(path="events.csv"), tmp_path).read()
    with pytest.raises(ReelseekError, match="names no event"):
        read(tmp_path, "a.mp4,,,")


def test_a_misspelt_event_is_pointed_out(tmp_path, caplog):
    rows = read(tmp_path, "a.mp4,a person falls,4E-01,1", "b.mp4,a person fals,0,1")
    assert rows[0].sample.events_s == ((0.4, 1),)
    read_questions(tmp_path / "events.csv")
    assert "'a person falls' and 'a person fals' count as two events" in caplog.text


def test_an_event_past_the_end_is_reported_and_never_becomes_a_negative():
    cut, problem = within_video(Sample("1", "v", "fall", events_s=((8, 20), (30, 40))), 10)
    assert (cut.events_s, problem.reason) == (((8, 10), (30, 40)), "past_the_end")


def test_qvhighlights_keeps_the_clips_of_one_video_together(tmp_path):
    query = {"qid": 7, "query": "A dog runs.", "duration": 150, "vid": "a_b_60.0_210.0"}
    lines = [query | {"relevant_windows": [[8, 20], [2, 4]]}, query | {"qid": 8}]
    (tmp_path / "val.jsonl").write_text("\n".join(map(json.dumps, lines)))
    rows = Reader(Annotations(format="qvhighlights", path="val.jsonl"), tmp_path).read()
    video = str(tmp_path / "a_b_60.0_210.0.mp4")
    labelled = {"events_s": ((8, 20), (2, 4)), "duration_s": 150, "benchmark": "qvhighlights"}
    assert rows[0].sample == Sample("7", video, "A dog runs.", **labelled)
    assert (rows[0].source_video, rows[1].sample.label) == ("a_b", None)


def test_the_real_falls(real_data):
    rows = read_questions(real_data / "footage" / "events.csv")
    assert sorted(len(row.sample.events_s) for row in rows) == [0] * 9 + [1] * 14
    assert rejected(rows) == {}
