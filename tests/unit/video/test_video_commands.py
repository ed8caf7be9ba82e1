import argparse
import json
import logging
import subprocess
import sys
from dataclasses import replace

import pytest
from PIL import Image

import reelseek
from reelseek.components.config.settings import Settings
from reelseek.components.data.samples import read_samples, write_samples
from reelseek.components.data.signature import signature
from reelseek.components.errors import ReelseekError
from reelseek.components.pipeline.context import StageContext
from reelseek.components.runtime.cache import locked, note_derived
from reelseek.components.runtime.files import read_records
from reelseek.components.runtime.hashing import picture_id
from reelseek.components.stages import index
from reelseek.components.types import Dropped, Sample
from reelseek.flows.commands import video
from tests.clips import number_of, write_clip, write_numbered


@pytest.fixture
def command(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    parser = argparse.ArgumentParser()
    video.register(parser.add_subparsers())

    def run(*words):
        args = parser.parse_args(words)
        assert args.handler(args) == 0
        return capsys.readouterr().out

    return run


def test_search_saves_the_frames_that_it_names(command, tmp_path):
    write_numbered("-a.mp4", 100, fps=10)
    window = ("--start", "0:02", "--end", "4", "-k", "3")
    frames = json.loads(command("search", "./-a.mp4", *window, "--save", "out", "--json"))["frames"]
    assert [frame["time_s"] for frame in frames] == [2, 3, 4]
    assert [number_of(Image.open(frame["path"])) for frame in frames] == [20, 30, 40]
    sheet = Image.open(tmp_path / "out/contact-sheet.jpg")
    assert number_of(sheet.crop((416, 8, 816, 308))) == 30


def test_index_goes_on_past_a_bad_video_and_the_cache_can_be_emptied(command, tmp_path, capsys):
    good = write_clip("good.mp4")
    (tmp_path / "bad.mp4").touch()
    with pytest.raises(ReelseekError, match="1 of 2 videos could not be indexed"):
        command("index", "bad.mp4", "good.mp4", "--no-embed")
    assert capsys.readouterr().out == "good.mp4: 4.0 s, 9 frames\n"
    assert [e["source"] for e in json.loads(command("cache", "list", "--json"))["entries"]] == [
        str(good)
    ]
    with pytest.raises(ReelseekError, match="Say what to remove"):
        command("cache", "prune")
    assert "removed: 0" in command("cache", "prune", "--max-gb", "1", "--unused-days", "1")
    assert "removed: 1" in command("cache", "prune", "--all")
    assert command("cache", "list").strip().startswith("0.0 MB  in all")


def test_search_gives_scores_and_marks_the_best(command):
    write_numbered("a.mp4", 100, fps=10)
    words = ("search", "a.mp4", "bars", "-k", "3", "--set", "encoder.name=tiny")
    frames = json.loads(command(*words, "--json"))["frames"]
    top = max(frame["score"] for frame in frames)
    assert [frame["best"] for frame in frames] == [frame["score"] == top for frame in frames]
    (marked,) = (line for line in command(*words).splitlines() if line.endswith("best"))
    assert f"score {top:6.3f}" in marked
    assert "score" not in command("search", "a.mp4", "--json")


def test_forget_removes_all_that_came_from_a_video_and_nothing_else(
    command, tmp_path, cache, make_library
):
    def use(path):
        video = (library := make_library()).open(path)
        library.embedder.lines([f"said in {path}"], video.id)
        signature(str(path), video.id)
        (reply := cache / "replies" / f"{video.id}.json").parent.mkdir(exist_ok=True)
        reply.write_text("{}")
        note_derived(video.id, reply)
        (features := cache / "features" / ("a" * 32)).mkdir(parents=True, exist_ok=True)
        for frame in (*video.search("a cat", count=1), *video.frames([1])):
            (features / f"{picture_id(library.jpeg(frame))}-2x2.safetensors").write_text("")
        return video.id

    def stored():
        files = (path.relative_to(cache) for path in cache.rglob("*") if path.is_file())
        return {f for f in files if f.parts[0] != "locks" and f.parent.parent.name != "ids"}

    use(write_numbered("kept.mp4", 20))
    before = stored()
    use(write_clip("cams/a.mp4", background=(9, 9, 200)))
    replaced = use(write_clip("cams/a.mp4", background=(9, 200, 9)))
    use(deleted := write_clip("cams/day/b.mp4"))
    deleted.unlink()
    with locked(cache, replaced), pytest.raises(ReelseekError, match="being indexed"):
        command("cache", "forget", "cams/a.mp4")
    report = json.loads(command("cache", "forget", "cams", "--json"))["forgotten"]
    assert [row["video"] for row in report] == [str(tmp_path / "cams/a.mp4"), str(deleted)]
    assert stored() == before
    assert (tmp_path / "cams/a.mp4").exists()
    assert command("cache", "forget", "cams/a.mp4").endswith("a.mp4: not in the cache\n")
    with pytest.raises(ReelseekError, match=r"typo\.mp4 does not exist"):
        command("cache", "forget", "typo.mp4")


def test_the_python_api_works_outside_a_workspace(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_numbered("a.mp4", 100, fps=10)
    (frame,) = reelseek.search("a.mp4", start_s=2, end_s=4, count=1)
    assert number_of(reelseek.open_video("a.mp4").image(frame)) == 30


def test_importing_the_package_loads_nothing_heavy():
    script = "import sys, reelseek; print({'numpy', 'pydantic', 'PIL'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", script]) == b"set()\n"


def run_stage(root, train, test):
    settings = Settings(encoder={"name": "tiny"})
    context = StageContext("index", settings, root, root / ".progress")
    write_clip(root / "good.mp4")
    (root / "bad.mp4").touch()
    (root / "good.srt").write_text("1\n00:00:01,000 --> 00:00:02,000\nHello\n")
    (root / "bad.srt").touch()
    for split, rows in (("train", train), ("validation", ()), ("test", test)):
        samples = [
            Sample(name, str(root / f"{clip}.mp4"), "Why?", subtitles=str(root / f"{srt}.srt"))
            for name, clip, srt in rows
        ]
        samples = [replace(sample, evidence_s=((1, 2), (3900, 4200))) for sample in samples]
        write_samples(context.outputs_of("curate") / f"{split}.jsonl", samples, root)
    write_samples(context.outputs_of("curate") / "validation.jsonl", [], root)
    index.run(context)
    return context.out


def test_the_stage_sets_aside_the_samples_of_a_bad_video(tmp_path, caplog, image_passes):
    caplog.set_level(logging.INFO, "reelseek")
    train = [("a", "bad", "good"), ("b", "good", "good")]
    out = run_stage(tmp_path, train, [("c", "good", "bad")])
    assert [sample.id for sample in read_samples(out / "train.jsonl")] == ["b"]
    assert [sample.id for sample in read_samples(out / "test.jsonl")] == ["c"]
    assert read_records(out / "dropped.jsonl", Dropped) == [
        Dropped("a", "index", "unreadable_video", "bad.mp4 is empty. Download it again.")
    ]
    assert read_samples(out / "test.jsonl")[0].evidence_s == ((1, 2),)
    assert "c: the video ends at 4 s, before its evidence at 3900-4200 s" in caplog.text
    assert [record.id for record in read_records(out / "warnings.jsonl", Dropped)] == ["b", "c"]
    assert image_passes == [1]
    assert "1 of 2 samples have subtitles" in caplog.text


def test_the_stage_stops_when_one_side_is_left_empty(tmp_path):
    with pytest.raises(ReelseekError, match="1 of 1 training samples and 0 of 1 held-out"):
        run_stage(tmp_path, [("a", "good", "good")], [("b", "bad", "good")])
