import itertools

import pytest

from tests.gym import Dice, TrainingHarness, scenes


@pytest.fixture(scope="session")
def samples(tmp_path_factory):
    return scenes(tmp_path_factory.mktemp("scenes"))


@pytest.fixture
def gym(samples, tmp_path):
    """Gyms made with the same `folder` share their checkpoints."""
    numbers = itertools.count()

    def make(folder=None, search_odds=0.5, **sections):
        return TrainingHarness(
            samples, tmp_path / (folder or str(next(numbers))), sections, Dice(search_odds)
        )

    return make
