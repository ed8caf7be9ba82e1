import base64
import io
import math
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image
from playwright.sync_api import expect

from reelseek.components.data.funnel import Step
from reelseek.components.errors import VideoError
from reelseek.components.metrics.paired import PairedResults
from reelseek.components.metrics.scores import score_episodes
from reelseek.components.report import charts, thumbnails
from reelseek.components.report.page import write_report
from reelseek.components.types import (
    Completion,
    Dropped,
    Episode,
    Frame,
    Observation,
    Sample,
    ToolCall,
    Turn,
)
from tests.browser import chromium, words

MARKUP = '"><marquee onclick="x()">{{ 7 * 7 }}</marquee></style></script><!--<script>'
SAMPLE = Sample("q", "/private/v.mp4", "What colour?", answer="red", evidence_s=((50, 60),))


class Noise:
    """Stands in for a video that compresses badly, and is corrupt after 190 s."""

    def jpeg(self, frame):
        if frame.time_s > 190:
            raise VideoError("v.mp4 ends early")
        pixels = np.random.default_rng(frame.index).integers(256, size=(90, 120), dtype=np.uint8)
        Image.fromarray(pixels).save(jpeg := io.BytesIO(), "JPEG")
        return jpeg.getvalue()


def episode(answer="red", found_s=(55,), text="border", **changes):
    seen = Observation(tuple(Frame("v", int(at), at) for at in found_s), (40, 140))
    search = Turn(Completion(""), text, (ToolCall("seek", {"query": text}),), None, True, (seen,))
    last = Turn(Completion(""), f"It is {answer}.", answer=answer, well_formed=True)
    turns = (search, last) if found_s else (last,)
    reanswer = answer if found_s else None
    whole = Episode("q", "answered", 200, (Frame("v", 100, 100),), turns, reanswer)
    return replace(whole, **changes)


def numbered(*episodes):
    return [replace(one, id=f"q{at}") for at, one in enumerate(episodes)]


def questions(count):
    return [replace(SAMPLE, id=f"q{at}", video=f"{at}.mp4") for at in range(count)]


@pytest.fixture(scope="module")
def browser():
    with chromium() as running:
        yield running


@pytest.fixture
def show(browser, tmp_path):
    """Opens a report, and fails if it logs an error or asks for anything but itself."""
    page, path, faults = browser.new_page(), tmp_path / "report.html", []
    page.on("pageerror", faults.append)
    page.on("console", lambda message: faults.append(message.text))
    page.on("request", lambda sent: sent.url.startswith(path.as_uri()) or faults.append(sent.url))

    def open_report(episodes, samples=(SAMPLE,), **sections):
        metrics = {name: score_episodes(samples, runs) for name, runs in episodes.items()}
        arguments = {"metrics": metrics, "samples": samples, "episodes": episodes, **sections}
        write_report(path, frames=Noise(), **arguments)
        page.goto(path.as_uri())
        return page

    yield open_report
    page.close()
    assert not faults


def listed(page):
    return [facts.split()[0] for facts in words(page, ".question header .quiet")]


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


RIGHT, WRONG, FAILED = episode(), episode("blue"), Episode("q", "error", error="dead")
RIVALS = {
    "uniform": numbered(WRONG, WRONG, RIGHT, RIGHT, WRONG),
    "retrieve": numbered(RIGHT, WRONG, WRONG, WRONG, WRONG),
    "sft": numbered(RIGHT, RIGHT, RIGHT, RIGHT, RIGHT),
    "rl": numbered(RIGHT, RIGHT, WRONG, RIGHT, FAILED),
}


def test_each_model_has_a_paired_difference_from_each_one_before_it(show):
    page = show(RIVALS, questions(5))
    assert words(page, ".differences th[colspan]") == [f"against {m}" for m in list(RIVALS)[:3]]
    last = ".differences tbody tr:last-child"
    assert words(page, f"{last} .difference b") == ["+25.0", "+50.0", "-25.0"]
    assert words(page, f"{last} .record")[0] == "won 2, lost 1 of 4"
    assert not page.locator(f"{last} :is(.better, .worse)").count()  # Four questions prove nothing.
    assert "coverage 80.0% (4 of 5)" in page.inner_text(".conditions.alarm")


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


def test_a_breakdown_counts_what_was_scored_and_gives_intervals(show):
    samples = [replace(sample, tags={"kind": "next"}) for sample in questions(5)]
    page = show({"rl": RIVALS["rl"]}, samples)
    bounds = page.inner_text(".headline small")
    assert words(page, ".breakdown tbody tr") == [f"next 4 75.0% {bounds}"]
    page = show(RIVALS, samples)
    cells = words(page, ".breakdown td")
    assert (cells[0], cells[4]) == ("4 to 5", f"75.0% {bounds}, of 4")
    assert cells[5:] == words(page, ".differences tr:last-child .difference")[:2]


@pytest.mark.parametrize(
    ("truth", "found_s", "said"),
    [
        ({"evidence_s": (), "key_times_s": (16.7,)}, (16.5,), "evidence found"),
        ({"evidence_s": (), "key_times_s": (16.7,)}, (22,), "evidence missed"),
        ({"evidence_s": ((50, 60), (90, 95))}, (55, 96), "evidence missed (reached 1 of 2)"),
        ({"evidence_s": ((50, 60), (90, 95))}, (55, 92), "evidence found"),
    ],
)
def test_an_episode_and_the_table_agree_on_whether_the_evidence_was_found(
    show, truth, found_s, said
):
    samples, runs = [replace(SAMPLE, **truth)], [episode(found_s=found_s)]
    page, found = show({"rl": runs}, samples), said == "evidence found"
    assert words(page, ".outcome .quiet")[0].endswith(said)
    assert page.locator(".episode.missed").count() == (not found)
    assert score_episodes(samples, runs)["evidence_recall"] == found


def test_frames_retrieved_with_the_question_show_as_a_search(show):
    retrieved = (Frame("v", 55, 55), Frame("v", 120, 120))
    page = show({"retrieve": [episode(found_s=(), preview=(), retrieved=retrieved)]})
    assert words(page, ".outcome .quiet") == ["1 search · 2 frames · evidence found"]
    assert words(page, "dd")[0] == "with the question 55.0 s · evidence 120.0 s"
    assert page.locator("img").count() == page.locator(".frame").count() == 2


def test_sets_show_the_figures_that_they_have(show):
    lengths = zip(questions(2), ("3600", "600"), strict=True)
    samples = [replace(sample, tags={"seconds": value}) for sample, value in lengths]
    runs = {"uniform": numbered(RIGHT, RIGHT), "rl": numbered(RIGHT, WRONG)}
    metrics = {name: score_episodes(samples, run, frame_budget=32) for name, run in runs.items()}
    metrics["rl"] |= {
        "visual": {"official": {"f1": 0.6}, "corrected": None},
        "attempts": {"pass_at_k": {"4": 0.9}},
    }
    page = show({}, sets={"mlvu": PairedResults(metrics, samples, runs)})
    page.click(".set > details > summary")
    assert words(page, ".difference") == ["-50.0 -100.0 to +100.0"]
    assert {"Visual F1, official - 60.0%", "pass@4 - 90.0%"} < set(words(page, ".figures tr"))
    assert words(page, ".breakdown tbody th") == ["600", "3600"]
    assert "budget of 32 frames" in page.inner_text(".conditions")


def test_the_funnel_counts_by_source_and_reason(show):
    easy = tuple(Dropped(f"e{at}", "filter", "too_easy", "Guessed.") for at in range(7))
    dropped = {"a": {"too_easy": 5}, "b": {"too_easy": 2, "held_out": 3}}
    funnel = [
        Step("ingest", "Imported", {"a": 10, "b": 10}),
        Step("filter", "Hard", {"a": 5, "b": 5}, dropped, easy, 150.0, 12345),
    ]
    page = show({}, funnel=funnel)
    assert words(page, ".kept") == ["20 100.0%", "10 50.0%"]
    assert words(page, ".cost") == ["ingest", "filter · 2 min · 12,345 tokens"]
    assert [text[1:] for text in words(page, ".reason")] == [
        "7 too easy (a 5, b 2)",
        "3 held out (b 3)",
    ]
    bars = page.locator(".step").last.locator("rect").all()
    assert [bar.get_attribute("x") for bar in bars] == ["0.0%", "25.0%", "50.0%"]
    page.click("details.reason summary")
    assert words(page, ".reason li")[4:] == [
        "e4 Guessed.",
        "and 2 more in outputs/filter/dropped.jsonl",
    ]


def test_curves_skip_what_is_missing_and_stay_small(show):
    rl = [
        {"step": 1, "loss": 0.0, "reward/format": 1, "reward/accuracy": 0.5, "kl": math.nan},
        {"step": 2, "loss": -5e-12, "reward/format": 1},
    ]
    sft = [{"step": step, "loss": 8.0 if step == 777 else 1.0} for step in range(1, 50_001)]
    sft[-1]["loss"] = 0.002
    page = show({}, curves={"baseline": [], "sft": sft, "rl": rl})
    assert words(page, ".chart figcaption") == [
        "Loss sft loss 0.002 at step 50,000",
        "Reward terms rl reward/format 1 at step 2 reward/accuracy 0.5 at step 1",
        "Loss rl loss 0 at step 2",
    ]
    assert len(page.get_attribute("polyline", "points").split()) == charts.MOST_POINTS
    assert "1.5,0.0" in page.get_attribute(".band", "points").split()  # The spike.


def test_markup_from_users_and_models_stays_text(show):
    sample = replace(
        SAMPLE, question=MARKUP, options=(MARKUP, "b"), answer="A", tags={MARKUP: MARKUP}
    )
    drop = Dropped(MARKUP, MARKUP, MARKUP, MARKUP)
    page = show(
        {"rl": [Episode("q", "error", error=MARKUP)], MARKUP: [episode(MARKUP, text=MARKUP)]},
        [sample],
        funnel=[Step(MARKUP, MARKUP, {MARKUP: 1, "b": 1}, {MARKUP: {MARKUP: 2}}, (drop,))],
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


@settings(derandomize=True, max_examples=200, deadline=None)
@given(st.lists(st.floats(-1e12, 1e12), min_size=1, max_size=5), st.booleans())
def test_an_axis_holds_its_values_in_a_few_ticks(values, whole):
    axis = charts.axis(values, whole=whole)
    assert 2 <= len(axis.ticks) <= 7
    assert all(0 <= axis.place(value) <= 100 for value in values)


@settings(derandomize=True, max_examples=100, deadline=None)
@given(st.lists(st.tuples(st.integers(0, 12), st.booleans()), min_size=20, max_size=90))
def test_groups_by_frames_keep_every_episode(outcomes):
    if groups := charts.by_frames(outcomes):
        assert sum(size for _, _, size in groups) == len(outcomes)
        right = sum(accuracy * size for _, accuracy, size in groups)
        assert right == pytest.approx(sum(right for _, right in outcomes))


def test_labels_of_models_near_zero_stay_apart_and_above_the_axis():
    metrics = {name: {"accuracy": 0.0, "frames": 6} for name in ("sft", "rl", "rft")}
    assert [top for _, top in charts.frames_chart(metrics, {})["labels"].values()] == [84, 92, 100]


def test_episodes_with_equal_frames_are_never_split():
    outcomes = [(8, at < 10) for at in range(40)] + [(16, True)] * 10
    assert charts.by_frames(outcomes) == [(8, 0.25, 40), (16, 1, 10)]
    assert charts.by_frames(outcomes[:40]) == []
