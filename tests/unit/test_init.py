import pytest

from reelseek.components.config.workspace import load_settings
from tests.commands import Shell


@pytest.mark.parametrize(
    ("folder", "top"), [("repo", "repo"), ("repo/a/b", "repo"), ("repo/scratch", "repo/scratch")]
)
def test_a_workspace_joins_a_git_repository_that_would_keep_it_or_gets_its_own(
    tmp_path, folder, top
):
    shell = Shell(tmp_path)
    shell.run("git", "init", "repo")
    (tmp_path / "repo" / ".gitignore").write_text("scratch")
    shell.run("reelseek", "init", folder, "--profile", "tiny", "--method", "uniform")
    root = tmp_path / folder
    assert Shell(root).run("git", "rev-parse", "--show-toplevel") == f"{tmp_path / top}\n"
    assert (tmp_path / "repo" / ".gitignore").read_text().splitlines()[0] == "scratch"
    assert (load_settings(root).model.name, load_settings(root).method.name) == (
        "tiny-2",
        "uniform",
    )
    Shell(root).run("dvc", "repro", "fingerprint")
    assert (root / "outputs" / "fingerprint" / "rl.json").exists()
    assert ".reelseek" not in Shell(tmp_path / "repo").run("git", "status", "--short", "-uall")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["."], "already has params.yaml"),
        (["params.yaml"], "Cannot make a workspace in params.yaml"),
        (["new", "--profile", "tny"], "Did you mean tiny?"),
        (["new", "--method", "timesearch"], "Did you mean timesearch-r?"),
    ],
)
def test_a_refused_init_touches_nothing(tmp_path, arguments, message):
    (tmp_path / "params.yaml").write_text("depth: 3")
    assert message in Shell(tmp_path).run("reelseek", "init", *arguments, status=1)
    assert [path.read_text() for path in tmp_path.iterdir()] == ["depth: 3"]


def test_run_outside_a_workspace_points_to_init(tmp_path):
    assert "`reelseek init DIR`" in Shell(tmp_path).run("reelseek", "run", status=1)


def test_the_study_profile_comes_with_a_study_that_can_run(tmp_path):
    Shell(tmp_path).run("reelseek", "init", ".", "--profile", "study")
    assert "rl-100" in Shell(tmp_path).run("reelseek", "study", "ablations.yaml", "--dry-run")
