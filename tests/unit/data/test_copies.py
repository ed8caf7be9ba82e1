import json

import av
import numpy as np
import pytest
from PIL import Image

from reelseek.components.config.settings import SampleSet, Settings
from reelseek.components.data import copies
from reelseek.components.data.identity import identify
from reelseek.components.data.signature import CELLS, Signature
from reelseek.components.data.sources import read_questions
from reelseek.components.data.validation.overlap import shared_videos, with_overlap
from reelseek.components.errors import ReelseekError
from reelseek.components.pipeline.context import StageContext
from reelseek.components.stages import ingest
from reelseek.components.synthetic import sample_set
from tests.clips import write_pictures

QUICK = {"preset": "ultrafast"}


def record(path, seed, walker=None):
    """Six seconds from a fixed camera with sensor noise. `walker` is a start time and a speed."""
    room = np.kron(np.random.default_rng(0).integers(60, 200, (6, 8, 3)), np.ones((20, 20, 1)))
    noise = np.random.default_rng(seed)

    def picture(time_s):
        pixels = room + noise.normal(0, 3, room.shape)
        if walker and 0 <= (left := round((time_s - walker[0]) * walker[1])) < 150:
            pixels[60:80, left : left + 8] = 10
        return pixels.clip(0, 255).astype(np.uint8)

    return str(write_pictures(path, (picture(n / 10) for n in range(60)), options=QUICK))


def reencode(source, path, size, every=1, codec="libx264"):
    with av.open(str(source)) as container:
        fps = container.streams.video[0].average_rate / every
        frames = [frame.to_image() for frame in container.decode(video=0)][::every]
    pictures = (np.asarray(frame.resize(size, Image.Resampling.BILINEAR)) for frame in frames)
    options = QUICK | {"crf": "30"} if codec == "libx264" else {}
    return str(write_pictures(path, pictures, fps, codec, options))


def remux(source, path):
    with av.open(source) as old, av.open(str(path), "w") as new:
        stream = new.add_stream_from_template(old.streams.video[0])
        for packet in old.demux(video=0):
            if packet.size:
                packet.stream = stream
                new.mux(packet)
    return str(path)


def linked(videos):
    ids = identify(videos).ids
    paths = {content: path for path, content in ids.items()}
    return {frozenset(map(paths.get, pair)) for pair in copies.copies_among(ids)}


@pytest.fixture(scope="module")
def camera(tmp_path_factory):
    folder = tmp_path_factory.mktemp("camera")
    walkers = {"walk": (0, 30), "later": (1, 30), "run": (0, 60), "empty": None, "night": None}
    videos = {
        name: record(folder / f"{name}.mp4", seed, walker)
        for seed, (name, walker) in enumerate(walkers.items())
    }
    return videos | {
        "remuxed": remux(videos["empty"], folder / "remuxed.mkv"),
        "smaller": reencode(videos["walk"], folder / "smaller.mp4", (96, 54)),
        "slower": reencode(videos["run"], folder / "slower.avi", (200, 150), 2, "mpeg4"),
    }


def test_copies_are_linked_and_other_recordings_of_the_camera_are_not(camera):
    pairs = [("empty", "remuxed"), ("walk", "smaller"), ("run", "slower")]
    assert linked(camera.values()) == {frozenset(map(camera.get, pair)) for pair in pairs}


def test_generated_slideshows_all_differ_and_a_rescaled_one_is_a_copy(tmp_path):
    settings = SampleSet(videos=4, duration_s=20, questions_per_video=1)
    videos = sorted({sample.video for sample in sample_set.generate(tmp_path, settings, 0)})
    copy = reencode(videos[0], tmp_path / "copy.mp4", (128, 96))
    assert linked([*videos, copy]) == {frozenset([videos[0], copy])}


def test_stored_signatures_find_copies_of_videos_that_are_gone(camera, tmp_path):
    text = tmp_path / "text.mp4"
    text.write_text("not a video")
    known = json.loads(json.dumps(copies.describe_videos([camera["walk"], str(text), "gone.mp4"])))
    assert len(known) == 2
    found = copies.find_known([*camera.values(), str(text), "gone.mp4"], known)
    assert set(found) == {camera["walk"], camera["smaller"], str(text)}
    assert found[camera["smaller"]] == found[camera["walk"]]
    assert camera["walk"] in copies.find_known(camera.values(), dict.fromkeys(known, ""))


def test_the_split_and_both_overlap_checks_take_copies_for_one_video(camera, tmp_path):
    def table(name, *rows):
        lines = "".join(f"{camera[video]},Who?,x,{split}\n" for video, split in rows)
        (tmp_path / name).write_text("video,question,answer,split\n" + lines)
        return read_questions(tmp_path / name)

    def split(seed):
        settings = Settings(data={"sources": [{"path": "q.csv"}], "seed": seed})
        ingest.run(context := StageContext("ingest", settings, tmp_path, tmp_path / "progress"))
        return set(json.loads((context.out / "split.json").read_text())["test"])

    ids = identify(camera.values()).ids
    table("q.csv", *((name, "") for name in ("walk", "smaller", "run", "slower")))
    for seed in range(3):
        pairs = (("walk", "smaller"), ("run", "slower"))
        assert split(seed) in [{ids[camera[name]] for name in pair} for pair in pairs]
    table("q.csv", ("walk", "train"), ("smaller", "test"))
    with pytest.raises(ReelseekError, match=r"line 3 says test .* copies"):
        split(0)

    ours, theirs = table("a.csv", ("walk", ""), ("later", "")), table("b.csv", ("smaller", ""))
    assert [len(row.problems) for row in with_overlap(ours, theirs, ids)] == [1, 0]
    (shared,) = shared_videos(ours, theirs, ids, tmp_path)
    assert shared == f"{camera['walk']} has the same content as {camera['smaller']}"


def test_videos_of_one_length_are_not_all_compared_with_each_other(monkeypatch):
    def made_up(path, content):
        values = np.random.default_rng(int(content) % 300).integers(0, 256, (32, CELLS))
        return Signature(600.0, content, values.astype(np.uint8), np.zeros(32, np.uint8))

    compared, matches = [], Signature.matches
    monkeypatch.setattr(copies, "signature", made_up)
    monkeypatch.setattr(copies, "duration_s", lambda path, content: 600.0)
    monkeypatch.setattr(Signature, "matches", lambda *s: compared.append(1) or matches(*s))
    assert copies.copies_among({f"{n}.mp4": str(n) for n in range(301)}) == [("300", "0")]
    assert len(compared) < 100


def test_real_recordings_of_one_room_are_different_videos(real_data):
    assert linked(map(str, (real_data / "footage").glob("room1-*.mp4"))) == set()
