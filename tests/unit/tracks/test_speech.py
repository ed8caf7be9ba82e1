"""The voice detector is the real one throughout. So is Whisper, where no server is asked."""

import json
import re
import shutil

import av
import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from reelseek.components.data.samples import read_samples, write_samples
from reelseek.components.errors import ReelseekError
from reelseek.components.pipeline.context import StageContext
from reelseek.components.runtime.cache import cache_root
from reelseek.components.stages import index
from reelseek.components.tracks.packing import recognize_packed
from reelseek.components.tracks.speech import Transcriber, placed
from reelseek.components.tracks.voice import MAX_PASSAGE_S, Passage, passages
from reelseek.components.types import Sample
from reelseek.components.video.audio import sound
from reelseek.components.video.subtitles import Cue, read_subtitles
from reelseek.flows.cli import main
from tests.api_stub import rejection
from tests.clips import write_clip
from tests.scenes import settings
from tests.talks import RATE, WORDS, sentence, write_talk

HOSTED = {"model": "openai:ears"}


@pytest.fixture
def talk(tmp_path, monkeypatch):
    """The sentence at 5 s and 100 s, with loud noise and a tone between."""
    monkeypatch.setenv("REELSEEK_CACHE", str(tmp_path / "cache"))
    noise = np.random.default_rng(0).normal(0, 0.1, 10 * RATE)
    tone = 0.3 * np.sin(np.arange(5 * RATE) / 6)
    sounds = {5: sentence(), 20: noise, 40: tone, 100: sentence()}
    return write_talk(tmp_path / "talk.mkv", 110, sounds)


def heard(text, start=0.0, end=3.0):
    return 200, {"text": text, "segments": [{"start": start, "end": end, "text": f" {text}"}]}


def transcript(path, **api):
    return Transcriber(settings(speech=HOSTED, api={"concurrency": 1} | api)).transcript(path)


def test_whisper_writes_the_speech_at_its_time_and_nothing_in_noise(talk, tmp_path, capsys):
    write_clip(tmp_path / "mute.mp4", 1)
    threads, out = torch.get_num_threads(), tmp_path / "out"
    command = ["transcribe", str(tmp_path), "--out", str(out), "--model", "openai/whisper-tiny"]
    assert main(command) == 0
    cues = read_subtitles(out / "talk.vtt")
    assert [re.sub(r"[^\w ]", "", cue.text.lower()) for cue in cues] == [WORDS] * 2
    assert [cue.start_s for cue in cues] == pytest.approx([5.2, 100.2], abs=0.5)
    assert (out / "mute.vtt").read_text() == "WEBVTT\n"
    assert "mute.vtt: no speech" in capsys.readouterr().out
    assert torch.get_num_threads() == threads


def test_a_server_is_sent_only_the_speech_and_an_outage_loses_nothing(talk, server):
    server.will_say(heard("One."), 500)
    with pytest.raises(ReelseekError, match=r"(?s)openai:ears failed with status 500.*is saved"):
        transcript(talk, retries=0)
    server.will_say(heard("Two."))
    assert [(round(c.start_s), c.text) for c in transcript(talk)] == [(5, "One."), (100, "Two.")]
    assert len(transcript(talk)) == 2 and len(server.requests) == 3
    assert all(len(request["file"]) < 2 * 4 * RATE for request in server.requests)
    kept = [file.suffix for file in cache_root().glob("videos/*/tracks/*")]
    assert kept == [".jsonl"]


def test_a_model_that_gives_no_times_is_timed_by_the_detector(talk, server):
    refusal = rejection(400, "response_format 'verbose_json' is not compatible with this model")
    server.will_say(refusal, (200, {"text": "One."}), (200, {"text": "Two."}))
    assert [(round(c.start_s), round(c.end_s)) for c in transcript(talk)] == [(5, 8), (100, 103)]


def test_transcription_counts_against_the_spending_cap(talk, server):
    server.will_say(heard("One."))
    with pytest.raises(ReelseekError, match=r"api\.max_usd"):
        transcript(talk, max_usd=0.01, usd_per_audio_minute=1)
    assert len(server.requests) == 1


@pytest.fixture
def transcribed(talk, server, tmp_path, monkeypatch):
    """The arguments that give `talk` its cached transcript. The server then answers "red"."""
    monkeypatch.chdir(tmp_path)
    server.will_say(heard("The key is under the mat."), heard("Rain is expected."))
    transcript(talk)
    server.script = lambda request: "red"
    changes = "speech.transcribe=true", "speech.model=openai:ears", "encoder.name=tiny"
    return [part for change in changes for part in ("--set", change)]


@pytest.mark.parametrize("command", ["ask", "eval"])
def test_one_setting_shows_a_model_the_transcript(transcribed, talk, server, tmp_path, command):
    write_samples(tmp_path / "s.jsonl", [Sample("q", str(talk), "Where?", (), "red")])
    given = {"ask": [str(talk), "Where?"], "eval": ["s.jsonl", "--out", "out"]}[command]
    assert main([command, *given, "--model", "openai:m", "--method", "uniform", *transcribed]) == 0
    assert "s The key is under the mat." in json.dumps(server.requests[-1])


def test_search_finds_what_is_said_and_forget_removes_it(transcribed, talk, capsys):
    assert main(["search", str(talk), "weather", "--track", "speech", "-k", "1", *transcribed]) == 0
    assert re.search(r"100\.00 s.*Rain is expected", capsys.readouterr().out)
    assert main(["cache", "forget", str(talk)]) == 0
    assert not [f for f in cache_root().rglob("*.*") if f.is_file() and b"Rain" in f.read_bytes()]


def test_the_index_stage_gives_transcripts_only_where_subtitles_lack(transcribed, talk, tmp_path):
    mute, given = write_clip(tmp_path / "mute.mp4", 1), tmp_path / "given.srt"
    given.write_text("1\n00:00:01,000 --> 00:00:02,000\nMine.\n")
    splits = {
        "train": [Sample("a", str(talk), "?"), Sample("b", str(talk), "?", subtitles=str(given))],
        "validation": [],
        "test": [Sample("c", str(mute), "?")],
    }
    for name, split in splits.items():
        write_samples(tmp_path / f"outputs/curate/{name}.jsonl", split, tmp_path)
    chosen = settings(speech=HOSTED | {"transcribe": True}, captions={"enabled": True} | HOSTED)
    index.run(context := StageContext("index", chosen, tmp_path, tmp_path / "progress"))
    assert len(list(cache_root().glob("videos/*/tracks/captions-*.jsonl"))) == 2
    shutil.rmtree(cache_root())
    train, test = (read_samples(context.out / f"{name}.jsonl") for name in ("train", "test"))
    assert [len(read_subtitles(sample.subtitles)) for sample in train] == [2, 1]
    assert test[0].subtitles is None


def test_short_clips_share_a_window_unless_a_cue_spans_two():
    def recognize(windows):
        lengths_s.append([len(window) / RATE for window in windows])
        together = [Cue(0, 3.2, "a"), Cue(3.2, 9, "b c"), Cue(10.5, 12.5, "d"), Cue(20, 25, "Bye")]
        return [together] if len(lengths_s) == 1 else [[Cue(0, 2, text)] for text in "bc"]

    lengths_s = []
    found = recognize_packed([np.ones(2 * RATE, np.int16)] * 4, recognize)
    assert lengths_s == [[12.5], [2, 2]]
    assert [(cue.start_s, cue.text) for (cue,) in found] == [(0, text) for text in "abcd"]


def test_sound_keeps_to_the_picture_in_joined_recordings(tmp_path):
    part = write_clip(tmp_path / "picture.ts", 6, fps=5)
    with av.open(str(part)) as source, av.open(str(path := tmp_path / "part.ts"), "w") as file:
        video = file.add_stream_from_template(source.streams.video[0])
        audio = file.add_stream("aac", RATE, layout="mono")
        for packet in (each for each in source.demux() if each.size):
            packet.stream = video
            file.mux(packet)
        beep = np.sin(np.arange(3 * RATE, dtype=np.float32) / 6) * (np.arange(3 * RATE) > 2 * RATE)
        frame = av.AudioFrame.from_ndarray(beep[None] / 2, "fltp", "mono")
        frame.rate, frame.pts = RATE, 0
        file.mux([*audio.encode(frame), *audio.encode()])
    path.write_bytes(path.read_bytes() * 3)
    _, *parts = sound(path, lambda: None)
    loud_s = np.flatnonzero(np.abs(np.frombuffer(b"".join(parts), np.int16)) > 5000) / RATE
    assert loud_s[np.diff(loud_s, prepend=0) > 1] == pytest.approx([2, 8, 14], abs=0.5)


def test_namesakes_get_their_own_files_and_a_bad_video_stops_no_other(tmp_path, caplog):
    for name in ("a/1.mp4", "b/1.mp4", "b/1.mkv", "b/2.mp4"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        write_clip(tmp_path / name, 0.2)
    (tmp_path / "a/0.mp4").write_text("Not a video.")
    out = tmp_path / "out"
    assert main(["transcribe", str(tmp_path), "--out", str(out)]) == 1
    written = {file.relative_to(out).as_posix() for file in out.rglob("*.vtt")}
    assert written == {"a/1.vtt", "b/1.mp4.vtt", "b/1.mkv.vtt", "2.vtt"}
    assert "0.mp4 is not a video" in caplog.text


def test_cues_start_with_the_speech_and_what_follows_the_passage_goes():
    passage = Passage(((7200, 7204), (7206.5, 7212)))
    cues = [Cue(0, 3.9, " One."), Cue(3.9, 14, "Two."), Cue(8, 9, "..."), Cue(12, 20, "Thanks.")]
    assert placed(cues, passage) == (Cue(7200, 7203.9, "One."), Cue(7206.5, 7212, "Two."))
    long = placed([Cue(0, 20, "Ask Mr. Lee. Then come home again now.")], Passage(((0, 20),)))
    assert [(round(cue.start_s), cue.text[:4]) for cue in long] == [(0, "Ask "), (6, "Then")]


@given(st.lists(st.floats(0.1, MAX_PASSAGE_S - 0.1), max_size=40))
def test_passages_keep_all_the_speech_and_fit_whisper(lengths_s):
    times_s = np.cumsum(lengths_s).tolist()
    speech_s = list(zip(times_s[::2], times_s[1::2], strict=False))
    found = list(passages(speech_s))
    assert [span for passage in found for span in passage.speech_s] == speech_s
    assert all(passage.end_s - passage.start_s <= MAX_PASSAGE_S for passage in found)
