import json
import subprocess
import sys

import pytest

from reelseek.components.errors import ReelseekError
from reelseek.components.metrics.rescoring import score
from reelseek.components.runtime.files import write_jsonl

SAMPLES = [
    {"id": "1", "options": ["A cap", "A helmet"], "answer": "B", "key_frames": [2937]},
    {"id": "2", "answer": "red", "key_frames": [30], "tags": {"duration": "long"}},
]
HIT = '{"id": "1", "response": "A helmet", "searched_s": [97.9], "fps": 30}'
SEARCHLESS = '{"id": "2", "response": "!!!!"}'


@pytest.fixture
def files(tmp_path):
    def write(*lines, samples=SAMPLES):
        paths = tmp_path / "samples.jsonl", tmp_path / "predictions.jsonl"
        write_jsonl(paths[0], ({"video": "absent.mp4", "question": "What?", **s} for s in samples))
        paths[1].write_text("\n".join(lines), encoding="utf-8")
        return paths

    return write


def run_command(*arguments):
    program = (
        "import argparse, sys; from reelseek.flows.commands.score import register;"
        "parser = argparse.ArgumentParser(); register(parser.add_subparsers());"
        "args = parser.parse_args(); args.handler(args); assert 'torch' not in sys.modules"
    )
    command = [sys.executable, "-c", program, "score", *arguments]
    return subprocess.run(command, capture_output=True, text=True, check=True).stdout


def test_the_command_prints_one_json_object_without_importing_torch(files):
    scores = json.loads(run_command(*files(HIT, SEARCHLESS), "--json"))
    assert [scores[key] for key in ("total", "accuracy", "unparsed", "errors")] == [2, 0.5, 1, 0]
    assert scores["temporal"] == {"precision": 0.5, "recall": 0.5, "f1": 0.5, "f1_searched_only": 1}
    assert scores["scorer"] == "rules-v3"


def test_the_command_prints_one_figure_to_a_line(files):
    lines = [" ".join(line.split()) for line in run_command(*files(HIT, SEARCHLESS)).splitlines()]
    assert {"accuracy 50.0%", "temporal f1 50.0%"} <= set(lines)
    assert "duration = long 0.0% 0-79% n = 1" in lines


def test_replies_that_report_no_search_have_no_temporal_scores(files):
    assert set(score(*files(SEARCHLESS))["temporal"].values()) == {None}


def test_key_frames_without_a_frame_rate_are_never_read_as_seconds(files, caplog):
    scores = score(*files('{"id": "1", "response": "B", "searched_s": [2937]}', SEARCHLESS))
    assert scores["temporal"]["f1"] is None
    assert '"fps"' in caplog.text


def test_unknown_ids_and_null_replies_are_named(files, caplog):
    scores = score(*files(HIT, '{"id": "2", "response": null}', '{"id": "x", "response": "B"}'))
    assert (scores["total"], scores["accuracy"], scores["errors"]) == (1, 1, 1)
    assert "'x'" in caplog.text
    assert "2 (no reply)" in caplog.text


def test_a_file_from_another_tool_scores_the_same(files):
    loose = '\ufeff{"ID": 1, "Response": "B", "searched_s": ["97.9"], "fps": "30", "model": "m"}\r'
    assert score(*files(loose, "", SEARCHLESS)) == score(*files(HIT, SEARCHLESS))


@pytest.mark.parametrize(
    ("lines", "message"),
    [
        ((), "is empty"),
        ((HIT, '{"id": "2", "resp'), "line 2: not valid JSON"),
        ((HIT, SEARCHLESS, HIT), "line 3: the id '1' is also on line 1"),
        (('{"id": "1", "reply": "B"}',), 'line 1: "response" is missing'),
        (('{"id": "1", "response": ["B"]}',), '"response" has .* must be the reply as text'),
        (('{"id": "1", "response": "B", "searched_s": [NaN]}',), "times in seconds"),
        (('{"id": "1", "response": "B", "fps": 0}',), "frame rate above 0"),
        (('{"id": "1", "response": "B", "grounded_s": [[9, 3]]}',), r"\[start, end\] in seconds"),
        (('{"id": "1", "response": "B", "verdict": true}',), '"verdict" needs "judge"'),
        (('{"id": "q1", "response": "B"}',), "No id in .* 'q1' and '1'"),
    ],
)
def test_a_bad_predictions_file_is_refused_with_its_cause(files, lines, message):
    with pytest.raises(ReelseekError, match=message):
        score(*files(*lines))


def test_unlabelled_samples_cannot_be_scored(files):
    with pytest.raises(ReelseekError, match='has an "answer"'):
        score(*files(HIT, samples=[{"id": "1"}]))


def test_a_saved_verdict_decides_and_a_failed_judge_is_an_error(files, caplog):
    judged = '{"id": "2", "response": "crimson", "verdict": true, "judge": "openai:j"}'
    failed = '{"id": "1", "response": "B", "judge_error": "It is down", "frame_budget": 16}'
    scores = score(*files(judged, failed))
    assert (scores["total"], scores["accuracy"], scores["errors"]) == (1, 1, 1)
    assert (scores["judge"], scores["frame_budget"]) == ("openai:j", 16)
    assert "1 (It is down)" in caplog.text


def submitted(paths):
    score(*paths, submission_path=(path := paths[0].with_name("submission.json")))
    return json.loads(path.read_text())


def test_an_unlabelled_longvideobench_submission_holds_letters_and_no_guess(files, caplog):
    samples = [{"id": n, "options": ["x", "A dog"], "benchmark": "longvideobench"} for n in "123"]
    paths = files('{"id": "1", "response": "A dog"}', SEARCHLESS, samples=samples)
    assert submitted(paths) == {"1": "B", "2": "", "3": ""}
    assert "2 of the submission's 3 answers are blank" in caplog.text
    with pytest.raises(ReelseekError, match="import videomme"):
        submitted(files(HIT))


def test_a_videomme_submission_nests_questions_under_their_video(files):
    video = {"duration": "long", "domain": "D", "sub_category": "S"}
    common = {"options": ["x", "y"], "answer": "A", "benchmark": "videomme"}
    samples = [{"id": f"007-{n}", "tags": video | {"task_type": "T"}, **common} for n in (1, 2)]
    (entry,) = submitted(files('{"id": "007-2", "response": "Best answer: B"}', samples=samples))
    assert entry.pop("questions")[1] == {
        "question_id": "007-2",
        "task_type": "T",
        "question": "What?",
        "options": ["A. x", "B. y"],
        "answer": "A",
        "response": "B",
    }
    assert entry == {"video_id": "007", **video}
