"""Keeps a workspace's finished stages, whose fingerprints no longer match.

The data stages run again. A costly stage is then recorded as up to date if its settings, its files
and its outputs are as dvc.lock had them, and what it learned from still means the same.
"""

import json
import shutil
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from reelseek.components.config import params
from reelseek.components.config.settings import PUBLISHED_CAP, Data
from reelseek.components.config.workspace import load_settings
from reelseek.components.methods.presets import ingredients, phases_of, pinned
from reelseek.components.pipeline import fingerprint
from reelseek.components.pipeline.graph import Declaration, declarations
from reelseek.components.runtime.hashing import digest
from reelseek.components.teacher.template import TEMPLATE
from reelseek.tasks.dvc import stages
from reelseek.tasks.dvc.execution import execute
from reelseek.tasks.dvc.repository import repository
from reelseek.tasks.dvc.stage_outputs import md5
from reelseek.tasks.scaffold import graph_text
from reelseek.tasks.upgrade.settings import by_setting, upgraded_values

_COSTLY = ("filter_guessable", "filter_solvable", "specs", "baseline", "sft", "rl", "rft")
_CHEAP = ("ingest", "curate", "index", "filter_solvable")
"""The last is cheap only with the template as its teacher."""
_MODELS = ("model.name", "encoder.name", "filter.teacher", "filter.rl_teacher")


def _entries(folder: Path) -> dict[str, Any]:
    lock = folder / "dvc.lock"
    return dict(params.read(lock).get("stages", {})) if lock.exists() else {}


def _hashes(entry: Mapping[str, Any], kind: str) -> dict[str, str | None]:
    return {item["path"]: item.get("md5") for item in entry.get(kind, ())}


def _meaning(folder: Path, traces: bool) -> list[Any]:
    """What a costly stage takes from a stage's outputs: no reports and no held-out questions."""
    if (split := folder / "split.json").exists():
        return [json.loads(split.read_bytes())[key] for key in ("videos", "weights")]
    names = ["train", "validation", "rl", *(["traces"] if traces else [])]
    files = (folder / f"{name}.jsonl" for name in names)
    return [[*map(json.loads, file.read_bytes().splitlines())] for file in files if file.exists()]


def split_settings(backup: Path) -> Data | None:
    """The settings under which `ingest` last ran before the upgrade, if it had."""
    if not (entry := _entries(backup).get("ingest")):
        return None
    then = upgraded_values(by_setting(entry["params"]["params.yaml"]))
    names = ("seed", "test_fraction", "validation_fraction")
    return Data.model_validate({name: then[f"data.{name}"] for name in names})


class FinishedStages:
    def __init__(self, root: Path, backup: Path) -> None:
        self._root, self._backup = root, backup
        self._settings, self._declared = load_settings(root), declarations(root)
        self._then, now = _entries(backup), _entries(root)
        self._shipped = params.parse(graph_text(), "dvc.yaml")["stages"]
        self._waiting = [
            name
            for name in self._declared
            if name in (*_CHEAP, *_COSTLY) and now.get(name) == self._then.get(name, ())
        ]
        """Those that ran before the upgrade, and have been neither kept nor run since."""
        self._altered: dict[str, list[str]] = {}
        self._values = by_setting(params.read(root / "params.yaml"))

    def keep(self) -> dict[str, str | None]:
        """For each costly stage that was waiting, why it is out of date, or None if it is kept."""
        if not any(name in _COSTLY for name in self._waiting):
            return {}
        execute(self._root, "fingerprint")
        self._commit("fingerprint")
        self._altered = self._find_altered()
        order = [name for name in stages.plan(self._root, None) if name in self._waiting]
        edits = {name: next(self._edits(self._declared[name]), None) for name in order}
        verdicts = {name: edits[name] for name in order if not self._runs_again(name)}
        if all(verdicts.values()):
            return verdicts
        for stage in (self._declared[name] for name in order if not edits[name]):
            if self._runs_again(stage.name):
                self._run_again(stage)
            elif reason := next(self._new_inputs(stage), None):
                verdicts[stage.name] = reason
            else:
                self._commit(stage.name)
        return verdicts

    def _runs_again(self, name: str) -> bool:
        teachers = {self._settings.filter.teacher, self._settings.filter.rl_teacher}
        by_model = name == "filter_solvable" and teachers - {TEMPLATE, None}
        return name in _CHEAP and not by_model

    def _commit(self, name: str) -> None:
        with repository(self._root) as repo:
            repo.commit(name, force=True, relink=False)

    def _run_again(self, stage: Declaration) -> None:
        """Reruns a cheap stage whose inputs are current, and keeps its earlier records too."""
        if stages.stale(self._root, list(self._makers(stage).values())):
            return
        folder = f"outputs/{stage.name}"
        if not (copy := self._backup / folder).exists() and folder not in self._altered[stage.name]:
            part, videos = copy.with_suffix(".part"), shutil.ignore_patterns("videos")
            shutil.rmtree(part, ignore_errors=True)
            shutil.copytree(self._root / folder, part, ignore=videos)
            part.rename(copy)
        stages.reproduce(self._root, stage.name)
        self._altered = self._find_altered()

    def _makers(self, stage: Declaration) -> dict[str, str]:
        """By path, the stage of reelseek's that makes each of this one's inputs."""
        made = {out: other.name for other in self._declared.values() for out in other.outs}
        return {dep: made[dep] for dep in stage.deps if dep in made}

    def _find_altered(self) -> dict[str, list[str]]:
        """For each waiting stage, its files and command where they are not as dvc.lock has them."""
        altered = {}
        with repository(self._root) as repo, repo.lock:
            for stage in repo.index.stages:
                if (name := stage.addressing) in self._waiting:
                    files = (f for f in (*stage.deps, *stage.outs) if f.def_path != "params.yaml")
                    altered[name] = [file.def_path for file in files if file.workspace_status()]
                    altered[name] += ["its command"] if stage.changed_stage() else []
        return altered

    def _new_inputs(self, stage: Declaration) -> Iterator[str]:
        """The other stages' outputs that no longer mean what they did when this one read them."""
        altered, read = self._altered[stage.name], _hashes(self._then[stage.name], "deps")
        traces = stage.name == "sft" and "sft" in phases_of(self._settings)
        for dep, maker in self._makers(stage).items():
            if dep not in altered or dep not in read:
                continue
            copy, now = self._backup / dep, self._root / dep
            was_read = read.get(dep) == _hashes(self._then.get(maker, {}), "outs").get(dep)
            if not (was_read and copy.exists()) or stages.stale(self._root, [maker]):
                yield f"{dep} has changed"
            elif _meaning(copy, traces) != _meaning(now, traces):
                yield f"{maker} now gives it other data"

    def _edits(self, stage: Declaration) -> Iterator[str]:
        """What has changed since it ran, apart from the outputs of reelseek's other stages."""
        by_letter = self._settings.baseline.train and self._settings.method.prompt_style == "full"
        if stage.name == "baseline" and by_letter:
            yield "it now learns to give the option's letter, as its full prompt asks"
        ignored = [*self._makers(stage), f"outputs/fingerprint/{stage.name}.json"]
        ignored += stage.outs if self._runs_again(stage.name) else ()
        altered = [name for name in self._altered[stage.name] if name not in ignored]
        yield from (f"{name} has changed" for name in (*self._edited_settings(stage), *altered))
        yield from self._edits_in_fingerprint(stage)

    def _edited_settings(self, stage: Declaration) -> Iterator[str]:
        locked = by_setting(self._then[stage.name].get("params", {}).get("params.yaml", {}))
        for name, value in upgraded_values(locked).items():
            # Lifting the cap matters only to long videos, and then the traces show it.
            now = self._values.get(name)
            lifted = (name, value, now) == ("video.max_frames", PUBLISHED_CAP, None)
            if stage.reads(name) and now != value and not lifted:
                yield name
        for listed in set(stage.settings) - set(self._shipped[stage.name]["params"]):
            if not any(params.is_within(name, listed) for name in locked):
                yield listed  # The user added it to dvc.yaml after the stage ran.

    def _edits_in_fingerprint(self, stage: Declaration) -> Iterator[str]:
        file = f"outputs/fingerprint/{stage.name}.json"
        if md5(self._backup / file) != _hashes(self._then[stage.name], "deps").get(file, ""):
            yield f"{file} was missing or had changed"
            return
        then, now = (
            json.loads((folder / file).read_bytes())["inputs"]
            for folder in (self._backup, self._root)
        )
        # Format 1 hashed these two kinds in other ways.
        now["method.name"] = digest(ingredients(pinned(self._settings.method, self._root)))
        for name in then.keys() & _MODELS:
            path = self._root / Path(self._values.get(name) or "").expanduser()
            now[name] = fingerprint.content(path) if path != self._root else None
        changed = (name for name in then if then[name] != now.get(name))
        yield from (f"the content of {name} has changed" for name in changed)
