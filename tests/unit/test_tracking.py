import os
import shutil
import socket

import pytest

from reelseek.components.config.settings import Settings
from reelseek.components.errors import ReelseekError
from reelseek.components.pipeline.context import StageContext, track
from reelseek.components.tracking import runs


@pytest.fixture(autouse=True)
def private_environment(monkeypatch):
    variables = {k: v for k, v in os.environ.items() if not k.startswith("MLFLOW_")}
    monkeypatch.setattr(os, "environ", variables)


def test_an_interrupted_stage_continues_its_run_and_a_finished_one_does_not(tmp_path):
    root = tmp_path / "100% café"
    context = StageContext("rl", Settings(seed=7), root, root / ".progress" / "rl" / "key")
    root.mkdir()
    (root / "note.txt").write_text("kept")
    with pytest.raises(KeyboardInterrupt), track(context) as first:
        first.log_metrics({"reward/format": 0.25}, step=1)
        raise KeyboardInterrupt
    store = runs.client(root)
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
        assert later.id != first.id


def test_the_users_own_store_wins_but_another_workspaces_does_not(tmp_path):
    import mlflow

    try:
        runs.use_store(tmp_path)
        assert mlflow.get_registry_uri() == f"sqlite:///{tmp_path}/mlruns/mlflow.db"
        assert runs.store_uri(tmp_path / "b") == f"sqlite:///{tmp_path}/b/mlruns/mlflow.db"
        os.environ["MLFLOW_TRACKING_URI"] = f"sqlite:///{tmp_path}/team.db"
        assert runs.store_uri(tmp_path) == f"sqlite:///{tmp_path}/team.db"
    finally:
        mlflow.set_tracking_uri(None)
        mlflow.set_registry_uri(None)


@pytest.mark.parametrize(("scheme", "message"), [("http://", "refused|failed"), ("", "no scheme")])
def test_a_server_that_is_not_there_is_named_without_its_password(tmp_path, scheme, message):
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        os.environ["MLFLOW_TRACKING_URI"] = f"{scheme}me:secret@127.0.0.1:{unused.getsockname()[1]}"
        with pytest.raises(ReelseekError, match=message) as raised:
            runs.client(tmp_path)
    assert "MLFLOW_TRACKING_URI" in str(raised.value) and "secret" not in str(raised.value)
