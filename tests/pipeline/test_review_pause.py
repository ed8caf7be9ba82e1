"""A real Prefect pause and resume around DVC. The stage is a toy; its review gate is real."""

import json
import os
import pty
import sqlite3
from contextlib import closing

from filelock import FileLock

from reelseek.components.review.outcomes import DECISIONS, PENDING
from reelseek.tasks.prefect.review import on_review
from tests.commands import SCRIPTS, ran

GATE = """\
from reelseek.components.review import outcomes as review
from reelseek.components.data.rows import Row
from reelseek.components.errors import AwaitingReview
from reelseek.components.types import Sample


def run(context):
    row, ids = Row(Sample("a", "a.mp4", "Colour?", answer="red"), "", review=True), {"a.mp4": "1"}
    reviewed = review.apply_reviews([row], ids, context.root)
    review.write_pending(reviewed.outstanding, ids, context.root)
    if reviewed.outstanding:
        raise AwaitingReview(review.pending_message(1, 1))
    (context.out / "kept").write_text(str(len(reviewed.kept)))
"""
GRAPH = """\
stages:
  first:
    cmd: PATH="$PATH:.reelseek/bin" reelseek stage first
    deps: [reviews/decisions.jsonl]
    outs: [outputs/first]
  evaluate:
    cmd: >-
      mkdir outputs/evaluate && echo [] > outputs/evaluate/notes.json &&
      echo {} > outputs/evaluate/sets.json && cp metrics.json outputs
    deps: [outputs/first]
    outs: [outputs/evaluate]
"""


def read_until(screen, start):
    seen = ""
    for line in screen:
        seen += line
        if line.startswith(start):
            return seen
    raise AssertionError(f"No line began with {start!r}:\n{seen}")


def query(toy, sql):
    with closing(sqlite3.connect(toy.folder / ".reelseek" / "prefect" / "prefect.db")) as database:
        return database.execute(sql).fetchall()


def test_a_run_pauses_unlocked_and_goes_on_only_once_reviewed(toy):
    (toy.folder.parent / "code/reelseek/components/stages/first.py").write_text(GATE)
    (toy.folder / "dvc.yaml").write_text(GRAPH)
    (toy.folder / "metrics.json").write_text('{"sft": {"accuracy": 0.5, "total": 2}}')
    keyboard, terminal = pty.openpty()
    on_terminal = ("sh", "-c", 'exec "$0" run 2>&0', SCRIPTS / "reelseek")
    with os.fdopen(keyboard) as screen, toy.start(*on_terminal, stdin=terminal) as process:
        os.close(terminal)
        try:
            assert "data.verified_only" in read_until(screen, "Paused: 1 samples await review")
            with FileLock(toy.folder / ".reelseek" / "run.lock", timeout=0):
                os.write(keyboard, b"\n")
                read_until(screen, "Waiting for another run")
            assert "evaluate:" not in read_until(screen, "Paused")

            line = json.loads((toy.folder / PENDING).read_text())
            decision = line | {"reviewer": "test", "verdict": "answered", "answer": "red"}
            (toy.folder / DECISIONS).write_text(json.dumps(decision))
            os.write(keyboard, b"\n")
            output = read_until(screen, "evaluate: ran")
            assert process.wait(120) == 0
        finally:
            process.kill()
    assert ran(output) == ["first", "evaluate"]
    assert (toy.folder / "outputs" / "first" / "kept").read_text() == "1"
    states = [name for (name,) in query(toy, "SELECT name FROM flow_run_state ORDER BY timestamp")]
    assert states[::2] == ["Pending", "Paused", "Queued", "Paused", "Completed"]
    artifacts = dict(query(toy, "SELECT key, data FROM artifact"))
    assert str(toy.folder / "outputs" / "report.html") in artifacts["report"]
    assert "50.0%" in artifacts["results"]


def test_without_a_terminal_only_a_shared_server_is_waited_on(monkeypatch):
    monkeypatch.setattr(os, "isatty", lambda descriptor: descriptor == 0)
    monkeypatch.delenv("PREFECT_API_URL", raising=False)
    assert on_review() == "stop"
    monkeypatch.setenv("PREFECT_API_URL", "http://127.0.0.1:4200/api")
    assert on_review() == "pause"
