import os
import signal
import socket
import subprocess
import sys

import av
import numpy as np
import pytest

from reelseek.components.errors import ReelseekError, VideoError
from reelseek.components.video import record_files, watchdog
from tests.clips import number_of, write_clip, write_numbered, write_pictures


def test_a_half_downloaded_file_without_its_index_is_refused(tmp_path, make_library, decoder):
    path = write_numbered(tmp_path / "a.mp4")
    path.write_bytes(path.read_bytes()[: path.stat().st_size * 7 // 10])
    with pytest.raises(VideoError, match=r"a\.mp4 .*only part of one.*Download it again"):
        make_library(decoder=decoder).open(path)


def test_real_clips_cut_short_are_never_read_in_silence(real_data, tmp_path, make_library, caplog):
    clips = [p for p in (real_data / "videos").iterdir() if p.suffix in (".mp4", ".webm", ".MOV")]
    assert len(clips) == 8
    for clip in clips:
        (tmp_path / clip.name).write_bytes(clip.read_bytes()[: clip.stat().st_size * 7 // 10])
        try:
            make_library(max_frames=4).open(tmp_path / clip.name)
        except VideoError as error:
            assert "Download it again" in str(error)
        else:
            assert f"{clip.name} is cut short" in caplog.text


def test_files_that_are_not_videos_are_refused_by_cause(tmp_path, make_library, decoder):
    (tmp_path / "empty.mp4").touch()
    (tmp_path / "text.mp4").write_text("<html>Not found</html>")
    (tmp_path / "folder.mp4").mkdir()
    os.mkfifo(tmp_path / "pipe.mp4")
    with av.open(str(tmp_path / "audio.mp4"), "w") as container:
        stream = container.add_stream("aac", rate=8000, layout="mono")
        sound = av.AudioFrame.from_ndarray(np.zeros((1, 8000), np.float32), "fltp", "mono")
        sound.sample_rate = 8000
        container.mux([*stream.encode(sound), *stream.encode()])
    causes = {
        "empty": "is empty",
        "text": "is not a video",
        "folder": "is not a regular file",
        "pipe": "is not a regular file",
        "audio": "has no video stream",
        "missing": "does not exist",
    }
    library = make_library(decoder=decoder)
    for name, cause in causes.items():
        with pytest.raises(VideoError, match=f"{name}.mp4 {cause}"):
            library.open(tmp_path / f"{name}.mp4")
    assert library.open(write_clip(tmp_path / "good.mp4")).duration_s == 4


def test_videos_past_the_limits_are_refused(tmp_path, library):
    wide = write_pictures(tmp_path / "wide.mp4", [np.zeros((64, 8200, 3), np.uint8)])
    with pytest.raises(VideoError, match="8200 x 64; the limits are 8192"):
        library.open(wide)
    long = write_numbered(tmp_path / "long.mkv", 2, times_ms=[0, 27 * 3600 * 1000])
    with pytest.raises(VideoError, match="limit of 26 hours"):
        library.open(long)


@pytest.mark.parametrize("name", ["with space.mp4", "café 動画.mp4", "-k.mp4", "concat:a%03d.mp4"])
def test_unusual_names_are_plain_files(tmp_path, monkeypatch, make_library, decoder, name):
    write_clip(tmp_path / name)
    monkeypatch.chdir(tmp_path)
    assert make_library(decoder=decoder).open(name).frame_count == 40


def test_neither_a_url_nor_a_playlist_reaches_a_server(tmp_path, make_library, decoder):
    write_clip(tmp_path / "other.mp4")
    with socket.create_server(("127.0.0.1", 0)) as server:
        url = f"http://127.0.0.1:{server.getsockname()[1]}/a.ts"
        playlist = f"#EXTM3U\n#EXT-X-TARGETDURATION:4\n#EXTINF:4,\n{url}\n#EXT-X-ENDLIST\n"
        (tmp_path / "list.m3u8").write_text(playlist)
        (tmp_path / "list.mp4").write_text("ffconcat version 1.0\nfile other.mp4\n")
        for path in (url, tmp_path / "list.m3u8", tmp_path / "list.mp4"):
            with pytest.raises(VideoError, match=r"only local files|not a video"):
                make_library(decoder=decoder).open(path)
        server.setblocking(False)
        with pytest.raises(BlockingIOError):
            server.accept()


@pytest.mark.parametrize(
    ("sent", "cause"), [(signal.SIGSTOP, "stall for 2 s"), (signal.SIGKILL, "crash")]
)
def test_a_decoder_that_hangs_or_dies_costs_one_video(
    tmp_path, monkeypatch, make_library, sent, cause
):
    """A stopped process stands in for a spinning decoder: it too obeys only SIGKILL."""
    noise = np.random.default_rng(0).integers(0, 255, (40, 240, 320, 3), np.uint8)
    bad = write_pictures(tmp_path / "bad.mp4", noise, fps=2, options={"preset": "ultrafast"})
    library, append, children = make_library(timeout_s=2), record_files.append, []
    pool = watchdog._watchdog

    def interfering(path, jpegs):
        first = next(jpegs)
        children.append(next(iter(pool._children - set(pool._idle))).process)
        children[0].send_signal(sent)
        return append(path, [first, *jpegs])

    with monkeypatch.context() as patch:
        patch.setattr(record_files, "append", interfering)
        for _ in range(2):
            with pytest.raises(VideoError, match=f"bad.mp4 made the decoder {cause}"):
                library.open(bad)
    assert [child.poll() for child in children] == [-signal.SIGKILL]
    video = make_library().open(write_numbered(tmp_path / "good.mp4"))
    assert number_of(video.image(video.uniform(2)[1])) == 99


def test_a_plain_script_runs_once_and_its_forks_get_the_same_frames(tmp_path):
    write_numbered(tmp_path / "a.mp4")
    (tmp_path / "script.py").write_text(
        "import multiprocessing, reelseek\n"
        "video = reelseek.open_video('a.mp4')\n"
        "def pixels(index): return video.image(video.frames([index])[0]).tobytes()\n"
        "with multiprocessing.get_context('fork').Pool(2) as pool:\n"
        "    theirs = pool.map(pixels, [0, 7, 33, 7], 1)\n"
        "print(theirs == [pixels(i) for i in (0, 7, 33, 7)], len({*theirs, pixels(51)}))\n"
    )
    result = subprocess.run([sys.executable, "script.py"], cwd=tmp_path, capture_output=True)
    assert result.stdout == b"True 4\n", result.stderr.decode()


def test_an_unwritable_cache_is_not_blamed_on_the_video(tmp_path, cache, library):
    cache.write_text("a file, not a folder")
    with pytest.raises(ReelseekError, match="set REELSEEK_CACHE") as caught:
        library.open(write_clip(tmp_path / "a.mp4"))
    assert not isinstance(caught.value, VideoError)
