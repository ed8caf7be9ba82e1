"""Evaluations whose model or judge is behind a server."""

import json
import os
import re
import threading
from dataclasses import replace
from pathlib import Path

import pytest

from reelseek.components.data.samples import write_samples
from reelseek.components.errors import ReelseekError
from reelseek.components.evaluation import answering
from tests.scenes import answer
from tests.unit.eval_command.conftest import FIND


def test_failed_sampled_attempts_are_named(run, samples, server, caplog):
    server.script = lambda request: ("", "content_filter") if request["temperature"] else "red"
    metrics = run("out", "--method", "uniform", "--attempts", "2", model="openai:big")
    assert (metrics["errors"], metrics["attempts"]["errors"]) == (0, 6)
    assert "attempt failed at 6 of 6 questions" in caplog.text
    assert "red1: openai:big refused" in caplog.text


def test_a_judges_outage_is_an_error_and_its_verdicts_are_saved(
    run, reelseek, samples, model, server
):
    def judge(request):
        case = request["messages"][-1]["content"]
        return 500 if '"blue"' in case else "no" if '"green"' in case else "yes"

    model.reply, server.script = "crimson", judge
    how = ("--judge", "openai:judge", "--set", "api.retries=0")
    metrics = run("out", *how)
    assert [metrics[key] for key in ("total", "errors", "accuracy")] == [4, 2, 0.5]
    assert (metrics["completeness"], metrics["consistency"]) == (0.5, 1)
    assert metrics["judge"] == metrics["consistency_rule"] == "openai:judge"
    asked = len(server.requests)
    assert reelseek("score", "s.jsonl", "out/predictions.jsonl").items() <= metrics.items()
    assert len(server.requests) == asked
    write_samples(Path("new.jsonl"), [replace(samples[0], answer="pink"), *samples[1:]])
    assert reelseek("score", "new.jsonl", "out/predictions.jsonl")["errors"] == 3

    server.script = lambda request: "no"
    again = reelseek("score", "s.jsonl", "out/predictions.jsonl", "--judge", "openai:judge")
    assert (again["errors"], again["accuracy"]) == (0, 1 / 3)
    assert run("out", *how)["accuracy"] == 1 / 3
    assert len(model.asked) == 6


def test_no_served_episode_waits_for_another_and_the_judge_for_none(run, samples, server):
    """One first reply is held until a question about each video has been judged."""
    judged, held = set(), []

    def script(request):
        text = json.dumps(request["messages"])
        if request["model"] == "judge":
            judged.update(re.findall(r"reference\W+(\w+)", text) if "(2)" in text else ())
            if len(judged) == 3:
                others_done.set()
            return "yes" if text.count("red") > 1 else "no"
        if not held and "(1)" in text:
            held.append(True)
            held.append(others_done.wait(20))
        return FIND if len(request["messages"]) == 2 else answer("red")

    server.script, others_done = script, threading.Event()
    run("out", "--judge", "openai:judge", model="openai:big")
    assert held == [True, True]
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(answering, "threads_for", lambda *_: None)
        patch.setenv("OPENAI_BASE_URL", f"{os.environ['OPENAI_BASE_URL']}/uncached")
        run("lock-step", "--judge", "openai:judge", model="openai:big")
    episodes = Path("out/episodes.jsonl").read_text()
    assert episodes == Path("lock-step/episodes.jsonl").read_text()
    assert episodes.count('"verdicts"') == 6


def test_a_dead_model_server_stops_the_run_and_scores_nothing(run, samples, server):
    server.script = lambda request: 500
    with pytest.raises(ReelseekError, match=r"first 3 batches.*openai:big failed"):
        run("out", "--set", "api.retries=0", model="openai:big")
    assert not Path("out/metrics.json").exists()
