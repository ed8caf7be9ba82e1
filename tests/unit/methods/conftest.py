import pytest

from reelseek.components.types import Sample
from tests.clips import Event, write_clip


@pytest.fixture(scope="package")
def sample(tmp_path_factory):
    """100 s at 4 frames a second, so frames 0 to 399. A square shows from 40 s to 44 s."""
    path = tmp_path_factory.mktemp("methods") / "long.mp4"
    write_clip(path, 100, [Event(40, 44, (255, 0, 0))], fps=4, size=(32, 32))
    return Sample("q", str(path), "What colour is the square at 00:41?", (), "red", ((40.0, 44.0),))
