"""Hashes of what a stage uses and DVC cannot see: installed code, and files named in settings."""

import ast
import hashlib
import json
from collections.abc import Iterator, Sequence
from functools import cache
from importlib.util import resolve_name
from pathlib import Path
from typing import Any

from reelseek.components import plugins
from reelseek.components.errors import VideoError
from reelseek.components.graph import Declaration, declarations
from reelseek.components.methods.presets import ingredients, pinned, preset_of
from reelseek.components.progress import progress
from reelseek.components.settings import Annotations, Settings
from reelseek.components.video.identity import content_id

FINGERPRINT_FORMAT = 1
_PACKAGE = "reelseek.components"
_COMPONENTS = Path(__file__).parent


def digest(value: Any) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:32]


def _source_of(module: str) -> Path | None:
    parts = module.split(".")
    if parts[:2] != _PACKAGE.split(".") or not all(part.isidentifier() for part in parts):
        return None
    path = _COMPONENTS.joinpath(*parts[2:-1], f"{parts[-1]}.py")
    return path if path.is_file() else None


@cache
def _read_module(path: Path) -> tuple[str, frozenset[Path]]:
    """Its hash, which comments and layout do not affect, and the modules that it names."""
    tree = ast.parse(path.read_bytes(), str(path))
    package = ".".join((_PACKAGE, *path.relative_to(_COMPONENTS).parent.parts))
    names = []
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            names += [alias.name for alias in node.names]
        elif isinstance(node, ast.ImportFrom):
            base = resolve_name("." * node.level + (node.module or ""), package)
            names += [base, *(f"{base}.{alias.name}" for alias in node.names)]
        elif isinstance(node, ast.Constant) and isinstance(node.value, str):
            names.append(node.value)  # As given to import_module or to `python -m`.
    return digest(ast.dump(tree)), frozenset(filter(None, map(_source_of, names)))


def _files_under(path: Path) -> Iterator[Path]:
    if not path.is_dir():
        yield path
        return
    for child in sorted(path.iterdir()):
        if not child.name.startswith(".") and child.name != "__pycache__":
            yield from _files_under(child)


def code(stage: str) -> dict[str, str]:
    """The modules that the stage can import, and the presets and templates in their packages."""
    hashes: dict[Path, str] = {}
    pending = set(filter(None, [_source_of(f"{_PACKAGE}.stages.{stage}")]))
    while pending:
        path = pending.pop()
        hashes[path], named = _read_module(path)
        pending |= named - hashes.keys()
    for package in {path.parent for path in hashes} - {_COMPONENTS}:
        for path in _files_under(package):
            if path.suffix != ".py":
                hashes[path] = hashlib.sha256(path.read_bytes()).hexdigest()[:32]
    return {path.relative_to(_COMPONENTS).as_posix(): hashes[path] for path in sorted(hashes)}


def _file_id(path: Path) -> str | None:
    """None stands for a file that cannot be read. The stage that needs it says why."""
    try:
        return content_id(path)
    except VideoError:
        return None


def content(path: Path) -> str:
    """A file or a folder, wherever it is kept."""
    return digest(
        {file.relative_to(path).as_posix(): _file_id(file) for file in _files_under(path)}
    )


def _named_by(entries: Sequence[Annotations], root: Path, label: str) -> dict[str, str]:
    from reelseek.components.data.sources import named_files

    annotations, media = named_files(entries, root)
    ids: dict[str, list[tuple[str, str | None]]] = {"annotations": [], "videos": []}
    with progress(label, len(annotations) + len(media), "files") as bar:
        for found, files in zip(ids.values(), (annotations, media), strict=True):
            for path in files:
                found.append((path.name, _file_id(path)))
                bar.update()
    return {kind: digest(found) for kind, found in ids.items()}


def sources(settings: Settings, root: Path) -> dict[str, str]:
    """The user's annotation files, and the videos and subtitles that they name."""
    ids: dict[str, str] = {}
    if settings.data.sources:
        ids |= _named_by(settings.data.sources, root, "Hashing sources")
    if sets := settings.evaluation.sets:
        ids["evaluation.sets"] = digest(_named_by(sets, root, "Hashing evaluation sets"))
    return ids


def inputs(
    stage: Declaration, settings: Settings, root: Path, source_ids: dict[str, str]
) -> dict[str, str]:
    """A replaced video leaves every list of samples as it was, so each reader of frames has it."""
    reads = {
        "annotations": stage.reads("data.sources"),
        "videos": stage.reads("data.sources") or stage.reads("video"),
        "evaluation.sets": stage.reads("evaluation.sets"),
    }
    used = {kind: found for kind, found in source_ids.items() if reads[kind]}
    models = {
        "model.name": settings.model.name,
        "encoder.name": settings.encoder.name,
        "filter.teacher": settings.filter.teacher or "",
        "filter.rl_teacher": settings.filter.rl_teacher or "",
    }
    for setting, name in models.items():
        path = root / Path(name).expanduser()
        if name and stage.reads(setting) and path.exists():
            used[setting] = content(path)
    return used | _added(stage, settings, root)


def _added(stage: Declaration, settings: Settings, root: Path) -> dict[str, str]:
    """The user's method file, and the parts that other packages add."""
    added = {}
    if stage.reads("method"):
        choice = pinned(settings.method, root)
        if parts := ingredients(choice):
            added["method.name"] = digest(parts)
        preset = preset_of(choice)
        named = {*preset.rewards, *(preset.paper_rewards or ()), *settings.rl.rewards}
        for name in named & plugins.installed(plugins.REWARDS).keys() if stage.reads("rl") else ():
            added[f"the reward {name}"] = plugins.identity(plugins.REWARDS, name)
    if (encoder := settings.encoder.clip_encoder) and stage.reads("encoder"):
        added["encoder.clip_encoder"] = plugins.identity(plugins.CLIP_ENCODERS, encoder)
    return added


def fingerprints(settings: Settings, root: Path) -> dict[Path, dict[str, Any]]:
    """What each fingerprint file that dvc.yaml depends on should hold."""
    source_ids = sources(settings, root)
    return {
        root / path: {
            "format": FINGERPRINT_FORMAT,
            "code": code(stage.name),
            "inputs": inputs(stage, settings, root, source_ids),
        }
        for stage in declarations(root).values()
        if (path := f"outputs/fingerprint/{stage.name}.json") in stage.deps
    }
