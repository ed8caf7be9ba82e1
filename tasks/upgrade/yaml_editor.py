"""Edits YAML as text. A round trip would put a new key below the comment of the next section."""

import re
import textwrap
from typing import Any

from ruamel.yaml import YAML, MappingNode, ScalarNode

from reelseek.components.config import params
from reelseek.components.pipeline.defaults import as_yaml

_COMMA = re.compile(r"\s*,? *")


def _end(node: Any) -> int:
    """The offset of its last character, not counting the comments that follow it."""
    if isinstance(node, ScalarNode) or node.flow_style:
        return int(node.end_mark.index - 1)
    # An alias has its anchor's position, so its key may end later than it does.
    return max(map(_end, node.value[-1] if isinstance(node, MappingNode) else node.value[-1:]))


class YamlEditor:
    def __init__(self, text: str) -> None:
        self._text = text.removesuffix("\n") + "\n"
        self._top = YAML().compose(self._text)
        self._edits: list[tuple[int, int, int, str]] = []
        """Each one's start, its order among those that start there, its end and its text."""

    def _deepest(self, name: str) -> tuple[Any, int]:
        """The deepest node on the way to a dotted name, and its depth."""
        node, depth = self._top, 0
        for part in name.split("."):
            inside = {key.value: value for key, value in node.value}
            if part not in inside:
                break
            node, depth = inside[part], depth + 1
        return node, depth

    def first_missing(self, name: str) -> str:
        """The dotted name itself, or the outermost of its sections that the text lacks."""
        return ".".join(name.split(".")[: self._deepest(name)[1] + 1])

    def replace(self, name: str, value: str) -> None:
        """Replaces the value at a dotted name, which may be empty."""
        node, _ = self._deepest(name)
        start, end = node.start_mark.index, node.end_mark.index
        self._edits.append((start, 0, end, " " * (start == end) + value))

    def remove(self, name: str) -> None:
        """Removes a setting of a section. The comments above it stay."""
        section, _ = self._deepest(name.rpartition(".")[0])
        for key, value in (p for p in section.value if p[0].value == name.rpartition(".")[2]):
            start, end = key.start_mark.index, max(_end(key), _end(value)) + 1
            if section.flow_style:
                end += len(_COMMA.findall(self._text, end)[0])
            else:
                start = self._text.rfind("\n", 0, start) + 1
                end = self._text.index("\n", end - 1) + 1
            self._edits.append((start, 1, end, ""))

    def add(self, name: str, lines: str) -> None:
        """Adds the unindented `lines` that set a dotted name to the section that should hold it."""
        section, depth = self._deepest(name)
        if section.flow_style:
            at = self._text.index("{", section.start_mark.index) + 1
            new = f"{as_yaml(params.parse(lines, name))[1:-1]}, "
        else:
            at = self._text.index("\n", _end(section)) + 1
            indent = " " * section.value[0][0].start_mark.column
            new = "\n" * (depth == 0) + textwrap.indent(lines, indent)
        self._edits.append((at, -depth, at, new))

    def text(self) -> str:
        pieces, done = [], 0
        for start, _, end, new in sorted(dict.fromkeys(self._edits), key=lambda edit: edit[:2]):
            pieces += [self._text[done:start], new]
            done = end
        return "".join(pieces) + self._text[done:]
