"""Tools, rewards and clip encoders that other packages add, as entry points."""

import hashlib
from importlib.machinery import PathFinder
from importlib.metadata import EntryPoint, entry_points
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from reelseek.components.errors import ReelseekError

TOOLS = "reelseek.tools"
REWARDS = "reelseek.rewards"
CLIP_ENCODERS = "reelseek.clip_encoders"


def installed(group: str) -> dict[str, EntryPoint]:
    found: dict[str, EntryPoint] = {}
    for point in sorted(entry_points(group=group), key=lambda point: (point.name, _package(point))):
        if (first := found.setdefault(point.name, point)) is not point:
            raise ReelseekError(
                f"The packages {_package(first)} and {_package(point)} both add `{point.name}` to "
                f"{group}. Uninstall one, or rename its entry point."
            )
    return found


def load(group: str, name: str) -> Any:
    point = _named(group, name)
    try:
        return point.load()
    except Exception as error:
        raise _broken(point, f"{type(error).__name__}: {error}") from error


def identity(group: str, name: str) -> str:
    """A hash of the package's version and the named module's source. It imports neither."""
    point = _named(group, name)
    if (source := _source(point.value.partition(":")[0].strip())) is None:
        raise _broken(point, "its module is missing")
    named = f"{_package(point)}\n{point.value}\n".encode()
    return hashlib.sha256(named + source.read_bytes()).hexdigest()[:32]


def _named(group: str, name: str) -> EntryPoint:
    if name not in (found := installed(group)):
        raise ReelseekError(
            f"No installed package adds `{name}` to {group} (installed: "
            f"{', '.join(found) or 'none'}). Install the package that has it, or correct the name."
        )
    return found[name]


def _source(module: str) -> Path | None:
    """Walks down by hand, since `find_spec` would import the parents of a dotted name."""
    top, *parts = module.split(".")
    spec = find_spec(top) if top else None
    for part in parts:
        spec = spec and PathFinder.find_spec(part, list(spec.submodule_search_locations or ()))
    return Path(spec.origin) if spec and spec.origin and Path(spec.origin).is_file() else None


def _package(point: EntryPoint) -> str:
    return f"{point.dist.name} {point.dist.version}" if point.dist else point.value


def _broken(point: EntryPoint, cause: str) -> ReelseekError:
    return ReelseekError(
        f"`{point.name}` ({point.value}), which the package {_package(point)} adds to "
        f"{point.group}, did not load: {cause}. Repair or reinstall that package."
    )
