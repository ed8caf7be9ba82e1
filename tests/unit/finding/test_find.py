import json
import shutil

import av
import numpy as np
import pytest

import reelseek
from reelseek.components.data.samples import read_rows, write_samples
from reelseek.components.errors import ReelseekError
from reelseek.components.inference import finding
from reelseek.components.inference.stretches import VideoStretch
from reelseek.components.types import Sample
from reelseek.components.video import grid
from tests.api_stub import completion
from tests.clips import Event, write_clip
from tests.unit.finding.conftest import is_red

BLUE = (0, 0, 255)
SPANS = [(3.75, 5.75), (15.75, 19.75)]


def stamp(stream):
    stream.container.metadata["creation_time"] = "2024-03-01T23:59:50Z"


@pytest.fixture
def yard(here):
    events = [Event(4, 6), Event(10, 12, BLUE), Event(16, 20, box=(0.1, 0.1, 0.3, 0.4))]
    write_clip("cams/yard.mp4", 24, events, fps=4, prepare=stamp)
    write_clip("cams/old/quiet.mp4", 8, [Event(2, 4, BLUE)], fps=4)
    return "cams/yard.mp4"


def spans(result):
    return [(each.start_s, each.end_s) for each in result.events]


def test_every_occurrence_has_its_times_a_clip_and_a_row_for_review(command, yard, here):
    (here / "cams/broken.mp4").write_text("not a video")
    saving = "--save", "clips", "--out", "proposed.jsonl"
    result = json.loads(command("find", "cams", "a red box", *saving, "--json"))
    events = result["events"]
    assert [(e["video"], e["start_s"], e["end_s"]) for e in events] == [(yard, *s) for s in SPANS]
    assert [e["time_of_day"] for e in events] == [
        "2024-03-01T23:59:53+00:00",
        "2024-03-02T00:00:05+00:00",
    ]
    assert result["found"] and result["scanned_s"] == result["duration_s"] == 32
    assert [each["video"] for each in result["skipped"]] == ["cams/broken.mp4"]
    with av.open(events[0]["path"]) as clip:
        reds = [f.to_ndarray(format="rgb24")[32, 48, 0] > 200 for f in clip.decode(video=0)]
    assert reds == [False] * 5 + [True] * 8 + [False] * 3
    rows = read_rows(here / "proposed.jsonl")
    assert [(row.sample.events_s, row.review) for row in rows] == [((), True), (tuple(SPANS), True)]
    assert not any(row.problems for row in rows)


def test_none_is_a_result_and_a_window_is_kept(command, yard):
    text = command("find", yard, "a red box", "--start", "7", "--end", "0:15")
    assert text.startswith("Found no occurrence. Scanned 0:08.0 of 0:24.0")
    assert spans(reelseek.find(yard, "a red box", 5, 18)) == [(5, 5.75), (15.75, 18)]
    with pytest.raises(ReelseekError, match="No video has frames"):
        reelseek.find("cams", "a red box", 100)


def test_cuts_in_a_long_recording_are_found_without_decoding_its_still_frames(here, monkeypatch):
    monkeypatch.setattr(grid, "_MAX_SHORT_FRAMES", 4)
    events = [Event(at, at + 1, box=(0.1, 0.1, 0.2, 0.2)) for at in (2, 24)]
    write_clip("long.mp4", 30, [*events, Event(20, 30, (255, 255, 255), (0, 0.3, 1, 1))], fps=2)
    stretch = VideoStretch(reelseek.open_video("long.mp4"), "a red box", (0, 30))
    monkeypatch.setattr(grid.Grid, "_decode", lambda *_: pytest.fail("A frame was decoded."))
    assert stretch.times_s[stretch.cuts].tolist() == [20]


def test_a_yes_counts_for_less_in_a_bare_or_unmatched_frame_unless_it_is_certain(yard, monkeypatch):
    video = reelseek.open_video(yard)
    stretch = VideoStretch(video, "a red box", (0, 24))
    stretch.vectors[:3] = np.eye(stretch.vectors.shape[1])[0] * np.array([[0.06], [0.06], [0.02]])
    stretch.scores[:3] = 0.06, 0.09, 0.01
    monkeypatch.setattr(video.library.embedder, "query", lambda _: stretch.vectors[0] / 0.06)
    assert [stretch.discounted(at, 0.8) for at in range(3)] == pytest.approx([1 / 6, 0.8, 2 / 7])
    assert stretch.discounted(0, 1.0) == 1


def test_an_occurrence_across_two_stretches_is_one(yard, monkeypatch):
    monkeypatch.setattr(finding, "STRETCH_S", 6)
    result = reelseek.find(yard, "a red box")
    assert spans(result) == SPANS and result.scanned_s == 24


def test_a_budget_says_what_it_left_and_a_rerun_resumes(command, yard, here, server, caplog):
    text = command("find", yard, "a red box", "--set", "find.max_checks=1", "--out", "p.jsonl")
    assert "not complete" in text and "not scanned in full" in caplog.text
    assert "Scanned 0:24.0" not in text and not (here / "p.jsonl").read_text()
    assert spans(result := reelseek.find(yard, "a red box")) == SPANS
    shutil.rmtree(here / "cache/replies")
    server.requests.clear()
    assert reelseek.find(yard, "a red box") == result and not server.requests


def test_a_frame_that_the_model_fails_on_is_reported_and_is_no_rejection(yard, server):
    refusal = completion(content=None, refusal="No.")
    server.script = lambda request: refusal if is_red(request).startswith("Yes") else "No"
    result = reelseek.find(yard, "a red box")
    assert not result.found and result.scanned_s < 24
    assert "refused" in result.unverified[0].reason
    with pytest.raises(ReelseekError, match="refused"):
        reelseek.ask(yard, "Is there a red box?")
    server.script = lambda request: "Perhaps."
    with pytest.raises(ReelseekError, match="neither yes nor no"):
        reelseek.find(yard, "a blue box")


def test_a_local_model_gives_probabilities_and_progress(yard):
    loaded, seen = finding.load_finder("tiny", ["find.frames=2", "find.threshold=0.0001"]), []
    result = finding.find_events(loaded, yard, "a red box", on_progress=seen.append)
    checked = dict(pair for step in seen for pair in step.checked)
    assert len(checked) == result.checked_frames and 0 < min(checked.values()) < 1
    assert spans(result) == [(0, 24)]
    assert result.events[0].confidence == pytest.approx(max(checked.values()), abs=1e-4)


def test_ask_says_when_or_never_and_names_the_video(command, yard):
    quiet = "cams/old/quiet.mp4"
    assert reelseek.ask(quiet, "Did anyone fall, and when?").answer == "No, it was not seen."
    assert reelseek.ask(quiet, "When does the red box appear?").answer == "Never: it was not seen."
    assert reelseek.ask(quiet, "Is there a red box?", ["Yes", "No"]).answer == "B"
    text = command("ask", "cams", "Did a red box appear, and when?", "--html", "answer.html")
    assert text.splitlines()[0].endswith(yard)
    assert text.endswith("Yes, at 3.75-5.75 s, 15.75-19.75 s.\n")


def test_eval_answers_event_questions_by_finding_unless_given_a_method(command, yard, here, server):
    samples = [
        Sample("all", str(here / yard), "a red box", events_s=((4, 6), (16, 20))),
        Sample("part", str(here / yard), "a red box", events_s=(), window_s=(7, 15)),
    ]
    write_samples(here / "events.jsonl", samples)
    metrics = json.loads(command("eval", "events.jsonl", "--out", "found", "--json"))
    scores = metrics["events"]
    assert metrics["frame_budget"] is None
    assert (scores["recall"], scores["precision"], scores["rejection"]) == (1, 1, 1)
    server.script = lambda request: "none"
    text = command("eval", "events.jsonl", "--out", "other", "--method", "uniform", "--json")
    assert json.loads(text)["events"]["recall"] == 0
