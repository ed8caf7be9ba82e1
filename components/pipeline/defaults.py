"""What a new workspace starts from: the schema's defaults, a profile and a method."""

import json
import textwrap
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from pydantic import BaseModel

from reelseek.components.config import params
from reelseek.components.config.overrides import overridden
from reelseek.components.config.settings import MethodConfig, Settings
from reelseek.components.errors import ReelseekError
from reelseek.components.methods.presets import file_settings, is_file_name, preset_of

_PROFILES = Path(params.__file__).with_name("profiles")


def profile_values(profile: str, method: str | None = None) -> dict[str, Any]:
    """By dotted name, what differs from the schema's defaults."""
    known = sorted(path.stem for path in _PROFILES.glob("*.yaml"))
    if profile not in known:
        raise ReelseekError(f"{profile!r} is not a profile. {params.suggestion(profile, known)}")
    values = params.flatten(params.read(_PROFILES / f"{profile}.yaml"))
    if not method:
        return values
    preset = preset_of(MethodConfig(name=method))
    changes = params.read(_PROFILES / "methods" / "changes.yaml").get(preset.extends or method, {})
    values |= params.flatten(changes.get(profile, {})) | file_settings(method)
    return values | {"method.name": method}


def _lines(section: BaseModel, indent: str) -> Iterator[str]:
    values = section.model_dump(mode="json")
    for name, field in type(section).model_fields.items():
        if not indent:
            yield ""
        for line in textwrap.wrap(field.description or "", 98 - len(indent)):
            yield f"{indent}# {line}"
        if isinstance(inner := getattr(section, name), BaseModel):
            yield f"{indent}{name}:"
            yield from _lines(inner, indent + "  ")
        else:
            yield f"{indent}{name}: {as_yaml(values[name])}"


def as_yaml(value: object) -> str:
    """One line that YAML 1.1 readers, which want a point in `2.0e-05`, read the same way."""
    text = json.dumps(value, ensure_ascii=False)
    if isinstance(value, float) and "." not in text:
        return text.replace("e", ".0e")
    if not isinstance(value, str) or "*" in value:  # Edited to start with one, it needs its quotes.
        return text
    bare = text.strip('"')
    return bare if params.parse(bare, "A default") == value else text


def params_text(profile: str = "cpu", method: str | None = None) -> str:
    """A params.yaml with every setting and its description. A method's file goes beside it."""
    values = profile_values(profile, method)
    if method and is_file_name(method):
        values["method.name"] = Path(method).name
    settings = overridden(Settings(), values.items(), f"The {profile} profile:")
    title = (
        f"# Settings, from the {profile} profile. Edit them, or use `reelseek run --set KEY=VALUE`."
    )
    return "\n".join((title, *_lines(settings, ""), ""))
