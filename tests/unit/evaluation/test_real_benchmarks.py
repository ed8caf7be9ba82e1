"""The benchmarks' own annotations, scored with replies whose verdicts are known."""

import json
from dataclasses import replace

import pytest

from reelseek.components.config.settings import Annotations
from reelseek.components.data.samples import write_samples
from reelseek.components.data.sources import read_annotations
from reelseek.components.evaluation import answering
from reelseek.components.evaluation.standalone import Options, evaluate_file
from reelseek.components.metrics.predictions import Prediction, needs_judge
from reelseek.components.metrics.submission import submission
from reelseek.components.policies.scripted import ScriptedPolicy
from tests.scenes import answer, scene

SETS = {
    "videomme": ("videomme/videomme.json", {"duration", "domain", "sub_category", "task_type"}),
    "longvideobench": ("longvideobench/lvb_val.json", {"duration_group", "question_category"}),
    "mlvu": ("mlvu", {"task"}),
    "lvbench": ("lvbench/video_info.meta.jsonl", {"question_type", "type"}),
    "nextqa": ("nextqa/val.csv", {"type", "type_group"}),
    "nextgqa": ("nextgqa/val.csv", {"type", "type_group"}),
    "cgbench": ("cgbench/cgbench_mini.json", {"domain", "sub_category"}),
}


def read(real_data, name):
    return [
        row.sample
        for row in read_annotations(Annotations(format=name, path=SETS[name][0]), real_data)
    ]


@pytest.mark.parametrize("name", SETS)
def test_a_model_that_knows_the_answers_scores_in_full(name, real_data, tmp_path, monkeypatch):
    video = scene(tmp_path).video
    # On one video, like questions would be duplicates.
    rows = read(real_data, name)
    samples = [replace(s, video=video, question=f"{s.question} ({s.id})") for s in rows]
    truth = {sample.id: sample.answer_text or "" for sample in samples}
    policy = ScriptedPolicy("oracle", lambda request: answer(truth[request.question_id]))
    monkeypatch.setattr(answering, "load_policies", lambda *_: lambda *_: policy)
    monkeypatch.chdir(tmp_path)
    write_samples(tmp_path / "s.jsonl", samples)
    metrics = evaluate_file(tmp_path / "s.jsonl", tmp_path / "out", Options("oracle"))
    assert (metrics["accuracy"], metrics["errors"]) == (1, sum(map(needs_judge, samples)))
    assert metrics["set_aside"].keys() <= {"ambiguous_answer"}
    assert metrics["by"].keys() == SETS[name][1]
    assert not any("|" in value or value == "TP" for own in metrics["by"].values() for value in own)
    assert ("macro_accuracy" in metrics) == (name == "mlvu")
    assert ("grounding" in metrics) == (name in ("nextgqa", "cgbench"))
    assert (tmp_path / "out/submission.json").exists() == (name in ("videomme", "longvideobench"))


def test_the_videomme_submission_has_the_published_layout(real_data):
    published = json.loads((real_data / "videomme/videomme_json_file.json").read_bytes())
    for video in published:
        del video["url"]
    samples = read(real_data, "videomme")
    assert submission(samples, [Prediction(sample.id, "") for sample in samples]) == published
