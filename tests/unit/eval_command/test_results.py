"""What `eval` writes, and what `score` and `compare` make of it."""

import json
from dataclasses import replace
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from reelseek.components.data.samples import write_samples
from reelseek.components.errors import ReelseekError
from reelseek.components.inference.transcript import excerpt
from reelseek.components.runtime.files import write_jsonl
from reelseek.components.video.subtitles import Cue
from tests import manual
from tests.unit.eval_command.conftest import SMALL


def test_eval_writes_a_record_that_scores_the_same_again(run, reelseek, samples, model):
    write_samples(Path("s.jsonl"), [replace(s, key_frames=(16,)) for s in samples])
    metrics = run("out")
    assert model.asked == ["red1", "red2", "green1", "green2", "blue1", "blue2"]
    assert (metrics["accuracy"], metrics["completeness"], metrics["coverage"]) == (1 / 3, 1 / 3, 1)
    assert (metrics["scorer"], metrics["judge"], metrics["frame_budget"]) == ("rules-v3", None, 8)
    assert metrics["evidence_iou"] == pytest.approx(1 / 1.75)
    assert metrics["visual"]["corrected"]["recall"] == pytest.approx(1)
    spent = metrics["latency"]
    assert 0 < spent["search_s"] < spent["search_s"] + spent["generation_s"] < spent["total_s"]
    assert metrics == json.loads(Path("out/metrics.json").read_text())
    assert "What colour is the square?" in Path("out/report.html").read_text()
    assert reelseek("score", "s.jsonl", "out/predictions.jsonl").items() <= metrics.items()
    assert "visual recall (official) 100.0%" in run("out", text=True)
    assert model.loads == 1


def test_replies_follow_their_questions_and_a_changed_one_is_an_error(
    run, reelseek, samples, model, caplog
):
    asked = [replace(sample, question="Which colour?") for sample in samples[:3]]
    write_samples(Path("s.jsonl"), asked)
    run("out")
    lines = Path("out/predictions.jsonl").read_text().splitlines()
    right = (
        json.loads(line) | {"response": s.answer} for line, s in zip(lines, asked, strict=True)
    )
    write_jsonl(Path("p.jsonl"), right)
    red, green, blue = asked
    swapped = [replace(green, id=red.id), replace(red, id=green.id), replace(blue, question="Hue?")]
    absent = [replace(s, video=str(Path("gone", Path(s.video).name).absolute())) for s in swapped]
    for now in (swapped, absent):
        write_samples(Path("s.jsonl"), now)
        scores = reelseek("score", "s.jsonl", "p.jsonl")
        assert [scores[key] for key in ("total", "accuracy", "errors")] == [2, 1, 1]
    assert "red1 to green1" in caplog.text and "blue1 (its reply is to another" in caplog.text


def test_score_takes_the_table_that_eval_took(reelseek, samples, model):
    rows = "".join(f"{s.id},{s.video},{s.question},{s.answer}\n" for s in samples[:2])
    Path("q.csv").write_text(f"id,video,question,answer\n{rows}")
    evaluated = reelseek("eval", "q.csv", "--model", "script", "--out", "out", *SMALL)
    scored = reelseek("score", "q.csv", "out/predictions.jsonl")
    assert (scored["total"], scored["accuracy"]) == (2, evaluated["accuracy"])


def test_a_benchmarks_scores_from_other_prompts_are_marked_as_not_comparable(run, samples, model):
    assert "authors_prompts" not in run("mine")
    chosen = replace(samples[0], options=("blue", "red"), answer="B", benchmark="mlvu")
    write_samples(Path("s.jsonl"), [chosen])
    assert "not comparable with published" in run("ours", text=True)
    assert "not comparable with published" in Path("ours/report.html").read_text()
    Path("theirs.yaml").write_text(manual.example("evaluate/checkpoints.md", "theirs.yaml"))
    theirs = ("--method", "theirs.yaml", "--set", "method.preview_frames=2")
    assert run("theirs", *theirs)["authors_prompts"] is True
    assert "not comparable with published" not in Path("theirs/report.html").read_text()


def test_subtitles_are_shifted_cut_to_the_video_and_counted(run, samples, model, caplog):
    lines = {"00:00:50": "before", "00:01:02": "during", "00:02:00": "after"}
    cues = [f"1\n{at},000 --> {at},900\n{text}\n" for at, text in lines.items()]
    Path("a.srt").write_text("\n".join(cues))
    Path("empty.srt").write_text("")
    with pytest.raises(ReelseekError, match="no sample names a readable"):
        run("out", "--subtitles")
    samples[0] = replace(samples[0], subtitles=str(Path("a.srt").resolve()), subtitle_offset_s=60)
    samples[1] = replace(samples[1], subtitles=str(Path("empty.srt").resolve()))
    write_samples(Path("s.jsonl"), samples)
    assert run("plain")["subtitles"] is None
    plain = dict(model.prompts)
    assert run("out", "--subtitles")["subtitles"] == 1
    assert "time:\n2.0s during\n\nWhat colour" in model.prompts["red1", "user"]
    changed = {key for key in plain if plain[key] != model.prompts[key]}
    assert changed == {("red1", "user"), ("red1", "tool")}
    assert run("vseek", "--method", "vseek")["subtitles"] is None
    assert run("vseek-with", "--method", "vseek", "--subtitles")["subtitles"] == 1
    assert "during" not in model.prompts["red1", "user"]
    assert "empty.srt" in caplog.text and "1 of 6 samples have subtitles" in caplog.text


def test_compare_pairs_the_questions_and_shows_what_differs(run, reelseek, samples, model, caplog):
    run("a")
    model.reply = "green"
    write_samples(Path("s.jsonl"), [*samples[:3], replace(samples[3], answer="pink"), samples[4]])
    run("b", "--set", "method.preview_frames=6")
    result = reelseek("compare", "a", "b")
    assert (result["won"], result["lost"]) == (["green1", "green2"], ["red1"])
    assert (result["total"], result["left_out"], result["accuracy"]) == (4, 2, [0.25, 0.5])
    assert result["difference_interval"][0] < 0 < result["difference"] == 0.25
    assert result["settings"] == {"method.preview_frames": [4, 6], "frame_budget": [8, 10]}
    assert "answer differ: red2" in caplog.text
    assert "frame_budget 8 10 differs" in reelseek("compare", "a", "b", text=True)
    write_samples(Path("s.jsonl"), [replace(samples[0], video=samples[2].video), samples[1]])
    run("c")
    assert reelseek("compare", "a", "c")["total"] == 1
    assert "the video changed: blue.mp4" in reelseek("compare", "a", "c", text=True)
    with pytest.raises(ReelseekError, match="Name a folder that"):
        reelseek("compare", "a", "nowhere")


@given(st.lists(st.text("ab", min_size=1, max_size=30), max_size=50), st.integers(1, 300))
def test_an_excerpt_fits_and_reaches_the_last_cue(texts, characters):
    cues = [Cue(n, n + 1, text) for n, text in enumerate(texts)]
    text = excerpt(cues, characters)
    assert len(text) <= characters and bool(text) == bool(cues)
    assert "\n" not in text or text.endswith(f"{len(cues) - 1}.0s {texts[-1]}")
