"""The report's episodes: their timelines, filters and thumbnails."""

import base64
import io
from dataclasses import replace

from PIL import Image
from playwright.sync_api import expect

from reelseek.components.data.funnel import FunnelStep
from reelseek.components.metrics.paired import PairedResults
from reelseek.components.report import thumbnails
from reelseek.components.report.page import write_report
from reelseek.components.types import (
    Dropped,
    Episode,
    Frame,
    Sample,
)
from tests.browser import words
from tests.unit.report.records import (
    MARKUP,
    RIVALS,
    SAMPLE,
    Noise,
    episode,
    listed,
    numbered,
    questions,
)


def test_true_and_found_spans_share_a_timeline_of_the_stretch_asked_about(show):
    sample = Sample("q", "v.mp4", "a fall", events_s=((110, 120), (170, 180)), window_s=(100, 200))
    page = show({"rl": [episode("112-120 s, 150-155 s", found_s=(115,))]}, samples=[sample])
    marks = {".evidence": ["10%", "70%"], ".span.hit": ["12%"], ".span.miss": ["50%"]}
    for selector, places in marks.items():
        assert [m.get_attribute("x") for m in page.locator(f".timeline {selector}").all()] == places
    assert words(page, ".events tbody td")[0] == "1 of 2"
    assert "found 1 of 2 · 1 false alarm" in words(page, ".outcome")[0]


def test_an_episode_shows_its_timeline_steps_and_reward_terms(show):
    weights = {"format": 1, "accuracy": 2, "completeness": 0.5, "ungated_completeness": 0}
    page = show({"rl": [episode(found_s=(55, 120), reanswer="blue")]}, rewards=weights)
    for selector, name, value in [
        (".evidence", "x", "25%"),
        (".evidence", "width", "5%"),
        (".window", "x", "20%"),
        (".window", "width", "50%"),
        (".preview", "d", "M50 2v10"),
        (".frame.hit", "cx", "27.5%"),
        (".frame:not(.hit)", "cx", "60%"),
    ]:
        assert page.get_attribute(selector, name) == value
    assert dict(zip(words(page, "dt"), words(page, "dd"), strict=True)) == {
        "Preview": "100.0 s",
        "Thought": "It is red.",
        "Search 1": 'seek(query="border") 55.0 s · evidence 120.0 s',
        "Answer": "red right",
        "Re-answer": "blue wrong from the searched frames alone",
        "Reward": "format 1 accuracy 1 \N{MULTIPLICATION SIGN} 2 "
        "completeness 0 \N{MULTIPLICATION SIGN} 0.5 total 3",
    }
    widths = page.locator("img").evaluate_all("all => all.map((image) => image.naturalWidth)")
    assert widths == [120] * 3


def test_a_caption_shows_under_its_frame_as_text(show):
    page = show({"rl": [episode(preview=(Frame("v", 1, 1, MARKUP), Frame("v", 2, 2)))]})
    assert words(page, "figure q") == [MARKUP]
    assert not page.locator("marquee, [onclick]").count()


def test_a_long_preview_is_all_on_the_timeline_and_shows_its_frame_of_the_evidence(show):
    preview = tuple(Frame("v", at, at * 0.4) for at in range(445))
    page = show({"rl": [episode(found_s=(), preview=preview)]})
    assert page.get_attribute(".preview", "d").count("M") == 445
    assert words(page, "dd")[0].startswith("8 of 445 frames 10.8 s 33.2 s 50.0 s · evidence 77.6 s")


def test_filters_select_by_outcome_model_and_text(show):
    searched, last = episode().turns
    runs = numbered(
        episode(text="Über die Brücke"),
        episode("blue", reanswer="red"),
        episode(found_s=()),
        episode(reanswer="blue"),
        episode(turns=(searched, replace(last, thought="No idea."))),
        Episode("q", "error", error="dead server"),
        episode("blue", judge_error="The judge timed out."),
        episode(found_s=(120,)),
    )
    page = show({"sft": numbered(episode("blue")), "rl": runs}, questions(8))
    page.select_option("[name=model]", label="rl")
    for flag, ids in {
        "wrong": ["q1"],
        "searchless": ["q2"],
        "incomplete": ["q3"],
        "inconsistent": ["q4"],
        "error": ["q5", "q6"],
        "missed": ["q7"],
    }.items():
        page.check(f"[value={flag}]")
        assert listed(page) == ids
        page.uncheck(f"[value={flag}]")
    page.fill("[name=search]", "ÜBER")
    assert listed(page) == ["q0"]
    page.check("[value=wrong]")
    assert words(page, "#questions") == ["No episode matches."]
    page.fill("[name=search]", "")
    page.select_option("[name=model]", label="All models")
    assert listed(page) == ["q0", "q1"]


def test_a_judges_verdicts_replace_the_rules(show):
    verdicts = {"answer": True, "reanswer": False, "consistent": False}
    judged = episode("crimson", reanswer="red", judge="openai:j", verdicts=verdicts)
    page = show({"rl": [judged]})
    assert words(page, "summary .badge") == ["right", "incomplete", "inconsistent"]
    assert "openai:j decided the answer" in words(page, "dd")[-1]
    for selector in (".conditions", "#frames", ".figures"):
        assert "Scorer rules-v3, judge openai:j" in page.inner_text(selector)


def test_every_episode_is_reachable_and_only_a_page_is_drawn(show):
    page = show({"rl": numbered(*[episode()] * 330)}, questions(330))
    assert page.inner_text("output") == "330 episodes on 330 questions"
    assert page.locator("dl").count() == 1
    page.click(".next")
    assert listed(page) == [f"q{at}" for at in range(20, 40)]
    page.fill(".pager input", "99")
    page.press(".pager input", "Enter")
    assert listed(page) == [f"q{at}" for at in range(320, 330)]
    page.locator(".episode > summary").last.click()
    expect(page.locator("dl")).to_have_count(1)
    page.check("[name=expand]")
    expect(page.locator("dl")).to_have_count(10)


def test_any_two_models_compare_side_by_side_and_a_reload_keeps_the_filters(show):
    def shown():
        return listed(page), words(page, ".episode .model")

    page = show(RIVALS, questions(5))
    page.select_option("[name=model]", "retrieve")
    page.check("[value=lost]")
    assert shown() == (["q2", "q3"], ["uniform", "retrieve"] * 2)
    page.select_option("[name=against]", "rl")
    page.fill("[name=search]", "colour")
    page.reload()
    assert shown() == (["q1", "q3"], ["retrieve", "rl"] * 2)
    expect(page.locator("[name=search]")).to_have_value("colour")
    page.locator(".record a").last.click()
    assert shown() == (["q2"], ["sft", "rl"])


def test_frames_retrieved_with_the_question_show_as_a_search(show):
    retrieved = (Frame("v", 55, 55), Frame("v", 120, 120))
    page = show({"retrieve": [episode(found_s=(), preview=(), retrieved=retrieved)]})
    assert words(page, ".outcome .quiet") == ["1 search · 2 frames · evidence found"]
    assert words(page, "dd")[0] == "with the question 55.0 s · evidence 120.0 s"
    assert page.locator("img").count() == page.locator(".frame").count() == 2


def test_markup_from_users_and_models_stays_text(show):
    sample = replace(
        SAMPLE, question=MARKUP, options=(MARKUP, "b"), answer="A", tags={MARKUP: MARKUP}
    )
    drop = Dropped(MARKUP, MARKUP, MARKUP, MARKUP)
    page = show(
        {"rl": [Episode("q", "error", error=MARKUP)], MARKUP: [episode(MARKUP, text=MARKUP)]},
        [sample],
        funnel=[FunnelStep(MARKUP, MARKUP, {MARKUP: 1, "b": 1}, {MARKUP: {MARKUP: 2}}, (drop,))],
        curves={MARKUP: [{"step": 1, f"reward/{MARKUP}": 1}]},
        notes=[MARKUP, "half a character: \ud83d"],
        sets={MARKUP: PairedResults({MARKUP: {"accuracy": 1, "judge": MARKUP}}, (), {})},
    )
    page.check("[name=expand]")
    for selector in (".question h3", ".thought", "dd.alarm, dd .alarm", ".notes li", ".set > h3"):
        assert page.inner_text(selector) == MARKUP
    assert not page.locator("marquee, [onclick]").count()


def test_one_unlabelled_question_gets_the_episode_alone(show):
    unlabelled = [Sample("q", "v.mp4", "Colour?")]
    page = show({"model": [episode("teal", duration_s=3725)]}, unlabelled, metrics={})
    assert "teal" in words(page, "dd")
    assert page.locator(".timeline text").all_text_contents()[-2:] == ["50:00", "1:00:00"]
    assert not page.locator(".badge, table, form").count()


def test_one_episode_reads_without_scripts(browser, tmp_path):
    sample = Sample("q", "v.mp4", MARKUP, options=("teal", "pink"))
    episodes, path = {"model": [episode("A", text=MARKUP)]}, tmp_path / "ask.html"
    write_report(path, metrics={}, samples=[sample], episodes=episodes, frames=Noise())
    with browser.new_page(java_script_enabled=False) as page:
        page.goto(path.as_uri())
        assert words(page, "h3") == [MARKUP]
        assert words(page, "dd")[-1] == "A. teal"
        assert words(page, "figure:has(img)") == ["100.0 s", "55.0 s"]
        assert not page.locator("marquee").count()


def test_an_unreadable_frame_is_named_and_costs_only_its_thumbnail(show, caplog):
    page = show({"rl": [episode(found_s=(195,))]})
    assert page.locator(".strip .lost").count() == page.locator("img").count() == 1
    assert "at 195.0 s: v.mp4 ends early" in caplog.text


def test_episodes_share_the_thumbnail_limit_and_evidence_comes_first(show, monkeypatch):
    monkeypatch.setattr(thumbnails, "MOST_THUMBNAILS", 2)
    runs = {"sft": [episode(found_s=(41, 42, 55))], "rl": [episode(found_s=(43, 56))]}
    page = show(runs)
    page.check("[name=expand]")
    assert words(page, ".strip figcaption") == ["55.0 s · evidence", "56.0 s · evidence"]
    assert "No thumbnail: 41.0 s 42.0 s" in words(page, ".times")
    assert words(page, "#thumbnail-limit")[0].startswith("2 of 6 frames have a thumbnail")


def test_thumbnails_shrink_to_fit_their_bytes(monkeypatch):
    monkeypatch.setattr(thumbnails, "MOST_BYTES", 20_000)
    frames = [Frame("v", at, at) for at in range(20)]
    pictures = thumbnails.make_thumbnails(Noise(), [frames]).pictures
    assert len(pictures) == 20
    assert 10_000 < sum(map(len, pictures)) <= 20_000
    assert Image.open(io.BytesIO(base64.b64decode(pictures[0]))).format == "WEBP"


def test_the_file_is_repeatable_locked_down_and_names_no_folder(tmp_path):
    episodes = {"sft": [episode()], "rl": [episode()]}
    for name in "ab":
        write_report(
            tmp_path / name, metrics={}, samples=[SAMPLE], episodes=episodes, frames=Noise()
        )
    source = (tmp_path / "a").read_text(encoding="utf-8")
    assert source == (tmp_path / "b").read_text(encoding="utf-8")
    assert source.count("UklGR") == 2  # "RIFF" in base64: each picture is stored once.
    assert "default-src 'none'" in source
    assert "unsafe-" not in source
    assert "/private" not in source
