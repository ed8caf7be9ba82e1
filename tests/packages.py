"""Installs a package with entry points, as far as `importlib.metadata` can tell."""

import sys
from importlib import invalidate_caches
from itertools import accumulate


def install(folder, monkeypatch, group, name, target, source, package="acme", version="1.0"):
    """`target` is `module:attribute`, and `source` is that module's text."""
    module = target.partition(":")[0]
    path = folder / package / f"{module.replace('.', '/')}.py"
    info = folder / package / f"{package}.dist-info"
    for parent in path.parent, info:
        parent.mkdir(parents=True, exist_ok=True)
    path.write_text(source)
    (info / "METADATA").write_text(f"Metadata-Version: 2.1\nName: {package}\nVersion: {version}\n")
    (info / "entry_points.txt").write_text(f"[{group}]\n{name} = {target}\n")
    monkeypatch.syspath_prepend(folder / package)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    for loaded in accumulate(module.split("."), "{}.{}".format):
        monkeypatch.setitem(sys.modules, loaded, None)  # So that the test's end forgets it.
        del sys.modules[loaded]
    invalidate_caches()
