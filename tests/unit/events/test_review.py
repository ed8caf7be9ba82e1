import csv

import pytest
from playwright.sync_api import expect

from reelseek.components.review.questions import load_questions
from reelseek.components.review.queue import ReviewQueue
from reelseek.components.review.rules import Refused
from reelseek.components.review.sheet import export_sheet, import_sheet
from tests.browser import chromium
from tests.unit.review.workspace import curated, logged, make_workspace, serving


@pytest.fixture
def root(tmp_path):
    params = make_workspace(tmp_path) / "params.yaml"
    params.write_text(params.read_text().replace('"path"', '"format": "events", "path"'))
    (tmp_path / "q.csv").write_text("video,event,start,end\na.mp4,a box,1,2\nb.mp4,,,\n")
    return tmp_path


def test_a_reviewer_drags_types_adds_and_removes_spans(root):
    with serving(root) as client, chromium() as browser:
        page, faults = browser.new_page(), []
        page.on("pageerror", faults.append)
        page.goto(str(client.base_url))
        page.fill("#name", "test")
        page.keyboard.press("Enter")
        expect(page.locator("#clock")).to_contain_text("0:01.0 / 0:04.0", timeout=90_000)
        page.get_by_label("End of span 1", exact=True).fill("0:03")
        page.keyboard.press("Enter")
        bar = page.locator(".edges").bounding_box()
        page.mouse.move(bar["x"] + bar["width"] / 4, middle := bar["y"] + bar["height"] / 2)
        page.mouse.down()
        page.mouse.move(bar["x"] + bar["width"] / 2, middle)
        page.mouse.up()
        expect(page.locator("#clock")).to_contain_text("0:02.0 /")
        page.keyboard.press("Alt+a")
        page.get_by_label("Remove span 2").click()
        page.keyboard.press("Home")
        page.keyboard.press("Alt+a")
        page.keyboard.press("Alt+]")
        page.click("#submit")
        expect(page.locator("#submit")).to_contain_text("never happens")
        expect(page.locator("body")).not_to_have_attribute("aria-busy", "true")
        page.keyboard.press("Enter")
        expect(page.locator("#done")).to_be_visible()
    assert not faults and curated(root) == {"q_1": "0-0 s, 2-3 s", "q_2": "none"}
    verdicts = [(line["verdict"], line["label_seen"]) for line in logged(root)]
    assert verdicts == [("corrected", True), ("equivalent", True)]


def test_reviewers_agree_if_they_mark_the_same_occurrences(root):
    queue = ReviewQueue(root)
    key = queue.open("test 1", False, None, None)["question"]["key"]
    with pytest.raises(Refused, match="not a list of spans"):
        queue.decide("test 1", key, "answered", "3-2")
    labels = {"test 1": "1-2", "test 2": "1-2.5", "test 3": "none"}
    outcomes = []
    for reviewer, spans in labels.items():
        queue.decide(reviewer, key, "answered", spans)
        outcomes.append(curated(root)["q_1"])
    assert outcomes == ["1-2 s", "1-2.5 s", "reviewers_differ"]


def test_spans_are_corrected_in_a_sheet_that_can_be_imported_twice(root):
    sheet, questions = root / "sheet.csv", load_questions(root)
    export_sheet(sheet, questions, root, "pending")
    rows = list(csv.DictReader(sheet.read_text("utf-8-sig").splitlines()))
    assert [row["evidence_s"] for row in rows] == ["1 to 2", ""]
    with sheet.open("w", newline="") as file:
        writer = csv.DictWriter(file, rows[0])
        writer.writeheader()
        writer.writerows([rows[0] | {"answer": "0:02 to 0:03"}, rows[1] | {"answer": "None"}])
    imports = [import_sheet(sheet, questions, root, "test") for _ in range(2)]
    assert [(each.added, each.known) for each in imports] == [(2, 0), (0, 2)]
    assert curated(root) == {"q_1": "2-3 s", "q_2": "none"}
