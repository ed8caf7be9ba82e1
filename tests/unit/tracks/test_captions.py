import json
from itertools import pairwise

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import reelseek
from reelseek.components.errors import ReelseekError
from reelseek.components.methods.method import build_agent
from reelseek.components.policies.scripted import ScriptedPolicy
from reelseek.components.runtime.cache import cache_root
from reelseek.components.tracks.captions import Captioner
from reelseek.components.tracks.shots import find_shots, shot_spans
from reelseek.components.types import Sample, ToolCall
from reelseek.components.video.library import VideoLibrary
from reelseek.components.video.subtitles import read_subtitles
from reelseek.flows.cli import main
from tests.clips import Event, write_clip, write_pictures
from tests.scenes import answer, play, settings, text_of

HOSTED = {"model": "openai:seer"}


@pytest.fixture
def slides(tmp_path, monkeypatch):
    """Grey, red from 6 s, and grey from 12 s."""
    monkeypatch.setenv("REELSEEK_CACHE", str(tmp_path / "cache"))
    return write_clip(tmp_path / "slides.mp4", 18, [Event(6, 12)], fps=2)


def spans_of(path):
    shots = find_shots(VideoLibrary(settings()).open(path))
    assert all(shot.start_s <= shot.frame.time_s < shot.end_s for shot in shots)
    return [(shot.start_s, shot.end_s) for shot in shots]


def captions_of(path, policy=None, **sections):
    library = VideoLibrary(settings(**sections))
    return Captioner(library, policy).captions(library.open(path))


def test_a_cut_between_moving_pictures_starts_a_shot(tmp_path):
    def picture(number):
        pixels = np.full((64, 96, 3), (200, 40, 40) if number < 7 else (40, 40, 200), np.uint8)
        pixels[20:40, 4 * number : 4 * number + 12] = 255
        return pixels

    path = write_pictures(tmp_path / "cut.mp4", map(picture, range(16)), 2)
    assert spans_of(path) == [(0, 3.5), (3.5, 8)]


def test_a_fixed_camera_has_one_shot_for_each_still_stretch_and_each_change(tmp_path):
    walk = [Event(30 + n / 2, 30.5 + n / 2, box=(n / 10, 0.4, n / 10 + 0.1, 0.6)) for n in range(6)]
    path = write_clip(tmp_path / "yard.mp4", 60, walk, fps=2)
    assert spans_of(path) == [(0, 30), (30, 33), (33, 60)]


def test_a_cameras_clock_starts_no_shots(tmp_path):
    box = (0.02, 0.02, 0.06, 0.08)
    ticks = [Event(second, second + 1, (255, 255, 255), box) for second in range(0, 150, 2)]
    spans_s = spans_of(write_clip(tmp_path / "clock.mp4", 150, ticks, fps=1))
    assert spans_s[-1][0] < 30  # Until the detector has learned it, it is something that moves.


@given(*[st.sets(st.integers(1, 199).map(lambda n: n / 2))] * 2, st.integers(4, 20))
def test_shots_cover_the_video_and_only_still_ones_are_long(cuts_s, changes_s, longest_s):
    spans_s = shot_spans(sorted(cuts_s), sorted(changes_s), 100, longest_s)
    assert (spans_s[0][0], spans_s[-1][1]) == (0, 100)
    assert all(one[0] < one[1] == other[0] for one, other in pairwise(spans_s))
    assert cuts_s <= {start_s for start_s, _ in spans_s}
    for start_s, end_s in spans_s:
        assert end_s - start_s <= longest_s + 1e-9 or not any(
            start_s < t < end_s for t in changes_s
        )


def test_each_shot_is_described_from_its_own_frame_once(slides):
    def describe(request):
        return f"At  {request.conversation[0].parts[0].time_s:g}\ns."

    cues = captions_of(slides, ScriptedPolicy("seer", describe))
    assert [(c.start_s, c.end_s, c.text) for c in cues] == [
        (0, 6, "At 3 s."),
        (6, 12, "At 9 s."),
        (12, 18, "At 15 s."),
    ]
    assert captions_of(slides, ScriptedPolicy("seer", None)) == cues
    assert len(list(cache_root().glob("videos/*/tracks/*"))) == 2


def test_a_local_model_writes_captions(slides):
    assert len(captions_of(slides, captions={"model": "tiny", "frame_tokens": 4})) == 3


def test_an_outage_names_the_shot_and_the_next_run_asks_only_for_the_rest(slides, server):
    how = {"captions": HOSTED | {"frames": 2}, "model": {"batch_size": 1}, "api": {"retries": 0}}
    server.will_say("Grey.", 500)
    with pytest.raises(ReelseekError, match=r"slides.mp4 at 6.0 s.*500"):
        captions_of(slides, **how)
    server.will_say("Red.")  # The last shot's frames equal the first's, and so does its reply.
    assert [cue.text for cue in captions_of(slides, **how)] == ["Grey.", "Red.", "Grey."]
    assert len(server.requests[-1]["messages"][0]["content"]) == 3


def test_the_command_writes_captions_that_read_back_and_leaves_out_a_refusal(
    slides, server, tmp_path, caplog
):
    server.will_say("A <b> & a --> sign.", ("", "content_filter"), "A <b> & a --> sign.")
    command = ["caption", str(slides), "--out", str(tmp_path), "--model", "openai:seer"]
    assert main([*command, "--set", "model.batch_size=1"]) == 0
    cues = read_subtitles(tmp_path / "slides.captions.vtt")
    assert [(c.start_s, c.text) for c in cues] == [(t, "A <b> & a --> sign.") for t in (0, 12)]
    assert "at 6.0 s is left without a caption" in caplog.text


def test_search_and_a_methods_tool_find_a_shot_by_its_caption(slides, tmp_path, capsys):
    texts = {3: "A lorry in a yard.", 9: "A woman rides a bicycle.", 15: "Two dogs on a beach."}
    seer = ScriptedPolicy("seer", lambda request: texts[request.conversation[0].parts[0].time_s])
    captions_of(slides, seer)
    (method := tmp_path / "mine.yaml").write_text("tools: [search_captions]\nrewards: {iou: 1}")
    chosen = settings(method={"name": str(method), "frames_per_search": 1})
    agent, library = build_agent(chosen.method), VideoLibrary(chosen)
    assert [cue.text for cue in reelseek.captions(library.open(slides))] == list(texts.values())
    sample = Sample("q", str(slides), "Who is there?")
    call = agent.dialect.write("Look.", ToolCall("search_captions", {"query": "puppies"}))
    episode = play(sample, call, answer("dogs"), agent=agent, library=library)
    assert [frame.time_s for frame in episode.searched] == [12]
    shown = text_of(agent.conversation(sample.without_target(), episode)[-2])
    assert "12.0-18.0s: Two dogs on a beach." in shown and "[frame]" in shown

    how = ["--track", "captions", "-k", "1", "--json", "--set", "encoder.name=tiny"]
    assert main(["search", str(tmp_path), "a truck", *how]) == 0
    (found,) = json.loads(capsys.readouterr().out)["frames"]
    assert (found["video"], found["text"], found["span_s"]) == (str(slides), texts[3], [0, 6])
