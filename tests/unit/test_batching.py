from dataclasses import dataclass

import pytest

from reelseek.components.errors import Failure, PolicyError, ReelseekError
from reelseek.components.runtime.batching import run_journalled, stop_on_failures
from reelseek.components.runtime.files import from_row, to_row
from reelseek.components.runtime.journal import Journal
from reelseek.components.types import Episode, Question


@dataclass
class Runner:
    path: object
    batches: list = None

    def __call__(self, groups, errors):
        def work(_, jobs):
            self.batches.append("".join(job.id for job in jobs))
            answered = [Episode(job.id, "answered") for job in jobs]
            return [e.failed(errors[e.id]) if e.id in errors else e for e in answered]

        self.batches = []
        jobs = [{name: Question(name, "v.mp4", "?") for name in group} for group in groups]
        return run_journalled("", jobs, Journal(self.path, Episode), object, work, batch_size=2)


@pytest.fixture
def run(tmp_path):
    return Runner(tmp_path / "journal")


def test_batches_stay_within_groups_and_only_failures_are_asked_again(run):
    errors = {"b": PolicyError("Down."), "e": PolicyError("Refused.", retryable=False)}
    episodes = list(run(["abc", "de"], errors).values())
    assert run.batches == ["ab", "c", "de"]
    with pytest.raises(ReelseekError, match=r"1 of 5 .*\n  b: Down\.\nThe others"):
        stop_on_failures(episodes)
    assert not any(episode.failure for episode in run(["abc", "de"], {}).values())
    assert run.batches == ["b", "e"]


def test_it_gives_up_only_if_nothing_has_succeeded_and_a_retry_might(run):
    down, refused = (dict.fromkeys("abcde", PolicyError("No.", again)) for again in (True, False))
    with pytest.raises(ReelseekError, match=r"first 3 batches.* c: No\."):
        run("abcde", down)
    assert len(run("abcde", refused)) == 5
    run("f", {})
    assert len(run("abcde", down)) == 5


def test_a_stored_episode_keeps_its_failure():
    episode = Episode("a", "answered").failed(PolicyError("Cut off.", retryable=False))
    assert from_row(Episode, to_row(episode)).failure == Failure("a", "Cut off.", False)
    earlier = {"format": 1, "id": "a", "stop_reason": "error", "error": "Cut off."}
    assert to_row(from_row(Episode, earlier)) == earlier
