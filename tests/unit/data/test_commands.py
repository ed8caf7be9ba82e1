import argparse
import json
from pathlib import Path
from typing import get_args

import pytest

from reelseek.components.config.settings import Format
from reelseek.components.data.identity import identify
from reelseek.components.data.importers.benchmarks.catalog import BENCHMARKS
from reelseek.components.data.samples import read_samples
from reelseek.components.data.sources import read_questions
from reelseek.components.data.validation.checks import rejected
from reelseek.components.data.validation.expectations import RULES, validate, validate_quickly
from reelseek.components.data.validation.facts import gather
from reelseek.components.errors import ReelseekError
from reelseek.flows.commands import data
from tests.browser import chromium
from tests.clips import write_clip


@pytest.fixture
def command(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    for name, content in {"a": "1", "copy": "1", "b": "2", "empty": ""}.items():
        Path(f"{name}.mp4").write_text(content)
    parser = argparse.ArgumentParser()
    data.register(parser.add_subparsers())

    def run(line):
        args = parser.parse_args(line.split())
        return args.handler(args), *capsys.readouterr()

    return run


def write(name, *rows):
    lines = [
        {"id": f"s{n}", "video": "a.mp4", "question": f"Q{n}?", "answer": "x"} | row
        for n, row in enumerate(rows, start=1)
    ]
    Path(name).write_text("".join(json.dumps(line) + "\n" for line in lines))


def reasons(printed):
    return [(problem["id"], problem["reason"]) for problem in json.loads(printed)["problems"]]


def test_every_rule_catches_its_own_row_and_no_other(command):
    faults = {
        "extra_cells": {"problems": [{"reason": "extra_cells", "detail": "shifted"}]},
        "no_video": {"video": ""},
        "no_question": {"question": " "},
        "missing_video": {"video": "gone.mp4"},
        "empty_video": {"video": "empty.mp4"},
        "bad_options": {"problems": [{"reason": "bad_options", "detail": "nested"}]},
        "date_cell": {"problems": [{"reason": "date_cell", "detail": "1-Feb"}]},
        "bad_split": {"split": "tset"},
        "past_the_end": {"video": "real.mp4", "evidence_s": [[4500, 8000]], "split": "train"},
        "split_conflict": {"video": "real.mp4", "split": "test"},
        "single_option": {"options": ["x"]},
        "too_many_options": {"options": ["x", *map(str, range(26))]},
        "unmatched_answer": {"options": ["y", "z"]},
        "unlabelled": {"answer": None},
        "ambiguous_answer": {"options": ["x", "X"]},
        "duplicate_question": {"video": "copy.mp4", "question": "q1?"},
        "shared_video": {"video": "b.mp4"},
        "repeated_options": {"options": ["x", "y", "y"]},
        "empty_option": {"options": ["x", ""]},
        "bad_time": {"evidence_s": [[5, 2]]},
        "bad_event": {"events_s": [[5, 2]]},
        "bad_key_frame": {"key_frames": [-1]},
        "key_frame_past_end": {"problems": [{"reason": "key_frame_past_end", "detail": "late"}]},
        "bad_tags": {"tags": ["long"]},
        "bad_specification": {"specification": "van AND"},
        "missing_subtitles": {"subtitles": "gone.srt"},
        "conflicting_answers": {"question": "Rival?", "answer": "y"},
    }
    named = [{"id": reason, **row} for reason, row in faults.items()]
    write("s.jsonl", {}, *named, {"id": "rival", "question": "Rival?"}, {"id": "s1"}, {"id": ""})
    write("other.jsonl", {"video": "b.mp4"})
    write_clip("real.mp4")
    status, printed, logged = command("check s.jsonl --against other.jsonl --json")
    also = [
        ("ambiguous_answer", "repeated_options"),
        ("rival", "conflicting_answers"),
        ("s1", "duplicate_id"),
        ("past_the_end", "split_conflict"),
        ("", "no_id"),
    ]
    assert sorted(reasons(printed)) == sorted([*zip(faults, faults, strict=True), *also])
    assert set(RULES) - set(json.loads(printed)["counts"]) == {"shared_video_name"}
    assert (status, json.loads(printed)["usable"]) == (1, 10)
    assert "Calculating Metrics" not in logged

    rows = read_questions(Path("s.jsonl"))
    facts = gather(rows, identify(row.sample.video for row in rows))
    assert validate_quickly(facts) == validate(facts)
    errors = [p for p in json.loads(printed)["problems"] if p["severity"] == "error"]
    assert [
        (rows[at].sample.id, problem.detail)
        for at, problems in rejected(rows).items()
        for problem in problems
    ] == [(p["id"], p["detail"]) for p in errors if p["reason"] != "shared_video"]


def test_overlap_is_found_by_content_and_by_name(command):
    Path("other").mkdir()
    Path("other/b.mkv").write_text("another encoding")
    write("s.jsonl", {}, {"video": "b.mp4"}, {"video": "x/gone.mp4"})
    write("o.jsonl", {"video": "copy.mp4"}, {"video": "other/b.mkv"}, {"video": "y/gone.mp4"})
    assert reasons(command("check s.jsonl --against o.jsonl --json")[1]) == [
        ("s1", "shared_video"),
        ("s2", "shared_video_name"),
        ("s3", "missing_video"),
        ("s3", "shared_video"),
    ]


def test_benchmarks_overlap_by_id_however_they_were_encoded(command):
    Path("other").mkdir()
    Path("other/b.mkv").write_text("another encoding")
    write("s.jsonl", {"source_video": "day"}, {"video": "b.mp4"})
    write("o.jsonl", {"video": "day.mp4"}, {"video": "other/b.mkv", "benchmark": "lvbench"})
    status, printed, _ = command("check s.jsonl --against o.jsonl --json")
    assert (status, reasons(printed)) == (1, [("s1", "shared_video"), ("s2", "shared_video")])


def test_the_report_pages_filters_and_shows_markup_as_text(command):
    markup = "</script><img src=x onerror=document.title='run'>"
    odd = {"id": markup, "question": markup, "evidence_s": markup}
    write("s.jsonl", odd, *[{"answer": None}] * 150)
    assert command("check s.jsonl --html out/r.html")[1].endswith("Report: out/r.html\n")
    with chromium() as browser:
        page = browser.new_page(offline=True)
        page.goto(Path("out/r.html").absolute().as_uri())
        rows = page.locator("tbody tr")
        assert rows.count() == 100
        page.get_by_role("button", name="Next").click()
        assert page.locator("#showing").inner_text() == "101 to 151 of 151"
        page.get_by_role("button", name="bad_time").click()
        assert rows.inner_text().startswith(f"s.jsonl, line 1\n{markup}")
        assert page.locator("img").count() == 0
        page.get_by_role("button", name="bad_time").click()
        page.get_by_label("Search").fill("LINE 140")
        assert "there is no answer" in rows.inner_text()


def test_every_format_of_the_settings_can_be_imported():
    assert data.FORMATS == get_args(Format) == ("table", *BENCHMARKS, "events")


def test_a_folder_of_tables_can_be_imported_again_into_itself(command):
    Path("q.csv").write_text("video,question,benchmark\na.mp4,What?,mlvu\ngone.mp4,Who?\n")
    for _ in range(2):
        printed = command("import table . --out s.jsonl")[1]
        assert "Wrote 2 samples" in printed
    assert "Videos found: 1 of 2" in printed
    assert read_samples("s.jsonl")[0].benchmark is None


def test_a_benchmark_survives_the_samples_file_and_a_second_import(command, caplog):
    question = {"video_path": "a.mp4", "question": "Q?", "candidates": ["x", "y"]}
    Path("v.json").write_text(json.dumps([question | {"starting_timestamp_for_subtitles": 7.5}]))
    command("import longvideobench v.json --out s.jsonl")
    command("import table s.jsonl --out t.jsonl")
    (sample,) = read_samples("t.jsonl")
    assert (sample.benchmark, sample.subtitle_offset_s) == ("longvideobench", 7.5)
    assert not caplog.text


def test_all_of_many_bad_rows_are_found(command):
    write("s.jsonl", *[{"answer": None, "id": "same"}] * 500)
    counts = json.loads(command("check s.jsonl --json")[1])["counts"]
    assert counts == {"unlabelled": 500, "duplicate_id": 499}


def test_problems_found_at_import_reach_check_until_they_are_fixed(command, caplog):
    Path("q.csv").write_text(
        "video,prompt,options,answer,evidence_s\na.mp4,One?,x|y,z,\na.mp4,Two?,,x,9-3\n"
    )
    assert command("import table q.csv --column question=prompt --out s.jsonl")[0] == 0
    assert "q.csv, line 2: unmatched_answer" in caplog.text
    status, printed, _ = command("check s.jsonl")
    assert status == 1
    assert "q.csv, line 2 ('q_1'): error unmatched_answer: answer 'z'" in printed
    assert "q.csv, line 3 ('q_2'): warning bad_time: evidence_s '9-3'" in printed

    Path("s.jsonl").write_text(Path("s.jsonl").read_text().replace("null", '"B"'))
    status, printed, _ = command("check s.jsonl --json")
    assert (status, reasons(printed)) == (0, [("q_2", "bad_time")])


def test_a_table_is_checked_by_its_own_lines_with_every_fault_and_keeps_its_split(command):
    Path("q.csv").write_text("video,question,answer,split\n\na.mp4,Who?,x,dev\nb.mp4,,,test\n")
    status, printed, _ = command("check q.csv")
    assert status == 1
    assert "line 4 ('q_2'): error no_question: the question is empty; write it" in printed
    assert "q.csv, line 4 ('q_2'): error unlabelled: there is no answer; fill" in printed
    command("import table q.csv --out s.jsonl")
    assert command("check s.jsonl")[1] == printed
    assert [row.split for row in read_questions(Path("s.jsonl"))] == ["validation", "test"]
    Path("tables").mkdir()
    Path("tables/q.csv").write_text("video,prompt,answer\na.mp4,Who?,x\n")
    assert command("check tables/q.csv --videos . --column question=prompt")[0] == 0


def test_tables_with_one_name_get_different_ids(command):
    for folder in map(Path, "xy"):
        folder.mkdir()
        (folder / "q.csv").write_text("video,question\na.mp4,What?\n")
    command("import table x/q.csv y/q.csv --videos . --out s.jsonl")
    assert [(sample.id, sample.video) for sample in read_samples("s.jsonl")] == [
        ("q_1", str(Path("a.mp4").absolute())),
        ("q-2_1", str(Path("a.mp4").absolute())),
    ]


def test_importing_a_samples_file_changes_nothing(command):
    Path("q.csv").write_text("video,question,options,answer,evidence_s\na.mp4,Which?,B|A,A,9-3\n")
    command("import table q.csv --out s.jsonl")
    command("import table s.jsonl --out t.jsonl")
    again = Path("t.jsonl").read_text().replace("s.jsonl, line 1", "q.csv, line 2")
    assert again == Path("s.jsonl").read_text()


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("import table q.csv --out ./q.csv", "would overwrite"),
        ("import table q.csv --out new.csv", "End the name in .jsonl"),
        ("import table gone.csv --out s.jsonl", "Cannot read .*gone.csv"),
        ("import table q.csv --out a.mp4/s.jsonl", "Cannot write"),
        ("import table . --out q.csv", "would overwrite"),
        ("import table q.csv --out .", "is a folder"),
        ("import table q.csv --out new/", "is a folder"),
        ("import table q.csv --out b.mp4", "b.mp4 was left as it is"),
        ("check q.csv --html b.mp4", "b.mp4 was left as it is"),
        ("import mlvu q.csv --column video=clip --out s.jsonl", "only in the table format"),
        ("check q.csv --html q.csv", "would overwrite"),
        ("check gone.jsonl", "Cannot read .*gone.jsonl"),
    ],
)
def test_mistakes_name_the_remedy(command, line, message):
    Path("q.csv").write_text("video,question\na.mp4,What?\n")
    with pytest.raises(ReelseekError, match=message):
        command(line)
