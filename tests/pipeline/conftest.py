import os
import shutil
from pathlib import Path
from types import SimpleNamespace

import pytest
from filelock import FileLock

from tests.commands import CHECKOUT, Shell, install

TOY_GRAPH = """\
stages:
  fingerprint:
    cmd: PATH="$PATH:.reelseek/bin" reelseek stage fingerprint
    always_changed: true
    outs: [outputs/fingerprint]
  first:
    cmd: PATH="$PATH:.reelseek/bin" reelseek stage first
    deps: [outputs/fingerprint/first.json, reviews/decisions.jsonl]
    params: [seed]
    outs: [outputs/first]
  second:
    cmd: PATH="$PATH:.reelseek/bin" reelseek stage second
    deps: [outputs/fingerprint/second.json, outputs/first]
    params: [rl]
    outs: [outputs/second]
"""


@pytest.fixture
def toy(tmp_path):
    """A workspace of two instant stages, run by a private copy of the package."""
    package = tmp_path / "code" / "reelseek"
    shutil.copytree(CHECKOUT / "src" / "reelseek", package)
    shutil.copy(CHECKOUT / "dvc.yaml", package)
    for name in ("first", "second"):
        stage = package / "components" / "stages" / f"{name}.py"
        shutil.copy(Path(__file__).with_name("toy_stage.py"), stage)
    shell = Shell(tmp_path, variables={"PYTHONPATH": str(package.parent)})
    shell.run("reelseek", "init", "my workspace", "--profile", "tiny")
    shell.folder /= "my workspace"
    (shell.folder / "dvc.yaml").write_text(TOY_GRAPH)
    return shell


@pytest.fixture(scope="session")
def tiny(request, tmp_path_factory):
    """One run of the tiny profile, from the built wheel. Test processes share it, to read only."""
    base = tmp_path_factory.getbasetemp()
    folder = (base.parent if "PYTEST_XDIST_WORKER" in os.environ else base) / "tiny"
    root, printed = folder / "workspace", folder / "printed"
    shell = Shell(root, folder / "environment" / "bin", {"HF_HUB_OFFLINE": "1"})
    with FileLock(folder.with_suffix(".lock")):
        if not printed.exists():
            folder.mkdir()
            installed = install(request.getfixturevalue("wheel"), folder)
            installed.run("reelseek", "init", "workspace", "--profile", "tiny")
            printed.write_text(shell.run("reelseek", "run"))
    return SimpleNamespace(shell=shell, root=root, output=printed.read_text())


@pytest.fixture
def copy(tiny, tmp_path, monkeypatch):
    """The finished workspace in another place, for tests that change it."""
    monkeypatch.delenv("MLFLOW_TRACKING_URI", raising=False)
    shutil.copytree(tiny.root, tmp_path / "copy", symlinks=True)
    return Shell(tmp_path / "copy", tiny.shell.scripts, dict(tiny.shell.variables))
