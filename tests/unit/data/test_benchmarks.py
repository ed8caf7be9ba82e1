"""Every fixture here is invented. Only the field names are the benchmarks'."""

import csv
import json
from dataclasses import replace

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given
from hypothesis import strategies as st

from reelseek.components.config.settings import Annotations
from reelseek.components.data.importers.annotations import Reader
from reelseek.components.data.importers.benchmarks import choices
from reelseek.components.data.sources import read_annotations
from reelseek.components.errors import ReelseekError
from reelseek.components.types import LETTERS, Sample

Q, OPTIONS = "Which kite?", ("Red", "B", "Teal")
INLINE = f"{Q}\n(A) Red\n(B) B\n(C) Teal\n"
BY_LETTER = dict(zip("ABC", OPTIONS, strict=True))
COMMON = {"question": Q, "answer": "C"}
MME_TAGS = {"duration": "long", "domain": "Sky", "sub_category": "Kites", "task_type": "Colour"}
MME = COMMON | MME_TAGS | {"question_id": "007-1", "options": ["A. Red", "B. B", "C.Teal"]}
LVB_TAGS = {"duration_group": "3600", "question_category": "S2A"}
LVB = {"id": "v_0", "video_path": "v.mp4", "question": Q, "correct_choice": 2} | LVB_TAGS
PADDED = {f"option{n}": text for n, text in enumerate([*OPTIONS, "N/A", "N/A"])}
METADATA = {"frame_rate": 10.0, "vclip_interval_in_video": [60.0, 90.0], "vclip_duration": 30.0}
EGO = COMMON | {"video_id": "v", "vclip_id": "c", "options": BY_LETTER, "video_metadata": METADATA}
MLVU = {"video": "v.mp4", "question": Q, "candidates": OPTIONS, "question_type": "findNeedle"}
QA = {"uid": "9", "question": INLINE, "answer": "C", "question_type": ["a", "b c"]}
QA |= {"time_reference": "101:00-1:41:05"}
NEXT = {"question": Q, "qid": 0, "type": "TP", "a0": "Red", "a1": "B", "a2": "Teal"}
CG = {"qid": 0, "video_uid": "v", "question": Q, "choices": OPTIONS, "right_answer": "C"}
HOLMES = {"video ID": "v", "Question ID": 1, "Question Type": "SR", "Question": Q, "Answer": "C"}
HOLMES |= {"Options": BY_LETTER}

# For each format: how its sample differs from the plainest, and one question in each layout.
LAYOUTS = {
    "videomme": (
        {"id": "007-1", "tags": MME_TAGS},
        MME | {"video_id": "007", "videoID": "v"},
        {"video_id": "007", "url": "https://www.youtube.com/watch?v=v", "questions": [MME]},
    ),
    "longvideobench": (
        {"id": "v_0", "tags": LVB_TAGS},
        LVB | {"candidates": OPTIONS},
        LVB | PADDED,
    ),
    "haystack-lvbench": (
        {"tags": {"duration_group": "3600"}, "key_frames": (9, 4)},
        COMMON
        | {"video_path": "/home/author/v.mp4", "options": "A) Red\nB) B\nC) Teal"}
        | {"duration_group": 3600, "position": [9, 4]},
    ),
    "haystack-ego4d": (
        {"key_frames": (625,), "key_times_s": (62.5,)},
        EGO | {"frame_indexes": [25]},
        EGO | {"frame_indexes_vclip": [25], "frame_indexes_video": [625]},
    ),
    "mlvu": (
        {"tags": {"task": "findNeedle"}},
        MLVU | {"answer": "Teal"},
        COMMON | {"video_name": "v.mp4", "question": INLINE, "task_type": "needle"},
    ),
    "lvbench": (
        {
            "id": "9",
            "evidence_s": ((6060, 6065),),
            "tags": {"question_type": "a|b c", "type": "tv"},
        },
        {"key": "v", "type": "tv", "qa": [QA]},
        QA | {"video_path": "v.mp4", "type": "tv"},
    ),
    "nextqa": ({"id": "v_0", "tags": {"type": "TP"}}, NEXT | {"video": "v", "answer": 2}),
    "nextgqa": ({"id": "v_0", "tags": {"type": "TP"}}, NEXT | {"video_id": "v", "answer": "Teal"}),
    "cgbench": (
        {"id": "0", "evidence_s": ((1, 2),), "tags": {"domain": "Sky"}},
        CG | {"answer": "Teal", "clue_intervals": [[1, 2]], "domain": "Sky"},
    ),
    "video-holmes": ({"id": "1", "tags": {"question_type": "SR"}}, HOLMES),
    "videosiah": ({"options": ()}, COMMON | {"video_path": "v.mp4"}),
}


def save(path, content=""):
    path.parent.mkdir(parents=True, exist_ok=True)
    if path.suffix == ".parquet":
        pq.write_table(pa.Table.from_pylist(content), path)
    elif path.suffix == ".csv":
        with path.open("w", encoding="utf-8-sig", newline="") as file:
            rows = [[name.upper() for name in content[0]], *(r.values() for r in content)]
            csv.writer(file, delimiter=";").writerows(
                [json.dumps(v) if isinstance(v, tuple | list | dict) else v for v in row]
                for row in rows
            )
    else:
        lines = content if path.suffix == ".jsonl" else [content]
        path.write_text("\n".join(map(json.dumps, lines)))
    return str(path)


def read(root, name, *paths, videos=None):
    return Reader(Annotations(format=name, path=paths[0], videos=videos), root).read(paths)


def read_records(root, name, *records):
    return read(root, name, save(root / "q.json", records))


def reasons(row):
    return [problem.reason for problem in row.problems]


@pytest.mark.parametrize("suffix", ["json", "jsonl", "parquet", "csv"])
@pytest.mark.parametrize("name", LAYOUTS)
def test_every_layout_gives_the_same_sample(tmp_path, name, suffix):
    own, *layouts = LAYOUTS[name]
    video = save(tmp_path / "videos" / "part 1" / "v.MKV")
    expected = replace(Sample("q_1", video, Q, OPTIONS, "C", benchmark=name), **own)
    for record in layouts:
        (row,) = read(tmp_path, name, save(tmp_path / f"q.{suffix}", [record]))
        assert (row.sample, row.problems) == (expected, ())


@pytest.mark.parametrize("name", LAYOUTS)
def test_another_benchmarks_file_is_refused_with_what_was_expected(tmp_path, name):
    related = {name, *(["longvideobench"] if name == "haystack-lvbench" else [])}
    for other in LAYOUTS.keys() - related:
        for record in LAYOUTS[other][1:]:
            with pytest.raises(ReelseekError, match=rf"not in the {name} format: .*\nExpected"):
                read_records(tmp_path, name, record)


@pytest.mark.parametrize(
    ("name", "record", "answer", "found"),
    [
        ("longvideobench", LVB | PADDED | {"correct_choice": -1}, None, []),
        ("longvideobench", LVB | PADDED | {"correct_choice": 4}, None, ["unmatched_answer"]),
        ("mlvu", MLVU | {"answer": "Pink"}, None, ["unmatched_answer"]),
        ("mlvu", MLVU | {"candidates": ["B", "A"], "answer": "A"}, "B", []),
        ("mlvu", MLVU | {"candidates": None, "answer": "It flies."}, "It flies.", []),
        ("videomme", MME | {"videoID": "v", "options": ["A. B", "B. A"], "answer": "A"}, "A", []),
        ("nextgqa", NEXT | {"video_id": "v", "a0": 2, "answer": 2}, "A", []),
        ("lvbench", QA | {"key": "v", "time_reference": "01:02-None"}, "C", ["bad_time"]),
        ("lvbench", QA | {"key": "v", "time_reference": "02:00-01:00"}, "C", ["bad_time"]),
        ("lvbench", QA | {"key": "v", "question": Q}, None, ["unmatched_answer"]),
        ("cgbench", CG | {"answer": "Red"}, None, ["unmatched_answer"]),
        ("haystack-ego4d", EGO | {"options": BY_LETTER | {"C": ""}}, None, ["unmatched_answer"]),
        ("haystack-ego4d", EGO | {"options": BY_LETTER | {"B": ""}}, "C", []),
        ("haystack-ego4d", EGO | {"frame_indexes": [300]}, "C", ["key_frame_past_end"]),
    ],
)
def test_a_dirty_row_is_kept_with_a_named_problem(tmp_path, name, record, answer, found):
    (row,) = read_records(tmp_path, name, record)
    assert (row.sample.answer, reasons(row)) == (answer, found)


def test_haystack_selects_long_videos_whose_questions_ignore_subtitles(tmp_path):
    kinds = [{}, {"duration_group": 600}, {"question_category": "E2T"}, {"correct_choice": -1}]
    records = [LVB | PADDED | kind | {"id": n} for n, kind in enumerate(kinds)]
    assert [row.sample.id for row in read_records(tmp_path, "haystack-lvbench", *records)] == ["0"]


def test_ego4d_counts_key_frames_from_the_start_of_the_file_that_is_there(tmp_path):
    record = EGO | {"frame_indexes": [25, 300]}
    path = save(tmp_path / "q.json", {key: [value] for key, value in record.items()})
    clip = save(tmp_path / "clips" / "c.mp4")
    (row,) = read(tmp_path, "haystack-ego4d", path)
    assert (row.sample.video, row.sample.key_times_s, row.source_video) == (clip, (2.5,), "v")
    assert reasons(row) == ["key_frame_past_end"]
    whole = save(tmp_path / "v.mp4")
    (row,) = read(tmp_path, "haystack-ego4d", path)
    assert (row.sample.video, row.sample.key_frames) == (whole, (625, 900))


def test_videos_and_subtitles_are_found_where_downloads_put_them(tmp_path):
    records = [MME | {"videoID": "-v.1"}, MME | {"videoID": "w"}]
    save(tmp_path / "mme" / "videomme" / "test.parquet", records)
    files = [save(tmp_path / "mme" / name) for name in ("data/-v.1.mp4", "subtitle/-v.1.srt")]
    first, second = [
        row.sample for row in read_annotations(Annotations(format="videomme", path="mme"), tmp_path)
    ]
    assert [first.video, first.subtitles, second.subtitles] == [*files, None]

    record = LVB | PADDED | {"subtitle_path": "v_en.json", "starting_timestamp_for_subtitles": 9}
    save(tmp_path / "lvb" / "lvb_val.json", [record])
    files = [save(tmp_path / "disk" / name) for name in ("videos/v.mp4", "subtitles/v_en.json")]
    (row,) = read(tmp_path, "longvideobench", "lvb", videos="disk/videos")
    assert [row.sample.video, row.sample.subtitles, row.sample.subtitle_offset_s] == [*files, 9]


def test_each_mlvu_task_has_its_own_ids_and_videos(tmp_path):
    tasks = {"2_needle": "findNeedle", "3_ego": "ego"}
    for stem, task in tasks.items():
        save(tmp_path / "MLVU" / "json" / f"{stem}.json", [MLVU | {"question_type": task}])
    videos = [save(tmp_path / "MLVU" / "video" / stem / "v.mp4") for stem in tasks]
    samples = [row.sample for row in read(tmp_path, "mlvu", ".")]
    assert [(s.id, s.video) for s in samples] == [("2_needle_1", videos[0]), ("3_ego_1", videos[1])]


def test_side_files_are_optional_and_may_be_named_or_lie_beside(tmp_path):
    path = save(tmp_path / "val.csv", [NEXT | {"video_id": "v", "answer": "Red"}])
    assert read(tmp_path, "nextgqa", path)[0].sample.video == str(tmp_path / "v.mp4")
    sides = {
        "map_vid_vidorID.json": {"v": "0012/v"},
        "gsub_val.json": {"v": {"location": {"0": [[1, 2], [4, 5]]}}},
    }
    named = [save(tmp_path / "else" / f"my {name}", content) for name, content in sides.items()]
    (row,) = read(tmp_path, "nextgqa", *named, path)
    assert row.sample.video == str(tmp_path / "0012" / "v.mp4")
    assert row.sample.evidence_s == ((1, 2), (4, 5))
    for name, content in sides.items():
        save(tmp_path / name, content)
    assert read(tmp_path, "nextgqa", path) == read(tmp_path, "nextgqa", ".") == [row]


@pytest.mark.parametrize("video", ["1234567.0", "1,234,567", "1 234 567"])
def test_numeric_ids_survive_a_spreadsheet(tmp_path, video):
    (row,) = read_records(
        tmp_path, "nextqa", NEXT | {"video": video, "qid": "3.0", "answer": "1.0"}
    )
    assert (row.sample.id, row.sample.answer) == ("1234567_3", "B")


def test_a_folder_gives_each_question_once_and_says_what_it_skipped(tmp_path, caplog):
    save(tmp_path / "val.json", [LVB | {"candidates": OPTIONS, "position": [5]}])
    save(tmp_path / "a-validation.parquet", [LVB | PADDED])
    save(tmp_path / "test.parquet", [LVB | PADDED | {"id": "t", "question": "Other?"}])
    save(tmp_path / "info.json", {"version": 1})
    samples = [
        row.sample
        for row in read_annotations(Annotations(format="longvideobench", path="."), tmp_path)
    ]
    assert [(sample.id, sample.key_frames) for sample in samples] == [("v_0", (5,)), ("t", ())]
    for said in ("format: info.json", "already read: a-validation.parquet", "several splits"):
        assert said in caplog.text
    (tmp_path / "val.json").write_text('[{"id": "half a downl')
    with pytest.raises(ReelseekError, match=r"val\.json is not valid JSON"):
        read(tmp_path, "longvideobench", ".")


def test_films_that_each_number_their_questions_get_distinct_ids(tmp_path):
    rows = read_records(tmp_path, "video-holmes", HOLMES, HOLMES | {"video ID": "w"})
    assert [row.sample.id for row in rows] == ["v_1", "w_1"]


@given(st.lists(st.text("AB(). x", min_size=1).map(str.strip).filter(bool), min_size=2, max_size=8))
def test_inline_options_come_back_after_a_question_with_its_own_list(options):
    question = "In what order?\n(A) up\n(B) down"
    lines = [f"({letter}) {text}" for letter, text in zip(LETTERS, options, strict=False)]
    assert choices.inline("\n".join([question, *lines])) == (question, tuple(options))


JUNK = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text("AC0-9./: \n["),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.sampled_from("AB"), inner),
    max_leaves=4,
)


@pytest.mark.parametrize("name", LAYOUTS)
@given(data=st.data())
def test_any_value_gives_a_valid_sample_or_a_message(tmp_path_factory, name, data):
    folder = tmp_path_factory.getbasetemp() / "junk" / "values"
    record = LAYOUTS[name][-1]
    spoiled = record | {data.draw(st.sampled_from(list(record))): data.draw(JUNK)}
    try:
        rows = read_records(folder, name, record, spoiled)
    except ReelseekError as error:
        assert "q.json" in str(error)
    else:
        for sample in (row.sample for row in rows if row.sample.options):
            assert sample.answer in (None, *LETTERS[: len(sample.options)])
