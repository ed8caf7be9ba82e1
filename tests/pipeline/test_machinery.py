"""DVC, Prefect and the processes between them, around stages that take no time."""

import json
import os
import shutil
import signal
import sqlite3
from contextlib import closing

import psutil
import pytest

from reelseek.components.config.workspace import load_settings
from reelseek.components.errors import ReelseekError
from reelseek.tasks.dvc import stages
from reelseek.tasks.locks import workspace_lock
from tests.commands import ran, read_until, wait_until_gone


def executions(toy):
    return (toy.folder / "executions").read_text().split()


def prefect_states(toy, table):
    with closing(sqlite3.connect(toy.folder / ".reelseek" / "prefect" / "prefect.db")) as database:
        return database.execute(f"SELECT name, state_type FROM {table} ORDER BY created").fetchall()


def check_a_second_run_waits_for_the_first_and_restores_what_it_can(toy):
    before, value = executions(toy), toy.folder / "outputs" / "second" / "value"
    (hold := toy.folder / "hold-second").touch()
    with toy.start("reelseek", "run", "--set", "rl.steps=7") as running:
        try:
            lines = read_until(running, "holding")
            with toy.start("reelseek", "run", "--set", "rl.steps=2") as waiting:
                try:
                    read_until(waiting, "Waiting for another run")
                    assert load_settings(toy.folder).rl.steps == 7
                finally:
                    hold.unlink()
                first, second = "".join(lines) + running.stdout.read(), waiting.stdout.read()
        finally:
            hold.unlink(missing_ok=True)
    assert (running.returncode, waiting.returncode) == (0, 0), first + second
    assert "Traceback" not in first + second
    assert "params.yaml: rl.steps: 2 -> 7" in first and ran(first) == ["second"]
    assert "7" in {file.read_text() for file in toy.folder.glob(".dvc/cache/files/md5/*/*")}
    assert "second: restored" in second and value.read_text() == "2"
    assert executions(toy) == [*before, "second"]


def check_a_change_of_code_reruns_its_stage_and_a_comment_does_not(toy):
    before = executions(toy)
    stages = toy.folder.parent / "code" / "reelseek" / "components" / "stages"
    for name, line in (("first", "# A remark.\n"), ("second", "LIMIT = 3\n")):
        with (stages / f"{name}.py").open("a") as file:
            file.write(line)
    toy.run("dvc", "repro")
    assert executions(toy) == [*before, "second"]


def test_runs_fail_plainly_resume_queue_and_redo_only_what_changed(toy):
    (toy.folder / "fail-second").touch()
    output = toy.run("reelseek", "run", status=1)
    assert output.splitlines()[-3:] == [
        "second begins",
        "error: clip.mp4 is damaged. Download it again.",
        "error: second failed. Finished work is kept, and `reelseek run` continues from it.",
    ]
    assert sorted(prefect_states(toy, "task_run")) == [
        ("fingerprint", "COMPLETED"),
        ("first", "COMPLETED"),
        ("second", "FAILED"),
    ]

    (toy.folder / "fail-second").unlink()
    assert "second resumes" in toy.run("dvc", "repro")
    assert not list((toy.folder / ".progress").iterdir())
    usage = json.loads((toy.folder / ".reelseek" / "usage" / "second.json").read_text())
    assert usage["peak_memory_bytes"] > 10_000_000

    assert "second: up to date" in toy.run("reelseek", "run")
    assert executions(toy) == ["first", "second", "second"]

    check_a_second_run_waits_for_the_first_and_restores_what_it_can(toy)
    check_a_change_of_code_reruns_its_stage_and_a_comment_does_not(toy)


@pytest.mark.parametrize(
    ("file", "old", "new", "named"),
    [
        ("params.yaml", "seed: 0", "seed: 1", "seed"),
        ("reviews/decisions.jsonl", "", "{}\n", "reviews/decisions.jsonl"),
    ],
)
def test_an_edit_during_a_stage_is_never_recorded_as_current(toy, file, old, new, named):
    (toy.folder / "hold-first").touch()
    with toy.start("dvc", "repro") as process:
        read_until(process, "holding")
        path = toy.folder / file
        path.write_text(path.read_text().replace(old, new))
        (toy.folder / "hold-first").unlink()
        assert f"{named} changed while first was running" in process.stdout.read()
    assert process.returncode != 0
    assert not (toy.folder / "outputs" / "first" / "value").exists()


def test_an_edit_during_a_users_own_stage_is_not_recorded_or_restored_either(toy):
    stage = (
        "  mine:\n    cmd: cp notes made && echo new > notes\n    deps: [notes]\n    outs: [made]\n"
    )
    (toy.folder / "dvc.yaml").write_text((toy.folder / "dvc.yaml").read_text() + stage)
    (toy.folder / "notes").write_text("old\n")
    reproduce = ("python", "-m", "reelseek.tasks.dvc.repository", "mine")
    assert "notes changed while mine was running" in toy.run(*reproduce, status=1)
    assert "mine" not in (toy.folder / "dvc.lock").read_text()
    toy.run(*reproduce)
    assert (toy.folder / "made").read_text() == "new\n"
    graph = toy.folder / "dvc.yaml"
    graph.write_text(graph.read_text().replace("[notes]", "[notes, reviews]"))
    toy.run(*reproduce)
    assert "path: reviews\n" in (toy.folder / "dvc.lock").read_text()


def test_a_model_replaced_between_two_stages_is_not_passed_off_as_the_old_one(toy):
    graph = toy.folder / "dvc.yaml"
    graph.write_text(graph.read_text().replace("[seed]", "[model]"))
    (toy.folder / "tiny-2").write_text("old weights")
    toy.run("reelseek", "stage", "fingerprint")
    (toy.folder / "tiny-2").write_text("new weights")
    output = toy.run("reelseek", "stage", "first", status=1)
    assert "model.name changed after the fingerprint stage ran" in output


@pytest.mark.parametrize("stop", [signal.SIGTERM, signal.SIGKILL])
def test_a_stopped_run_leaves_no_process_and_keeps_its_progress(toy, stop):
    (toy.folder / "hold-first").touch()
    with toy.start("reelseek", "run") as process:
        pids = set(map(int, read_until(process, "holding")[-1].split()[1:]))
        family = psutil.Process(process.pid).children(recursive=True)
        assert pids < {member.pid for member in family}
        assert any("reelseek.tasks.prefect.prefect_app" in member.cmdline() for member in family)
        process.send_signal(stop)
        assert "Traceback" not in process.communicate(timeout=120)[0]
    wait_until_gone(family)
    if stop == signal.SIGTERM:
        assert process.returncode == 130
        assert [state for _, state in prefect_states(toy, "flow_run")] == ["CRASHED"]
    (toy.folder / "hold-first").unlink()
    assert "first resumes" in toy.run("dvc", "repro", "--single-item", "first")


def test_a_users_files_among_the_outputs_outlive_every_way_of_running(toy, monkeypatch):
    monkeypatch.chdir(toy.folder)
    (first := toy.folder / "outputs" / "first").mkdir(parents=True)
    (mine := first / "mine.mp4").write_text("footage")
    assert "outputs/first/mine.mp4" in toy.run("dvc", "repro", status=255)
    assert "outputs/first/mine.mp4" in toy.run("reelseek", "stage", "fingerprint", status=1)
    mine.rename(toy.folder / "mine.mp4")
    toy.run("dvc", "repro", "first")

    shutil.rmtree(toy.folder / ".reelseek" / "written")  # As in a clone, which has only dvc.lock.
    (toy.folder / "mine.mp4").rename(mine)
    (notes := toy.folder / "outputs" / "fingerprint" / "notes").write_text("notes")
    output = toy.run("dvc", "repro", status=255)
    assert "delete outputs/fingerprint/notes, outputs/first/mine.mp4, which" in output
    assert (mine.read_text(), notes.read_text()) == ("footage", "notes")
    mine.unlink()
    (toy.folder / "fail-first").touch()
    assert "damaged" in toy.run("reelseek", "stage", "first", status=1)
    assert (first / "value").read_text() == "0"
    (first / "value").write_text("edited")
    with pytest.raises(ReelseekError, match="outputs/first/value"):
        stages.reproduce(toy.folder, "first")

    (toy.folder / ".reelseek" / "written" / "first.json").unlink()  # As a kill leaves it.
    (toy.folder / "fail-first").unlink()
    assert "first resumes" in toy.run("reelseek", "stage", "first")
    (kept,) = toy.folder.glob(".reelseek/interrupted/*/outputs/first/value")
    assert kept.read_text() == "edited"


def test_a_killed_runs_locks_are_cleared_though_its_process_number_lives_on(toy):
    holder = {"pid": os.getpid(), "cmd": "/env/reelseek/tasks/dvc/repository.py first"}
    locks = toy.folder / ".dvc" / "tmp" / "rwlock"
    locks.write_text(json.dumps({"write": {str(toy.folder / "outputs" / "first"): holder}}))
    with workspace_lock(toy.folder):
        toy.run("dvc", "repro", "first")
    assert executions(toy) == ["first"]


def test_an_experiment_in_a_temporary_folder_is_tracked_in_the_workspace(toy, empty_store):
    (toy.folder / "mlruns").mkdir()
    (database := toy.folder / "mlruns" / "mlflow.db").write_bytes(empty_store)
    (toy.folder / "track-first").touch()
    for name, value in {"user.name": "test", "user.email": "test@example.invalid"}.items():
        toy.run("git", "config", name, value)
    toy.run("git", "add", ".")
    toy.run("git", "commit", "--message", "Start")
    toy.variables["PATH"] = f"{toy.scripts}{os.pathsep}{os.environ['PATH']}"
    toy.run("dvc", "exp", "run", "--temp", "first")
    with closing(sqlite3.connect(database)) as store:
        ((name, artifacts),) = store.execute("SELECT name, artifact_uri FROM runs")
    assert name == "first" and artifacts.startswith((toy.folder / "mlruns").as_uri())


def test_mistaken_commands_are_refused_by_name_and_change_nothing(toy):
    before = (toy.folder / "params.yaml").read_bytes()
    output = toy.run("reelseek", "run", "secnd", "--set", "seed=1", status=1)
    assert "Did you mean second?" in output
    output = toy.run("reelseek", "run", "--set", "seed=1", "--set", "rl.stepz=3", status=1)
    assert "rl.stepz is not a setting. Did you mean rl.steps?" in output
    assert "`reelseek run second`" in toy.run("reelseek", "stage", "second", status=1)
    assert (toy.folder / "params.yaml").read_bytes() == before
    assert not (toy.folder / ".reelseek" / "prefect").exists()
