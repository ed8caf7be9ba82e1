"""Files as cameras, screen recorders and stream recorders really leave them."""

import av
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from reelseek.components.errors import VideoError
from reelseek.components.runtime.cache import cache_key
from reelseek.components.runtime.hashing import content_id
from reelseek.components.video import timeline, watchdog
from reelseek.components.video.clips import search_clips, search_subtitles
from reelseek.components.video.subtitles import Cue
from tests.clips import number_of, remux, write_clip, write_numbered

GOPS = {"x264-params": "keyint=25:min-keyint=25:scenecut=0:bframes=2:b-adapt=0"}
IN_ORDER = {"x264-params": "keyint=25:min-keyint=25:scenecut=0:bframes=0"}


def times(frames):
    return [frame.time_s for frame in frames]


def numbers(video, frames):
    return [number_of(video.image(frame)) for frame in frames]


def delayed(seconds):
    def alter(packet, number):
        shift = round(seconds / packet.time_base)
        packet.pts, packet.dts = packet.pts + shift, packet.dts + shift

    return alter


def packet_spans(path):
    """Each video packet's first byte and size."""
    with av.open(str(path)) as container:
        return [(packet.pos, packet.size) for packet in container.demux(video=0) if packet.size]


@pytest.fixture(scope="module")
def plain(tmp_path_factory):
    """4 s at 25 frames a second."""
    return write_numbered(tmp_path_factory.mktemp("clips") / "plain.mp4", options=IN_ORDER)


@pytest.fixture(scope="module")
def slides(tmp_path_factory):
    """10 s of movement at 5 frames a second, then one frame a minute until 600 s."""
    times_ms = [*range(0, 10_000, 200), *range(60_000, 600_001, 60_000)]
    path = tmp_path_factory.mktemp("clips") / "slides.mkv"
    return write_numbered(path, len(times_ms), fps=5, times_ms=times_ms, options=IN_ORDER)


@pytest.mark.parametrize("name", ["a.mkv", "a.mp4", "a.ts"])
def test_pictures_that_start_after_the_sound_have_a_players_times(tmp_path, plain, library, name):
    video = library.open(remux(tmp_path / name, [plain], audio_s=7, alter=delayed(3)))
    delay_s = 0.13  # The audio encoder's, which only MP4 hides.
    assert times(video.uniform(2)) == pytest.approx([3, 6.96], abs=delay_s)
    assert video.duration_s == pytest.approx(7, abs=delay_s)
    assert numbers(video, video.frames_at([0, video.uniform(2)[0].time_s + 1])) == [0, 25]
    assert numbers(video, [*video.search("bars", 0, 2), *video.uniform(4, 0, 2)]) == [0, 0]


def test_the_clock_starts_with_the_file_whatever_its_stamps(tmp_path, plain):
    scan = watchdog.read_scan(remux(tmp_path / "a.mp4", [plain], alter=delayed(5)), 60)
    assert (scan.origin_s, scan.timeline["time_s"][0], scan.duration_s) == (5, 0, 4)


def test_a_trimmed_mp4_starts_at_its_edit_and_is_scanned_without_decoding(tmp_path, library):
    whole = write_numbered(tmp_path / "whole.mp4", options=GOPS)
    path = remux(tmp_path / "a.mp4", [whole], alter=delayed(-0.2))
    video = library.open(path)
    assert (video.duration_s, numbers(video, video.frames_at([0, 1]))) == (3.8, [5, 30])
    assert not watchdog.read_scan(path, 60).decoded


@pytest.mark.parametrize("name", ["a.mp4", "a.mkv"])
@pytest.mark.parametrize("cause", ["duration", "sound"])
def test_a_last_frame_that_stays_up_lasts_to_the_end(tmp_path, plain, library, name, cause):
    def hold(packet, number):
        if number == 99:
            packet.duration = round(16.04 / packet.time_base)

    how = {"alter": hold} if cause == "duration" else {"audio_s": 20}
    video = library.open(remux(tmp_path / name, [plain], **how))
    assert video.duration_s == pytest.approx(20, abs=0.2)
    for frames in (video.uniform(8, 10, 15), video.search("bars", 10, 15)):
        assert [(frame.index, frame.until_s) for frame in frames] == [(99, video.duration_s)]
    assert len(set(video.uniform(8))) == 8


def test_a_long_gap_before_the_last_frame_does_not_follow_it_too(tmp_path, library):
    path = write_numbered(tmp_path / "a.mkv", 2, times_ms=[0, 11_200], options=IN_ORDER)
    assert library.open(path).duration_s == pytest.approx(11.2, abs=0.05)


def test_evenly_spaced_means_in_time(slides, make_library, decoder):
    video = make_library(decoder=decoder).open(slides)
    assert times(video.uniform(8)) == [0, 60, 120, 240, 300, 420, 480, 600]
    assert times(video.uniform(1)) == [300]
    assert times(video.uniform(2, 100, 250)) == [60, 240]


@pytest.mark.parametrize("max_frames", [2048, 3])
def test_a_search_finds_the_frame_that_is_held_into_its_window(slides, make_library, max_frames):
    video = make_library(max_frames=max_frames).open(slides)
    assert [(f.time_s, f.until_s) for f in video.search("bars", 200, 220)] == [(180, 240)]
    assert times(video.search("bars", 240, 250)) == [240]
    assert video.frames([3])[0].until_s is None


def test_clips_hold_the_frame_that_stays_on_screen(slides, library):
    video = library.open(slides)
    video.cues = (Cue(200, 203, "the third slide"),)
    assert times(search_subtitles(video, "slide", 1, 4)) == [180]
    assert len(search_clips(video, "bars", 4, 16)) >= 4


@given(st.floats(0.2, 120), st.integers(1, 3000), st.floats(0.1, 30), st.integers(2, 500))
def test_a_constant_rate_is_spaced_by_position(rate, count, fps, cap):
    times_s = (np.arange(count) / rate).round(3)
    duration_s = round(times_s[-1] + timeline.usual_gap_s(times_s), 3)
    assert timeline.is_even(times_s, duration_s)
    for rule in (timeline.clock_grid, timeline.published_grid):
        grid = rule(times_s, fps, cap)[0]
        assert len(grid) == 2 or timeline.is_even(times_s[grid], duration_s)


@given(st.lists(st.integers(5, 90_000), max_size=60), st.integers(2, 40))
def test_the_frame_on_screen_at_each_even_moment_is_picked_once(gaps_ms, count):
    times_s = np.cumsum([0, *gaps_ms]) / 1000
    chosen = timeline.evenly_in_time(times_s, 0, times_s[-1], count)
    assert len(set(chosen)) == len(chosen) == min(count, len(times_s))
    for moment_s in np.linspace(0, times_s[-1], count):
        assert max(np.flatnonzero(times_s <= moment_s + timeline.TOLERANCE_S)) in chosen


@pytest.mark.parametrize("defaults", [(), (0,), (1,), (0, 1)])
def test_a_cover_stored_as_a_track_is_passed_over(tmp_path, plain, library, defaults):
    cover = write_clip(tmp_path / "cover.mp4", 0.1, size=(320, 240))
    video = library.open(remux(tmp_path / "a.mkv", [cover, plain], defaults=defaults))
    assert (video.duration_s, numbers(video, video.uniform(2))) == (4, [0, 99])


def test_the_default_track_is_read_and_never_from_another_tracks_cache(
    tmp_path, plain, library, cache
):
    first = write_clip(tmp_path / "first.mp4", 4, fps=25, size=(320, 240))
    path = remux(tmp_path / "a.mkv", [first, plain], defaults=[1])
    stale = library.grid(library.open(first).id).folder
    (cache / "videos" / content_id(path)).mkdir()
    stale.rename(cache / "videos" / content_id(path) / stale.name).joinpath("scan.bin").unlink()
    video = library.open(path)
    assert numbers(video, video.uniform(2)) == [0, 99]


def test_frames_cached_without_a_scan_are_kept_and_timed_anew(
    tmp_path, plain, make_library, monkeypatch
):
    path, library = remux(tmp_path / "a.mp4", [plain], audio_s=7, alter=delayed(3)), make_library()
    grid, config = library.grid(library.open(path).id), library.settings.video
    assert grid.folder.name == cache_key("pyav", config.fps, 2048, config.max_pixels)
    assert grid.indices.tolist() == [0, 12, 25, 37, 50, 62, 75, 87, 99]
    (grid.folder / "scan.bin").unlink()
    monkeypatch.delattr(watchdog, "read_jpegs")
    video = make_library().open(path)
    assert (times(video.uniform(2)), numbers(video, video.uniform(2))) == ([3, 6.96], [0, 99])


@pytest.mark.parametrize("padded", [False, True])
@pytest.mark.parametrize(
    ("name", "muxer"),
    [
        ("index-first.mp4", {"movflags": "faststart"}),
        ("fragments.mp4", {"movflags": "frag_keyframe+empty_moov"}),
        ("live.mkv", {"live": "1"}),
        *((name, None) for name in ("a.mkv", "a.avi", "a.flv", "a.ts")),
    ],
)
def test_a_file_cut_short_is_read_up_to_the_cut(
    tmp_path, make_library, caplog, name, muxer, padded
):
    path = write_numbered(tmp_path / name, muxer=muxer, options=IN_ORDER)
    data, (start, size) = path.read_bytes(), packet_spans(path)[75]
    path.write_bytes(data[: start + size // 2].ljust(len(data) * padded, b"\0"))
    for _ in ("built", "cached"):
        caplog.clear()
        video = make_library().open(path)
        assert f"{name} is cut short" in caplog.text
        assert video.duration_s == pytest.approx(3, abs=0.1)
        assert numbers(video, video.frames_at([0, 1.3, 2.8])) == [0, 32, 70]


def test_decord_refuses_what_it_would_miscount(tmp_path, make_library):
    path = write_numbered(tmp_path / "a.mkv")
    path.write_bytes(path.read_bytes()[:-2000])
    with pytest.raises(VideoError, match=r"cut short.*video\.decoder to pyav"):
        make_library(decoder="decord").open(path)


def test_a_lost_packet_costs_only_its_place(tmp_path, make_library, caplog):
    path = write_numbered(tmp_path / "a.ts", options=GOPS)
    data, (start, _) = path.read_bytes(), packet_spans(path)[50]
    path.write_bytes(data[: start + 376] + data[start + 564 :])
    for _ in ("built", "cached"):
        caplog.clear()
        video = make_library().open(path)
        assert "a.ts is damaged near 2 s" in caplog.text
        assert (video.duration_s, numbers(video, video.frames_at([1, 3.4]))) == (4, [25, 85])


def test_damage_that_the_grid_skips_is_reported_when_met(tmp_path, make_library, caplog):
    path = write_numbered(tmp_path / "a.mp4", 200, options=IN_ORDER)
    data, (start, size) = path.read_bytes(), packet_spans(path)[99]
    path.write_bytes(data[:start] + b"\xff" * size + data[start + size :])
    video = make_library(max_frames=2).open(path)
    assert "damaged" not in caplog.text
    assert numbers(video, video.frames([99, 100])) == [98, 100]
    assert "a.mp4 is damaged near 4 s" in caplog.text
    caplog.clear()
    make_library(max_frames=2).open(path)
    assert "a.mp4 is damaged near 4 s" in caplog.text


@pytest.mark.parametrize("second_starts_s", [4, 0, 50_000])
def test_joined_segments_are_one_sound_video(tmp_path, plain, library, caplog, second_starts_s):
    first = remux(tmp_path / "1.ts", [plain])
    second = remux(tmp_path / "2.ts", [plain], alter=delayed(second_starts_s))
    (tmp_path / "a.ts").write_bytes(first.read_bytes() + second.read_bytes())
    video = library.open(tmp_path / "a.ts")
    assert (video.frame_count, video.duration_s, caplog.text) == (200, 8, "")
    assert numbers(video, video.frames_at([3.96, 4, 5.2])) == [99, 0, 30]
