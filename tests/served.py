"""`reelseek serve`, and its Prefect server as a client of the REST API sees it."""

import re
import signal
import time
from contextlib import contextmanager
from dataclasses import dataclass

import httpx
import psutil

from tests.commands import eventually, read_until, wait_until_gone

FINAL = ("COMPLETED", "FAILED", "CRASHED", "CANCELLED")


class _Client(httpx.Client):
    """Prefect answers 503 while its SQLite database is busy, and its own client asks again."""

    def send(self, request, **options):
        for _ in range(10):
            if (response := super().send(request, **options)).status_code != 503:
                break
            time.sleep(0.5)
        return response


@dataclass
class Served:
    api: httpx.Client
    prefect: str
    mlflow: str
    deployments: dict
    family: list

    def post(self, path, **body):
        return self.api.post(path, json=body).raise_for_status().json()

    def submit(self, flow, **parameters):
        own = self.api.get(f"/deployments/name/{flow}/{self.deployments[flow]}").json()["id"]
        return self.api.post(f"/deployments/{own}/create_flow_run", json={"parameters": parameters})

    def trigger(self, flow, **parameters):
        return self.submit(flow, **parameters).raise_for_status().json()["id"]

    def state(self, run):
        return self.api.get(f"/flow_runs/{run}").json()["state"]

    def ended(self, run):
        return eventually(lambda: (state := self.state(run))["type"] in FINAL and state)

    def cancel(self, run):
        self.post(f"/flow_runs/{run}/set_state", state={"type": "CANCELLING"})

    def _of(self, kind, run):
        return self.post(f"/{kind}/filter", flow_runs={"id": {"any_": [run]}})

    def tasks(self, run):
        return {task["name"]: task["state_name"] for task in self._of("task_runs", run)}

    def artifacts(self, run):
        return {artifact["key"]: artifact["data"] for artifact in self._of("artifacts", run)}

    def logs(self, run):
        return self.post("/logs/filter", logs={"flow_run_id": {"any_": [run]}})

    def line(self, run, start):
        return eventually(lambda: [o for o in self.logs(run) if o["message"].startswith(start)])[0]


@contextmanager
def serving(shell, stop=signal.SIGTERM):
    """Leaving it checks that every process ends."""
    with shell.start("reelseek", "serve", "--port", "0") as process:
        try:
            printed = "".join(read_until(process, "Ready."))
            prefect, mlflow = re.findall(r"http://\S+", printed)
            deployments = dict(re.findall(r"(\w+)/([\w-]+)", printed.partition("Deployments:")[2]))
            family = psutil.Process(process.pid).children(recursive=True)
            with _Client(base_url=f"{prefect}/api", timeout=120, trust_env=False) as api:
                yield Served(api, prefect, mlflow, deployments, family)
            family += psutil.Process(process.pid).children(recursive=True)
        finally:
            process.send_signal(stop)
            ending = process.communicate(timeout=120)[0]
    wait_until_gone(family)
    assert "Traceback" not in ending, ending
    assert process.returncode == (-stop if stop == signal.SIGKILL else 0), ending
