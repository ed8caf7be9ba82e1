import json
import shutil

import pytest
from hypothesis import given
from hypothesis import strategies as st

from reelseek.components.data import cells
from reelseek.components.data.samples import read_samples, write_samples
from reelseek.components.data.text_files import MAX_FILE_BYTES
from reelseek.components.errors import ReelseekError
from reelseek.components.types import Sample

GOOD = {"id": "a", "video": "a.mp4", "question": "What?"}
WORDS = st.text(st.characters(codec="utf-8"), min_size=1).map(cells.text).filter(bool)
TIMES = st.floats(0, 86_400)


def read_line(folder, **values):
    (folder / "s.jsonl").write_text(json.dumps(GOOD | values))
    return read_samples(folder / "s.jsonl")[0]


@given(
    question=WORDS,
    options=st.lists(WORDS | st.sampled_from("AB"), max_size=4).map(tuple),
    spans=st.lists(st.tuples(TIMES, TIMES).map(lambda pair: tuple(sorted(pair))), max_size=3),
    times=st.lists(TIMES, max_size=3).map(tuple),
)
def test_samples_come_back_as_written(tmp_path_factory, question, options, spans, times):
    path = tmp_path_factory.getbasetemp() / "round-trip.jsonl"
    sample = Sample("a", "/v/a.mp4", question, options, "A", tuple(spans), (3,), times, "/v/a.srt")
    write_samples(path, [sample])
    assert read_samples(path) == [sample]


def test_a_moved_workspace_finds_its_own_videos_and_outside_ones(tmp_path):
    old, new = tmp_path / "old", tmp_path / "new"
    outside = str(tmp_path / "older" / "b.mp4")
    written = [Sample("a", str(old / "clips" / "a.mp4"), "What?"), Sample("b", outside, "Who?")]
    write_samples(old / "outputs" / "s.jsonl", written, root=old)
    shutil.move(old, new)
    videos = [sample.video for sample in read_samples(new / "outputs" / "s.jsonl")]
    assert videos == [str(new / "clips" / "a.mp4"), outside]


def test_a_url_is_read_as_a_local_path(tmp_path):
    assert read_line(tmp_path, video="file:a.mp4").video == f"{tmp_path}/file:a.mp4"


def test_values_typed_by_hand_are_understood(tmp_path):
    sample = read_line(
        tmp_path, id=7, options=["Red", 2], answer="red", evidence_s=[4, "0:08"], tags={"n": 1}
    )
    assert sample == Sample(
        "7", str(tmp_path / "a.mp4"), "What?", ("Red", "2"), "A", ((4, 8),), tags={"n": "1"}
    )


def test_an_unmatched_answer_and_a_mistyped_key_are_warned_about(tmp_path, caplog):
    assert read_line(tmp_path, options=["x", "y"], answer="z", evidense=[]).answer is None
    assert "line 1: unmatched_answer: answer 'z'" in caplog.text
    assert "unknown key 'evidense'" in caplog.text


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ('{"id": "b",', "not valid JSON"),
        ("[" * 100_000, "not valid JSON"),
        ("[1]", "one JSON object"),
        ('{"id": "b", "question": "Who?"}', '"video" is missing'),
        (json.dumps(GOOD | {"options": "x|y"}), '"options" must be a list'),
        (json.dumps(GOOD | {"format": 2}), "Upgrade reelseek"),
    ],
    ids=["cut", "nested", "list", "no video", "options", "newer"],
)
def test_a_broken_line_is_named(tmp_path, line, cause):
    (tmp_path / "s.jsonl").write_text(f"\ufeff{json.dumps(GOOD)}\r\n\r\n{line}")
    with pytest.raises(ReelseekError, match=rf"s\.jsonl, line 3: .*{cause}"):
        read_samples(tmp_path / "s.jsonl")


def test_a_file_past_the_size_limit_is_refused(tmp_path):
    with (tmp_path / "s.jsonl").open("wb") as file:
        file.truncate(MAX_FILE_BYTES + 1)
    with pytest.raises(ReelseekError, match="limit for a file of questions is 2 GB"):
        read_samples(tmp_path / "s.jsonl")
