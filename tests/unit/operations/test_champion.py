import json
import os
import shutil
from contextlib import chdir
from dataclasses import replace
from pathlib import Path

import pytest
from filelock import FileLock

from reelseek.components.errors import ReelseekError
from reelseek.components.evaluation.suites import HELD_OUT
from reelseek.components.operations.reevaluation import NothingToDo
from reelseek.components.runtime.files import write_text
from reelseek.components.runtime.hashing import content_id
from reelseek.components.tracking.registry import local_reference


def failures(decision):
    return " ".join(reason for reason in decision.reasons if reason.startswith("FAIL"))


def test_floors_then_the_paired_comparison_decide_and_each_move_can_be_undone(registry):
    for right, searches in ((4, False), (3, True), (2, True), (4, True)):
        registry.add(right, searches)
    assert "Search rate is 0.0%" in failures(registry.decide("1")) and not registry.champion
    assert registry.decide("models:/reelseek/2").decision == "promoted"
    assert registry.decide("2").decision == "unchanged"

    assert registry.decide("3").decision == registry.tags(3)["promotion.decision"] == "refused"
    assert "50.0% against the champion's 75.0% on 4" in registry.tags(3)["promotion.reasons"]
    assert registry.decide("4").decision == "promoted" and registry.champion == 4

    with pytest.raises(ReelseekError, match="needs a reason"):
        registry.decide("3", force=True, reason=" ")
    assert registry.decide("3", force=True, reason="It is faster.").decision == "forced"
    assert registry.champion == 3 and "It is faster." in registry.tags(3)["promotion.reasons"]

    registry.store.delete_model_version("reelseek", "4")
    assert registry.decide(rollback=True).decision == "restored" and registry.champion == 2
    assert registry.tags(3)["promotion.decision"] == "rolled back"
    assert "It is faster." in registry.tags(3)["promotion.reasons"]
    assert "Search rate is 100.0%" in registry.tags(2)["promotion.reasons"]
    with pytest.raises(ReelseekError, match="no earlier champion"):
        registry.decide(rollback=True)
    for mistake in ("9", "best", "0", "9" * 30):
        with pytest.raises(ReelseekError, match=r"no version or alias .*newest is 3"):
            registry.decide(mistake)
    with pytest.raises(ReelseekError, match="no finished model"):
        registry.decide()


def test_a_better_score_on_other_data_or_settings_is_refused_with_the_remedy(registry):
    registry.add(2)
    registry.decide("1")
    registry.add(4, method={"max_searches": 5})
    assert "method.max_searches is 5, the champion's 2" in failures(registry.decide("2"))
    registry.add(4, evaluate=False)
    assert "`reelseek reevaluate 3`" in failures(registry.decide("3"))

    held_out = registry.root / "outputs" / "index" / "test.jsonl"
    held_out.write_text(held_out.read_text().replace('"red"', '"green"', 1))
    registry.reevaluate("3")
    assert "data version of held out" in failures(registry.decide("3"))
    registry.reevaluate()
    assert registry.decide("3").decision == "promoted"


def test_a_drop_fails_until_it_is_accepted_and_every_result_is_kept(registry):
    with pytest.raises(NothingToDo, match="no champion"):
        registry.reevaluate()
    registry.add(4)
    registry.decide("1")
    with FileLock(registry.root / ".reelseek" / "run.lock"):  # A run is making the videos anew.
        shutil.rmtree(registry.root / "outputs" / "ingest")
        assert not registry.reevaluate().drops

    registry.behave(1, right=3)
    for _ in range(2):
        (drop,) = registry.reevaluate().drops
        assert drop.startswith("held out: accuracy fell from 100.0% to 75.0%")
    assert registry.store.get_run(registry.tags(1)["evaluation"]).info.status == "FAILED"
    assert not registry.reevaluate(accept=True).drops and not registry.reevaluate().drops
    own = registry.store.get_model_version("reelseek", "1").run_id
    history = registry.store.get_metric_history(own, "reevaluation.held out.accuracy")
    assert [point.value for point in history] == [1, 1, 0.75, 0.75, 0.75, 0.75]

    running = FileLock(registry.root / ".reelseek" / "reevaluate" / "lock")
    with running, pytest.raises(NothingToDo, match="Another re-evaluation"):
        registry.reevaluate()


def test_lost_videos_are_a_drop_in_coverage_and_not_in_accuracy(registry):
    for name in ("scene.mp4", "other.mp4"):
        shutil.copy(registry.root / "outputs" / "ingest" / "scene.mp4", registry.root / name)
    rows = "id,video,question,answer\n0,scene.mp4,Colour?,red\n1,other.mp4,Which colour?,red\n"
    (registry.root / "mine.csv").write_text(rows)
    registry.sections["evaluation"] = {"sets": [{"name": "mine", "path": "mine.csv"}]}
    registry.add(4)
    (registry.root / "other.mp4").unlink()
    result = registry.reevaluate("1")
    (drop,) = result.drops
    assert drop.startswith("mine: coverage fell from 100.0% to 50.0%")
    assert "not the champion" in result.verdict and "--rollback" not in result.verdict


def test_the_alias_never_moves_unrecorded_and_force_passes_a_lost_record(registry):
    registry.add(4)
    shutil.rmtree(registry.root / "mlruns" / "artifacts")
    experiment = registry.store.get_experiment_by_name("reelseek").experiment_id
    registry.store.delete_experiment(experiment)
    with pytest.raises(ReelseekError, match="was deleted"):
        registry.decide("1", force=True, reason="Known good.")
    assert not registry.champion
    registry.store.restore_experiment(experiment)
    assert "cannot be read" in failures(registry.decide("1", force=True, reason="Known good."))
    assert registry.champion == 1


def test_a_versions_runs_record_its_settings_and_not_the_workspaces(registry):
    registry.add(4, rl={"steps": 11}, evaluate=False)
    registry.sections |= {"rl": {"steps": 99}, "reevaluation": {"max_drop": 0.5}}
    registry.reevaluate("1")
    registry.decide("1")
    again, promoted = (
        registry.store.get_run(registry.tags(1)[tag]).data.params
        for tag in ("evaluation", "promotion.run")
    )
    assert again["rl.steps"] == promoted["rl.steps"] == "11"
    assert (again["reevaluation.max_drop"], promoted["promotion.margin"]) == ("0.5", "null")


def test_training_videos_are_left_out_and_a_version_without_their_list_is_not_scored(registry):
    video = registry.root / "outputs" / "ingest" / "scene.mp4"
    (copy := registry.root / "remuxed.mp4").write_bytes(video.read_bytes() + b"\0\0\0\x08free")
    registry.add(2)
    registry.decide("1")
    registry.add(4, trained_on=[copy])
    assert "no question is left" in failures(registry.decide("2"))

    lists = list((registry.root / "mlruns").rglob("training_videos.json"))
    for file in lists:
        file.write_text(json.dumps([content_id(video)]))  # As the first release wrote it.
    assert len(registry.reevaluate("1").record.sets[HELD_OUT].trained_on) == 4
    for file in lists:
        file.unlink()
    with pytest.raises(ReelseekError, match="no readable lineage/training_videos"):
        registry.reevaluate("1")


def test_a_first_champion_needs_its_baselines_on_record(registry):
    registry.add(4)
    registry.sections["promotion"] = {}
    assert "no baselines on record" in failures(registry.decide("1"))


def workspace(registry, name, released_runs=()):
    """Another workspace, on the same store."""
    os.environ.pop("REELSEEK_LOCAL_MLFLOW_URI", None)  # As in a new process.
    os.environ["MLFLOW_TRACKING_URI"] = f"sqlite:///{registry.root}/mlruns/mlflow.db"
    write_text((root := registry.root / name) / "dvc.yaml", "stages: {}  # reelseek stage ")
    write_text(root / "params.yaml", "{}")
    run_id = registry.store.get_model_version("reelseek", "1").run_id
    for run in released_runs:
        write_text(root / ".reelseek" / "mlflow" / run, f"/#/experiments/1/runs/{run_id}")
    return replace(registry, root=root, sections=dict(registry.sections))


def fetched(workspace):
    with chdir(workspace.root):
        return int(Path(local_reference("models:/reelseek@champion")).parents[1].name)


def test_workspaces_on_one_store_share_a_champion_only_if_they_ask_to(registry):
    for right in (4, 2, 3):
        registry.add(right)
    first, second = workspace(registry, "first"), workspace(registry, "second")
    assert first.decide("1").alias == "champion"
    with pytest.raises(NothingToDo, match="no champion"):
        second.reevaluate()
    decision = second.decide("2")
    assert (decision.decision, decision.previous) == ("promoted", None)
    assert f"@{decision.alias}" in str(decision) and second.decide("3").previous == "2"
    assert (fetched(first), fetched(second), registry.champion) == (1, 3, 1)
    with pytest.raises(ReelseekError, match="no earlier champion"):
        first.decide(rollback=True)

    moved = replace(second, root=second.root.rename(registry.root / "moved"))
    assert moved.decide(rollback=True).champion == "2"
    copy = replace(moved, root=shutil.copytree(moved.root, registry.root / "copy"))
    assert copy.decide("3").previous is None and fetched(moved) == 2
    moved.sections["promotion"] = {"margin": None, "alias": "champion"}
    assert (moved.decide("3").decision, moved.decide("1").decision) == ("refused", "unchanged")


def test_workspaces_that_shared_a_champion_each_keep_it(registry):
    for right in (2, 4, 3):
        registry.add(right)
    registry.store.set_registered_model_alias("reelseek", "champion", "1")
    promoter = workspace(registry, "promoter", ["register", "promote"])
    other, new = workspace(registry, "other", ["register"]), workspace(registry, "new")
    assert new.decide("3").previous is None and registry.champion == 1
    assert promoter.decide("2").previous == "1" and registry.champion == 2
    assert fetched(other) == 1 and other.decide("3").previous == "1"
    assert other.decide(rollback=True).champion == "1" and registry.champion == 2
