"""Hashes of what a stage uses and DVC cannot see: installed code, and files named in settings."""

import json
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from reelseek.components.agent.tools import TOOLS
from reelseek.components.config.settings import Annotations, MethodConfig, Settings
from reelseek.components.errors import VideoError
from reelseek.components.methods.method import reads_shot_captions
from reelseek.components.methods.presets import BASELINES, ingredients, preset_of
from reelseek.components.methods.purposes import with_method_file
from reelseek.components.models.manifest import read_manifest
from reelseek.components.pipeline.code_hash import code_hashes
from reelseek.components.pipeline.graph import Declaration, declarations
from reelseek.components.runtime import plugins
from reelseek.components.runtime.hashing import content_id, digest
from reelseek.components.runtime.progress import counted
from reelseek.components.tracking.registry import local_reference
from reelseek.components.video.checkpoints import hub_revision, local_files

FINGERPRINT_FORMAT = 2


def _files_under(path: Path) -> Iterator[Path]:
    if not path.is_dir():
        yield path
        return
    for child in sorted(path.iterdir()):
        if not child.name.startswith(".") and child.name != "__pycache__":
            yield from _files_under(child)


def _file_id(path: Path) -> str | None:
    """The file's hash, or None if it cannot be read. The stage that needs it says why."""
    try:
        return content_id(path)
    except VideoError:
        return None


def content(path: Path) -> str:
    """A hash of a file's or a folder's content, wherever it is kept."""
    return digest(
        {file.relative_to(path).as_posix(): _file_id(file) for file in _files_under(path)}
    )


def _named_by(entries: Sequence[Annotations], root: Path, label: str) -> dict[str, str]:
    from reelseek.components.data.fields import within
    from reelseek.components.data.sources import is_unlabelled, named_files

    annotations, media = named_files(entries, root)
    # No table names unlabelled videos, so only their paths show that one has moved.
    _, unlabelled = named_files(filter(is_unlabelled, entries), root)
    ids = [(path.name, _file_id(path)) for path in counted(label, annotations + media, "files")]
    moved = [(within(str(path), root), None) for path in unlabelled]
    tables, videos = ids[: len(annotations)], ids[len(annotations) :]
    return {"annotations": digest([*moved, *tables]), "videos": digest(videos)}


def sources(settings: Settings, root: Path) -> dict[str, str]:
    """Hashes of the user's annotation files, and of the videos and subtitles that they name."""
    from reelseek.components.review.corrections import confirmed_corrections

    ids: dict[str, str] = {}
    if settings.data.sources:
        ids |= _named_by(settings.data.sources, root, "Hashing sources")
        if samples := [row.sample for row in confirmed_corrections(settings.data, root)]:
            videos = {_file_id(Path(sample.video)) or "" for sample in samples}
            labels = [(s.id, s.question, s.options, s.label, s.evidence_s) for s in samples]
            ids["annotations"] = digest([ids["annotations"], labels])
            ids["videos"] = digest([ids["videos"], sorted(videos)])
    if sets := settings.evaluation.sets:
        ids["evaluation.sets"] = digest(_named_by(sets, root, "Hashing evaluation sets"))
    return ids


def model_identity(reference: str, root: Path) -> str | None:
    """What a model's name leads to today: a hash of its files, or its revision on the hub.

    None for a hosted model, and for one that our own code builds.
    """
    reference = local_reference(reference)
    path = root / Path(local_files(reference, root) or reference).expanduser()
    if not path.exists():
        return hub_revision(reference)
    manifest = read_manifest(path)
    if manifest and manifest.weights != "full":
        return digest([content(path), model_identity(manifest.model.name, root)])
    return content(path)


def inputs(
    stage: Declaration, settings: Settings, root: Path, source_ids: dict[str, str]
) -> dict[str, str]:
    """Hashes of the files, models and plug-ins that the stage reads.

    A replaced video leaves every list of samples as it was, so each reader of frames has its hash.
    """
    reads = {
        "annotations": stage.reads("data.sources"),
        "videos": stage.reads("data.sources") or stage.reads("video.fps"),
        "evaluation.sets": stage.reads("evaluation.sets"),
    }
    used = {kind: found for kind, found in source_ids.items() if reads[kind]}
    models = {
        "model.name": settings.model.name,
        "encoder.name": settings.encoder.name,
        "speech.model": settings.speech.model if settings.speech.transcribe else "",
        "filter.teacher": settings.filter.teacher or "",
        "filter.rl_teacher": settings.filter.rl_teacher or "",
    }
    for setting, name in models.items():
        if name and stage.reads(setting) and (found := model_identity(name, root)):
            used[setting] = found
    for name, section in settings:
        # Here the checkpoints are the candidates for the result, and no longer only a precaution.
        if stage.reads(f"{name}.keep_best") and getattr(section, "keep_best", False):
            used[f"{name}.checkpoint_steps"] = str(section.checkpoint_steps)
            if preset_of(with_method_file(settings, root).method).attempts > 1:
                # Further attempts are sampled, a batch at a time.
                used["model.batch_size"] = str(settings.model.batch_size)
    return used | _added(stage, settings, root)


def _added(stage: Declaration, settings: Settings, root: Path) -> dict[str, str]:
    """The method's preset or file, and the parts that other packages add."""
    added = {}
    if stage.reads("method"):
        settings = with_method_file(settings, root)
        preset = preset_of(settings.method)
        rewarded = stage.reads("rl.rewards") or stage.reads("evaluation")
        unused = set() if rewarded else {"rewards", "paper_rewards"}
        definition = preset.model_dump(mode="json", exclude_defaults=True, exclude=unused)
        added["method.name"] = digest(ingredients(settings.method) | {"": definition})
        if stage.reads("search") and reads_shot_captions(settings):
            captions = settings.captions.model_dump(exclude={"enabled"})
            added["captions"] = digest([captions, model_identity(settings.captions.model, root)])
        # The hash of code leaves out docstrings and annotations, which these are made of.
        for name in sorted(TOOLS.keys() & preset.tools):
            added[f"the tool {name}"] = digest(TOOLS[name].schema(0))
        for name in (name for name, maker in BASELINES.items() if maker == stage.name):
            added[name] = digest(
                preset_of(MethodConfig(name=name)).model_dump(exclude_defaults=True)
            )
        named = {*preset.rewards, *(preset.paper_rewards or ()), *settings.rl.rewards}
        for name in (
            named & plugins.installed(plugins.REWARDS).keys() if stage.reads("rl.steps") else ()
        ):
            added[f"the reward {name}"] = plugins.identity(plugins.REWARDS, name)
    if (encoder := settings.encoder.clip_encoder) and stage.reads("encoder.clip_encoder"):
        added["encoder.clip_encoder"] = plugins.identity(plugins.CLIP_ENCODERS, encoder)
    return added


def fingerprints(settings: Settings, root: Path) -> dict[Path, dict[str, Any]]:
    """What each fingerprint file that dvc.yaml depends on should hold."""
    source_ids = sources(settings, root)
    return {
        root / path: {
            "format": FINGERPRINT_FORMAT,
            "code": code_hashes(stage.name),
            "inputs": inputs(stage, settings, root, source_ids),
        }
        for stage in declarations(root).values()
        if (path := f"outputs/fingerprint/{stage.name}.json") in stage.deps
    }


def altered_stages(settings: Settings, root: Path) -> set[str]:
    """The stages whose fingerprint files a run would rewrite."""
    return {
        path.stem
        for path, fingerprint in fingerprints(settings, root).items()
        if not path.is_file() or json.loads(path.read_bytes()) != fingerprint
    }
