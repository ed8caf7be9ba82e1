import pytest

from tests.colours import install_colours, write_colours


@pytest.fixture(scope="session")
def path(tmp_path_factory):
    """Green, yellow, blue, red and green, for 8 s each. Yellow has a cosine of 0.707 with red."""
    return write_colours(tmp_path_factory.mktemp("clips") / "colours.mp4", "gybrg")


@pytest.fixture
def colours(tmp_path, monkeypatch):
    install_colours(tmp_path, monkeypatch)
