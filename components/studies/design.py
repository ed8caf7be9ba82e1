"""A study's YAML file, checked against the workspace's settings before any work starts."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import Field, StrictInt, ValidationError
from pydantic_core import ErrorDetails

from reelseek.components.config import params
from reelseek.components.config.overrides import overridden
from reelseek.components.config.settings import Section, Settings
from reelseek.components.errors import ReelseekError
from reelseek.components.methods.method import check_method
from reelseek.components.methods.presets import BASELINES, evaluated_models
from reelseek.components.methods.purposes import for_baseline, for_evaluation

MAX_ARMS, MAX_SEEDS, MAX_COMPARISONS = 64, 64, 256
BASE = "base"
"""The model that no stage has trained."""
Split = Literal["validation", "test"]
_NAME = re.compile(r"[A-Za-z0-9][A-Za-z0-9_-]{0,63}")
_NAME_RULE = "Use up to 64 letters, digits, - and _, starting with a letter or a digit."
_AT_EVALUATION = (
    *("search", "method", "video", "encoder", "judge", "api", "compute"),
    *("model.frame_tokens", "model.batch_size"),
)
_NEVER_SET = {
    "seed": "List it under `seeds`.",
    "format": "Remove it.",
    "tracking.experiment": "Set it in params.yaml.",
}
_EXPECTED = {
    "seeds": f"a list of 1 to {MAX_SEEDS} whole numbers from 0, such as [0, 1, 2]",
    "split": "validation or test",
    "arms": f"1 to {MAX_ARMS} entries such as `sft: {{model: sft}}`",
    "compare": f"a list of up to {MAX_COMPARISONS} pairs of arms, such as [[rl, sft]]",
    "format": "1, which this release reads",
    "set": "settings and their values, such as {rl.steps: 10}",
    "evaluate": "settings and their values, such as {search.selector: topk}",
    "model": "a name, such as sft",
    "like": "the name of an arm",
}


class _Entry(Section):
    model: str | None = None
    set: dict[str, Any] | None = None
    like: str | None = None
    evaluate: dict[str, Any] | None = None


class _File(Section):
    format: Literal[1] = 1
    seeds: tuple[Annotated[StrictInt, Field(ge=0, lt=2**32)], ...] = Field(
        min_length=1, max_length=MAX_SEEDS
    )
    split: Split
    set: dict[str, Any] | None = None
    arms: dict[str, _Entry | None] = Field(min_length=1, max_length=MAX_ARMS)
    compare: Annotated[tuple[tuple[str, str], ...], Field(max_length=MAX_COMPARISONS)] | None = None


@dataclass(frozen=True)
class Arm:
    name: str
    model: str
    stage: str | None
    """The stage that makes the model. None for `BASE`."""
    training: Settings
    evaluation: Settings
    like: str | None = None


@dataclass(frozen=True)
class Study:
    name: str
    seeds: tuple[int, ...]
    split: Split
    arms: tuple[Arm, ...]
    compare: tuple[tuple[str, str], ...]


def read_study(path: Path, settings: Settings, split: Split | None = None) -> Study:
    """`settings` are the workspace's. `split` replaces the file's."""
    file = _read(path)
    if not _NAME.fullmatch(path.stem):
        raise ReelseekError(f"{path}: the file's name names the results' folder. {_NAME_RULE}")
    if len(set(file.seeds)) < len(file.seeds):
        twice = max(file.seeds, key=file.seeds.count)
        raise ReelseekError(f"{path}: seeds lists {twice} twice. Keep one.")
    entries = {name: entry or _Entry() for name, entry in file.arms.items()}
    _check_names(list(entries), path)
    common, split = _changed(settings, file.set, f"{path}, set"), split or file.split
    arms = {
        name: _own(name, entry, common, f"{path}, arm {name}")
        for name, entry in entries.items()
        if entry.like is None
    }
    arms |= {
        name: _borrowed(name, entries, arms, f"{path}, arm {name}")
        for name in entries
        if name not in arms
    }
    _check_pairs(pairs := tuple(dict.fromkeys(file.compare or ())), list(arms), path)
    # A source may mark its own validation questions, which only `ingest` finds out.
    given = (arm.training.data for arm in arms.values())
    if split == "validation" and not all(d.validation_fraction or d.sources for d in given):
        raise ReelseekError(
            f"{path}: the validation split is empty. Set data.validation_fraction above 0 in "
            "params.yaml, or use the test split."
        )
    return Study(path.stem, file.seeds, split, tuple(arms[name] for name in entries), pairs)


def _read(path: Path) -> _File:
    try:
        with path.open("rb") as stream:
            document = params.parse(stream.read(params.MAX_BYTES + 1), str(path))
    except OSError as error:
        raise ReelseekError(f"Cannot read {path}: {error.strerror}. Check the path.") from error
    if not isinstance(document, Mapping):
        raise ReelseekError(f"{path} should hold `seeds:`, `split:` and `arms:` lines.")
    try:
        return _File.model_validate(document)
    except ValidationError as error:
        # A misspelt key also leaves one missing, and is the more useful of the two to name.
        first = min(error.errors(), key=lambda problem: problem["type"] != "extra_forbidden")
        raise ReelseekError(f"{path}{_explain(first)}") from error


def _explain(error: ErrorDetails) -> str:
    place = [str(part) for part in error["loc"]]
    in_arm = place[0] == "arms" and len(place) > 2
    where, key = (f", arm {place[1]!r}", place[2]) if in_arm else ("", place[0])
    if key == "[key]":
        return f": the arm name {error['input']} is not text. Put it in quotes."
    if error["type"] in ("extra_forbidden", "invalid_key"):
        keys = list((_Entry if in_arm else _File).model_fields)
        if key.partition(".")[0] in Settings.model_fields.keys() - _NEVER_SET:
            return f"{where}: {key!r} is not a key of a study. Settings go under `set`."
        return f"{where}: {key!r} is not a key of a study. {params.suggestion(key, keys)}"
    if error["type"] == "missing" and len(place) == 1:
        return f": {key} is missing. Add it: {_EXPECTED[key]}."
    return f"{where}: {key} cannot hold {error['input']!r:.80}. It should be {_EXPECTED[key]}."


def _check_names(names: list[str], path: Path) -> None:
    seen: dict[str, str] = {}
    for name in names:
        if not _NAME.fullmatch(name):
            raise ReelseekError(f"{path}: {name!r:.80} cannot name an arm. {_NAME_RULE}")
        if (twin := seen.setdefault(name.lower(), name)) != name:
            raise ReelseekError(f"{path}: arms {twin} and {name} differ only in case. Rename one.")


def _check_pairs(pairs: Sequence[tuple[str, str]], arms: list[str], path: Path) -> None:
    for one, other in pairs:
        if unknown := [name for name in (one, other) if name not in arms]:
            hint = params.suggestion(unknown[0], arms)
            raise ReelseekError(
                f"{path}: compare names {unknown[0]!r}, which is not an arm. {hint}"
            )
        if one == other:
            raise ReelseekError(f"{path}: compare pairs {one} with itself. Name two arms.")


def _own(name: str, entry: _Entry, common: Settings, origin: str) -> Arm:
    training = _changed(common, entry.set, origin)
    stages: dict[str, str | None] = {BASE: None, **evaluated_models(training)}
    model = list(stages)[-1] if entry.model is None else entry.model
    if model not in stages:
        raise ReelseekError(
            f"{origin}: {training.method.name} has no model {model!r}. "
            f"{params.suggestion(model, list(stages))}"
        )
    asked = for_evaluation(for_baseline(training, model) if model in BASELINES else training)
    evaluation = _evaluated(overridden(asked, [("evaluation.attempts", 1)]), entry.evaluate, origin)
    return Arm(name, model, stages[model], training, evaluation)


def _borrowed(
    name: str, entries: Mapping[str, _Entry], arms: Mapping[str, Arm], origin: str
) -> Arm:
    entry = entries[name]
    like = entry.like or ""
    if like not in arms:
        problem = "has no model of its own" if like in entries else "is not an arm"
        hint = params.suggestion(like, list(arms)) if arms else "Add an arm without `like`."
        raise ReelseekError(f"{origin}: like names {like!r}, which {problem}. {hint}")
    if entry.model is not None or entry.set:
        raise ReelseekError(
            f"{origin}: an arm with `like` trains nothing, so it takes no `model` or `set`. "
            "Put its settings under `evaluate`."
        )
    evaluation = _evaluated(arms[like].evaluation, entry.evaluate, origin)
    return replace(arms[like], name=name, evaluation=evaluation, like=like)


def _evaluated(settings: Settings, changes: Mapping[str, Any] | None, origin: str) -> Settings:
    changed = _changed(settings, changes, origin)
    for key in params.flatten(changes or {}):
        allowed = any(f"{key}.".startswith(f"{name}.") for name in _AT_EVALUATION)
        if not allowed or key == "method.name":
            raise ReelseekError(
                f"{origin}: {key} cannot be changed under `evaluate`. Put it under `set`, in an "
                "arm without `like`."
            )
    return changed


def _changed(settings: Settings, changes: Mapping[str, Any] | None, origin: str) -> Settings:
    """Keys may be dotted or nested. What they do not name stays as it is."""
    flat = [
        pair
        for key, value in (changes or {}).items()
        for pair in params.flatten({key: value}).items()
    ]
    keys = Counter(key for key, _ in flat)
    for key, _ in flat:
        if keys[key] > 1:
            raise ReelseekError(f"{origin}: {key} is set twice. Keep one.")
        if key in _NEVER_SET:
            raise ReelseekError(f"{origin}: a study cannot set {key}. {_NEVER_SET[key]}")
    changed = overridden(settings, flat, f"{origin}:")
    try:
        check_method(changed)
    except ReelseekError as error:
        raise ReelseekError(f"{origin}: {error}") from error
    return changed
