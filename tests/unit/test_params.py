import pytest
from hypothesis import given
from hypothesis import strategies as st

from reelseek.components.config import params
from reelseek.components.config.settings import Settings
from reelseek.components.config.workspace import current_settings, find_workspace, load_settings
from reelseek.components.errors import ReelseekError
from reelseek.components.methods.presets import method_names
from reelseek.components.pipeline.defaults import params_text
from reelseek.components.pipeline.graph import declarations
from reelseek.tasks.overrides import prepare
from scripts.write_settings import reference
from tests.commands import CHECKOUT
from tests.unit.test_resources import RESOURCES


@pytest.fixture
def root(tmp_path):
    (tmp_path / "dvc.yaml").write_bytes((CHECKOUT / "dvc.yaml").read_bytes())
    (tmp_path / "params.yaml").write_text(params_text())
    return tmp_path


def test_the_shipped_settings_and_their_reference_follow_the_schema():
    assert load_settings(CHECKOUT) == Settings(), "Run `make settings`."
    assert (CHECKOUT / "params.yaml").read_text() == params_text(), "Run `make settings`."
    assert (CHECKOUT / "docs/reference/settings.md").read_text() == reference(), (
        "Run `make settings`."
    )
    example = CHECKOUT / "examples" / "real-footage" / "params.yaml"
    assert example.read_text() == params_text("footage"), "Run `make settings`."


def test_every_setting_that_shapes_results_makes_some_stage_stale():
    stages = declarations(CHECKOUT).values()
    names = params.flatten(Settings().model_dump())
    unread = {name for name in names if not any(stage.reads(name) for stage in stages)}
    # A job may move to other machines, or get a larger budget, without losing its results.
    machines = ("processes", "ray", "ray_workers")
    outside = ("api.", "promotion.", "reevaluation.", "untrained.", "find.")
    others = {name for name in names if name.startswith(outside)}
    assert unread - RESOURCES == {"format", *others, *(f"compute.{name}" for name in machines)}


@pytest.mark.parametrize(
    "profile", sorted((CHECKOUT / "components" / "config" / "profiles").glob("*.yaml"))
)
def test_a_profile_replaces_its_own_settings_and_no_others(profile):
    written = params.validate(params.parse(params_text(profile.stem), "text"), "text")
    assert written == Settings.model_validate(params.read(profile))


@pytest.mark.parametrize("profile", ["cpu", "tiny", "study", "gpu", "paper"])
@pytest.mark.parametrize("method", method_names())
def test_every_method_can_run_in_every_profile(root, profile, method):
    (root / "params.yaml").write_text(params_text(profile, method))
    edit = prepare(root, [])
    assert (edit.settings.method.name, edit.changes) == (method, {})


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("rl: {stepz: 3}", "rl.stepz is not a setting. Did you mean rl.steps?"),
        ("RL: {steps: 3}", "RL is not a setting. Did you mean rl?"),
        ("kl_beta: 0", "kl_beta is not a setting. Did you mean rl.kl_beta?"),
        ("data: {sources: [{path: a, video: b}]}", "Did you mean data.sources.0.videos?"),
        ("rl:\n  steps: 1\n  steps: 2", "sets rl.steps twice, on lines 2 and 3"),
        ("rl: {steps: 0}", "rl.steps cannot be 0: it should be greater than or equal to 1"),
        ("rl: {steps: true}", "rl.steps cannot be True"),
        ("rl: {learning_rate: .nan}", "rl.learning_rate cannot be nan"),
        ("seed:", "seed cannot be empty"),
        ("format: 3", "Upgrade reelseek"),
        ("seed: 0\nrl:\n\tsteps: 1", "line 3 is not valid YAML"),
        ("", "should hold `name: value` lines"),
        ("seed: &loop [*loop]", "nests more than"),
        pytest.param("seed: " + "[" * 5000, "params.yaml", id="deep"),
    ],
)
def test_a_mistake_in_the_file_is_refused_by_name(root, text, message):
    (root / "params.yaml").write_text(text)
    with pytest.raises(ReelseekError) as refusal:
        load_settings(root)
    assert message in str(refusal.value)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_numbers_and_line_ends_are_read_as_users_type_them(root, encoding):
    (root / "params.yaml").write_bytes("rl:\r\n  learning_rate: 1e-3\r\n".encode(encoding))
    assert load_settings(root).rl.learning_rate == 0.001


def test_a_workspace_is_found_from_its_subfolders(root, monkeypatch):
    (root / "params.yaml").write_text("seed: 9")
    (root / "clips").mkdir()
    monkeypatch.chdir(root / "clips")
    assert (find_workspace(), current_settings().seed) == (root, 9)


def test_another_dvc_project_is_not_a_workspace(tmp_path, monkeypatch):
    (tmp_path / "dvc.yaml").write_text("stages: {train: {cmd: python train.py}}")
    (tmp_path / "params.yaml").write_text("depth: 3")
    monkeypatch.chdir(tmp_path)
    assert (find_workspace(), current_settings()) == (None, Settings())


def test_an_override_changes_one_line_and_keeps_every_comment(root):
    before = params_text().replace("\nseed: 0", "\nseed: 0  # Mine.")
    (root / "params.yaml").write_text(before)
    edit = prepare(root, ["seed=4", "rl={temperature: 1.0}"])
    assert (root / "params.yaml").read_text() == before
    edit.save()
    assert edit.changes == {"seed": "0 -> 4"}
    assert (root / "params.yaml").read_text() == before.replace("\nseed: 0", "\nseed: 4")


def test_overrides_reach_lists_and_mappings_in_order(root):
    comments = [line for line in params_text().splitlines() if "#" in line]
    sources = "data.sources=[{format: table, path: q.csv, videos: clips}]"
    prepare(root, [sources, "data.sources.0.videos=a=b", "rl.rewards.format=5e-1"]).save()
    settings = load_settings(root)
    assert [(source.path, source.videos) for source in settings.data.sources] == [("q.csv", "a=b")]
    assert settings.rl.rewards == {"format": 0.5}
    assert [line for line in (root / "params.yaml").open() if "#" in line] == [
        f"{line}\n" for line in comments
    ]


@pytest.mark.parametrize(
    ("override", "message"),
    [
        ("rl.steps", "write KEY=VALUE"),
        ("seed.x=1", "seed is one value"),
        ("data.sources.0.path=a", "data.sources is a list of 0"),
        ("data.sources=q.csv", "it should be a list"),
        ("data.sources=[{path: a", "is not valid YAML"),
        ("method.name=timesearch", "Did you mean timesearch-r?"),
    ],
)
def test_a_mistaken_override_says_what_to_write(root, override, message):
    with pytest.raises(ReelseekError) as refusal:
        prepare(root, [override])
    assert message in str(refusal.value)


def test_sections_that_dvc_needs_are_restored_to_a_trimmed_file(root):
    (root / "params.yaml").write_text("seed: 3\n")
    prepare(root, []).save()
    assert load_settings(root) == Settings(seed=3)
    assert params.read(root / "params.yaml")["filter"]["teacher"] == "template"


@given(st.text("seed: rl[]{}&*!|>-.,#'\"\n\t01", max_size=30) | st.binary(max_size=30))
def test_any_text_gives_settings_or_a_message_naming_the_file(text):
    try:
        assert isinstance(params.validate(params.parse(text, "mine"), "mine"), Settings)
    except ReelseekError as error:
        assert str(error).startswith("mine")
