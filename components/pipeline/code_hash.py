"""Hashes the code that a stage can reach, definition by definition.

The walk starts from the stage's module and follows names through imports, so a function that the
stage never reaches does not count, even in a module that it uses. Nor do comments, docstrings,
annotations of functions, log messages, or the module in which a definition lives.
"""

import ast
import hashlib
import json
import os
import re
import sys
import threading
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cache
from importlib.util import resolve_name
from pathlib import Path
from typing import Any

import xxhash
from ruamel.yaml import YAML

from reelseek.components.runtime.cache import cache_key, cache_root
from reelseek.components.runtime.files import write_text

_TOP = "reelseek"
PACKAGE = f"{_TOP}.components"
ROOT = Path(__file__).parents[1]
SCHEMA = f"{PACKAGE}.config.settings"
"""Of this package's classes, only the fields that the reached code names count."""
_NAMED = re.compile(rf"{re.escape(PACKAGE)}(?:\.\w+)*")
"""A module that a string names, as for `python -m`."""
_ON_IMPORT = "(on import)"
_Function = ast.FunctionDef | ast.AsyncFunctionDef
_Key = tuple[str, str]
"""A module's dotted name, and a name that it defines."""


@dataclass
class _Module:
    path: Path
    imports: dict[str, str] = field(default_factory=dict)
    """The dotted name behind each name that a top-level import binds."""
    definitions: dict[str, list[ast.stmt]] = field(default_factory=lambda: defaultdict(list))


@dataclass
class _Definition:
    text: str = ""
    uses: list[_Key] = field(default_factory=list)
    imports: set[str] = field(default_factory=set)
    """Its own module, and what it imports lazily."""
    words: set[str] = field(default_factory=set)
    """Its attributes, keywords and strings, any of which may name a setting or a data file."""


def _hash(*parts: object) -> str:
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:16]


def _in_schema(module: str) -> bool:
    return f"{module}.".startswith(f"{SCHEMA}.")


def _bindings(nodes: Iterable[ast.AST], package: str) -> Iterator[tuple[str, str]]:
    for node in nodes:
        if isinstance(node, ast.Import):
            yield from ((alias.asname or alias.name, alias.name) for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            base = resolve_name("." * node.level + (node.module or ""), package)
            yield from ((each.asname or each.name, f"{base}.{each.name}") for each in node.names)


def _is_inert(node: ast.AST) -> bool:
    """Whether a statement is an import, a docstring, a log message or there for type checkers."""
    match node:
        case ast.Import() | ast.ImportFrom() | ast.Pass() | ast.Expr(ast.Constant()):
            return True
        case ast.Expr(ast.Call(ast.Attribute(ast.Name("logger")))):
            return True
        case ast.If(ast.Name("TYPE_CHECKING")):
            return True
    return False


def _defined_by(node: ast.stmt) -> list[str]:
    match node:
        case ast.FunctionDef(name, decorator_list=[*marks]) if "register" in ast.dump(
            ast.List(marks)
        ):
            return [name, _ON_IMPORT]  # Its registry calls it, though no code names it.
        case ast.FunctionDef(name) | ast.AsyncFunctionDef(name) | ast.ClassDef(name):
            return [name]
        case ast.AnnAssign(ast.Name(name)):
            return [name]
        case ast.Assign([ast.Name() | ast.Tuple() as target]):
            return [each.id for each in ast.walk(target) if isinstance(each, ast.Name)]
        case ast.If(ast.Compare(ast.Name("__name__"))):
            return ["__name__"]
    return [_ON_IMPORT]


class _Code:
    def __init__(self, root: Path) -> None:
        self.root = root
        self.module = cache(self._read_module)
        self.definition = cache(self._read_definition)
        self.data_files = cache(_data_files)
        self.data_hash = cache(_data_hash)

    def _read_module(self, name: str) -> _Module | None:
        parts = name.removeprefix(PACKAGE).split(".")[1:]
        if not f"{name}.".startswith(f"{PACKAGE}.") or not all(map(str.isidentifier, parts)):
            return None
        folder = self.root.joinpath(*parts)
        path = folder / "__init__.py" if folder.is_dir() else folder.with_suffix(".py")
        if not path.is_file():
            return None
        tree, module = ast.parse(path.read_bytes(), str(path)), _Module(path)
        module.imports = dict(_bindings(tree.body, self._package(path)))
        for node in (node for node in tree.body if not _is_inert(node)):
            for defined in _defined_by(node):
                module.definitions[defined].append(node)
            if _in_schema(name) and isinstance(node, ast.ClassDef):
                for member in [each for each in node.body if isinstance(each, ast.AnnAssign)]:
                    node.body.remove(member)
                    module.definitions[f"{node.name}.{_defined_by(member)[0]}"].append(member)
        return module

    def _package(self, path: Path) -> str:
        return ".".join((PACKAGE, *path.relative_to(self.root).parent.parts))

    def whole(self, name: str) -> list[_Key]:
        module = self.module(name)
        return [(name, defined) for defined in sorted(module.definitions)] if module else []

    def _resolve(self, dotted: str) -> _Key | None:
        """The definition behind a dotted name, through any modules that only pass it on."""
        owner, _, name = dotted.rpartition(".")
        if (module := self.module(owner)) is None:
            return None
        if name in module.definitions:
            return owner, name
        passed_on = module.imports.get(name, dotted)
        return None if passed_on == dotted else self._resolve(passed_on)

    def _read_definition(self, key: _Key) -> _Definition:
        module, found = self.module(key[0]), _Definition()
        assert module
        nodes = module.definitions[key[1]]
        inner = (each for node in nodes for each in ast.walk(node))
        lazy = dict(_bindings(inner, self._package(module.path)))
        defined = {name: f"{key[0]}.{name}" for name in module.definitions}
        names = {_TOP: _TOP} | module.imports | defined | lazy

        def dotted(node: ast.AST) -> str | None:
            if isinstance(node, ast.Attribute):
                owner = dotted(node.value)
                ours = owner and (owner == _TOP or self.module(owner))
                return f"{owner}.{node.attr}" if ours else None
            return names.get(node.id) if isinstance(node, ast.Name) else None

        def canonical(node: Any) -> Any:
            if isinstance(node, list):
                return [canonical(each) for each in node if not is_prose(each)]
            if not isinstance(node, ast.AST):
                found.words.add(text := str(node))
                found.uses += (key for name in _NAMED.findall(text) for key in self.whole(name))
                return _NAMED.sub(PACKAGE, repr(node))
            if target := dotted(node):
                if used := self._resolve(target):
                    found.uses.append(used)
                    return used[1]
                found.uses += self.whole(target)
                return PACKAGE if target.startswith(PACKAGE) else target
            if isinstance(node, ast.Name):
                return node.id
            unused = ("annotation", "returns") if isinstance(node, ast.arg | _Function) else ()
            fields = [field for field in ast.iter_fields(node) if field[0] not in unused]
            return type(node).__name__, [(name, canonical(v)) for name, v in fields if v != []]

        def is_prose(node: Any) -> bool:
            described = isinstance(node, ast.keyword) and node.arg == "description"
            return _is_inert(node) or (described and _in_schema(key[0]))

        found.text, found.imports = _hash(canonical(nodes)), {key[0], *lazy.values()}
        return found

    def on_import(self, names: Iterable[str]) -> Iterator[_Key]:
        """The statements that run when these modules, their packages and their imports load."""
        pending, seen = list(names), set()
        for name in pending:
            if name.startswith(PACKAGE) and name not in seen:
                seen.add(name)
                pending.append(name.rpartition(".")[0])
                if module := self.module(name):
                    pending += module.imports.values()
                    yield from [(name, _ON_IMPORT)] if _ON_IMPORT in module.definitions else []


def _reach(code: _Code, start: Iterable[_Key]) -> dict[_Key, _Definition]:
    reached: dict[_Key, _Definition] = {}
    pending = set(start)
    while pending:
        while pending:
            key = pending.pop()
            reached[key] = code.definition(key)
            pending.update(used for used in reached[key].uses if used not in reached)
        schema = {key for key in reached if _in_schema(key[0])}
        words = set().union(*(reached[key].words for key in reached.keys() - schema))
        pending = set(code.on_import(name for each in reached.values() for name in each.imports))
        for module in {module for module, _ in schema}:
            for key in code.whole(module):
                section, _, setting = key[1].partition(".")
                if (module, section) in schema and setting in words:
                    pending.add(key)
        pending -= reached.keys()
    return reached


def _data_files(folder: Path) -> dict[Path, set[str]]:
    """The presets and templates beside a module, each with the words by which code may name it."""
    found = {}
    for path in sorted(folder.rglob("*")):
        if path.suffix not in (".py", ".pyc") and path.is_file():
            inside = path.relative_to(folder)
            found[path] = {inside.as_posix(), inside.with_suffix("").as_posix()}
            if not (folder / inside.parts[0] / "__init__.py").exists():
                found[path].add(inside.parts[0])
    return found


def _data_hash(path: Path) -> str:
    content = path.read_bytes()
    return _hash(YAML(typ="safe").load(content) if path.suffix == ".yaml" else content)


def _stage_hashes(code: _Code, stage: str) -> dict[str, str]:
    start = code.whole(f"{PACKAGE}.stages.{stage}")
    given = [key for key in code.whole(f"{PACKAGE}.pipeline.context") if key[1] == "StageContext"]
    reached = _reach(code, [*start, *given])
    hashes: dict[str, set[str]] = defaultdict(set)
    words: dict[Path, set[str]] = defaultdict(set)
    for (name, defined), found in reached.items():
        # The hashes of what it uses tell apart two functions that have the same name.
        hashes[defined].add(_hash(found.text, [reached[used].text for used in found.uses]))
        if module := code.module(name):
            words[module.path.parent] |= found.words
    for folder, named in words.items():
        for path, names in code.data_files(folder).items() if folder != code.root else ():
            if not names.isdisjoint(named):
                hashes[path.name].add(code.data_hash(path))
    return {name: _hash(sorted(hashes[name])) for name in sorted(hashes)}


_INSTALLED = _Code(ROOT)
_PARSING = threading.Lock()
"""In Python 3.11, `ast.parse` can fail while another thread is in it."""


def _source_id() -> str:
    """A hash of every file of the installed package, and of the Python that parses it."""
    files = []
    for folder, below, names in os.walk(ROOT):
        below[:] = sorted(set(below) - {"__pycache__"})
        for path in (Path(folder, name) for name in sorted(names)):
            content = path.read_bytes() if path.is_file() else b""
            files.append((str(path.relative_to(ROOT)), xxhash.xxh3_128_hexdigest(content)))
    return cache_key(sys.version, files)


_loaded_id = cache(_source_id)
"""As it was when this process first looked. What the process has parsed is no older."""


def code_hashes(stage: str) -> dict[str, str]:
    """A hash for each name and data file that `stage` reaches.

    The walk takes about a second, so its result is kept in the cache until any file changes.
    """
    memo = cache_root() / "ids" / "code" / _loaded_id() / f"{stage}.json"
    with suppress(OSError, ValueError):
        return dict(json.loads(memo.read_bytes()))
    with _PARSING:
        hashes = _stage_hashes(_INSTALLED, stage)
    with suppress(OSError):  # The memo only saves time.
        if _source_id() == _loaded_id():
            write_text(memo, json.dumps(hashes))
    return hashes
