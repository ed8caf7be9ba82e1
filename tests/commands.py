"""Runs reelseek and DVC as a user would, from an environment that is not activated."""

import os
import subprocess
import sysconfig
import time
from dataclasses import dataclass, field
from pathlib import Path

import psutil

CHECKOUT = Path(__file__).resolve().parents[1]
SCRIPTS = Path(sysconfig.get_path("scripts"))
_NOT_INHERITED = ("PREFECT_", "MLFLOW_", "PYTHONDONTWRITEBYTECODE", "PYTHONPATH", "GIT_")


@dataclass
class Shell:
    folder: Path
    scripts: Path = SCRIPTS
    variables: dict = field(default_factory=dict)

    def start(self, program, *arguments, **options):
        inherited = {k: v for k, v in os.environ.items() if not k.startswith(_NOT_INHERITED)}
        path = os.pathsep.join(e for e in os.get_exec_path() if not Path(e, "reelseek").exists())
        installed = (folder / program for folder in (self.scripts, SCRIPTS))
        return subprocess.Popen(
            [next(filter(Path.exists, installed), program), *arguments],
            cwd=self.folder,
            env=inherited | {"PATH": path} | self.variables,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            **options,
        )

    def behind(self, pid):
        """The process that does the work of a stage or a rank: its fork, if it is preloaded."""
        process = psutil.Process(pid)
        if "PRELOADED_SOCKET" not in self.variables:
            return process
        record = Path(self.variables["PRELOADED_SOCKET"]).with_name(str(pid))
        while not record.is_symlink():
            assert alive(process)
            time.sleep(0.002)
        return psutil.Process(int(record.readlink().name))

    def run(self, *command, status=0, timeout_s=900):
        """Both output streams, after checking the exit status and that there is no traceback."""
        with self.start(*command) as process:
            try:
                output, _ = process.communicate(timeout=timeout_s)
            finally:
                process.kill()
        assert process.returncode == status, output
        assert "Traceback" not in output, output
        return output


def ran(output):
    """The stages that `reelseek run` executed, other than those that always run."""
    return [line.partition(":")[0] for line in output.splitlines() if ": ran in " in line]


def outputs(root):
    """The report is left out, because it shows how long each filter took."""
    files = (path for path in (root / "outputs").rglob("*") if path.is_file())
    others = (root / "outputs" / "report.html", root / "outputs" / ".gitignore")
    return {str(path.relative_to(root)): path.read_bytes() for path in files if path not in others}


def differing(one, other):
    return sorted(name for name in one | other if one.get(name) != other.get(name))


def read_until(process, start):
    """The lines up to and including the first that begins so."""
    seen = []
    for line in process.stdout:
        seen.append(line)
        if line.startswith(start):
            return seen
    raise AssertionError(f"No line began with {start!r}:\n{''.join(seen)}")


def eventually(found, timeout_s=300):
    deadline = time.monotonic() + timeout_s
    while not (result := found()):
        assert time.monotonic() < deadline, "Waited in vain."
        time.sleep(0.25)
    return result


def alive(process):
    try:
        return process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def wait_until_gone(processes):
    deadline = time.monotonic() + 60
    while any(map(alive, processes)) and time.monotonic() < deadline:
        time.sleep(0.1)
    assert not list(filter(alive, processes))


def install(requirement, folder):
    """A shell with `requirement` in a new environment that borrows only our dependencies.

    A folder named in a .pth file does not have its own .pth files read, so the editable install
    of the checkout stays out of reach.
    """
    shell = Shell(folder)
    shell.run("python", "-m", "venv", "--without-pip", "environment")
    scripts = folder / "environment" / "bin"
    shell.run("uv", "pip", "install", "--python", scripts / "python", "--no-deps", requirement)
    (packages,) = (folder / "environment").glob("lib/*/site-packages")
    (packages / "borrowed.pth").write_text(sysconfig.get_path("purelib"))
    return Shell(folder, scripts)
