import importlib.util

import pytest

from reelseek.components.config.settings import Settings
from reelseek.components.video.library import VideoLibrary


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("REELSEEK_CACHE", str(tmp_path / "cache"))
    return tmp_path / "cache"


@pytest.fixture
def make_library():
    def make(encoder=None, search=None, **video):
        encoder = {"name": "tiny", **(encoder or {})}
        return VideoLibrary(Settings(video=video, encoder=encoder, search=search or {}))

    return make


@pytest.fixture
def library(make_library):
    return make_library()


@pytest.fixture(params=["pyav", "decord"])
def decoder(request):
    if request.param == "decord" and not importlib.util.find_spec("decord"):
        pytest.skip("decord has no wheel for this platform")
    return request.param


@pytest.fixture
def image_passes(monkeypatch):
    """The size of each batch that the real encoder is given."""
    from reelseek.components.video.encoders import Encoder

    sizes, images = [], Encoder.images

    def counted(self, pictures):
        sizes.append(len(pictures))
        return images(self, pictures)

    monkeypatch.setattr(Encoder, "images", counted)
    return sizes
