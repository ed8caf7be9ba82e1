"""reelseek installed outside the checkout. tests/pipeline runs every stage from the wheel."""

import shutil
import zipfile

from tests.commands import CHECKOUT, Shell, install, ran


def project_files():
    return {
        path.relative_to(CHECKOUT).as_posix()
        for folder in ("components", "flows", "tasks")
        for path in (CHECKOUT / folder).rglob("*")
        if path.is_file() and "__pycache__" not in path.parts
    }


def test_the_wheel_holds_the_three_folders_and_the_graph(wheel):
    with zipfile.ZipFile(wheel) as archive:
        names = {name for name in archive.namelist() if ".dist-info/" not in name}
    expected = project_files() | {"__init__.py", "__main__.py", "py.typed", "templates/dvc.yaml"}
    assert names == {f"reelseek/{name}" for name in expected}


def test_init_and_run_work_from_a_git_url(tmp_path):
    # A repository of the working tree, so that uncommitted changes are tested too.
    source = tmp_path / "source"
    for folder in ("components", "flows", "tasks", "src"):
        shutil.copytree(CHECKOUT / folder, source / folder, symlinks=True)
    for name in (".gitignore", "LICENSE", "README.md", "dvc.yaml", "pyproject.toml"):
        shutil.copy(CHECKOUT / name, source)
    git = Shell(source)
    git.run("git", "init")
    git.run("git", "add", ".")
    git.run(
        "git", "-c", "user.name=test", "-c", "user.email=", "commit", "--no-gpg-sign", "-m", "."
    )

    shell = install(f"git+{source.as_uri()}", tmp_path)
    shutil.rmtree(source)
    location = shell.run("python", "-c", "import reelseek; print(reelseek.__file__)")
    assert location.startswith(str(tmp_path / "environment"))
    shell.run("reelseek", "init", "workspace", "--profile", "tiny")
    shell.folder /= "workspace"
    assert ran(shell.run("reelseek", "run", "ingest")) == ["ingest"]
    assert len(list((shell.folder / "outputs" / "ingest").rglob("*.mp4"))) >= 2


def test_help_imports_only_the_standard_library(tmp_path):
    # -S leaves every installed package out of reach.
    shell = Shell(tmp_path, variables={"PYTHONPATH": str(CHECKOUT / "src")})
    output = shell.run(
        "python", "-S", "-c", "from reelseek.flows.cli import main; main()", "--help"
    )
    listed = {line.split()[0] for line in output.splitlines() if line.startswith("    ")}
    commands = {
        "init",
        "run",
        "stage",
        "import",
        "check",
        "index",
        "search",
        "ask",
        "eval",
        "score",
        "compare",
        "review",
        "study",
        "serve",
        "promote",
        "reevaluate",
    }
    assert commands <= listed
