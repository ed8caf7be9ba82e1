"""Brings params.yaml to the current schema. The user's values and comments stay."""

import re
import textwrap
from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import Any

from reelseek.components.config import params
from reelseek.components.config.settings import (
    EXHAUSTIVE_SEARCH,
    PUBLISHED_CAP,
    PUBLISHED_ENCODER,
    WORKSPACE_FORMAT,
    Settings,
)
from reelseek.components.errors import ReelseekError
from reelseek.components.pipeline.defaults import as_yaml, params_text, profile_values
from reelseek.tasks.upgrade import earlier
from reelseek.tasks.upgrade.yaml_editor import YamlEditor

_PROFILE = re.compile(r"^# Settings, from the (\w+) profile", re.MULTILINE)
_OLD_DEFAULTS = params.flatten(params.parse(earlier.DEFAULTS, "The earlier defaults"))
_REMOVED = ("compute.hosts", "compute.launcher")
AS_TRAINED = {
    **params.flatten({"encoder": EXHAUSTIVE_SEARCH}),
    "data.sample_set.shortcut_share": 0.0,
    "speech.transcribe": False,
    "model.quantization": "none",
    "method.preview_as": "images",
    "method.answer_from_frames": False,
    "sft.rehearsal": 0,
    "rl.revisit": False,
    "rl.frame_cost": 0.0,
    "rl.rollouts_per_generation": None,
    "rl.keep_best": False,
}
"""The new settings that change training, with the values under which it is as it was."""


def by_setting(values: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    """Like `params.flatten`, but a setting whose value is a mapping stays whole."""
    flat: dict[str, Any] = {}
    for key, value in values.items():
        if isinstance(value, Mapping) and f"{prefix}{key}" not in _OLD_DEFAULTS:
            flat |= by_setting(value, f"{prefix}{key}.")
        else:
            flat[f"{prefix}{key}"] = value
    return flat


def upgraded_values(old: Mapping[str, Any]) -> dict[str, Any]:
    """Some settings of format 1, by dotted name, with the values that now mean the same."""
    values = {name: value for name, value in old.items() if (name, value) != ("data.seed", None)}
    if "seed" in old and "data.seed" in old:
        values.setdefault("data.seed", old["seed"])
    return values


def _new_settings(text: str, old: Mapping[str, Any]) -> dict[str, Any]:
    """The settings that format 1 lacked, as a new workspace of the same profile has them."""
    values = params.flatten(Settings().model_dump(mode="json"))
    if profile := _PROFILE.search(text):
        with suppress(ReelseekError):  # The line is only a comment, and may have been edited.
            values |= profile_values(profile[1])
    values["method.preview_as"] = "images"  # Their models were trained on these.
    if old["model.name"] != _OLD_DEFAULTS["model.name"]:
        values["untrained.model"] = None  # `ask` and `eval` go on using the model that they chose.
    return {name: value for name, value in values.items() if name not in _OLD_DEFAULTS}


def _lifted_cap(text: str, old: Mapping[str, Any]) -> dict[str, Any]:
    """The earlier default thinned long videos. `paper`'s cap stays, as does one the user chose."""
    profile = _PROFILE.search(text)
    paper = (profile and profile[1] == "paper") or old["encoder.name"] == PUBLISHED_ENCODER
    return {} if paper or old["video.max_frames"] != PUBLISHED_CAP else {"video.max_frames": None}


def upgraded_settings(text: str, origin: str, has_run: bool = False) -> tuple[str, list[str]]:
    """The new text, and what changed in words.

    A workspace that `has_run` gets `AS_TRAINED`, so that its settings still describe its models.
    """
    written = by_setting(params.parse(text, origin))
    for name in written:
        if any(setting.startswith(f"{name}.") for setting in _OLD_DEFAULTS):
            raise ReelseekError(f"{origin}: {name} is a section. Name its settings, or delete it.")
    old = _OLD_DEFAULTS | written
    wanted = _new_settings(text, old) | upgraded_values(old) | {"format": WORKSPACE_FORMAT}
    wanted |= _lifted_cap(text, old)
    if has_run:
        wanted |= AS_TRAINED
    changed = [name for name in written if wanted[name] != written[name]]
    added = [name for name in wanted if name not in (*written, *_REMOVED)]
    notes = [f"{n}: {as_yaml(written[n])} -> {as_yaml(wanted[n])}" for n in changed]
    notes += [f"added {n}: {as_yaml(wanted[n])}" for n in added if n not in _OLD_DEFAULTS]
    if left_out := [name for name in added if name in _OLD_DEFAULTS]:
        notes.append(f"wrote out the values of {len(left_out)} settings that were left out")
    described = dict(_descriptions(params_text()))
    editor = YamlEditor(text)
    for name in changed:
        editor.replace(name, as_yaml(wanted[name]))
    for top in dict.fromkeys(editor.first_missing(name) for name in added):
        lines = (
            f"{comment}{_key(name)}{f' {as_yaml(wanted[name])}' if name in wanted else ''}\n"
            for name, comment in described.items()
            if params.is_within(name, top)
        )
        editor.add(top, textwrap.dedent("".join(lines)))
    text = editor.text()
    for name, description in _descriptions(earlier.DEFAULTS):
        if description and name in described:
            text = text.replace(f"\n{description}{_key(name)}", f"\n{described[name]}{_key(name)}")
    text = _without_removed(text)
    notes += [f"removed {n}: {as_yaml(written[n])}" for n in _REMOVED if n in written]
    if old["compute.hosts"]:
        notes.append(
            "training now runs on this host alone. To use several again, put srun or torchrun "
            "before `reelseek stage` in dvc.yaml, as docs/train/cluster.md shows"
        )
    params.validate(params.parse(text, origin), origin)
    return text, notes


def _without_removed(text: str) -> str:
    """The text without the settings that no longer exist, or reelseek's comments on them."""
    for name, description in _descriptions(earlier.DEFAULTS):
        if name in _REMOVED:
            editor = YamlEditor(text.replace(f"\n{description}{_key(name)}", f"\n{_key(name)}"))
            editor.remove(name)
            text = editor.text()
    return text


def _descriptions(generated: str) -> Iterator[tuple[str, str]]:
    """Each section and setting of a params.yaml that reelseek wrote, and the comment above it."""
    path: list[str] = []
    for found in re.finditer(r"^((?: *#.*\n)*)( *)(\w+):", generated, re.MULTILINE):
        path[len(found[2]) // 2 :] = [found[3]]
        yield ".".join(path), found[1]


def _key(name: str) -> str:
    return f"{'  ' * name.count('.')}{name.rpartition('.')[2]}:"
