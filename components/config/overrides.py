"""Changes to settings by dotted name, from `--set KEY=VALUE` or from a study's file."""

from collections.abc import Iterable, Mapping
from typing import Any

from pydantic import BaseModel

from reelseek.components.config import params
from reelseek.components.config.settings import Settings
from reelseek.components.errors import ReelseekError

Change = tuple[str, Any]


def parse_overrides(overrides: Iterable[str]) -> list[Change]:
    """Each `KEY=VALUE` as a dotted name and its value, which is YAML."""
    changes = []
    for override in overrides:
        key, equals, text = (part.strip() for part in override.partition("="))
        if not equals or not all(key.split(".")):
            raise ReelseekError(f"--set {override}: write KEY=VALUE, as in --set rl.steps=10.")
        cron = text.startswith("*")  # YAML would look for an anchor.
        changes.append((key, text if cron else params.parse(text, f"The value of --set {key}")))
    return changes


def assign(document: Any, key: str, value: Any, origin: str = "--set") -> None:
    """Changes a document of settings in place. A number in `key` is a place in a list."""
    node = document
    default: object = Settings()
    slot: Any
    parts = key.split(".")
    for depth, part in enumerate(parts):
        above, slot = ".".join(parts[:depth]), part
        if isinstance(node, list):
            if not part.isdecimal() or int(part) >= len(node):
                raise ReelseekError(
                    f"{origin} {key}: {above} is a list of {len(node)}, numbered from 0. "
                    f"To add an entry, set the whole list: '{above}=[...]'."
                )
            slot = int(part)
        elif not isinstance(node, dict):
            raise ReelseekError(f"{origin} {key}: {above} is one value. Set {above} as a whole.")
        default = getattr(default, part, None)
        if depth < len(parts) - 1:
            node = node[slot] if isinstance(node, list) else node.setdefault(slot, {})
        elif isinstance(default, BaseModel) and isinstance(value, Mapping):
            for name, inner in value.items():  # The section's other settings stay as they are.
                assign(document, f"{key}.{name}", inner, origin)
        else:
            node[slot] = value


def overridden(settings: Settings, changes: Iterable[Change], origin: str = "--set") -> Settings:
    """Validated settings with these changes. What they do not name stays as it is."""
    values = settings.model_dump(mode="json")
    for key, value in changes:
        assign(values, key, value, origin)
    return params.validate(values, origin.removesuffix(":"))
