"""What dvc.yaml declares about reelseek's own stages. Stages that a user adds are left to DVC."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import lru_cache, reduce
from operator import getitem
from pathlib import Path
from typing import Any

from reelseek.components.config import params
from reelseek.components.config.settings import Settings
from reelseek.components.errors import ReelseekError


@dataclass(frozen=True)
class Declaration:
    name: str
    deps: tuple[str, ...]
    settings: tuple[str, ...]
    """Dotted names of sections or single settings."""
    outs: tuple[str, ...]

    def reads(self, setting: str) -> bool:
        return any(params.is_within(setting, name) for name in self.settings)

    def values(self, settings: Settings) -> dict[str, Any]:
        everything = settings.model_dump(mode="json")
        try:
            return {name: reduce(getitem, name.split("."), everything) for name in self.settings}
        except KeyError as error:
            raise ReelseekError(
                f"In dvc.yaml, the params of {self.name} name {error}, which is not a setting."
            ) from error


def _paths(entries: list[Any]) -> tuple[str, ...]:
    """An entry is a path, or a mapping from the path to its options."""
    return tuple(entry if isinstance(entry, str) else next(iter(entry)) for entry in entries)


def declarations(root: Path) -> dict[str, Declaration]:
    return dict(_declared_in(path := root / "dvc.yaml", path.read_bytes()))


@lru_cache(maxsize=4)
def _declared_in(path: Path, content: bytes) -> dict[str, Declaration]:
    """Cached, as a run asks before each stage and parsing takes a tenth of a second."""
    return {
        name: Declaration(
            name,
            deps=_paths(stage.get("deps", [])),
            settings=tuple(entry for entry in stage.get("params", []) if isinstance(entry, str)),
            outs=_paths([*stage.get("outs", []), *stage.get("metrics", [])]),
        )
        for name, stage in params.parse_file(content, path).get("stages", {}).items()
        if isinstance(stage, Mapping) and f"reelseek stage {name}" in str(stage.get("cmd"))
    }
