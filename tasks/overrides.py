"""`KEY=VALUE` overrides. They are written into params.yaml, so that `dvc repro` agrees."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from reelseek.components.config import params
from reelseek.components.config.overrides import assign, parse_overrides
from reelseek.components.config.settings import Settings
from reelseek.components.config.workspace import read_params, refuse_unfinished_upgrade
from reelseek.components.methods.method import check_method
from reelseek.components.methods.purposes import with_method_file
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


def _restore_deleted(document: Any, root: Path, settings: Settings) -> None:
    """Writes out each setting that the user deleted and a stage lists, as DVC needs them all."""
    written = params.flatten(document)
    for stage in declarations(root).values():
        for name, value in stage.values(settings).items():
            if not any(params.is_within(key, name) for key in written):
                assign(document, name, value)
                written = params.flatten(document)


def _in_words(document: Any) -> dict[str, str]:
    values = params.flatten(document).items()
    return {name: json.dumps(value, default=str, ensure_ascii=False) for name, value in values}


def prepare(root: Path, overrides: Sequence[str]) -> Edit:
    path = root / "params.yaml"
    refuse_unfinished_upgrade(root)
    document = read_params(root)
    before = _in_words(document)
    for key, value in parse_overrides(overrides):
        assign(document, key, value)
    settings = params.validate(document, f"{path} with --set" if overrides else str(path))
    check_method(with_method_file(settings, root))
    _restore_deleted(document, root, settings)
    after = _in_words(document)
    changes = {
        name: f"{before.get(name, 'unset')} -> {after.get(name, 'unset')}"
        for name in before | after
        if before.get(name) != after.get(name)
    }
    return Edit(path, params.dump(document), settings, changes)
