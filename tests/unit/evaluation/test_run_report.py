"""The report of a whole run, with every stage in this process. Evaluated replies are scripted."""

import json
import re

from reelseek.components.evaluation import answering
from reelseek.components.evaluation.comparison import compare
from reelseek.components.methods.presets import BASELINES
from reelseek.components.policies.scripted import ScriptedPolicy
from reelseek.tasks.dvc.execution import execute
from reelseek.tasks.overrides import prepare
from reelseek.tasks.scaffold import create_workspace
from reelseek.tasks.summary import summary
from tests.browser import chromium, words
from tests.clips import write_clip
from tests.scenes import answer

STAGES = (
    *("fingerprint", "ingest", "curate", "index", "filter_guessable", "filter_solvable", "specs"),
    *BASELINES.values(),
    *("sft", "rl", "rft", "evaluate"),
)
SETTINGS = [
    *("data.sources=[{path: q.csv}]", "filter.guess_frames=0", "filter.min_samples=1"),
    *("filter.rl_teacher=openai:teacher", "baseline.train=false", "sft.epochs=0.1"),
    *("sft.min_steps=1", "rl.steps=1", "rl.group_size=2", "method.max_turn_tokens=6"),
]
READABLE = ("train", "train", "validation", *["test"] * 5)
UNREADABLE = ("train", "test", "test")


def write_questions(root):
    """Four about each video. Only things 2 and 3 have the evidence that SFT's teacher needs."""
    rows = ["video,question,answer,evidence_s,split\n"]
    for number, side in enumerate((*READABLE, *UNREADABLE)):
        video = root / f"video{number}.mp4"
        if number < len(READABLE):
            write_clip(video, 2 + number, fps=2, background=(30 * number, 90, 200 - 25 * number))
        else:
            video.write_text(f"cut-off download {number}")
        for thing in (1, 2, 3, 4):
            evidence = "0-2" if thing in (2, 3) else ""
            question = f"What shade is thing {thing} of room {number}?"
            rows.append(f"{video.name},{question},red,{evidence},{side}\n")
    (root / "q.csv").write_text("".join(rows))


def knowing(things):
    return lambda request: answer("red" if re.search(f"thing ({things})", str(request)) else "blue")


def test_a_run_with_unreadable_held_out_videos_and_an_rl_model_that_loses(
    tmp_path, monkeypatch, server
):
    def load(reference, settings, frames, name):
        scripts = {"sft": knowing("1|2|3|4"), "rl": knowing("1|2 of room 3")}
        return lambda *_: ScriptedPolicy(name, scripts.get(name, lambda _: "blue"))

    create_workspace(root := tmp_path / "workspace", "tiny", "timesearch-r")
    write_questions(root)
    monkeypatch.chdir(root)
    monkeypatch.delenv("MLFLOW_TRACKING_URI", raising=False)
    monkeypatch.setattr(answering, "load_policies", load)
    server.script = knowing("1|2")
    prepare(root, SETTINGS).save()
    for stage in STAGES:
        execute(root, stage)

    outputs = root / "outputs"
    compared = compare(outputs / "evaluate/sft", outputs / "evaluate/rl")
    assert compared["difference"] == -0.7
    bounds = " to ".join(f"{100 * bound:+.1f}" for bound in compared["difference_interval"])
    with chromium() as browser:
        page = browser.new_page()
        page.goto((outputs / "report.html").as_uri())
        steps = words(page, ".step > :first-child b"), words(page, ".kept b")
        assert dict(zip(*steps, strict=True)) == {
            "Imported": "44",
            "Curated": "44",
            "Video readable": "32",
            "For training": "8",
            "Solved by either teacher": "6",
            "Of those, for SFT": "4",
            "Of those, for RL": "4",
        }
        assert [reason[1:] for reason in words(page, ".reason")] == [
            *("12 unreadable video", "20 held out", "4 for validation"),
            *("2 no evidence", "2 no evidence", "2 unsolved"),
        ]
        assert words(page, ".difference:has(.worse)") == [f"-70.0 {bounds}"]
        notes = words(page, ".notes li")
    assert len((outputs / "index/dropped.jsonl").read_text().splitlines()) == 12
    assert json.loads((outputs / "metrics.json").read_text())["rl"]["total"] == 20
    loss = f"rl loses to sft by 70.0 points (95% interval {bounds}; won 0, lost 14 of 20)."
    assert loss in notes
    assert loss in " ".join(summary(root, ["evaluate"]).split())
    for baseline in BASELINES:
        assert any(note.startswith(f"rl beats {baseline} by 30.0 points") for note in notes)
