"""Writes params.yaml and docs/reference/settings.md from the schema. `make settings` runs it."""

import typing
from collections.abc import Iterator
from pathlib import Path

from pydantic import BaseModel
from pydantic.fields import FieldInfo

from reelseek.components.config import params
from reelseek.components.config.settings import RESOURCE, Settings
from reelseek.components.pipeline.defaults import as_yaml, params_text
from reelseek.components.pipeline.graph import declarations

CHECKOUT = Path(__file__).resolve().parents[1]
BOUNDS = {"ge": "≥", "gt": ">", "le": "≤", "lt": "<"}
KINDS = {bool: "`true`, `false`", int: "integer", float: "number", dict: "mapping", tuple: "list"}
INTRODUCTION = """\
# Settings

<!-- `make settings` writes this page from components/config/settings/. -->

A workspace's settings are in its `params.yaml`. Edit the file, or pass overrides:

```sh
reelseek run --set rl.steps=10 --set rl.learning_rate=1e-5
reelseek run --set 'data.sources=[{format: table, path: questions.csv, videos: clips}]'
reelseek run --set data.sources.0.videos=other-clips
```

Values are YAML. Overrides are saved in `params.yaml`, so a later `dvc repro` agrees. An unknown
name, a repeated name or a bad value is refused before anything runs or is saved. Paths are
relative to the workspace.

A change reruns the stages that read the setting, and then each stage whose inputs came out
different. Changing it back restores the earlier outputs from DVC's cache. Settings marked † only
trade memory for time: changing one retrains nothing, and interrupted training resumes. Under
`keep_best`, `checkpoint_steps` does count, as does `model.batch_size` for a method that retries.

The defaults are the `cpu` profile. [The last table](#profiles) gives what the others change.
"""


def allowed(field: FieldInfo) -> str:
    if type(None) in typing.get_args(field.annotation):
        kind, optional = typing.get_args(field.annotation)[0], ["or `null`"]
    else:
        kind, optional = typing.get_origin(field.annotation) or field.annotation, []
    if kind is typing.Literal:
        return ", ".join(f"`{choice}`" for choice in typing.get_args(field.annotation))
    limits = [
        f"{sign} {getattr(rule, bound):,}"
        for rule in field.metadata
        for bound, sign in BOUNDS.items()
        if hasattr(rule, bound)
    ]
    return ", ".join((KINDS.get(kind, "text"), *limits, *optional))


def rows(schema: type[BaseModel], prefix: str = "") -> Iterator[tuple[str, str]]:
    for name, field in schema.model_fields.items():
        inner, key = params.section_of(field.annotation), prefix + name
        if isinstance(field.default, BaseModel):
            yield from rows(type(field.default), f"{key}.")
            continue
        default = "required" if field.is_required() else f"`{as_yaml(field.default)}`"
        mark = " †" if RESOURCE in field.metadata else ""
        yield key, f"| `{key}`{mark} | {default} | {allowed(field)} | {field.description} |"
        if inner:
            yield from rows(inner, f"{key}.N.")


def reference() -> str:
    stages = declarations(CHECKOUT).values()
    lines = [INTRODUCTION]
    for section in Settings.model_fields:
        found = {key: row for key, row in rows(Settings) if key.split(".")[0] == section}
        readers = [f"`{stage.name}`" for stage in stages if any(map(stage.reads, found))]
        lines += [f"## {section}", ""]
        if readers:
            lines += [f"Read by {', '.join(readers)}.", ""]
        lines += ["| Setting | Default | Allowed | Meaning |", "|---|---|---|---|"]
        lines += [*found.values(), ""]
    return "\n".join([*lines, *profiles(), ""])


def profiles() -> Iterator[str]:
    """One table of what each profile changes, in the schema's order."""
    files = sorted((CHECKOUT / "components" / "config" / "profiles").glob("*.yaml"))
    changes = {file.stem: found for file in files if (found := params.flatten(params.read(file)))}
    yield "## Profiles\n\nAn empty cell is the default.\n"
    yield f"| Setting | {' | '.join(f'`{name}`' for name in changes)} |"
    yield "|---" * (1 + len(changes)) + "|"
    for key, _ in rows(Settings):
        cells = [f"`{as_yaml(found[key])}`" if key in found else "" for found in changes.values()]
        if any(cells):
            yield f"| `{key}` | {' | '.join(cells)} |"


if __name__ == "__main__":
    (CHECKOUT / "params.yaml").write_text(params_text(), encoding="utf-8")
    example = CHECKOUT / "examples" / "real-footage" / "params.yaml"
    example.write_text(params_text("footage"), encoding="utf-8")
    (CHECKOUT / "docs/reference/settings.md").write_text(reference(), encoding="utf-8")
