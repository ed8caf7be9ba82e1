"""Real Prefect and MLflow servers, and their real pages, around stages that take no time."""

import re
import shutil
import signal
import sqlite3
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager

import httpx
import psutil
from playwright.sync_api import expect

from tests.browser import chromium
from tests.commands import Shell, eventually, read_until, wait_until_gone
from tests.served import serving

EVALUATE = """\
  evaluate:
    cmd: >-
      mkdir outputs/evaluate && echo [] > outputs/evaluate/notes.json &&
      echo {} > outputs/evaluate/sets.json && cp metrics.json report.html outputs
    deps: [outputs/second]
    outs: [outputs/evaluate]
"""
PATIENCE_MS = 120_000
STARTED = {"start_time": {"is_null_": False}}


@contextmanager
def signed_in(served):
    """A page that answers the browser's password prompt, and may reach only these servers."""
    elsewhere = []

    def refuse(route):
        elsewhere.append(route.request.url)
        route.abort()

    with chromium() as browser:
        credentials = dict(zip(("username", "password"), served.auth, strict=True))
        context = browser.new_context(http_credentials=credentials, reduced_motion="reduce")
        context.set_default_timeout(PATIENCE_MS)
        context.route(re.compile(r"^https?://(?!127\.0\.0\.1:)"), refuse)
        yield context.new_page()
    assert not elsewhere


def press(page, served, run, button):
    """The run page's button, and then its dialog's. The page is closed, as it keeps polling."""
    page.goto(f"{served.prefect}/runs/flow-run/{run}")
    if button == "Delete":
        page.locator(".flow-run-menu").click()
    page.get_by_role("button", name=button, exact=True).first.click()
    with page.expect_response(lambda answer: answer.request.method != "GET" and run in answer.url):
        page.locator(".p-modal__footer button").first.click()
    page.goto("about:blank")


def seed(value):
    return [{"setting": "seed", "value": str(value)}]


def holders(line):
    return [psutil.Process(int(pid)) for pid in line.split()[1:]]


def check_only_the_owner_gets_in(served, toy):
    sockets = [one for process in served.family for one in process.net_connections()]
    assert {one.laddr.ip for one in sockets if one.status == "LISTEN"} == {"127.0.0.1"}
    experiments = f"{served.mlflow}/api/2.0/mlflow/experiments/search?max_results=1"
    for url in (f"{served.prefect}/api/admin/version", served.mlflow, experiments):
        with httpx.Client(trust_env=False, timeout=120) as client:
            assert client.get(url).headers["WWW-Authenticate"].startswith("Basic")
            assert client.get(url, auth=("reelseek", "wrong")).status_code == 401
            assert client.get(url, auth=served.auth).status_code == 200
            for foreign in ({"Host": "site.test"}, {"Origin": "http://site.test"}):
                assert client.get(url, auth=served.auth, headers=foreign).status_code == 403
    assert served.auth[1] not in str([process.cmdline() for process in served.family])


def check_a_submission_waits_for_a_busy_database(served, toy):
    path = toy.folder / ".reelseek" / "prefect" / "prefect.db"
    with closing(sqlite3.connect(path, timeout=120)) as database, ThreadPoolExecutor() as pool:
        database.execute("BEGIN IMMEDIATE")
        submitted = pool.submit(served.trigger, "pipeline")
        time.sleep(2)
        assert not submitted.done(), submitted.exception()
        database.commit()
    return submitted.result()


def check_runs_queue_and_cancel(served, toy, page):
    (hold := toy.folder / "hold-first").touch()
    cancelled = check_a_submission_waits_for_a_busy_database(served, toy)
    queued = served.trigger("pipeline", overrides=seed(5))
    live = served.line(cancelled, "holding")
    assert live["task_run_id"]
    processes = holders(live["message"])
    eventually(lambda: served.state(queued)["name"] == "Queued")
    assert "seed: 0" in (toy.folder / "params.yaml").read_text()

    (toy.folder / "fail-second").touch()
    press(page, served, cancelled, "Cancel")
    wait_until_gone(processes)
    assert list(toy.folder.glob(".progress/first/*/checkpoint"))
    hold.unlink()
    failure = served.ended(queued)
    assert failure["type"] == "FAILED" and failure["message"].startswith("clip.mp4 is damaged.")
    served.line(queued, "second failed.")
    expected = {"fingerprint": "Ran", "first": "Ran", "second": "Failed"}
    eventually(lambda: served.tasks(queued) == expected)
    assert (toy.folder / "outputs" / "first" / "value").read_text() == "5"
    assert served.state(cancelled)["type"] == "CANCELLED"
    assert served.state(cancelled)["message"].startswith("Cancelled in Prefect")
    assert served.tasks(cancelled)["first"] == "Cancelled"
    (toy.folder / "fail-second").unlink()


@contextmanager
def command_line_run(served, toy, until, *arguments):
    with toy.start("reelseek", "run", *arguments) as process:
        try:
            line = read_until(process, until)[-1]
            newest = served.post("/flow_runs/filter", sort="START_TIME_DESC", flow_runs=STARTED)
            yield newest[0]["id"], line, process
        finally:
            process.kill()


def stops_saying(process, words):
    output = process.communicate(timeout=120)[0]
    assert words in output and "Traceback" not in output and process.returncode == 1, output


def check_the_command_lines_run_is_deleted_or_cancelled(served, toy, page):
    (toy.folder / "hold-second").touch()
    with command_line_run(served, toy, "holding") as (run, line, process):
        processes = holders(line)
        press(page, served, run, "Delete")
        stops_saying(process, "deleted in Prefect")
    wait_until_gone(processes)
    assert list(toy.folder.glob(".progress/second/*/checkpoint"))

    (review := toy.folder / "review-second").touch()
    with command_line_run(served, toy, "Paused", "--set", "rl={steps: 2}") as (run, _, process):
        eventually(lambda: "1 samples await review" in (served.state(run)["message"] or ""))
        press(page, served, run, "Cancel")
        stops_saying(process, "Cancelled in Prefect")
    assert served.state(run)["type"] == "CANCELLED"
    review.unlink()


def suspend_a_run(served, toy, page):
    for name in ("hold-second", "track-first"):
        (toy.folder / name).touch()
    run = served.trigger("pipeline", overrides=seed(6))
    processes = holders(served.line(run, "holding")["message"])
    press(page, served, run, "Suspend")
    wait_until_gone(processes)
    eventually(lambda: served.tasks(run).get("second") == "Suspended")
    (toy.folder / "hold-second").unlink()
    return run


def check_it_resumes(served, page, run):
    assert served.state(run)["name"] == "Suspended"
    press(page, served, run, "Resume")
    assert served.ended(run)["message"] == "Ran first, second, evaluate."
    served.line(run, "second resumes")


def check_its_artifacts_open(served, page, run):
    artifacts = served.artifacts(run)
    page.goto(re.search(r"\[first\]\((.+?)\)", artifacts["mlflow"])[1])
    expect(page.get_by_role("link", name="this run in Prefect")).to_have_attribute(
        "href", re.compile(run), timeout=PATIENCE_MS
    )
    (report,) = served.post("/artifacts/filter", artifacts={"key": {"any_": ["report"]}})
    page.goto(f"{served.prefect}/artifacts/artifact/{report['id']}")
    with page.expect_popup() as opened:
        page.get_by_role("link", name="report.html").click()
    expect(opened.value.get_by_role("heading")).to_have_text("Scores", timeout=PATIENCE_MS)
    assert httpx.get(opened.value.url, trust_env=False).status_code == 401


def reevaluation(served):
    return served.api.get("/deployments/name/reevaluate/reevaluate").json()


def switch_the_schedule_off(served, page):
    page.goto(f"{served.prefect}/deployments/deployment/{reevaluation(served)['id']}")
    page.locator(".deployment-schedule-card, .deployment-details").get_by_role(
        "switch"
    ).last.click()
    eventually(lambda: not reevaluation(served)["schedules"][0]["active"])


def check_the_newer_ui_calls_no_other_host(served, page):
    page.goto(f"{served.prefect}/v2/runs")
    page.locator("input[type=password]").fill(":".join(served.auth))
    page.keyboard.press("Enter")
    page.get_by_role("link", name="Deployments").first.wait_for()
    page.goto("about:blank")


def check_another_workspace_shares_the_servers(served, toy):
    team = {"PREFECT_API_URL": f"{served.prefect}/api", "MLFLOW_TRACKING_URI": served.mlflow}
    team["PREFECT_API_AUTH_STRING"] = ":".join(served.auth)
    team["MLFLOW_TRACKING_USERNAME"], team["MLFLOW_TRACKING_PASSWORD"] = served.auth
    other = Shell(toy.folder.with_name("other"), variables=toy.variables | team)
    local = shutil.ignore_patterns(".reelseek", "mlruns")
    shutil.copytree(toy.folder, other.folder, ignore=local)
    with serving(other, stop=signal.SIGKILL, auth=served.auth) as guest:
        assert (guest.prefect, guest.mlflow) == (served.prefect, served.mlflow)
        assert len(guest.family) == 2
        assert guest.deployments["pipeline"].startswith("pipeline-other-")
        skipped = guest.ended(guest.trigger("reevaluate"))
        assert skipped["name"] == "Skipped" and "no champion" in skipped["message"]
    assert not (other.folder / "mlruns").exists()


def test_serve_from_start_to_stop_and_again(toy):
    toy.folder = toy.folder.rename(toy.folder.with_name("why? #1"))
    with (toy.folder / "dvc.yaml").open("a") as graph:
        graph.write(EVALUATE)
    (toy.folder / "metrics.json").write_text('{"sft": {"accuracy": 0.5, "total": 2}}')
    (toy.folder / "report.html").write_text("<h1>Scores</h1>")
    with serving(toy) as served, signed_in(served) as page:
        assert served.deployments == {name: name for name in ("pipeline", "promote", "reevaluate")}
        assert served.prefect in toy.run("reelseek", "serve", status=1)
        assert served.submit("pipeline", target="secnd").status_code == 409
        check_only_the_owner_gets_in(served, toy)
        check_runs_queue_and_cancel(served, toy, page)
        check_the_command_lines_run_is_deleted_or_cancelled(served, toy, page)
        suspended = suspend_a_run(served, toy, page)
        switch_the_schedule_off(served, page)
    with serving(toy) as served, signed_in(served) as page:
        assert "switched off in Prefect" in served.banner
        assert not reevaluation(served)["schedules"][0]["active"]
        check_it_resumes(served, page, suspended)
        check_its_artifacts_open(served, page, suspended)
        check_the_newer_ui_calls_no_other_host(served, page)
        check_another_workspace_shares_the_servers(served, toy)
        assert "Traceback" not in str(served.post("/logs/filter"))
        (toy.folder / "hold-first").touch()
        served.line(served.trigger("pipeline", overrides=seed(7)), "holding")  # Stopping ends it.
    assert {path.name for path in toy.folder.parent.iterdir()} == {"code", "other", "why? #1"}
    secret = served.auth[1].encode()
    files = (path for path in toy.folder.rglob("*") if path.is_file())
    assert [path.name for path in files if secret in path.read_bytes()] == ["credentials"]
