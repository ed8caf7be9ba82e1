import os
import shutil
import socket

import pytest

from reelseek.components.config.settings import Settings
from reelseek.components.errors import ReelseekError
from reelseek.components.pipeline.context import StageContext, track
from reelseek.components.pipeline.stage_runs import page_of, remember_run
from reelseek.components.runtime.files import write_text
from reelseek.components.tracking import runs
from reelseek.components.tracking.store import (
    artifacts_folder,
    checked_uri,
    client,
    store_uri,
    use_store,
    writing,
)
from reelseek.tasks.upgrade.records import recover_databases


@pytest.fixture(autouse=True)
def private_environment(monkeypatch):
    variables = {k: v for k, v in os.environ.items() if not k.startswith("MLFLOW_")}
    monkeypatch.setattr(os, "environ", variables)


def test_an_interrupted_stage_continues_its_run_and_a_finished_one_does_not(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    root = tmp_path / "why? 100% café #1 %41&x=y"
    context = StageContext("rl", Settings(seed=7), root, root / ".progress" / "rl" / "key")
    root.mkdir()
    (root / "note.txt").write_text("kept")
    with pytest.raises(KeyboardInterrupt), track(context) as first:
        first.log_metrics({"reward/format": 0.25}, step=1)
        raise KeyboardInterrupt
    store = client(root)
    assert store.get_run(first.id).info.status == "KILLED"

    with track(context) as resumed:
        resumed.log_metrics({"reward/format": 0.5}, step=2)
        resumed.log_artifact(root / "note.txt")
    run = store.get_run(first.id)
    assert (resumed.id, run.info.run_name, run.info.status) == (first.id, "rl", "FINISHED")
    assert (run.data.params["seed"], run.data.params["method.name"]) == ("7", "timesearch-r")
    history = store.get_metric_history(first.id, "reward/format")
    assert [(point.step, point.value) for point in history] == [(1, 0.25), (2, 0.5)]
    assert [path.read_text() for path in (root / "mlruns").rglob("note.txt")] == ["kept"]

    shutil.rmtree(context.progress)
    with track(context) as later:
        assert store.get_run(later.id).info.run_name == "rl-2"
    assert list(tmp_path.iterdir()) == [root]


def test_quick_steps_are_written_together_and_none_is_lost_to_an_interruption(
    tmp_path, empty_store, monkeypatch
):
    monkeypatch.setattr(runs, "_WRITE_EVERY_S", 600)
    monkeypatch.setattr(runs.time, "monotonic", lambda: 1000)
    context = StageContext("rl", Settings(), tmp_path, tmp_path / ".progress" / "rl" / "key")
    with pytest.raises(KeyboardInterrupt), track(context) as run, run.curves() as log:
        for step in range(1, 1201):
            log({"loss": 1 / step}, step)
        assert len(run.store.get_metric_history(run.id, "loss")) == 1
        raise KeyboardInterrupt
    assert [m.step for m in run.store.get_metric_history(run.id, "loss")] == list(range(1, 1201))


def test_outputs_lead_to_the_run_that_made_them_even_after_a_later_run(tmp_path, empty_store):
    (tmp_path / "mlruns").mkdir()
    (tmp_path / "mlruns" / "mlflow.db").write_bytes(empty_store)
    os.environ[runs.FLOW_RUN], made = "http://127.0.0.1:4200/runs/flow-run/abc", {}
    for weights in ("first", "second"):
        context = StageContext("rl", Settings(), tmp_path, tmp_path / ".progress" / weights)
        with track(context) as made[weights]:
            write_text(context.out / "weights", weights)
        remember_run(context)
    write_text(context.out / "weights", "first")
    assert page_of(tmp_path, "rl").endswith(made["first"].id)
    tags = client(tmp_path).get_run(made["first"].id).data.tags
    assert (tags["stage"], tags["prefect.flow_run_id"]) == ("rl", "abc")
    write_text(context.out / "weights", "pulled")
    assert page_of(tmp_path, "rl") is None


def test_a_database_cut_off_at_a_question_mark_is_recovered_by_its_own_workspace(
    tmp_path, empty_store
):
    import mlflow

    ours, neighbour = tmp_path / "why? a", tmp_path / "why? b"
    (stray := tmp_path / "why").write_bytes(empty_store)
    as_released = mlflow.MlflowClient(f"sqlite:///{ours}/mlruns/mlflow.db")
    as_released.create_experiment("reelseek", (ours / "mlruns" / "artifacts").as_uri())
    assert len(list(recover_databases(ours))) == 1
    assert client(ours).get_experiment_by_name("reelseek") and stray.exists()
    assert not list(recover_databases(neighbour))
    assert not (neighbour / "mlruns" / "mlflow.db").exists()


def test_the_store_is_never_where_dvc_deletes_it(tmp_path):
    copy = tmp_path / ".dvc" / "tmp" / "exps" / "standalone" / "tmp1" / "workspace"
    assert checked_uri(copy) == f"sqlite:///{tmp_path}/mlruns/mlflow.db"
    assert artifacts_folder(copy) == tmp_path / "mlruns" / "artifacts"
    os.environ["MLFLOW_TRACKING_URI"] = "sqlite:///mine.db"
    assert checked_uri(copy) == f"sqlite:///{tmp_path}/mine.db"
    os.environ["MLFLOW_TRACKING_URI"] = f"sqlite:///{tmp_path}/outputs/rl/mine.db"
    with pytest.raises(ReelseekError, match="whose files get deleted"):
        checked_uri(tmp_path)


def test_two_hosts_never_have_one_sqlite_store_open(tmp_path, monkeypatch):
    """The second host is this one under another name."""
    with writing(tmp_path), writing(tmp_path):
        host = socket.gethostname()
        monkeypatch.setattr(socket, "gethostname", lambda: "node2")
        with pytest.raises(ReelseekError, match=f"in use on {host}.*MLFLOW_TRACKING_URI"):
            client(tmp_path)
        with pytest.raises(ReelseekError, match="in use on"), writing(tmp_path):
            pass
        for lease in (tmp_path / "mlruns" / "mlflow.db-hosts").iterdir():
            os.utime(lease, (0, 0))  # As a killed process leaves it.
        checked_uri(tmp_path)
    assert not list((tmp_path / "mlruns" / "mlflow.db-hosts").iterdir())


def test_the_users_own_store_wins_but_another_workspaces_does_not(tmp_path):
    import mlflow

    try:
        use_store(tmp_path)
        assert mlflow.get_registry_uri() == f"sqlite:///{tmp_path}/mlruns/mlflow.db"
        assert store_uri(tmp_path / "b") == f"sqlite:///{tmp_path}/b/mlruns/mlflow.db"
        os.environ["MLFLOW_TRACKING_URI"] = f"sqlite:///{tmp_path}/team.db"
        assert store_uri(tmp_path) == f"sqlite:///{tmp_path}/team.db"
    finally:
        mlflow.set_tracking_uri(None)
        mlflow.set_registry_uri(None)


@pytest.mark.parametrize(("scheme", "message"), [("http://", "refused|failed"), ("", "no scheme")])
def test_a_server_that_is_not_there_is_named_without_its_password(tmp_path, scheme, message):
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        os.environ["MLFLOW_TRACKING_URI"] = f"{scheme}me:secret@127.0.0.1:{unused.getsockname()[1]}"
        with pytest.raises(ReelseekError, match=message) as raised:
            client(tmp_path)
    assert "MLFLOW_TRACKING_URI" in str(raised.value) and "secret" not in str(raised.value)
