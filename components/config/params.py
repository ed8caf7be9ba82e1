"""Reads and edits params.yaml, keeping its comments, and names what is wrong with it."""

import difflib
import io
import typing
from collections.abc import Iterator, Mapping
from itertools import accumulate
from pathlib import Path
from typing import Any

from pydantic import BaseModel, ValidationError
from pydantic_core import ErrorDetails
from ruamel.yaml import YAML, MappingNode, Node, SequenceNode
from ruamel.yaml.error import YAMLError

from reelseek.components.config.settings import WORKSPACE_FORMAT, Settings
from reelseek.components.errors import ReelseekError

MAX_BYTES = 1_000_000
MAX_DEPTH = 20
MAX_VALUES = 100_000
_MAX_PROBLEMS_SHOWN = 10


def _yaml() -> YAML:
    """YAML 1.2, as in DVC: `1e-3` is a number and `no` is a word."""
    yaml = YAML()
    yaml.preserve_quotes = True
    yaml.representer.add_representer(
        type(None), lambda writer, _: writer.represent_scalar("tag:yaml.org,2002:null", "null")
    )
    yaml.indent(mapping=2, sequence=4, offset=2)
    return yaml


def parse(text: str | bytes, origin: str) -> Any:
    if len(text) > MAX_BYTES:
        raise ReelseekError(f"{origin} is larger than {MAX_BYTES:,} bytes. Is it the right file?")
    try:
        _check_brackets(text, origin)
        _check_shape(top := (yaml := _yaml()).compose(text), origin)
        return top and yaml.constructor.construct_document(top)
    except (YAMLError, RecursionError, ValueError) as error:
        mark = getattr(error, "problem_mark", None)
        where = f"{origin}, line {mark.line + 1}" if mark else origin
        problem = getattr(error, "problem", None) or str(error).splitlines()[0]
        raise ReelseekError(f"{where} is not valid YAML: {problem}.") from error


def _check_brackets(text: str | bytes, origin: str) -> None:
    """Refuses deeply nested brackets, on which the YAML scanner takes quadratic time."""
    data = text if isinstance(text, bytes) else text.encode(errors="replace")
    depths = accumulate((byte in b"[{") - (byte in b"]}") for byte in data)
    if max(depths, default=0) > 5 * MAX_DEPTH:
        raise ReelseekError(f"{origin} nests more than {MAX_DEPTH} levels. Check its brackets.")


def _check_shape(top: Node | None, origin: str) -> None:
    pending: list[tuple[Node | None, tuple[str, ...]]] = [(top, ())]
    for count, (node, path) in enumerate(pending):
        if len(path) > MAX_DEPTH or count > MAX_VALUES:
            raise ReelseekError(
                f"{origin} nests more than {MAX_DEPTH} levels or {MAX_VALUES:,} values. "
                "Check its anchors and brackets."
            )
        if isinstance(node, SequenceNode):
            pending.extend((item, (*path, str(n))) for n, item in enumerate(node.value))
        elif isinstance(node, MappingNode):
            lines: dict[str, int] = {}
            for key, value in node.value:
                name, line = str(key.value), key.start_mark.line + 1
                if name in lines:
                    raise ReelseekError(
                        f"{origin} sets {'.'.join((*path, name))} twice, on lines {lines[name]} "
                        f"and {line}. Keep one."
                    )
                lines[name] = line
                pending.append((value, (*path, name)))


def read(path: Path) -> Any:
    """The file's values, in containers that remember its comments and layout."""
    try:
        return parse_file(path.read_bytes(), path)
    except OSError as error:
        raise ReelseekError(f"Cannot read {path}: {error.strerror}.") from error


def parse_file(content: bytes, path: Path) -> Any:
    if not isinstance(document := parse(content, str(path)), Mapping):
        raise ReelseekError(
            f"{path} should hold `name: value` lines. `reelseek init DIR` writes a fresh one."
        )
    return document


def dump(document: Any, width: int = 4096) -> str:
    yaml, text = _yaml(), io.StringIO()
    yaml.width = width
    yaml.dump(document, text)
    return text.getvalue()


def flatten(values: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    """Nested mappings as one, keyed by dotted names. Lists and empty mappings stay whole."""
    flat = {}
    for key, value in values.items():
        if isinstance(value, Mapping) and value:
            flat.update(flatten(value, f"{prefix}{key}."))
        else:
            flat[f"{prefix}{key}"] = value
    return flat


def is_within(name: str, section: str) -> bool:
    """Whether a dotted name is `section` itself, or lies under it."""
    return f"{name}.".startswith(f"{section}.")


def section_of(annotation: Any) -> type[BaseModel] | None:
    """The schema of a section, or of a list's entries. None for a plain setting."""
    for kind in (annotation, *typing.get_args(annotation)):
        if isinstance(kind, type) and issubclass(kind, BaseModel):
            return kind
    return None


def _names(schema: type[BaseModel], prefix: str = "") -> Iterator[str]:
    for name, field in schema.model_fields.items():
        yield prefix + name
        if isinstance(field.default, BaseModel):
            yield from _names(type(field.default), f"{prefix}{name}.")


def suggestion(word: str, choices: list[str]) -> str:
    close = difflib.get_close_matches(word.lower(), choices, n=1)
    return f"Did you mean {close[0]}?" if close else f"Choose from: {', '.join(choices)}."


def _unknown(path: list[str]) -> str:
    schema: type[BaseModel] = Settings
    for part in path[:-1]:
        if part in schema.model_fields:
            schema = section_of(schema.model_fields[part].annotation) or schema
    siblings, prefix = list(schema.model_fields), "".join(f"{part}." for part in path[:-1])
    close = [prefix + name for name in difflib.get_close_matches(path[-1].lower(), siblings, n=1)]
    elsewhere = [name for name in _names(Settings) if f".{name}".endswith(f".{path[-1]}")]
    if guesses := close or elsewhere:
        return f"is not a setting. Did you mean {' or '.join(guesses)}?"
    return f"is not a setting. Choose from: {', '.join(prefix + name for name in siblings)}."


def _explain(error: ErrorDetails) -> str:
    path = [str(part) for part in error["loc"]]
    name, given = ".".join(path), error["input"]
    if error["type"] == "extra_forbidden":
        return f"{name} {_unknown(path)}"
    if error["type"] == "missing":
        return f"{name} is missing. Add it."
    if name == "format":
        return f"format is {given!r}, but this release reads {WORKSPACE_FORMAT}. Upgrade reelseek."
    expected = {
        "model_type": "it is a section, so name the settings inside it",
        "tuple_type": "it should be a list, such as [a, b]",
    }.get(error["type"], error["msg"].replace("Input should", "it should"))
    return f"{name} cannot be {'empty' if given is None else f'{given!r:.80}'}: {expected}."


def validate(document: Any, origin: str) -> Settings:
    try:
        settings = Settings.model_validate(document)
    except ValidationError as error:
        problems = [_explain(problem) for problem in error.errors()[:_MAX_PROBLEMS_SHOWN]]
        raise ReelseekError("\n".join(f"{origin}: {problem}" for problem in problems)) from error
    taken = flatten(settings.model_dump())
    for name, value in flatten(document).items():
        if isinstance(value, bool) and not isinstance(taken[name], bool):  # Pydantic reads it as 1.
            raise ReelseekError(f"{origin}: {name} cannot be {value}: it should be a number.")
    return settings
