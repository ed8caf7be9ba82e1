import json
import math
import subprocess
import sys

import numpy as np
import pytest
from PIL import Image
from skimage import data

from reelseek.components.errors import ReelseekError
from reelseek.components.video.library import EmptyWindow
from tests.clips import Event, write_clip, write_pictures


@pytest.fixture(scope="module")
def still(tmp_path_factory):
    return write_clip(tmp_path_factory.mktemp("clips") / "still.mp4", 10)


def times(frames):
    return [frame.time_s for frame in frames]


def test_uniform_frames_need_no_encoder(still, make_library):
    video = make_library({"name": "open_clip:none/none"}).open(still)
    assert times(video.uniform(3)) == [0, 5, 9.9]
    assert times(video.uniform(1, 2, 4)) == [3]
    assert times(video.search(" \n", -5, 3, 4)) == [0, 1, 2, 3]
    assert times(video.uniform(2, 9, math.inf)) == [9, 9.9]
    assert video.uniform(0) == ()
    with pytest.raises(ReelseekError, match="open_clip:none/none did not load"):
        video.search("a cat")


def test_the_uniform_selector_ignores_the_query(still, make_library):
    video = make_library({"name": "open_clip:none/none"}, {"selector": "uniform"}).open(still)
    assert times(video.search("a cat", count=3)) == [0, 5, 9.9]


def test_the_random_selector_draws_from_the_window_alike_each_time(still, make_library):
    video = make_library({"name": "open_clip:none/none"}, {"selector": "random"}).open(still)
    draws = [times(video.search(f"cat {number}", 2, 4, 2)) for number in range(30)]
    assert all(first < second for first, second in draws)
    assert {time_s for draw in draws for time_s in draw} == {2, 2.5, 3, 3.5, 4}
    assert times(video.search("cat 0", 2, 4, 2)) == draws[0]
    assert times(video.search("cat", 2, 3, 8)) == [2, 2.5, 3]


def test_uniform_leaves_the_grid_where_it_is_too_sparse(still, library):
    video = library.open(still)
    assert times(video.uniform(4, 1, 1.6)) == [1, 1.2, 1.4, 1.6]
    assert times(video.uniform(8, 1, 1.2)) == [1, 1.1, 1.2]
    assert times(video.uniform(8, 1.02, 1.08)) == [1]


def test_a_search_stays_in_its_window_or_takes_the_frames_around_it(still, library):
    video = library.open(still)
    assert times(video.search("a cat", 1.2, 2.5)) == [1.5, 2, 2.5]
    assert times(video.search("a cat", 1.1, 1.3)) == [1, 1.5]
    assert times(video.search("a cat", 9.95, 20)) == [9.9]


def test_still_footage_gives_distinct_frames(still, library):
    assert times(library.open(still).search("a \ud83d cat", 2, 6, 5)) == [2, 3, 4, 5, 6]


@pytest.mark.parametrize("window", [(11, 12), (11, None), (5, 4), (-3, -1), (math.nan, 4)])
@pytest.mark.parametrize("query", ["", "a cat"])
def test_a_window_that_holds_nothing_is_named(still, library, window, query):
    with pytest.raises(EmptyWindow, match="between 0 and 10 s"):
        library.open(still).search(query, *window)


def test_frames_outside_the_video_are_refused(still, library):
    video = library.open(still)
    for ask in (
        lambda: video.frames([100]),
        lambda: video.frames([-1]),
        lambda: video.frames_at([11]),
    ):
        with pytest.raises(EmptyWindow):
            ask()


def test_shots_that_differ_only_in_their_border_cost_one_pass_each(tmp_path, library, image_passes):
    photo, random = (
        np.asarray(Image.fromarray(data.coffee()).resize((320, 240))),
        np.random.default_rng(0),
    )

    def shot(colour):
        pixels = np.full_like(photo, colour)
        pixels[4:-4, 4:-4] = photo[4:-4, 4:-4]
        return (pixels + random.normal(0, 2, (240, 320, 1))).clip(0, 255).astype(np.uint8)

    colours = [(220, 40, 40)] * 10 + [(240, 140, 20)] * 10 + [(40, 60, 220)] * 10
    path = write_pictures(tmp_path / "a.mp4", map(shot, colours), fps=2, options={"g": "7"})
    rows = library.embeddings(library.open(path).id).rows
    assert rows.tolist() == [0] * 10 + [1] * 10 + [2] * 10
    assert image_passes == [3]


def test_a_small_one_second_needle_gets_its_own_embedding(tmp_path, library):
    needle = Event(1.2, 2.2, (150, 90, 90), (0.492, 0.486, 0.508, 0.514))  # 10 x 10 pixels
    path = write_clip(tmp_path / "a.mp4", 3, [needle], size=(640, 360))
    embeddings = library.embeddings(library.open(path).id)
    assert embeddings.runs.tolist() == [0, 0, 0, 3, 3, 5, 5]
    assert 3 in embeddings.positions


def test_a_slow_fade_does_not_drift_away_from_its_embedding(tmp_path, library):
    fade = (np.full((32, 32, 3), level, np.uint8) for level in range(60, 160))
    runs = library.embeddings(library.open(write_pictures(tmp_path / "a.mp4", fade, 2)).id).runs
    assert 2 <= np.bincount(runs).max() <= 5


def test_reuse_can_be_turned_off_and_is_cached_apart(still, make_library):
    for reuse, count in ((True, 1), (False, 21)):
        library = make_library({"reuse_duplicates": reuse})
        assert len(library.embeddings(library.open(still).id).vectors) == count


def test_a_repeated_search_loads_no_model(tmp_path, library):
    path = write_clip(tmp_path / "a.mp4", 10, [Event(2, 3), Event(6, 7, (0, 0, 255))])
    expected = times(library.open(path).search("a red box", count=2))
    script = (
        "import json, sys\n"
        "from reelseek.components.config.settings import Settings\n"
        "from reelseek.components.video.library import VideoLibrary\n"
        "video = VideoLibrary(Settings(encoder={'name': 'tiny'})).open(sys.argv[1])\n"
        "found = [frame.time_s for frame in video.search('a red box', count=2)]\n"
        "print(json.dumps([found, list({'torch', 'av'} & set(sys.modules))]))"
    )
    assert json.loads(subprocess.check_output([sys.executable, "-c", script, path])) == [
        expected,
        [],
    ]
