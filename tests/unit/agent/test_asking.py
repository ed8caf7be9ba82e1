from dataclasses import replace

import pytest

import reelseek
from reelseek.components.inference.interface import VideoAgent
from reelseek.components.inference.loading import LoadedAgent
from reelseek.components.methods.method import build_agent
from reelseek.components.policies.scripted import ScriptedPolicy
from reelseek.components.types import ToolCall
from reelseek.components.video.library import VideoLibrary
from tests.colours import write_srt
from tests.scenes import answer, saying, scene, search, settings_of, text_of


@pytest.fixture(scope="module")
def sample(tmp_path_factory):
    return scene(tmp_path_factory.mktemp("asking"), duration_s=24)


def scripted(policy, method="timesearch-r"):
    settings = settings_of(method)
    library, agent = VideoLibrary(settings), build_agent(settings.method)
    return VideoAgent(LoadedAgent(settings, agent, lambda: policy, library, lambda _: policy), "x")


@pytest.mark.parametrize(
    ("method", "tool", "arguments"),
    [
        ("timesearch-r", "seek_video_frames", {"query": "red", "start_time": 0}),
        ("vseek", "video_search", {"mode": "base", "query": "red"}),
        ("longvt", "crop_video", {"start_time": 0, "end_time": 24}),
        ("framethinker", "choose_frames", {"start_frame": 20, "end_frame": 90}),
    ],
)
def test_nothing_outside_the_window_is_shown(sample, method, tool, arguments):
    dialect = build_agent(settings_of(method).method).dialect
    turns = dialect.write("Look.", ToolCall(tool, arguments)), dialect.write("Seen.", "red")
    agent = scripted(saying(*turns), method)
    result = agent.ask(sample.video, sample.question, start_s=10, end_s=15)
    assert result.answer == "red" and result.searched_s
    assert all(10 <= time_s <= 15 for time_s in result.searched_s + result.preview_s)
    assert not all(10 <= t <= 15 for t in agent.ask(sample.video, sample.question).searched_s)


def test_a_search_outside_the_window_is_told_where_to_look(sample):
    agent = scripted(saying(search(start_time=1, end_time=3), answer("red")))
    result = agent.ask(sample.video, sample.question, start_s=10, end_s=15)
    assert "from 10 to 15.0 s" in result.turns[0]["told"] and not result.searched_s


def test_subtitles_and_a_named_time_keep_to_the_window(sample, tmp_path):
    subtitles = write_srt(tmp_path / "a.srt", (1, 2, "early"), (11, 12, "inside"), (20, 21, "late"))
    echo = ScriptedPolicy("echo", lambda request: text_of(request.conversation[-1]))
    result = scripted(echo, "locate").ask(
        sample.video, "What is there at 0:03?", start_s=10, end_s=15, subtitles=subtitles
    )
    shown = result.turns[0]["response"]
    assert "inside" in shown and "early" not in shown and "late" not in shown
    assert min(result.searched_s) >= 10


@pytest.mark.parametrize("window", [(30, None), (5, 2), (float("nan"), 3), ("soon", 3)])
def test_an_impossible_window_is_refused(sample, window):
    with pytest.raises(reelseek.ReelseekError, match="start"):
        scripted(saying()).ask(sample.video, "Why?", start_s=window[0], end_s=window[1])


def test_a_batch_keeps_its_order_and_names_the_row_that_failed(sample):
    def echo(request):
        return answer(text_of(request.conversation[-1]).rpartition("number ")[2][0])

    rows = [{"video": sample.video, "question": f"number {n}"} for n in range(5)]
    rows[1]["video"], rows[3] = "gone.mp4", replace(sample, question="number 3")
    agent = scripted(ScriptedPolicy("echo", echo))
    answers = agent.ask_many(rows)
    assert [each.answer for each in answers] == ["0", None, "2", "3", "4"]
    assert answers[1].stop_reason == "error" and "gone.mp4 does not exist" in answers[1].error
    with pytest.raises(reelseek.ReelseekError, match="Row 2: The question is empty"):
        agent.ask_many([rows[0], {"video": sample.video, "question": " "}])


def test_load_gives_an_agent_with_its_settings(sample, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    settings = {"encoder.name": "tiny", "model.frame_tokens": 4, "method.frames_per_search": 3}
    agent = reelseek.load("tiny", method="retrieve", settings=settings)
    result = agent.ask(sample.video, sample.question, ["red", "blue"])
    assert result.answer in ("A", "B") and len(result.searched_s) == 3
    assert (agent.model, agent.method, result.video) == ("tiny", "retrieve", sample.video)
