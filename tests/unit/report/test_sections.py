"""The report's tables, funnel and curves."""

import math
from dataclasses import replace

import pytest

from reelseek.components.data.funnel import FunnelStep
from reelseek.components.metrics.paired import PairedResults
from reelseek.components.metrics.scores import score_episodes
from reelseek.components.report import charts
from reelseek.components.types import (
    Dropped,
)
from tests.browser import words
from tests.unit.report.records import RIGHT, RIVALS, SAMPLE, WRONG, episode, numbered, questions


def test_each_model_has_a_paired_difference_from_each_one_before_it(show):
    page = show(RIVALS, questions(5))
    assert words(page, ".differences th[colspan]") == [f"against {m}" for m in list(RIVALS)[:3]]
    last = ".differences tbody tr:last-child"
    assert words(page, f"{last} .difference b") == ["+25.0", "+50.0", "-25.0"]
    assert words(page, f"{last} .record")[0] == "won 2, lost 1 of 4"
    assert not page.locator(f"{last} :is(.better, .worse)").count()  # Four questions prove nothing.
    assert "coverage 80.0% (4 of 5)" in page.inner_text(".conditions.alarm")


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
        FunnelStep("ingest", "Imported", {"a": 10, "b": 10}),
        FunnelStep("filter", "Hard", {"a": 5, "b": 5}, dropped, easy, 150.0, 12345),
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
