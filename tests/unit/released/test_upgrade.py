"""`reelseek upgrade`, short of running a stage. tests/pipeline/test_upgrade.py does that."""

import difflib
import shutil

import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st

from reelseek.components.config import params
from reelseek.components.config.workspace import load_settings
from reelseek.components.errors import ReelseekError
from reelseek.components.pipeline.defaults import params_text
from reelseek.components.pipeline.graph import declarations
from reelseek.flows.cli import main
from reelseek.tasks.dvc import stages
from reelseek.tasks.overrides import prepare
from reelseek.tasks.scaffold import create_workspace, graph_text
from reelseek.tasks.upgrade import earlier
from reelseek.tasks.upgrade import workspace as upgrading
from reelseek.tasks.upgrade.graph import upgraded_graph
from reelseek.tasks.upgrade.settings import AS_TRAINED, by_setting, upgraded_settings
from tests.commands import CHECKOUT
from tests.released import GRAPH, OWN_FILES, OWN_PARAMS, OWN_STAGE, PARAMS, record_as_released

TRAINING = ["baseline", "sft", "rl", "rft"]
UPGRADED = {"format": 2, "video.max_frames": None}


def values(text):
    return by_setting(params.parse(text, "params.yaml"))


def still_settings(text):
    return {k: v for k, v in values(text).items() if k not in ("compute.hosts", "compute.launcher")}


def upgraded(text):
    return upgraded_settings(text, "params.yaml")[0]


@pytest.mark.parametrize(("profile", "text"), [("cpu", earlier.DEFAULTS), ("tiny", PARAMS)])
def test_untouched_files_become_those_of_a_new_workspace(profile, text):
    # An upgrade keeps a value whose default has changed since.
    text = text.replace("questions_per_video: 10", "questions_per_video: 7")
    text = text.replace("name: tiny\n  # Most", "name: tiny-2\n  # Most")
    assert values(upgraded(text)) == values(params_text(profile))
    assert sorted(upgraded(text).splitlines()) == sorted(params_text(profile).splitlines())
    assert upgraded_graph(earlier.GRAPH, "dvc.yaml")[0] == graph_text()


def test_the_default_cap_is_lifted_and_finished_training_keeps_its_search():
    paper = earlier.DEFAULTS.replace("from the cpu profile", "from the paper profile")
    caps = [
        values(upgraded(t))["video.max_frames"] for t in (PARAMS, paper, "video: {max_frames: 99}")
    ]
    assert caps == [None, 2048, 99]
    trained = values(upgraded_settings(PARAMS, "params.yaml", has_run=True)[0])
    assert not trained["encoder.quantize"] and not trained["encoder.coarse_to_fine"]


def test_no_new_setting_changes_what_finished_training_means(monkeypatch):
    readers = [declarations(CHECKOUT)[name] for name in TRAINING]
    new = values(params_text()).keys() - values(earlier.DEFAULTS).keys()
    assert {name for name in new if any(s.reads(name) for s in readers)} <= AS_TRAINED.keys()
    monkeypatch.setattr(
        "reelseek.tasks.upgrade.settings.profile_values", lambda _: {"rl.frame_cost": 3}
    )
    texts = (upgraded_settings(PARAMS, "params.yaml", has_run)[0] for has_run in (False, True))
    assert [values(text)["rl.frame_cost"] for text in texts] == [3, 0]


def test_a_chosen_base_model_stays_the_one_that_answers_untrained():
    assert values(upgraded("model: {name: Qwen/Qwen2.5-VL-3B-Instruct}"))["untrained.model"] is None


def test_a_paper_workspace_keeps_the_preview_that_it_was_trained_on():
    text = earlier.DEFAULTS.replace("from the cpu profile", "from the paper profile")
    assert values(params_text("paper"))["method.preview_as"] == "video"
    assert text != earlier.DEFAULTS and values(upgraded(text))["method.preview_as"] == "images"


def test_values_and_comments_stay_and_the_split_keeps_its_seed():
    text = (
        PARAMS.replace("\nseed: 0", "\nseed: 7  # lucky")
        .replace("  seed: null", "  seed:   # ask Ada")
        .replace("  steps: 2", "  # Fewer for the demo.\n  steps: 0x3")
        .replace("\ntracking:", "\n# Our team's store.\ntracking:")
    )
    new, notes = upgraded_settings(text, "params.yaml")
    assert {"format: 1 -> 2", "data.seed: null -> 7"} <= set(notes)
    assert values(new).items() >= (still_settings(text) | UPGRADED | {"data.seed": 7}).items()
    lost = [line[2:] for line in difflib.ndiff(text.split("\n"), new.split("\n")) if line[0] == "-"]
    assert set(lost) - set(PARAMS.split("\n")) == {"  seed:   # ask Ada"}
    assert "  seed: 7   # ask Ada" in new and "# Our team's store.\ntracking:" in new


@pytest.mark.parametrize(
    "text",
    [
        "seed: 3",
        "{seed: 3, promotion: {}}",
        "seed: 3\ndata: {test_fraction: 0.5}\nrl:\n    rewards:\n        format: 2\n",
        "seed: 3\nbaseline: &both\n  epochs: 2\nsft:\n  <<: *both\n",
        "seed: 3\nmethod:\n  prompts:\n    system: |\n      Look.\n      # Then answer.\n",
    ],
)
def test_a_trimmed_file_in_any_style_keeps_what_it_meant(text):
    meant = still_settings(earlier.DEFAULTS) | still_settings(text) | UPGRADED | {"data.seed": 3}
    assert values(upgraded(text)).items() >= meant.items()


@pytest.mark.parametrize(
    "compute",
    [
        "compute: {hosts: [a, b], launcher: srun, processes: 8}",
        "compute:\n  processes: 8\n  hosts:\n    - a\n    - b\n  launcher: srun  # here\n",
    ],
)
def test_hosts_are_removed_with_the_step_to_take(compute):
    new, notes = upgraded_settings(f"{compute}\n# Mine.\nseed: 3", "params.yaml")
    assert values(new)["compute.processes"] == 8 and "# Mine.\nseed: 3" in new
    assert 'removed compute.hosts: ["a", "b"]' in notes and "srun or torchrun" in notes[-1]


@settings(max_examples=3)
@given(st.sets(st.sampled_from([n for n, line in enumerate(PARAMS.split("\n")) if ": " in line])))
def test_a_deleted_setting_had_its_default(deleted):
    text = "\n".join(line for n, line in enumerate(PARAMS.split("\n")) if n not in deleted)
    assume(values(text).keys() <= values(PARAMS).keys())  # No section is left empty.
    meant = still_settings(earlier.DEFAULTS) | still_settings(text) | UPGRADED | {"data.seed": 0}
    assert values(upgraded(text)).items() >= meant.items()


@pytest.mark.parametrize("text", ["judge:\nseed: 3", "rl: 3", "data: {sample_set: [a]}"])
def test_a_section_without_settings_is_named(text):
    with pytest.raises(ReelseekError, match=r"params.yaml: [\w.]+ is a section"):
        upgraded(text)


def test_the_graph_keeps_what_the_user_added_or_changed():
    command = 'cmd: PATH="$PATH:.reelseek/bin:.venv/bin" reelseek stage sft'
    text = GRAPH.replace(command, "cmd: nice reelseek stage sft")
    text = text.replace("[video, encoder]", "[video, encoder, api.retries]")
    new, notes = upgraded_graph(text, "dvc.yaml")
    assert OWN_STAGE in new and "kept your stage export" in notes
    expected = params.parse(graph_text(), "dvc.yaml")["stages"]
    expected["sft"]["cmd"] = "nice reelseek stage sft"
    expected["index"]["params"].append("api.retries")
    expected["rl"]["deps"].append("notes.txt")
    found = params.parse(new, "dvc.yaml")["stages"]
    assert list(found) == [*expected, "export"]
    for name, stage in expected.items():
        for key, value in stage.items():
            same = found[name][key]
            assert sorted(same) == sorted(value) if key in ("params", "deps") else same == value
    assert upgraded_graph(new, "dvc.yaml")[0] == new


@pytest.fixture(scope="module")
def recorded(tmp_path_factory):
    """Its outputs stand in for real ones. `ingest` is not recorded, so no data stage can run."""
    create_workspace(root := tmp_path_factory.mktemp("released"), "tiny", None)
    for out in (root / out for stage in declarations(root).values() for out in stage.outs):
        file = out if out.suffix else out / "result"
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text(out.name)
    for name, text in OWN_FILES.items():
        (root / name).parent.mkdir(exist_ok=True)
        (root / name).write_text(text)
    record_as_released(root, OWN_PARAMS, "fingerprint-of-own-files.json")
    lock = params.read(root / "dvc.lock")
    del lock["stages"]["ingest"], lock["stages"]["filter_solvable"]
    (root / "dvc.lock").write_text(params.dump(lock))
    return root


@pytest.fixture
def root(recorded, tmp_path, monkeypatch):
    monkeypatch.delenv("MLFLOW_TRACKING_URI", raising=False)
    monkeypatch.chdir(shutil.copytree(recorded, tmp_path / "copy", symlinks=True))
    return tmp_path / "copy"


def edit(path, old, new):
    assert old in path.read_text()
    path.write_text(path.read_text().replace(old, new))


def test_commands_in_an_older_workspace_name_the_upgrade(root, capsys):
    for command in ("run", "stage sft", "serve", "promote", "review"):
        assert main(command.split()) == 1
        assert "Run `reelseek upgrade`" in capsys.readouterr().err
    edit(root / "params.yaml", "format: 1\n", "")
    with pytest.raises(ReelseekError, match="Run `reelseek upgrade`"):
        load_settings(root)


def test_what_was_stale_stays_stale_until_the_edit_is_undone(root):
    edit(root / "params.yaml", "  epochs: 24.0", "  epochs: 25.0")
    edit(root / "params.yaml", "  rollouts_per_pass: 4", "  rollouts_per_pass: 2")
    edit(root / "notes.txt", "mine", "edited")
    shutil.rmtree(root / "outputs" / "baseline")
    edit(root / "clip.mp4", "frames", "other frames")
    assert "rft is out of date: the content of videos has changed." in [*upgrading.upgrade(root)]
    assert stages.stale(root, TRAINING) == TRAINING

    edit(root / "clip.mp4", "other frames", "frames")
    said = list(upgrading.upgrade(root))
    assert "Kept the results of filter_guessable, specs, rft." in said
    assert "sft is out of date: sft.epochs has changed." in said
    assert "rl is out of date: notes.txt has changed." in said
    assert stages.stale(root, [*TRAINING, "export"]) == ["baseline", "sft", "rl"]


def test_an_interrupted_upgrade_blocks_runs_and_resumes_from_its_first_copy(root):
    before = {name: (root / name).read_bytes() for name in ("params.yaml", "dvc.yaml", "dvc.lock")}
    for last in ("dvc.yaml: ", "params.yaml: "):
        steps = upgrading.upgrade(root)
        next(line for line in steps if line.startswith(last))
        steps.close()
        with pytest.raises(ReelseekError, match="Run `reelseek upgrade`"):
            prepare(root, [])
    list(upgrading.upgrade(root))
    assert not stages.stale(root, TRAINING) and not prepare(root, []).changes
    (backup,) = (root / ".reelseek").glob("before-upgrade*")
    assert {name: (backup / name).read_bytes() for name in before} == before

    after = {name: (root / name).read_bytes() for name in before}
    assert list(upgrading.upgrade(root)) == ["This workspace is up to date."]
    assert {name: (root / name).read_bytes() for name in before} == after


def test_a_mistake_is_refused_before_anything_changes(root):
    edit(root / "params.yaml", "  steps: 2", "  stepz: 2")
    with pytest.raises(ReelseekError, match=r"Did you mean rl\.steps"):
        list(upgrading.upgrade(root))
    assert (root / "dvc.yaml").read_text() == GRAPH
