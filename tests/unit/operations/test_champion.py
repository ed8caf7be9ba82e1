import shutil

import pytest
from filelock import FileLock
from hypothesis import given
from hypothesis import strategies as st

from reelseek.components.config.settings import Promotion
from reelseek.components.errors import ReelseekError
from reelseek.components.evaluation.comparison import Outcome
from reelseek.components.evaluation.suites import HELD_OUT
from reelseek.components.operations import gate
from reelseek.components.operations.records import Record, SetResult
from reelseek.components.operations.reevaluation import NothingToDo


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
    rows = "id,video,question,answer\n0,scene.mp4,Colour?,red\n1,other.mp4,Colour?,red\n"
    (registry.root / "mine.csv").write_text(rows)
    registry.sections["evaluation"] = {"sets": [{"name": "mine", "path": "mine.csv"}]}
    registry.add(4)
    (registry.root / "other.mp4").unlink()
    (drop,) = registry.reevaluate("1").drops
    assert drop.startswith("mine: coverage fell from 100.0% to 50.0%")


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


def test_a_champions_own_training_videos_do_not_count_for_it():
    champion = record([True, True, False], trained_on=["0", "1"])
    checks = gate.against(record([False, False, True]), champion, Promotion())
    assert all(check.passed for check in checks) and "on 1 questions" in checks[-1].reason


def record(rights, **more):
    outcomes = [Outcome(str(n), "same", n % 3, right) for n, right in enumerate(rights)]
    return Record(sets={HELD_OUT: SetResult(conditions={}, metrics={}, outcomes=outcomes, **more)})


@given(st.lists(st.tuples(st.booleans(), st.booleans()), min_size=1), st.integers(0, 3))
def test_a_candidate_passes_exactly_when_it_loses_no_more_than_is_allowed(pairs, allowed):
    ours, theirs = zip(*pairs, strict=True)
    limits = Promotion(max_loss=min(1, allowed / len(pairs)))
    checks = gate.against(record(ours), record(theirs), limits)
    assert all(check.passed for check in checks) == (sum(theirs) - sum(ours) <= allowed)


def test_errors_on_the_hard_questions_do_not_make_a_winner():
    checks = gate.against(record([True, None]), record([True, False]), Promotion())
    assert [check.passed for check in checks] == [True, False, True]
