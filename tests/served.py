"""`reelseek serve`, and its Prefect server as a client of the REST API sees it."""

import re
import signal
from contextlib import contextmanager
from dataclasses import dataclass

import httpx
import psutil

from reelseek.components.runtime.credentials import CREDENTIALS
from tests.commands import eventually, read_until, wait_until_gone

FINAL = ("COMPLETED", "FAILED", "CRASHED", "CANCELLED")


@dataclass
class Served:
    api: httpx.Client
    prefect: str
    mlflow: str
    deployments: dict
    family: list
    auth: tuple
    banner: str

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
def serving(shell, stop=signal.SIGTERM, auth=None):
    """Leaving it checks that every process ends."""
    with shell.start("reelseek", "serve", "--port", "0") as process:
        try:
            printed = "".join(read_until(process, "Ready."))
            prefect, mlflow = re.findall(r"http://\S+", printed)
            deployments = dict(re.findall(r"(\w+)/([\w-]+)", printed.partition("Deployments:")[2]))
            family = psutil.Process(process.pid).children(recursive=True)
            auth = auth or tuple((shell.folder / CREDENTIALS).read_text().strip().split(":"))
            options = {"auth": auth, "timeout": 120, "trust_env": False}
            with httpx.Client(base_url=f"{prefect}/api", **options) as api:
                yield Served(api, prefect, mlflow, deployments, family, auth, printed)
            family += psutil.Process(process.pid).children(recursive=True)
        finally:
            process.send_signal(stop)
            ending = process.communicate(timeout=120)[0]
    wait_until_gone(family)
    assert "Traceback" not in ending, ending
    assert auth[1] not in printed + ending
    assert process.returncode == (-stop if stop == signal.SIGKILL else 0), ending
