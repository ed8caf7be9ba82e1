"""A study's runs, and the stages behind each. Work that is the same has the same key."""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from graphlib import TopologicalSorter
from pathlib import Path
from typing import Any

from reelseek.components.config.settings import Settings
from reelseek.components.config.workspace import LOCAL_FOLDER
from reelseek.components.data.fields import local_path
from reelseek.components.errors import ReelseekError
from reelseek.components.methods.presets import pinned
from reelseek.components.models.manifest import MANIFEST
from reelseek.components.models.toy.catalog import for_seed
from reelseek.components.pipeline import fingerprint
from reelseek.components.pipeline.code_hash import code_hashes
from reelseek.components.pipeline.graph import Declaration, declarations
from reelseek.components.runtime.hashing import digest
from reelseek.components.studies.design import BASE, Arm, Study

HOME = Path(LOCAL_FOLDER, "studies")
"""What all of a workspace's studies share: private workspaces, evaluations and locks."""
QUESTIONS_STAGE, FINGERPRINT_STAGE = "index", "fingerprint"
STAGES_SUFFIX = "-study-stages"
"""The stages' own MLflow runs, with their live curves, get an experiment of their own."""
_MODEL_SETTINGS = (
    *(("model", "name"), ("encoder", "name")),
    *(("filter", "teacher"), ("filter", "rl_teacher")),
)
logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Step:
    stage: str
    key: str
    """A hash of its settings, code and inputs, and of the keys of the steps before it."""
    code: str
    settings: tuple[str, ...]
    """The settings that decide its outputs, which a private dvc.yaml lists as its params."""


@dataclass(frozen=True)
class Build:
    """A private workspace that runs `steps`, in order, and is never changed afterwards."""

    folder: Path
    settings: Settings
    steps: tuple[Step, ...]
    borrowed: tuple[str, ...]
    """What the steps read from the user's workspace, such as the review decisions."""

    def marker(self, step: Step) -> Path:
        return self.folder / LOCAL_FOLDER / "finished" / step.stage

    def pending(self) -> list[Step]:
        return [step for step in self.steps if not self.marker(step).exists()]


@dataclass(frozen=True)
class Run:
    arm: Arm
    seed: int
    build: Build
    evaluation: Settings
    indexing: Build
    """Makes the questions alone, and trains nothing."""

    @property
    def label(self) -> str:
        return f"{self.arm.name}, seed {self.seed}"

    @property
    def model(self) -> Path:
        # Arms with different base models can share the workspace that holds their questions.
        return self.build.folder / "outputs" / (self.arm.stage or f"{BASE}-{self.key[:16]}")

    @property
    def key(self) -> str:
        asked = self.evaluation.model_dump(mode="json", exclude={"tracking"})
        return digest([self.build.steps[-1].key, self.arm.model, asked])


def plan(study: Study, root: Path) -> list[Run]:
    """Seed by seed, so that a study that is stopped early has whole seeds to show."""
    planner = _Planner(root)
    runs = [planner.run(arm, seed) for seed in study.seeds for arm in study.arms]
    first: dict[Any, str] = {}
    for run in runs[: len(study.arms)]:
        asked = planner.read_by("evaluate", run.evaluation)
        same = digest([run.build.steps[-1].key, run.arm.model, asked])
        if (twin := first.setdefault(same, run.arm.name)) != run.arm.name:
            logger.warning(
                "Arms %s and %s are the same: their stages read no setting in which they differ.",
                *(twin, run.arm.name),
            )
    return runs


@cache
def code_of(stage: str) -> str:
    return digest(code_hashes(stage))


def refuse_changed_code(stage: str, planned: str) -> None:
    """For a child process, which may have started long after the study was planned."""
    if code_of(stage) != planned:
        raise ReelseekError(f"The code of {stage} changed during the study. Run it again.")


def outlook(runs: Sequence[Run]) -> dict[str, list[str]]:
    """By label, the stages that each run would be the first to need."""
    known = {s.key for run in runs for s in run.build.steps if run.build.marker(s).exists()}
    stages = {}
    for run in runs:
        stages[run.label] = [step.stage for step in run.build.steps if step.key not in known]
        known |= {step.key for step in run.build.steps}
    return stages


class _Planner:
    def __init__(self, root: Path) -> None:
        self._root = root
        self._stages = declarations(root)
        self._sources: dict[str, dict[str, str]] = {}

    def run(self, arm: Arm, seed: int) -> Run:
        training, evaluation = (
            _anchored(_seeded(settings, seed), self._root)
            for settings in (arm.training, arm.evaluation)
        )
        build = self._build(arm.stage or QUESTIONS_STAGE, training)
        return Run(arm, seed, build, evaluation, self._build(QUESTIONS_STAGE, training))

    def read_by(self, stage: str, settings: Settings) -> dict[str, Any]:
        return self._declared(stage).values(settings)

    def _declared(self, stage: str) -> Declaration:
        if stage not in self._stages:
            raise ReelseekError(
                f"A study needs the stage {stage}, which {self._root / 'dvc.yaml'} lacks. "
                "Copy it from a new workspace's dvc.yaml."
            )
        return self._stages[stage]

    def _maker(self, path: str) -> str | None:
        made = ((name, out) for name, stage in self._stages.items() for out in stage.outs)
        return next((name for name, out in made if Path(path).is_relative_to(out)), None)

    def _needs(self, target: str) -> Mapping[str, list[str]]:
        needs: dict[str, list[str]] = {}
        pending = [target]
        while pending:
            makers = map(self._maker, self._declared(name := pending.pop()).deps)
            needs[name] = [maker for maker in makers if maker and maker != FINGERPRINT_STAGE]
            pending += [maker for maker in needs[name] if maker not in needs]
        return needs

    def _build(self, target: str, settings: Settings) -> Build:
        listed = repr((settings.data.sources, settings.evaluation.sets))
        if listed not in self._sources:
            self._sources[listed] = fingerprint.sources(settings, self._root)
        needs, steps, borrowed = self._needs(target), dict[str, Step](), dict[str, str]()
        for name in TopologicalSorter(needs).static_order():
            stage = self._stages[name]
            files = {
                dep: fingerprint.content(self._root / dep)
                for dep in stage.deps
                if not self._maker(dep)
            }
            inputs = fingerprint.inputs(stage, settings, self._root, self._sources[listed])
            above = [steps[other].key for other in needs[name]]
            parts = [name, stage.values(settings), code_of(name), inputs, files, above]
            steps[name] = Step(name, digest(parts), code_of(name), stage.settings)
            borrowed |= files
        folder = self._root / HOME / "models" / f"{target}-{steps[target].key[:16]}"
        return Build(folder, settings, tuple(steps.values()), tuple(borrowed))


def _seeded(settings: Settings, seed: int) -> Settings:
    model = settings.model.model_copy(update={"name": for_seed(settings.model.name, seed)})
    return settings.model_copy(update={"seed": seed, "model": model})


def _anchored(settings: Settings, root: Path) -> Settings:
    """With the paths that are relative to `root` made absolute, for use in another workspace."""

    def absolute(path: str) -> str:
        return local_path(str(Path(path).expanduser()), root)

    values = settings.model_dump(mode="json")
    values["method"] = pinned(settings.method, root).model_dump(mode="json")
    for entry in (*values["data"]["sources"], *values["evaluation"]["sets"]):
        entry |= {key: absolute(entry[key]) for key in ("path", "videos") if entry[key]}
    for section, key in _MODEL_SETTINGS:
        name = values[section][key]
        if name and any((root / name / file).is_file() for file in ("config.json", MANIFEST)):
            values[section][key] = absolute(name)
    return Settings.model_validate(values)
