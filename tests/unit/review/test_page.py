"""The page in headless Chromium, through its real controls."""

from contextlib import contextmanager

import pytest
from playwright.sync_api import expect

from reelseek.components.review.outcomes import DECISIONS
from tests.browser import chromium
from tests.clips import Event, write_clip
from tests.unit.review.workspace import ROWS, curated, logged, make_workspace, serving

MARKUP = "<img src=x onerror=document.title=1><b>Where</b> is the box?"
IS_RED = """(id) => {
  const pen = new OffscreenCanvas(9, 9).getContext("2d");
  pen.drawImage(document.getElementById(id), 0, 0, 9, 9);
  return pen.getImageData(4, 4, 1, 1).data[0] > 200;
}"""
# The text of each element that spills out of its card or the window, or lies under another.
OUT_OF_REACH = """() => [...document.querySelectorAll("button, h1, input[type=text], dd, #notice")]
  .filter((node) => node.offsetParent)
  .filter((node) => {
    node.scrollIntoView({ block: "center" });
    const box = node.getBoundingClientRect();
    const around = (node.closest(".card") ?? document.body).getBoundingClientRect();
    const top = document.elementFromPoint(box.x + box.width / 2, box.y + box.height / 2);
    const spills = node.tagName !== "INPUT" && node.scrollWidth > node.clientWidth + 1;
    return spills || box.right > Math.min(around.right, innerWidth) + 1 || !node.contains(top);
  })
  .map((node) => node.textContent)"""


class Reviewer:
    def __init__(self, page):
        self.page = page

    def press(self, *keys):
        for key in keys:
            expect(self.page.locator("body")).not_to_have_attribute("aria-busy", "true")
            self.page.keyboard.press(key)

    def shows(self, name, text):
        expect(self.page.locator(f"#{name}")).to_contain_text(text, timeout=90_000)

    def sees_box(self, name, there=True):
        for _ in range(600):
            if self.page.evaluate(IS_RED, name) == there:
                return
            self.page.wait_for_timeout(50)
        raise AssertionError(f"The box should be {'on' if there else 'off'} screen.")


@pytest.fixture(scope="module")
def browser():
    with chromium() as running:
        yield running


@pytest.fixture
def reviewing(browser, tmp_path):
    """Opens the printed link, with its password, and signs in."""

    @contextmanager
    def opened(rows=ROWS):
        with serving(make_workspace(tmp_path, rows)) as client, browser.new_page() as page:
            faults, reviewer = [], Reviewer(page)
            page.on("pageerror", lambda error: faults.append(error))
            page.goto(str(client.base_url))
            reviewer.press(*"test", "Enter")
            reviewer.shows("question", "?")
            yield reviewer, page
            assert not faults

    return opened


def test_a_whole_review_by_keyboard(reviewing, tmp_path):
    hevc = {"codec": "libx265", "options": {"x265-params": "log-level=none"}}
    write_clip(tmp_path / "hevc.mp4", 9, [Event(6, 7)], **hevc)
    (tmp_path / "a.srt").write_text("1\n00:00:02,000 --> 00:00:03,000\nA box &lt;b&gt;\n")
    rows = (
        "box,a.mp4,What colour is the box?,,vermilion,2-3,a.srt\n"
        f"side,a.mp4,{MARKUP},<i>Left</i>|Middle|Right,Right,2-3\n"
        "hevc,hevc.mp4,What appears?,Box|Ball,Box,6-7\n"
        "wall,b.mp4,What colour is the wall?,,slate\n"
    )
    with reviewing(rows) as (reviewer, page):
        press, shows, sees_box = reviewer.press, reviewer.shows, reviewer.sees_box
        shows("clock", "0:02.0 / 0:04.0")
        shows("caption", "A box <b>")
        sees_box("video")
        press("ArrowLeft")
        sees_box("video", there=False)
        press("Alt+j")
        sees_box("video")
        press(*"/red box", "Enter")
        shows("hits", "0:0")
        expect(page.locator("#query")).to_have_value("red box")
        times = page.locator("#hits button").all_inner_texts()
        visited = set()
        for _ in times:
            press("]")
            visited.add(page.evaluate("Math.round(video.currentTime * 10) / 10"))
        assert len(times) == 8
        assert sorted(visited) == [float(time[2:]) for time in times]

        assert "vermilion" not in page.content()
        press(*"blue", "Enter")
        shows("first-answer", "blue")
        shows("label", "vermilion")
        page.reload()
        shows("consequence", "They differ")
        press("Alt+z")
        shows("consequence", "cannot be replaced")
        expect(page.locator("#answer")).to_be_hidden()
        press("Alt+k")

        shows("question", MARKUP)
        shows("options", "<i>Left</i>")
        press("ArrowDown", "ArrowDown", "Enter")
        shows("first-answer", "Middle")
        press("Alt+x", "2", "Enter")

        shows("question", "What appears?")
        if page.evaluate("""video.canPlayType('video/mp4; codecs="hvc1.1.6.L93.B0"')"""):
            press("Alt+v")
        shows("video-note", "Decoded by the server")
        sees_box("still")
        press("Space")
        shows("clock", "0:07.")
        press("Space", "Home")
        sees_box("still", there=False)
        press("Alt+u")
        shows("progress", "3 of 4 decided")
        press("Alt+z")
        shows("progress", "2 of 4 decided")
        press("a", "Enter")

        shows("question", "wall")
        press(*"pink", "Enter")
        shows("label", "slate")
        press("Alt+g")
        shows("notice", "The question is removed")
        shows("done-title", "Every question is decided")
        press("Alt+r")
        shows("report", "25.0%")
        assert page.title() == "Review · reelseek"
    kept = {"box": "vermilion", "side": "Middle", "hevc": "Box"}
    assert curated(tmp_path) == kept | {"wall": "review_disagreed"}


def test_the_clock_is_that_of_search_when_timestamps_start_late(reviewing, tmp_path):
    times_ms = [5000 + 100 * number for number in range(200)]
    write_clip(tmp_path / "late.mp4", 20, [Event(12, 13), Event(19, 20)], times_ms=times_ms)
    with reviewing("late,late.mp4,What appears?,,box,12-13\n") as (reviewer, _):
        reviewer.shows("video-note", "Decoded by the server")
        reviewer.shows("clock", "0:12.0 / 0:20.0")
        for key, there in (("Alt+j", True), ("ArrowRight", False), ("End", True)):
            reviewer.press(key)
            reviewer.sees_box("still", there)


def test_typing_goes_to_the_answer_wherever_the_focus_is(reviewing, tmp_path):
    typed = ".5 cubes, mauve/pink? jazz oxen rev"
    with reviewing() as (_, page):
        for leave_the_box in (
            lambda: page.click("#play"),
            lambda: page.click("#evidence"),
            lambda: page.click("#seek"),
            lambda: page.click("#question"),
            lambda: page.focus("#unanswerable"),
            lambda: page.keyboard.press("Escape"),
        ):
            page.fill("#answer", "")
            leave_the_box()
            page.keyboard.type(typed)
            expect(page.locator("#answer")).to_have_value(typed)
        page.fill("#answer", "/red car")
        expect(page.locator("#query")).to_be_focused()
        expect(page.locator("#answer")).to_have_value("")
    assert not (tmp_path / DECISIONS).exists()


def test_a_disagreement_stays_on_screen_through_typing_and_double_presses(reviewing, tmp_path):
    with reviewing() as (reviewer, page):
        reviewer.press(*"black", "Enter", "Enter")
        reviewer.shows("label", "vermilion")
        page.focus("#keep")
        reviewer.press(*"black or a dux", "Enter")
        reviewer.shows("notice", "To type a correction, press Alt+X")
        reviewer.shows("label", "vermilion")
        assert [line["verdict"] for line in logged(tmp_path)] == ["answered"]

        page.click("#keep")
        reviewer.shows("question", "Where")
        page.dblclick("#ambiguous", delay=150)
        reviewer.shows("question", "wall")
    assert [line["verdict"] for line in logged(tmp_path)][1:] == ["equivalent", "ambiguous"]


def test_keys_choose_an_option_only_when_they_name_one(reviewing, tmp_path):
    colours = "red|white|black|tan|teal|pink|gold|grey|lime|navy|plum|rose|a deep blue"
    with reviewing(f"many,a.mp4,Which colour?,{colours},M\n") as (reviewer, page):
        for typed, chosen in (("blue", []), ("mud", []), ("black", ["C"]), ("a deep", ["M"])):
            page.keyboard.press("Backspace")
            page.keyboard.type(typed)
            assert page.locator("label:has(:checked) kbd").all_inner_texts() == chosen
        reviewer.press("Backspace", *"bed", "Enter")
        reviewer.shows("notice", "Choose an option first")
        reviewer.press("Backspace", "m", "Enter")
        reviewer.shows("done-title", "Every question is decided")
    assert curated(tmp_path) == {"many": "a deep blue"}


def test_everything_can_be_reached_on_a_small_screen_and_with_large_text(reviewing):
    with reviewing() as (reviewer, page):
        page.click("#work .undo")
        reviewer.shows("notice", "nothing to undo")
        for screen in ("question", "disagreement"):
            for width, height, text_px in ((320, 480, 16), (360, 640, 32), (1000, 500, 32)):
                page.set_viewport_size({"width": width, "height": height})
                page.evaluate(f"document.documentElement.style.fontSize = '{text_px}px'")
                assert page.evaluate(OUT_OF_REACH) == [], (screen, width)
            reviewer.press(*"black", "Enter")
            reviewer.shows("label", "vermilion")
