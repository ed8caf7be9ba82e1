"""What a new workspace starts from: the schema's defaults, a profile and a method."""

import json
import textwrap
from collections.abc import Iterator
from pathlib import Path

from pydantic import BaseModel

from reelseek.components import params
from reelseek.components.errors import ReelseekError
from reelseek.components.settings import Settings

_COMPONENTS = Path(__file__).parent


def _preset(kind: str, name: str) -> Path:
    presets = {path.stem: path for path in sorted((_COMPONENTS / f"{kind}s").glob("*.yaml"))}
    if name not in presets:
        raise ReelseekError(f"{name!r} is not a {kind}. {params.suggestion(name, list(presets))}")
    return presets[name]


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
    """A params.yaml with every setting and its description."""
    values = params.read(_preset("profile", profile))
    if method:
        _preset("method", method)
        values.setdefault("method", {})["name"] = method
    settings: Settings = params.validate(values, f"The {profile} profile")
    title = (
        f"# Settings, from the {profile} profile. Edit them, or use `reelseek run --set KEY=VALUE`."
    )
    return "\n".join((title, *_lines(settings, ""), ""))
