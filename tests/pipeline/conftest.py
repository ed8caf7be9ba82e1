import os
import shutil
import subprocess
from pathlib import Path
from types import SimpleNamespace

import pytest
from filelock import FileLock

from reelseek.components.runtime import telemetry
from tests.commands import CHECKOUT, Shell, install, read_until

TOY_GRAPH = """\
stages:
  fingerprint:
    cmd: PATH="$PATH:.reelseek/bin" reelseek stage fingerprint
    always_changed: true
    outs: [outputs/fingerprint: {persist: true}]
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


@pytest.fixture(scope="session")
def new_workspace(tmp_path_factory):
    folder = tmp_path_factory.mktemp("new")
    Shell(folder).run("reelseek", "init", "my workspace", "--profile", "tiny")
    return folder / "my workspace"


@pytest.fixture
def toy(new_workspace, tmp_path):
    """A workspace of two instant stages, run by a private copy of the package."""
    package = tmp_path / "code" / "reelseek"
    shutil.copytree(CHECKOUT / "src" / "reelseek", package)
    shutil.copy(CHECKOUT / "dvc.yaml", package)
    for name in ("first", "second"):
        stage = package / "components" / "stages" / f"{name}.py"
        shutil.copy(Path(__file__).with_name("toy_stage.py"), stage)
    root = shutil.copytree(new_workspace, tmp_path / new_workspace.name, symlinks=True)
    (root / "dvc.yaml").write_text(TOY_GRAPH)
    return Shell(root, variables={"PYTHONPATH": str(package.parent)})


@pytest.fixture(scope="session")
def tiny(request, tmp_path_factory):
    """One run of the tiny profile, from the built wheel. Test processes share it, to read only.

    Nothing is preloaded, so each stage starts as it does for a user.
    """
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


@pytest.fixture(scope="session")
def preloaded(request, tmp_path_factory):
    """Variables for a Shell whose stages skip their imports. See tests/preloading/server.py."""
    # A process that has looked for GPUs cannot use them in a fork.
    if request.config.getoption("--no-preloading") or shutil.which("nvidia-smi"):
        yield {}
        return
    code, folder = CHECKOUT / "tests" / "preloading", tmp_path_factory.mktemp("forks")
    variables = {name: os.environ[name] for name in telemetry.SWITCHES}
    shell = Shell(folder, variables=variables | {"HF_HUB_OFFLINE": "1", "DS_ACCELERATOR": "cpu"})
    program = ("python", "-P", "-u", code / "server.py", folder / "socket")
    with shell.start(*program, stdin=subprocess.PIPE) as server:
        read_until(server, "Ready.")
        yield {"PYTHONPATH": str(code), "PRELOADED_SOCKET": str(folder / "socket")}


@pytest.fixture
def copy(preloaded, tiny, tmp_path, monkeypatch):
    """The finished workspace in another place, for tests that change it."""
    monkeypatch.delenv("MLFLOW_TRACKING_URI", raising=False)
    shutil.copytree(tiny.root, tmp_path / "copy", symlinks=True)
    return Shell(tmp_path / "copy", tiny.shell.scripts, tiny.shell.variables | preloaded)
