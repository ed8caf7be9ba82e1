"""Which model answers `ask` and `eval`, and under which settings.

Each of these wins over the ones before it:

1. params.yaml, or outside a workspace the `cpu` profile.
2. A trained model's own settings, or for any other model the `untrained` section.
3. `--method`, which keeps the frame budget.
4. In an evaluation, the budgets under `evaluation`.
5. The `settings` of a method's file that `--method` names.
6. `--set`.
"""

import logging
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from reelseek.components.config.overrides import Change, overridden, parse_overrides
from reelseek.components.config.settings import Settings
from reelseek.components.config.workspace import current_settings, find_workspace
from reelseek.components.errors import ReelseekError, VideoError
from reelseek.components.inference.loading import settings_for
from reelseek.components.methods.presets import file_settings, preset_of
from reelseek.components.methods.purposes import for_evaluation
from reelseek.components.models.manifest import read_manifest
from reelseek.components.runtime.hashing import content_id
from reelseek.components.tracking.registry import current_model, local_reference

UNTRAINED_METHOD = "locate"
logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class _Default:
    gpu_bytes: float
    """The least GPU memory that it needs."""
    model: str
    frames: int


_DEFAULTS = (
    _Default(15e9, "Qwen/Qwen3-VL-4B-Instruct", 8),
    _Default(7e9, "Qwen/Qwen3-VL-2B-Instruct", 8),
    _Default(0, "HuggingFaceTB/SmolVLM2-500M-Video-Instruct", 2),
)


def resolve(
    model: str | None,
    method: str | None,
    overrides: Sequence[str],
    videos: Iterable[str] | None,
    *,
    evaluating: bool = False,
) -> tuple[str, Settings]:
    """The reference to load, and its settings. `videos` are those that it will be asked about.

    None means any of the user's.
    """
    changes = parse_overrides(overrides)
    for key, value in changes:
        if key in ("model.name", "method.name"):
            raise ReelseekError(f"--set {key}: use --{key.partition('.')[0]} {value} instead.")
    settings, videos = current_settings(overrides), None if videos is None else set(videos)
    reference = model or _trained_model(settings, videos)
    if reference is None:
        reference, method = untrained_model(settings), method or UNTRAINED_METHOD
        logger.info("Answering with %s, untrained, by the method %s.", reference, method)
    reference = local_reference(reference)
    manifest, settings = read_manifest(Path(reference)), settings_for(reference, settings, method)
    if manifest is None:
        settings = overridden(settings, _untrained_changes(settings))
    elif model and manifest.sample_set and not _are_generated(videos):
        logger.warning(
            "%s has learned only from generated slides. Expect little of it here.", model
        )
    if evaluating:
        settings = for_evaluation(settings)
    if method:
        settings = overridden(settings, file_settings(method).items(), f"{method}, settings:")
    return reference, overridden(settings, changes)


def _trained_model(settings: Settings, videos: set[str] | None) -> str | None:
    """The workspace's model, unless it knows only the sample set and these are other videos."""
    root = find_workspace()
    if not (root and (manifest := read_manifest(folder := current_model(root, settings)))):
        return None
    generated = not settings.data.sources if manifest.sample_set is None else manifest.sample_set
    if generated and not _are_generated(videos):
        logger.warning(
            "This workspace's model has learned only from generated slides, so it is not used for "
            "your own videos. To use it all the same, add --model %s.",
            folder,
        )
        return None
    return str(folder)


def _are_generated(videos: set[str] | None) -> bool:
    """Whether all that exist belong to the sample set of the workspace here."""
    if videos is None:
        return False
    root, asked = find_workspace(), set()
    for video in videos:
        with suppress(VideoError):
            asked.add(content_id(video))
    made = (root / "outputs" / "ingest" / "videos").glob("*.mp4") if root else ()
    return asked <= set(map(content_id, made))


def _default() -> _Default:
    import torch

    from reelseek.components.runtime.devices import has_gpu

    held = torch.cuda.get_device_properties(0).total_memory if has_gpu() else 0
    return next(default for default in _DEFAULTS if held >= default.gpu_bytes)


def model_for_this_machine() -> str:
    return _default().model


def untrained_model(settings: Settings) -> str:
    name = settings.untrained.model or settings.model.name
    return model_for_this_machine() if name == "auto" else name


def _untrained_changes(settings: Settings) -> list[Change]:
    untrained, preset = settings.untrained, preset_of(settings.method)
    changes: dict[str, object] = {
        "model.frame_tokens": untrained.frame_tokens or settings.model.frame_tokens
    }
    if preset.retrieves and not preset.tools:
        frames = untrained.frames or _default().frames
        changes |= {
            "method.preview_frames": 0,
            "method.max_searches": 1,
            "method.frames_per_search": frames,
        }
        if settings.search.selector == "dpp":  # Of so few frames, it would spend half elsewhere.
            changes["search.selector"] = "topk"
    return list(changes.items())
