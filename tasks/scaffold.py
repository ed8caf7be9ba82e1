"""Makes a new workspace, without replacing anything that is already in the folder."""

import os
import shutil
from importlib import resources
from pathlib import Path

from dvc.repo import Repo
from dvc.scm import SCM, Git, SCMError

from reelseek.components.config import params
from reelseek.components.config.workspace import LOCAL_FOLDER
from reelseek.components.errors import ReelseekError
from reelseek.components.methods.presets import is_file_name
from reelseek.components.pipeline.defaults import params_text
from reelseek.tasks.dvc.repository import dvc_errors
from reelseek.tasks.dvc.stages import link_command

_STUDIES = ("ablations.yaml", "methods.yaml", "shortcuts.yaml")
_IGNORED = (
    f"/{LOCAL_FOLDER}/",
    "/.progress/",
    "/.venv/",
    "/mlruns/",
    "/reviews/pending.jsonl",
    "/dvc_plots/",
)


def graph_text() -> str:
    """The shipped dvc.yaml: the wheel's copy or, in an editable install, the checkout's."""
    top = Path(__file__).resolve().parents[1]
    copy = top / "templates" / "dvc.yaml"
    return (copy if copy.exists() else top / "dvc.yaml").read_text(encoding="utf-8")


def _git_root(folder: Path) -> Path | None:
    """The Git repository around a folder. None if it ignores the folder, which DVC refuses."""
    try:
        git = SCM(str(folder))
    except SCMError:
        return None
    needed = (folder / ".dvc", folder / "dvc.yaml", folder / "dvc.lock")
    return None if any(git.is_ignored(str(path)) for path in needed) else Path(git.root_dir)


def _start_dvc(folder: Path) -> None:
    """Starts DVC in the folder, and Git too if need be, since `dvc exp run` needs it."""
    if (git_root := _git_root(folder)) is None:
        Git.init(str(folder)).close()
    with (
        dvc_errors(),
        Repo.init(str(folder), subdir=git_root not in (None, folder)) as repo,
        repo.config.edit() as config,
    ):
        config["core"].update(analytics=False, check_update=False)


def _ignore(path: Path) -> None:
    with path.open("a+b") as file:
        file.seek(0)
        present = file.read()
        lines = [line for line in map(str.encode, _IGNORED) if line not in present.splitlines()]
        if present and not present.endswith(b"\n"):
            file.write(b"\n")
        file.writelines(line + b"\n" for line in lines)


def create_workspace(folder: Path, profile: str, method: str | None) -> None:
    files = {"params.yaml": params_text(profile, method), "dvc.yaml": graph_text()}
    for name in _STUDIES if profile == "study" else ():
        files[name] = (resources.files("reelseek.components.studies") / name).read_text("utf-8")
    root, method_file = folder.resolve(), Path(method or "").expanduser()
    if is_file_name(method_file.name) and method_file.resolve().parent != root:
        if method_file.name in files:
            raise ReelseekError(
                f"A workspace has its own {method_file.name}. Rename {method_file}."
            )
        files[method_file.name] = params.dump(params.read(method_file))
    if taken := [name for name in files if os.path.lexists(root / name)]:
        raise ReelseekError(
            f"{folder} already has {' and '.join(taken)}, and nothing was changed. Choose another "
            "folder or, if this is your workspace, use `reelseek run` there."
        )
    new = [root / name for name in (".git", ".dvc", *files) if not os.path.lexists(root / name)]
    try:
        (root / "reviews").mkdir(parents=True, exist_ok=True)
        (root / "reviews" / "decisions.jsonl").open("a").close()
        if not (root / ".dvc").exists():
            _start_dvc(root)
        _ignore(root / ".gitignore")
        _ignore(root / ".dvcignore")
        link_command(root)
        for name, text in files.items():
            (root / name).write_text(text, encoding="utf-8")
    except BaseException as error:
        for path in filter(os.path.lexists, new):  # Half of one would block another attempt.
            (shutil.rmtree if path.is_dir() else os.unlink)(path)
        if not isinstance(error, OSError):
            raise
        raise ReelseekError(
            f"Cannot make a workspace in {folder}: {error.strerror}. Choose another folder."
        ) from error
