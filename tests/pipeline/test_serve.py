"""Real Prefect and MLflow servers around stages that take no time."""

import shutil
import signal

import httpx
import psutil

from tests.commands import Shell, eventually, read_until, wait_until_gone
from tests.served import serving


def seed(value):
    return [{"setting": "seed", "value": str(value)}]


def holders(line):
    return [psutil.Process(int(pid)) for pid in line.split()[1:]]


def check_it_keeps_to_loopback(served):
    sockets = [own for process in served.family for own in process.net_connections()]
    assert {own.laddr.ip for own in sockets if own.status == "LISTEN"} == {"127.0.0.1"}
    for url in (f"{served.prefect}/api/health", f"{served.mlflow}/api/2.0/mlflow/runs/get"):
        assert httpx.get(url, headers={"Host": "site.test"}, trust_env=False).status_code == 403
    foreign = {"Origin": "http://site.test"}
    assert served.api.post("/flows/", json={"name": "x"}, headers=foreign).status_code == 403


def check_runs_queue_and_cancel(served, toy):
    (hold := toy.folder / "hold-first").touch()
    cancelled = served.trigger("pipeline")
    live = served.line(cancelled, "holding")
    assert live["task_run_id"]
    processes, queued = holders(live["message"]), served.trigger("pipeline", overrides=seed(5))
    eventually(lambda: served.state(queued)["name"] == "Queued")
    assert "seed: 0" in (toy.folder / "params.yaml").read_text()

    (toy.folder / "fail-second").touch()
    served.cancel(cancelled)
    assert served.ended(cancelled)["type"] == "CANCELLED"
    wait_until_gone(processes)
    assert list(toy.folder.glob(".progress/first/*/checkpoint"))
    hold.unlink()
    failure = served.ended(queued)
    assert failure["type"] == "FAILED" and failure["message"].startswith("clip.mp4 is damaged.")
    served.line(queued, "second failed.")
    expected = {"fingerprint": "Ran", "first": "Ran", "second": "Failed"}
    eventually(lambda: served.tasks(queued) == expected)
    assert (toy.folder / "outputs" / "first" / "value").read_text() == "5"
    (toy.folder / "fail-second").unlink()


def check_the_command_line_joins_and_is_cancelled(served, toy):
    (toy.folder / "hold-second").touch()
    with toy.start("reelseek", "run") as process:
        printed = read_until(process, "holding")
        processes = holders(printed[-1])
        assert "second resumes\n" in printed
        running = {"state": {"type": {"any_": ["RUNNING"]}}}
        (run,) = served.post("/flow_runs/filter", flow_runs=running)
        eventually(lambda: served.tasks(run["id"]).get("first") == "Cached")
        served.cancel(run["id"])
        assert "Cancelled in Prefect" in process.communicate(timeout=120)[0]
    assert (process.returncode, served.state(run["id"])["type"]) == (1, "CANCELLED")
    wait_until_gone(processes)


def check_another_workspace_shares_the_servers(served, toy):
    team = {"PREFECT_API_URL": f"{served.prefect}/api", "MLFLOW_TRACKING_URI": served.mlflow}
    other = Shell(toy.folder.with_name("other"), variables=toy.variables | team)
    local = shutil.ignore_patterns(".reelseek", "mlruns")
    shutil.copytree(toy.folder, other.folder, ignore=local)
    with serving(other, stop=signal.SIGKILL) as guest:
        assert (guest.prefect, guest.mlflow, len(guest.family)) == (
            served.prefect,
            served.mlflow,
            2,
        )
        assert guest.deployments["pipeline"].startswith("pipeline-other-")
        skipped = guest.ended(guest.trigger("reevaluate"))
        assert skipped["name"] == "Skipped" and "no champion" in skipped["message"]
    assert not (other.folder / "mlruns").exists()


def test_one_serve_from_start_to_stop(toy):
    with serving(toy) as served:
        assert served.deployments == {name: name for name in ("pipeline", "promote", "reevaluate")}
        assert served.prefect in toy.run("reelseek", "serve", status=1)
        assert served.submit("pipeline", target="secnd").status_code == 409
        check_it_keeps_to_loopback(served)
        check_runs_queue_and_cancel(served, toy)
        check_the_command_line_joins_and_is_cancelled(served, toy)
        check_another_workspace_shares_the_servers(served, toy)
        assert "Traceback" not in str(served.post("/logs/filter"))
        served.line(served.trigger("pipeline"), "holding")  # Stopping must end this run too.
