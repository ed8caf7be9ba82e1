import shutil

import pytest

from reelseek.components.config.settings import Settings
from reelseek.components.errors import ReelseekError
from reelseek.components.studies.design import read_study
from reelseek.components.studies.plan import outlook, plan, refuse_changed_code
from tests.commands import CHECKOUT

HEAD = "seeds: [3, 4]\nsplit: test\n"
STUDY = f"""{HEAD}
set: {{rl: {{steps: 7, rewards: {{format: 0.5}}}}, evaluation.max_turn_tokens: 200}}
arms:
  top-k: {{like: csv, evaluate: {{search.selector: topk, method.max_turn_tokens: 50}}}}
  uniform: {{model: uniform}}
  base: {{model: base}}
  sft: {{model: sft}}
  csv:
  plain: {{model: rl, set: {{rl.rewards.completeness: 0}}}}
compare: [[csv, sft]]
"""


def read(folder, text, settings=None, split=None):
    (path := folder / "ablations.yaml").write_text(text)
    return read_study(path, settings or Settings(seed=5, data={"seed": 11}), split)


@pytest.fixture
def root(tmp_path):
    shutil.copy(CHECKOUT / "dvc.yaml", tmp_path)
    (tmp_path / "reviews").mkdir()
    (tmp_path / "reviews" / "decisions.jsonl").touch()
    return tmp_path


def test_each_arm_gets_the_workspaces_settings_then_the_studys_then_its_own(tmp_path):
    study = read(tmp_path, STUDY)
    arms = {arm.name: arm for arm in study.arms}
    assert (study.name, study.seeds, study.compare) == ("ablations", (3, 4), (("csv", "sft"),))
    assert [arm.stage for arm in study.arms] == ["rl", "baseline", None, "sft", "rl", "rl"]
    assert arms["plain"].training.rl.rewards == {"format": 0.5, "completeness": 0}
    assert arms["csv"].training.rl.rewards == {"format": 0.5}
    assert {(arm.training.rl.steps, arm.training.data.seed) for arm in study.arms} == {(7, 11)}
    assert arms["top-k"].training == arms["csv"].training
    asked = {
        name: (own.method.name, own.search.selector, own.method.max_turn_tokens)
        for name in ("top-k", "csv", "uniform")
        for own in [arms[name].evaluation]
    }
    assert asked == {
        "top-k": ("timesearch-r", "topk", 50),
        "csv": ("timesearch-r", "dpp", 200),
        "uniform": ("uniform", "dpp", 200),
    }


def test_an_arm_of_another_method_defaults_to_that_methods_last_model(tmp_path):
    (arm,) = read(tmp_path, HEAD + "arms: {other: {set: {method.name: uniform}}}").arms
    assert (arm.model, arm.stage) == ("uniform", "baseline")


def test_the_validation_split_must_have_a_share_of_the_videos(tmp_path):
    with pytest.raises(ReelseekError, match=r"Set data\.validation_fraction above 0"):
        read(tmp_path, STUDY, split="validation")
    settings = Settings(data={"validation_fraction": 0.2})
    assert read(tmp_path, STUDY, settings, "validation").split == "validation"


def test_a_table_may_bring_its_own_validation_split(tmp_path):
    settings = Settings(data={"sources": [{"format": "table", "path": "marked.csv"}]})
    assert read(tmp_path, STUDY, settings, "validation").split == "validation"


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "should hold `seeds:`"),
        ("split: test\narms: {a:}", "seeds is missing"),
        (
            "seed: [0]\nsplit: test\narms: {a:}",
            "'seed' is not a key of a study. Did you mean seeds?",
        ),
        ("seeds: 3\nsplit: test\narms: {a:}", "seeds cannot hold 3. It should be a list"),
        ("seeds: [1, 2, 2]\nsplit: test\narms: {a:}", "seeds lists 2 twice"),
        ("seeds: [true]\nsplit: test\narms: {a:}", "seeds cannot hold True"),
        (f"seeds: {list(range(65))}\nsplit: test\narms: {{a:}}", "1 to 64 whole numbers"),
        ("seeds: [0]\nsplit: train\narms: {a:}", "It should be validation or test"),
        (HEAD + "format: 2\narms: {a:}", "format cannot hold 2"),
        (HEAD + "arms: [a, b]", "arms cannot hold"),
        (HEAD + "arms: {a: sft}", "arms cannot hold 'sft'. It should be 1 to 64 entries such as"),
        (HEAD + "arms:\n" + "".join(f"  a{n}:\n" for n in range(65)), "1 to 64 entries"),
        (HEAD + "arms:\n  a:\n  a:", "sets arms.a twice, on lines 4 and 5"),
        (HEAD + "arms:\n  a:\n  A:", "a and A differ only in case"),
        (HEAD + "arms:\n  ../a:", "'../a' cannot name an arm"),
        (HEAD + "arms:\n  1:", "the arm name 1 is not text"),
        (
            HEAD + "arms: {a: {modle: sft}}",
            "arm 'a': 'modle' is not a key of a study. Did you mean",
        ),
        (HEAD + "arms: {a: {rl.steps: 2}}", "Settings go under `set`"),
        (HEAD + "arms: {a: {model: stf}}", "timesearch-r has no model 'stf'. Did you mean sft?"),
        (HEAD + "arms: {a: {set: {rl.step: 2}}}", "arm a: rl.step is not a setting. Did you mean"),
        (HEAD + "set: {rl.steps: 0}\narms: {a:}", "set: rl.steps cannot be 0"),
        (HEAD + "arms: {a: {set: {rl.steps.x: 2}}}", "Set rl.steps as a whole"),
        (HEAD + "arms: {a: {set: {rl.steps: 2, rl: {steps: 3}}}}", "rl.steps is set twice"),
        (HEAD + "arms: {a: {set: {rl.rewards.x: 1}}}", "arm a: rl.rewards.x is not a reward"),
        (HEAD + "arms: {a: {set: {seed: 1}}}", "List it under `seeds`"),
        (HEAD + "arms: {a: {evaluate: {rl.steps: 1}}}", "rl.steps cannot be changed under"),
        (HEAD + "arms: {sft: , b: {like: stf}}", "'stf', which is not an arm. Did you mean sft?"),
        (HEAD + "arms: {a: , b: {like: a}, c: {like: b}}", "'b', which has no model of its own"),
        (HEAD + "arms: {a: {like: a}}", "Add an arm without `like`"),
        (HEAD + "arms: {a: , b: {like: a, set: {rl.steps: 1}}}", "under `evaluate`"),
        (HEAD + "arms: {a:}\ncompare: [[a, b]]", "compare names 'b', which is not an arm"),
        (HEAD + "arms: {a:}\ncompare: [[a, a]]", "pairs a with itself"),
        (HEAD + "arms: {a: , b: }\ncompare: [a, b]", "pairs of arms, such as [[rl, sft]]"),
    ],
)
def test_a_mistake_is_named_with_its_remedy(tmp_path, text, message):
    with pytest.raises(ReelseekError) as refusal:
        read(tmp_path, text.replace(":}", ": }"))
    assert str(refusal.value).startswith(str(tmp_path / "ablations.yaml"))
    assert message in str(refusal.value)


def test_runs_share_every_stage_whose_inputs_they_share(root, caplog):
    stages = outlook(plan(read(root, STUDY), root))
    assert stages["top-k, seed 3"][:3] == ["ingest", "curate", "index"]
    assert sorted(stages["top-k, seed 3"][-3:]) == ["rl", "sft", "specs"]
    rest = [stages[f"{arm}, seed 3"] for arm in ("uniform", "base", "sft", "csv", "plain")]
    assert rest == [["baseline"], [], [], [], ["specs", "rl"]]
    assert {"sft", "rl"} <= set(stages["top-k, seed 4"])
    assert not {"ingest", "curate", "index"} & set(stages["top-k, seed 4"])
    assert not caplog.messages


@pytest.mark.parametrize(
    ("base", "names"),
    [
        ("study-scenes", ["study-scenes", "study-scenes-seed-4"]),
        ("study-seed-2", ["study-seed-2"] * 2),
        ("tiny-2", ["tiny-2"] * 2),
    ],
)
def test_each_seed_pretrains_its_own_study_model(root, base, names):
    text = f"{{seeds: [0, 4], split: test, arms: {{a: {{}}}}, set: {{model.name: {base}}}}}"
    runs = plan(read(root, text), root)
    assert [run.build.settings.model.name for run in runs] == names
    assert [run.evaluation.model.name for run in runs] == names


def test_a_step_runs_only_under_the_code_that_it_was_planned_with(root):
    *_, curate, index = plan(read(root, HEAD + "arms: {a: {model: base}}"), root)[0].build.steps
    refuse_changed_code("index", index.code)
    with pytest.raises(ReelseekError, match="The code of index changed"):
        refuse_changed_code("index", curate.code)


def test_a_setting_that_changes_nothing_is_warned_of(root, caplog):
    plan(read(root, HEAD + "arms: {a: {model: sft}, b: {model: sft, set: {rl.steps: 9}}}"), root)
    assert caplog.messages[0].startswith("Arms a and b are the same")


def test_the_users_files_are_found_from_a_private_workspace_and_watched(root):
    (root / "weights").mkdir()
    (root / "weights" / "config.json").write_text("{}")
    (table := root / "questions.csv").write_text("video,question\na.mp4,Why?\n")
    settings = Settings(data={"sources": [{"path": "questions.csv"}]}, model={"name": "weights"})
    study = read(root, HEAD + "arms: {a: {model: sft}}", settings)
    build = plan(study, root)[0].build
    assert build.settings.data.sources[0].path == str(table)
    assert build.settings.model.name == str(root / "weights")
    assert build.settings.encoder.name == settings.encoder.name
    folders = {build.folder, plan(study, root)[0].build.folder}
    assert len(folders) == 1
    for path in (table, root / "weights" / "config.json", root / "reviews" / "decisions.jsonl"):
        path.write_text(path.read_text() + "\n")
        folders.add(plan(study, root)[0].build.folder)
    assert len(folders) == 4
