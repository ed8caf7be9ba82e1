"""A study in MLflow: a parent run, and under it one run for each arm and seed."""

import json
import time
from collections.abc import Mapping, Sequence
from math import isfinite
from pathlib import Path
from typing import Any

from mlflow.entities import Metric

from reelseek.components.metrics.scores import flatten
from reelseek.components.runtime.hashing import digest
from reelseek.components.studies.design import Study
from reelseek.components.studies.plan import STAGES_SUFFIX, Run
from reelseek.components.studies.results import FIGURES, Outcome
from reelseek.components.tracking import runs as tracking
from reelseek.components.tracking.store import client

_KEY, _PARENT = "reelseek.study_key", "mlflow.parentRunId"


class StudyTracker:
    """Runs are found again by a hash of what they did, so a resumed study adds only what is new."""

    def __init__(self, root: Path, experiment: str, study: Study, runs: Sequence[Run]) -> None:
        self._store = client(root)
        self._experiment = tracking.open_experiment(self._store, root, experiment)
        # A stage would put this one's artifacts under its private workspace.
        tracking.open_experiment(self._store, root, experiment + STAGES_SUFFIX)
        plan = [(run.label, run.key) for run in runs]
        key = digest([study.name, study.split, study.compare, plan])
        if found := self._find(key):
            self.parent = tracking.Run(self._store, found.info.run_id)
            self._store.update_run(self.parent.id, status="RUNNING")
        else:
            self.parent = self._create(f"{study.name} ({study.split})", {_KEY: key})
        arms = [arm.name for arm in study.arms]
        self.parent.log_params({"split": study.split, "seeds": study.seeds, "arms": arms})

    def _find(self, key: str) -> Any:
        found = self._store.search_runs([self._experiment], f"tags.`{_KEY}` = '{key}'")
        return found[0] if found else None

    def _create(self, name: str, tags: Mapping[str, str]) -> tracking.Run:
        run = self._store.create_run(self._experiment, tags=dict(tags), run_name=name)
        return tracking.Run(self._store, run.info.run_id)

    def log_run(self, outcome: Outcome) -> None:
        run, failure = outcome.run, outcome.failure
        key = digest([self.parent.id, run.label])
        if found := self._find(key):
            if found.info.status == "FINISHED" and outcome.evaluation:
                return
            self._store.delete_run(found.info.run_id)  # It failed, or was logged only in part.
        tags = {_KEY: key, _PARENT: self.parent.id}
        if failure:
            tags["failed_stage"] = failure.stage
        child = self._create(run.label, tags)
        settings = run.evaluation.model_dump(mode="json")
        child.log_params({"arm": run.arm.name, "arm_model": run.arm.model, **settings})
        if outcome.evaluation:
            child.log_metrics(
                flatten(json.loads((outcome.evaluation / "metrics.json").read_bytes()))
            )
            now_ms = int(time.time() * 1000)
            curves = [
                Metric(f"train/{name}", value, now_ms, int(row["step"]))
                for row in outcome.history
                for name, value in row.items()
                if name != "step" and isfinite(value)
            ]
            self._store.log_batch(child.id, metrics=curves)
        self._store.set_terminated(child.id, "FAILED" if failure else "FINISHED")

    def log_results(self, results: Mapping[str, Any], files: Sequence[Path]) -> None:
        figures = {
            name: {key: _brief(arm[key]) for key in FIGURES}
            for name, arm in results["arms"].items()
        }
        for pair in results["comparisons"]:
            figures["-minus-".join(pair["arms"])] = {"difference": _brief(pair["difference"])}
        logged = self._store.get_run(self.parent.id).data.metrics
        self.parent.log_metrics({k: v for k, v in flatten(figures).items() if logged.get(k) != v})
        for path in files:
            self.parent.log_artifact(path)


def _brief(figure: Mapping[str, Any] | None) -> dict[str, Any]:
    return {key: figure[key] for key in ("mean", "interval")} if figure else {}
