"""`KEY=VALUE` overrides. They are written into params.yaml, so that `dvc repro` agrees."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from reelseek.components.config import params
from reelseek.components.config.overrides import assign, parse_overrides
from reelseek.components.config.settings import Settings
from reelseek.components.config.workspace import read_params, refuse_unfinished_upgrade
from reelseek.components.methods.method import check_method
from reelseek.components.methods.presets import pinned
from reelseek.components.pipeline.graph import declarations
from reelseek.components.runtime.files import write_text


@dataclass(frozen=True)
class Edit:
    """A validated params.yaml that has not been written yet."""

    path: Path
    text: str
    settings: Settings
    changes: dict[str, str]
    """For each changed setting, its old and new value in words."""

    def save(self) -> None:
        if self.changes:
            write_text(self.path.resolve(), self.text)


def _fill_in(document: Any, root: Path, settings: Settings) -> None:
    """DVC refuses to run a stage unless the settings that it lists are in the file."""
    for stage in declarations(root).values():
        for name, value in stage.values(settings).items():
            if not any(f"{key}.".startswith(f"{name}.") for key in params.flatten(document)):
                assign(document, name, value)


def _shown(values: Mapping[str, Any], name: str) -> str:
    return json.dumps(values[name], default=str, ensure_ascii=False) if name in values else "unset"


def prepare(root: Path, overrides: Sequence[str]) -> Edit:
    path = root / "params.yaml"
    refuse_unfinished_upgrade(root)
    document = read_params(root)
    before = params.flatten(params.read(path))
    for key, value in parse_overrides(overrides):
        assign(document, key, value)
    settings = params.validate(document, f"{path} with --set" if overrides else str(path))
    whole = settings.model_copy(update={"method": pinned(settings.method, root)})
    check_method(whole)
    _fill_in(document, root, settings)
    after = params.flatten(document)
    changes = {
        name: f"{_shown(before, name)} -> {_shown(after, name)}"
        for name in before | after
        if _shown(before, name) != _shown(after, name)
    }
    return Edit(path, params.dump(document), settings, changes)
