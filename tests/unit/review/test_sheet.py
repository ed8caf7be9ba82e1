"""The spreadsheet round trip, through the command."""

import csv
import json
import re
import shutil
from pathlib import Path

import openpyxl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from reelseek.components.errors import ReelseekError
from reelseek.components.review.outcomes import DECISIONS
from reelseek.components.review.questions import load_questions
from reelseek.components.review.queue import ReviewQueue
from reelseek.components.review.sheet import defused, restored
from reelseek.flows.cli import _parser
from tests.unit.review.workspace import ROWS, curated, edit, logged, make_workspace


@pytest.fixture
def review(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(make_workspace(tmp_path, ROWS + "sum,b.mp4,=1+1?,,-2\n"))

    def run(*arguments):
        capsys.readouterr()
        args = _parser().parse_args(["review", *arguments])
        assert args.handler(args) == 0
        return capsys.readouterr().out

    return run


def read(path):
    with path.open(encoding="utf-8-sig", newline="") as file:
        return {row["id"]: row for row in csv.DictReader(file)}


def save(path, rows):
    """With a title, an empty row, other headers and semicolons."""
    header = [f" {name.replace('_', ' ').title()}" for name in next(iter(rows.values()))]
    with path.open("w", encoding="utf-8-sig", newline="") as file:
        body = [list(row.values()) for row in rows.values()]
        csv.writer(file, delimiter=";").writerows([["Batch 1"], [], header, *body])


def test_a_csv_goes_out_blind_and_its_decisions_come_back_once(tmp_path, review):
    review("--export", "out.csv")
    assert not re.search("vermilion|slate", (tmp_path / "out.csv").read_text())
    rows = read(tmp_path / "out.csv")
    assert rows["sum"]["question"] == "'=1+1?"
    rows["box"]["answer"], rows["side"]["answer"], rows["sum"]["answer"] = "red", "b", "-2"
    rows["wall"]["verdict"] = "Unanswerable "
    save(tmp_path / "back.csv", rows)
    assert review("--import", "back.csv", "--reviewer", "test").startswith("4 recorded")
    assert review("--import", "back.csv", "--reviewer", "Test").startswith("0 recorded, 4")

    review("--export", "decided.csv", "--rows", "decided")
    decided = read(tmp_path / "decided.csv")
    assert (decided["box"]["label"], decided["wall"]["label"]) == ("vermilion", "")
    decided["box"]["verdict"], decided["side"]["corrected_answer"] = "equivalent", "Right"
    save(tmp_path / "decided.csv", decided)
    assert review("--import", "decided.csv").startswith("2 recorded, 2")
    assert review("--import", "decided.csv").startswith("0 recorded")
    assert review("--import", "back.csv", "--reviewer", "test").startswith("0 recorded")
    kept = {"box": "vermilion", "side": "Right", "sum": "-2", "wall": "review_unanswerable"}
    assert curated(tmp_path) == kept
    assert re.search(r"test +4 +1 +3 +66\.7%", review("--status"))

    # Answers typed beside their labels count as decisions, and never as blind.
    (tmp_path / DECISIONS).write_text("")
    review("--import", "decided.csv")
    figures = json.loads(review("--status", "--json"))
    assert (figures["kept"], figures["reviewers"][0]["blind_answers"]) == (3, 0)


def filled(path, **cells):
    rows = read(path)
    rows["box"] |= cells
    save(path.with_stem(f"{path.stem}-filled"), rows)
    return f"{path.stem}-filled.csv"


def test_an_older_sheet_changes_nothing_and_a_newer_one_does(tmp_path, review, caplog):
    for name in ("old", "new", "newest"):
        review("--export", f"{name}.csv")
    review("--import", filled(tmp_path / "new.csv", answer="vermilion"), "--reviewer", "test")
    for cells in ({"verdict": "ambiguous"}, {"answer": "green"}):
        said = review("--import", filled(tmp_path / "old.csv", **cells), "--reviewer", "test")
        assert said.startswith("0 recorded") and "1 out of date" in said
    assert "('box'): 'test' decided it after this sheet" in caplog.text
    assert curated(tmp_path)["box"] == "vermilion"
    review("--import", filled(tmp_path / "newest.csv", verdict="ambiguous"), "--reviewer", "test")
    assert curated(tmp_path)["box"] == "review_ambiguous"


def test_a_sheet_can_be_corrected_until_its_reviewer_decides_elsewhere(tmp_path, review):
    review("--export", "out.csv")
    review("--import", filled(tmp_path / "out.csv", answer="red"), "--reviewer", "test")
    review("--export", "decided.csv", "--rows", "decided")
    for typed in ("crimsno", "crimson"):
        review("--import", filled(tmp_path / "decided.csv", corrected_answer=typed))
        assert curated(tmp_path)["box"] == typed
    ReviewQueue(tmp_path).undo("test")
    before = logged(tmp_path)
    review("--import", filled(tmp_path / "decided.csv", verdict="equivalent"))
    assert logged(tmp_path) == before


def test_decisions_and_sheets_follow_their_questions_when_rows_move(tmp_path, review):
    header, rows = "video,question,answer\n", ["a.mp4,Colour?,red\n", "a.mp4,Shape?,round\n"]
    (tmp_path / "q.csv").write_text(header + "".join(rows))
    review("--export", "out.csv")
    sheet = read(tmp_path / "out.csv")
    colour, shape = sheet.values()
    colour["verdict"] = "ambiguous"
    save(tmp_path / "first.csv", sheet)
    review("--import", "first.csv", "--reviewer", "test")
    (tmp_path / "q.csv").write_text(header + "".join(reversed(rows)))
    shape["answer"] = "round"
    save(tmp_path / "second.csv", sheet)
    review("--import", "second.csv", "--reviewer", "test")
    ids = {item.sample.question: item.sample.id for item in load_questions(tmp_path).items.values()}
    assert curated(tmp_path) == {ids["Colour?"]: "review_ambiguous", ids["Shape?"]: "round"}


def test_the_first_releases_decisions_and_sheets_still_apply(tmp_path, review):
    """That release wrote the log and the sheet's key, with these rows in the opposite order."""
    for name, content in {"a.mp4": "1", "b.mp4": "2"}.items():
        (tmp_path / name).write_text(content)
    (tmp_path / "q.csv").write_text(
        "video,question,options,answer\nb.mp4,Shape?,,round\nb.mp4,Café?,,oui\n"
        "a.mp4,Side?,Left|Right,Right\na.mp4,Colour?,,red\n"
    )
    (tmp_path / DECISIONS).parent.mkdir()
    shutil.copy(Path(__file__).with_name("released_decisions.jsonl"), tmp_path / DECISIONS)
    sheet = "question,answer,key\nShape?,round,q6d7767c348da1393f52477f6791c9465\n"
    (tmp_path / "back.csv").write_text(sheet)
    review("--import", "back.csv", "--reviewer", "test")
    assert sorted(curated(tmp_path).values()) == ["Right", "crimson", "review_ambiguous", "round"]


def test_a_workbook_holds_only_text_and_rows_that_cannot_count_are_named(tmp_path, review, caplog):
    review("--export", "out.xlsx")
    book = openpyxl.load_workbook(tmp_path / "out.xlsx")
    header, *rows = book.active.rows
    assert {cell.data_type for row in rows for cell in row if cell.value} == {"s"}
    assert rows[3][2].value == "=1+1?"
    at = [cell.value for cell in header].index("answer")
    for row, typed in zip(rows, ("vermilion", "Top", "slate", -2), strict=True):
        row[at].value = typed
    rows[0][2].value = "Some other question?"
    book.save(tmp_path / "out.xlsx")
    edit(tmp_path, "slate", "grey")
    with pytest.raises(ReelseekError, match="3 rows were not recorded"):
        review("--import", "out.xlsx", "--reviewer", "test")
    assert "row 2 ('box'): its question is not the one" in caplog.text
    assert "row 3 ('side'): 'Top' is not an option" in caplog.text
    assert re.search(r"row 4 \('wall'\): .* changed since the export", caplog.text)
    assert [(line["id"], line["answer"]) for line in logged(tmp_path)] == [("sum", "-2")]

    assert review("--export", "rest.csv").startswith("Wrote 3 rows")
    assert review("--export", "all.csv", "--rows", "all").startswith("Wrote 4 rows")
    for arguments, message in (
        (("--export", "q.csv"), "was left as it is"),
        (("--import", "out.xlsx"), "--reviewer NAME"),
        (("--import", "q.csv", "--reviewer", "test"), "no column 'key'"),
    ):
        with pytest.raises(ReelseekError, match=message):
            review(*arguments)


def test_a_workspace_with_nothing_marked_says_what_to_set(tmp_path, review):
    (tmp_path / "params.yaml").write_text("seed: 0")
    with pytest.raises(ReelseekError, match="`review: true`"):
        review("--status")


@given(st.text("=+-@;'\" \t\r\na", max_size=12))
def test_no_text_starts_a_formula_and_all_text_comes_back(text):
    assert restored(defused(text)) == text
    for cell in re.split("[;\t\r\n]", defused(text)):
        assert not cell.lstrip(' "').startswith(tuple("=+-@"))
