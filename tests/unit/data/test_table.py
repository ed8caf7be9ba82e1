import csv
import datetime
import json

import openpyxl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given
from hypothesis import strategies as st

from reelseek.components.data import cells
from reelseek.components.data.fields import make_row
from reelseek.components.data.importers.table import read_table
from reelseek.components.errors import ReelseekError
from reelseek.components.types import Sample

CLEAN = (
    "video,question,options,answer,evidence_s\n"
    "a.mp4,Which hat?,A cap|A helmet,A helmet,1.5-4\n"
    "b.mp4,Who is there?,,None,\n"
)


@pytest.fixture
def expected(tmp_path):
    return [
        Sample("q_1", f"{tmp_path}/a.mp4", "Which hat?", ("A cap", "A helmet"), "B", ((1.5, 4),)),
        Sample("q_2", f"{tmp_path}/b.mp4", "Who is there?", (), "None"),
    ]


def read(folder, text, name="q.csv", **arguments):
    (folder / name).write_bytes(text.encode())
    return read_table(folder / name, **arguments).rows


def read_one(folder, **values):
    return read(folder, json.dumps([{"video": "a.mp4", "question": "Q?"} | values]), "q.json")[0]


def read_sheet(folder, rows, formats=()):
    book = openpyxl.Workbook()
    book.active.append(["Notes on the next sheet"])
    sheet = book.create_sheet("Questions")
    for row in rows:
        sheet.append(row)
    for cell, number_format in formats:
        sheet[cell].number_format = number_format
    book.save(folder / "q.xlsx")
    return read_table(folder / "q.xlsx").rows


@pytest.mark.parametrize(
    "saved",
    [
        CLEAN,
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        "sep=;\n" + CLEAN.replace(",", ";").replace("1.5", "1,5"),
        CLEAN.replace(",", "\t"),
        CLEAN.replace(",", ", ").replace("Which hat", "Which\xa0hat"),
        "My questions, draft 2\n\n" + CLEAN.replace("\n", "\n,,,,\n\n"),
        CLEAN.replace("video,question", " VIDEO ,Question").replace("evidence_s", "Evidence (s)"),
        CLEAN.replace("b.mp4", CLEAN.splitlines()[0] + "\nb.mp4"),
        "video,question,Option A,B,C,answer,start_s,end_s\n"
        "a.mp4,Which hat?,A cap,A helmet,,b,0:01.5,4\nb.mp4,Who is there?,,,,None\n",
        f"```csv\n{CLEAN}```\n",
    ],
    ids=[
        "clean",
        "bom",
        "german",
        "tabs",
        "spaces",
        "title",
        "header",
        "joined",
        "columns",
        "fenced",
    ],
)
def test_a_table_reads_the_same_however_it_was_saved(tmp_path, expected, saved):
    rows = read(tmp_path, saved)
    assert [row.sample for row in rows] == expected
    assert not any(row.problems for row in rows)


@pytest.mark.parametrize("kind", ["json", "jsonl", "parquet", "xlsx"])
def test_every_kind_of_file_reads_the_same(tmp_path, expected, kind):
    records = list(csv.DictReader(CLEAN.splitlines()))
    if kind == "xlsx":
        rows = read_sheet(tmp_path, [["Title"], [], *csv.reader(CLEAN.splitlines())])
        assert rows[0].origin.endswith("q.xlsx, sheet 'Questions', row 4")
    else:
        records[0] |= {"options": ["A cap", "A helmet"], "evidence_s": [[1.5, 4]]}
        records[1] |= {"options": None, "evidence_s": None}
        (tmp_path / "q.json").write_text(json.dumps({"questions": records}))
        (tmp_path / "q.jsonl").write_text("\n".join(map(json.dumps, records)))
        pq.write_table(pa.Table.from_pylist(records), tmp_path / "q.parquet")
        rows = read_table(tmp_path / f"q.{kind}").rows
    assert [row.sample for row in rows] == expected


def test_spreadsheet_cells_read_as_they_were_typed(tmp_path):
    rows = read_sheet(
        tmp_path,
        [
            ["video", "question", "options", "answer", "evidence_s"],
            ["a.mp4", "How many?", "1|2|3", 2.0, datetime.time(1, 30)],
            ["a.mp4", "Is it?", "False|True", True, datetime.time(1, 2, 3)],
            ["a.mp4", "How full?", None, 0.5, datetime.date(2020, 4, 5)],
            ["a.mp4", "How many left?", None, 0, datetime.timedelta(hours=25, minutes=30)],
        ],
        formats=[("E2", "h:mm"), ("D4", "0%")],
    )
    assert [row.sample.answer for row in rows] == ["B", "B", "50%", "0"]
    starts = [[start for start, _ in row.sample.evidence_s] for row in rows]
    assert starts == [[90], [3723], [], [1530]]
    assert "format the column as text" in rows[2].problems[0].detail


@pytest.mark.parametrize(
    ("options", "answer", "texts", "letter"),
    [
        ("B|A", "A", ("B", "A"), "B"),
        ("Red|White", "(b)", ("Red", "White"), "B"),
        ("A. Red|B. White", "B. White", ("Red", "White"), "B"),
        ("A. Lincoln|G. Washington", "A. Lincoln", ("A. Lincoln", "G. Washington"), "A"),
        ("['NA', 'None']", "None", ("NA", "None"), "B"),
        ({"B": "White", "A": "Red"}, "white.", ("Red", "White"), "B"),
        ("Red||White", "C", ("Red", "White"), "B"),
        ("Red||White", "B", ("Red", "White"), None),
        ("Red|White", "A. White", ("Red", "White"), None),
        ("Red|White", "C", ("Red", "White"), None),
        ("Red|White", 1, ("Red", "White"), None),
        ("Red|White", ["A", "B"], ("Red", "White"), None),
    ],
)
def test_answers_become_letters_or_a_named_problem(tmp_path, options, answer, texts, letter):
    row = read_one(tmp_path, options=options, answer=answer)
    assert (row.sample.options, row.sample.answer) == (texts, letter)
    assert [problem.reason for problem in row.problems] == ([] if letter else ["unmatched_answer"])


@pytest.mark.parametrize(
    ("cell", "spans", "cause"),
    [
        ("1:02:03-1:02:04.5; 7s \u2013 9s", ((3723, 3724.5), (7, 9)), None),
        ("[[1, 2], [3, 4]]", ((1, 2), (3, 4)), None),
        ("15, 18", ((15, 18),), None),
        ("75:00", ((4500, 4500),), None),
        ("1,200.5 to 1.201,5", ((1200.5, 1201.5),), None),
        ("1 200,5-1 250", ((1200.5, 1250),), None),
        ("1-2; 08:17-None", ((1, 2),), "'None' is not a time"),
        ("33:52-33:46", (), "ends before it starts"),
        ("1:75-2:00", (), "not a time"),
        ("-3-4", (), "START-END"),
        ("1,200-1,300", (), "ambiguous"),
        ("10,15", (), "ambiguous"),
    ],
)
def test_evidence_is_read_or_named_as_a_bad_time(tmp_path, cell, spans, cause):
    row = read_one(tmp_path, evidence_s=cell)
    assert row.sample.evidence_s == spans
    assert [(p.reason, cause in p.detail) for p in row.problems] == [("bad_time", True)] * bool(
        cause
    )


@given(st.integers(0, 23), st.integers(0, 59), st.integers(0, 59))
def test_a_clock_time_is_its_seconds(hours, minutes, seconds):
    assert (
        cells.seconds(f"{hours}:{minutes:02}:{seconds:02}") == hours * 3600 + minutes * 60 + seconds
    )


@given(
    st.recursive(
        st.none() | st.booleans() | st.floats() | st.integers() | st.text("0159:.,;-[]e "),
        lambda inner: st.lists(inner, max_size=3),
        max_leaves=6,
    )
)
def test_any_cell_gives_only_ordered_finite_spans(tmp_path_factory, cell):
    values = dict.fromkeys(["evidence_s", "key_frames", "key_times_s", "tags"], cell)
    sample = make_row(values, (), "", "", tmp_path_factory.getbasetemp()).sample
    assert all(0 <= start <= end < float("inf") for start, end in sample.evidence_s)


def test_columns_are_mapped_and_tags_collected(tmp_path):
    (tmp_path / "q.csv").write_text(
        "Clip,Q,A,question,Kind,tags,notes\nday 1\\a.mp4,Who?,me,old,who,level=hard; day: 1,x\n"
    )
    mapping = {"video": "clip", "question": "Q", "answer": "A", "tags.type": "Kind"}
    table = read_table(tmp_path / "q.csv", tmp_path / "clips", mapping)
    tags = {"level": "hard", "day": "1", "type": "who"}
    video = f"{tmp_path}/clips/day 1/a.mp4"
    assert table.rows[0].sample == Sample("q_1", video, "Who?", (), "me", tags=tags)
    assert table.unused_columns == ["question", "notes"]


def test_an_unquoted_comma_is_a_named_problem(tmp_path):
    (row,) = read(tmp_path, "video,question,answer\n\na.mp4,Red, or white?,red\n")
    assert row.origin.endswith("q.csv, line 3")
    assert [problem.reason for problem in row.problems] == ["extra_cells"]


@pytest.mark.parametrize(
    ("name", "text", "mapping", "message"),
    [
        ("q.csv", "clip;question\na;b", {}, "no column 'video'. Its columns: 'clip', 'question'"),
        ("q.csv", CLEAN, {"answer": "gold"}, "no column 'gold'"),
        ("q.csv", CLEAN, {"gold": "answer"}, "OURS=THEIRS"),
        ("q.csv", "video,question,Video\na,b,c", {}, "'video' and 'Video' both mean"),
        ("q.csv", 'video,question\na,"b\nc,d\n', {}, "line 2: cannot split"),
        ("q.csv", "video,question\n", {}, "holds no questions"),
        ("q.json", '[{"clip": "a", "question": "b"}]', {}, "no column 'video'"),
        ("q.json", "[1]", {}, "item 1"),
        ("q.xlsx", CLEAN, {}, "not a readable workbook"),
        ("q.parquet", CLEAN, {}, "not a readable parquet"),
        ("q.xls", CLEAN, {}, "not a kind of table"),
    ],
)
def test_an_unreadable_table_is_refused_with_the_cause(tmp_path, name, text, mapping, message):
    with pytest.raises(ReelseekError, match=message):
        read(tmp_path, text, name, mapping=mapping)


@pytest.mark.parametrize(("encoding", "separator"), [("cp1252", ","), ("utf-16", "\t")])
def test_excels_other_encodings_are_read(tmp_path, encoding, separator):
    text = "video,question\r\na.mp4,Où est le café ?\r\n".replace(",", separator)
    (tmp_path / "q.txt").write_bytes(text.encode(encoding))
    assert read_table(tmp_path / "q.txt").rows[0].sample.question == "Où est le café ?"


def test_the_real_table_reads_without_a_problem(real_data):
    rows = read_table(real_data / "videos" / "questions.csv").rows
    samples = {row.sample.id: row.sample for row in rows}
    assert len(samples) == 12
    assert not any(row.problems for row in rows)
    assert samples["road-3"].answer == "B"
    assert samples["road-4"].evidence_s == ((25.5, 27.5),)
