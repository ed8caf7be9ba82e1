from fractions import Fraction

import av
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from reelseek.components.errors import VideoError
from reelseek.components.video import decoders, timeline
from reelseek.components.video.scanning import scan
from tests.clips import Event, number_of, write_clip, write_numbered, write_pictures

X264 = "keyint=40:min-keyint=40:scenecut=0:bframes=3:b-adapt=0"
ENCODINGS = {
    "b-frames.mp4": ("libx264", {"x264-params": X264}),
    "open-gop.mp4": ("libx264", {"x264-params": f"{X264}:open-gop=1"}),
    "intra-refresh.mp4": ("libx264", {"x264-params": "keyint=40:intra-refresh=1"}),
    "interlaced.mkv": ("libx264", {"x264-params": f"{X264}:interlaced=1"}),
    "transport.ts": ("libx264", {"x264-params": X264}),
    "b-frames.avi": ("libx264", {"x264-params": X264}),
    "hevc.mkv": ("libx265", {"x265-params": "keyint=40:log-level=none", "preset": "ultrafast"}),
    "vp9.webm": ("libvpx-vp9", {"g": "40", "deadline": "realtime", "cpu-used": "8"}),
    "mpeg4.mp4": ("mpeg4", {"g": "40", "bf": "2"}),
}
# Frames that decode, and the last one's time.
REAL = {
    "car-detection.mp4": (377, 30.08),
    "bikes.mp4": (250, 9.96),
    "VID_20191220_170832.mp4": (41, 1.484122),
    "flower.webm": (150, 4.972),
    "friday.mp4": (185, 6.133333),
    "roadtrip-vp92-10bit.webm": (72, 2.961),
    "hdr10-av1.mp4": (127, 4.2042),
    "dolbyVision-hdr.MOV": (4, 0.1),
}


@pytest.fixture(scope="module", params=ENCODINGS)
def numbered(request, tmp_path_factory):
    codec, options = ENCODINGS[request.param]
    path = tmp_path_factory.mktemp("clips") / request.param
    return write_numbered(path, 200, fps=25, codec=codec, options=options)


def test_frames_on_and_off_the_grid_are_the_ones_named(numbered, make_library, decoder):
    if (decoder, numbered.suffix) == ("decord", ".ts"):
        with pytest.raises(VideoError, match="decord can lose its first frames"):
            make_library(decoder=decoder).open(numbered)
        return
    video = make_library(decoder=decoder).open(numbered)
    assert (video.frame_count, video.duration_s) == (200, 8.0)
    frames = [*video.uniform(16), *video.frames([199, 1, 39, 79, 161]), *video.frames([121])]
    assert [number_of(video.image(frame)) for frame in frames] == [f.index for f in frames]
    assert [f.time_s for f in frames] == pytest.approx([f.index / 25 for f in frames])


def test_seeking_and_skipping_change_no_pixel(numbered):
    native = scan(numbered, lambda: None).timeline
    unseekable = native.copy()
    unseekable["pts"] = timeline.NO_PTS

    def decoded(frames, indices):
        pictures = decoders.pyav(numbered, frames, np.array(indices), 10**6, lambda: None)
        return [picture.tobytes() for picture in pictures]

    straight = decoded(unseekable, range(200))
    for indices in ([3, 118, 199], [41], [79, 80, 81], [159], [0, 122, 190]):
        assert decoded(native, indices) == [straight[index] for index in indices]


@pytest.mark.parametrize("name", REAL)
def test_real_clips_match_a_straight_decode(real_data, make_library, decoder, name):
    path, library = real_data / "videos" / name, make_library(decoder=decoder, max_frames=4)
    if (decoder, name) == ("decord", "hdr10-av1.mp4"):
        with pytest.raises(VideoError, match=r"Set video\.decoder to pyav"):
            library.open(path)
        return
    video = library.open(path)
    frames = {f.index: f for f in [*video.uniform(4), *video.frames([video.frame_count // 4])]}
    assert (video.frame_count, frames[max(frames)].time_s) == REAL[name]

    def small(image):
        return np.asarray(image.convert("L").resize((64, 64), Image.Resampling.BOX), float)

    def shown(frame):
        # Each decoder's own way of scaling, which differ by more than a still scene's frames do.
        size = timeline.cached_size(frame.width, frame.height, library.settings.video.max_pixels)
        how = {"width": size[0], "height": size[1], "interpolation": "BICUBIC"}
        image = frame.to_image(**how) if decoder == "pyav" else frame.to_image().resize(size)
        return small(image.rotate(frame.rotation, expand=True))

    with av.open(str(path)) as container:
        times_s, truth = zip(*((f.time, shown(f)) for f in container.decode(video=0)), strict=True)
    for index, frame in frames.items():
        assert frame.time_s == pytest.approx(times_s[index] - times_s[0], abs=1e-6)
        errors = np.abs(np.stack(truth) - small(video.image(frame))).mean(axis=(1, 2))
        assert errors[index] < min(errors.min() + 0.1, 6)


def test_times_are_the_frames_own_when_the_rate_varies(tmp_path, make_library, decoder):
    path = write_numbered(tmp_path / "a.mkv", 5, times_ms=[700, 740, 900, 1900, 4700])
    frames = make_library(decoder=decoder).open(path).uniform(5)
    assert [frame.time_s for frame in frames] == [0, 0.04, 0.2, 1.2, 4]


def test_the_grid_holds_a_frame_that_stays_on_screen_between_two_others(tmp_path, library):
    path = write_numbered(tmp_path / "a.mkv", 5, times_ms=[0, 50, 200, 1200, 4000])
    assert library.grid(library.open(path).id).indices.tolist() == [0, 2, 3, 4]


def test_decord_uses_the_published_frame_numbers(tmp_path, make_library, decoder):
    library = make_library(decoder=decoder)
    grid = library.grid(library.open(write_numbered(tmp_path / "a.mp4", 35, fps=10)).id)
    expected = {"pyav": [0, 5, 10, 15, 20, 25, 30, 34], "decord": [0, 7, 14, 20, 27, 34]}
    assert grid.indices.tolist() == expected[decoder]


def test_a_clip_cut_between_key_frames_keeps_a_players_clock(tmp_path, library, caplog):
    whole = write_numbered(tmp_path / "whole.ts", 120, options={"x264-params": X264})
    with av.open(str(whole)) as source, av.open(str(tmp_path / "cut.ts"), "w") as cut:
        stream = cut.add_stream_from_template(source.streams.video[0])
        for packet in list(source.demux(video=0))[10:-1]:
            packet.stream = stream
            cut.mux(packet)
    video = library.open(tmp_path / "cut.ts")
    assert video.frame_count == 80
    assert [number_of(video.image(f)) for f in video.frames([0, 3, 79])] == [40, 43, 119]
    # The clock starts with the first packet, which is frame 10's, though that does not decode.
    assert video.frames([0])[0].time_s == pytest.approx((40 - 10) / 25, abs=0.09)
    assert not caplog.text


def test_hidden_reference_pictures_are_not_frames(tmp_path, library):
    whole, path = write_numbered(tmp_path / "a.webm", 60, codec="libvpx"), tmp_path / "b.webm"
    with av.open(str(whole)) as source, av.open(str(path), "w") as copy:
        stream = copy.add_stream_from_template(source.streams.video[0])
        for number, packet in enumerate(list(source.demux(video=0))[:-1]):
            if number == 20:
                packet.update(bytes([bytes(packet)[0] & ~0x10]) + bytes(packet)[1:])  # show_frame
            packet.stream = stream
            copy.mux(packet)
    video = library.open(path)
    assert video.frame_count == 59
    assert [number_of(video.image(f)) for f in video.frames([19, 20, 58])] == [19, 21, 59]


@pytest.mark.parametrize(
    ("degrees", "size", "corner"),
    [(90, (64, 96), (4, 90)), (-90, (64, 96), (60, 4)), (180, (96, 64), (90, 60))],
)
def test_phone_video_is_upright(tmp_path, make_library, decoder, degrees, size, corner):
    top_left = Event(0, 1, (255, 255, 255), (0, 0, 0.25, 0.25))
    path = write_clip(
        tmp_path / "a.mp4", 1, [top_left], prepare=lambda s: s.set_display_rotation(degrees)
    )
    video = make_library(decoder=decoder).open(path)
    image = video.image(video.uniform(1)[0])
    assert image.size == size
    assert min(image.getpixel(corner)) > 230


def test_mirrored_video_is_shown_as_a_player_shows_it(tmp_path, library):
    left = Event(0, 1, (255, 255, 255), (0, 0, 0.25, 0.25))
    path = write_clip(
        tmp_path / "a.mp4", 1, [left], prepare=lambda s: s.set_display_rotation(0, hflip=True)
    )
    assert min(library.image(library.open(path).uniform(1)[0]).getpixel((90, 4))) > 230


def test_wide_pixels_are_stretched(tmp_path, library):
    def anamorphic(stream):
        stream.codec_context.sample_aspect_ratio = Fraction(3, 2)

    video = library.open(write_clip(tmp_path / "a.mp4", 1, prepare=anamorphic))
    assert video.image(video.uniform(1)[0]).size == (144, 64)


def test_720p_is_cached_at_the_papers_size_and_available_in_full(tmp_path, make_library, decoder):
    path = write_pictures(tmp_path / "a.mp4", [np.full((720, 1280, 3), (200, 30, 60), np.uint8)])
    video = make_library(decoder=decoder).open(path)
    (frame,) = video.uniform(8)
    assert video.image(frame).size == (588, 336)
    assert video.image(frame).getpixel((9, 9)) == pytest.approx((200, 30, 60), abs=5)
    assert video.image(frame, full_size=True).size == (1280, 720)


@given(st.integers(41, 8192), st.integers(41, 8192), st.integers(784, 10**6))
def test_cached_frames_never_exceed_the_area(width, height, max_pixels):
    across, down = timeline.cached_size(width, height, max_pixels)
    assert across * down <= max_pixels
    assert min(across, down) >= 28


@given(st.lists(st.integers(5, 3000), max_size=200), st.floats(0.1, 30), st.integers(2, 50))
def test_the_grid_spans_the_video_within_its_cap(gaps_ms, fps, cap):
    times_s = np.cumsum([0, *gaps_ms]) / 1000
    for rule in (timeline.clock_grid, timeline.published_grid):
        grid, _ = rule(times_s, fps, cap)
        assert (grid[0], grid[-1]) == (0, len(gaps_ms))
        assert len(grid) <= cap
        assert (np.diff(grid) > 0).all()
