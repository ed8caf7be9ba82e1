"""The methods without tools, the queries that they make, and the teacher's use of such queries."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from reelseek.components.agent.queries import alternatives, any_of, named_time_s
from reelseek.components.agent.rollout import add_reanswers, run_episodes, run_with_retries
from reelseek.components.methods.method import build_agent, frame_budget, switch_method
from reelseek.components.methods.presets import evaluated_models
from reelseek.components.methods.purposes import for_baseline
from reelseek.components.policies.scripted import ScriptedPolicy
from reelseek.components.rewards.matcher import extract
from reelseek.components.types import Frame, Sample
from reelseek.components.video.encoders import Encoder
from reelseek.components.video.library import VideoLibrary
from tests.clips import Event, write_clip
from tests.scenes import agent_of, settings, settings_of, taught, times

COLOURS = {"red": (255, 0, 0), "green": (0, 255, 0), "blue": (0, 0, 255)}
SHOWN = (("green", 3), ("red", 20), ("blue", 26), ("green", 50))


@pytest.fixture
def library(monkeypatch, tmp_path):
    """Its encoder knows three colours, so that what a search should find is known."""

    def unit(rows):
        rows = np.array(rows, np.float32) + 1e-3
        return rows / np.linalg.norm(rows, axis=1, keepdims=True)

    monkeypatch.setenv("REELSEEK_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr(
        Encoder, "images", lambda _, shown: unit([[*np.mean(p, (0, 1)), 0] for p in shown])
    )
    monkeypatch.setattr(
        Encoder,
        "texts",
        lambda _, texts: unit([[c in t for c in (*COLOURS, "pink")] for t in texts]),
    )
    return VideoLibrary(settings(search={"selector": "topk"}))


@pytest.fixture
def video(tmp_path):
    events = [Event(at, at + 3, COLOURS[name], (0, 0, 1, 1)) for name, at in SHOWN]
    return str(write_clip(tmp_path / "colours.mp4", 60, events, fps=2, size=(32, 32)))


def run(name, sample, library, **method):
    asked = []
    policy = ScriptedPolicy("script", lambda request: asked.append(request) or "red")
    agent = agent_of(name, preview_frames=0, max_searches=1, frames_per_search=2, **method)
    questions = [sample.without_target()]
    episodes = add_reanswers(
        questions, run_episodes(questions, agent, policy, library), agent, policy
    )
    return episodes[0], asked


def test_retrieve_searches_once_for_the_option_that_the_video_shows(video, library):
    sample = Sample("q", video, "Which is shown?", ("pink", "red"))
    episode, (request,) = run("retrieve", sample, library)
    assert all(20 <= time_s < 23 for time_s in times(episode.searched))
    assert (len(episode.searched), episode.preview, episode.search_turns) == (2, (), 0)
    shown = [part for part in request.conversation[0].parts if isinstance(part, Frame)]
    assert tuple(shown) == episode.searched and episode.reanswer == episode.answer == "red"
    assert request.choices == ("pink", "red")
    assert run("retrieve", sample, library, prompt_style="full")[1][0].choices == ("A", "B")


def test_only_locate_goes_to_a_named_time_and_blind_sees_nothing(video, library):
    sample = Sample("q", video, "Is it red at 0:40?")
    found = {name: run(name, sample, library) for name in ("retrieve", "locate", "blind")}
    assert times(found["locate"][0].searched) == [39, 41]
    assert all(20 <= time_s < 23 for time_s in times(found["retrieve"][0].searched))
    assert all(isinstance(part, str) for part in found["blind"][1][0].conversation[0].parts)
    beyond = replace(sample, question="Is it red at 9:40?")
    assert run("locate", beyond, library)[0].searched == found["retrieve"][0].searched


@pytest.mark.parametrize("method", ["timesearch-r", "vseek", "framethinker", "longvt"])
def test_each_baseline_gets_every_frame_that_the_searcher_could_see(method):
    searcher = settings_of(method).method
    for name in ("uniform", "retrieve"):
        assert build_agent(switch_method(searcher, name)).preview.max_frames == frame_budget(
            searcher
        )
    assert frame_budget(switch_method(searcher, "blind")) == 0


def test_a_run_of_blind_trains_it_without_frames_and_ends_on_it():
    settings = settings_of("blind")
    assert list(evaluated_models(settings).items())[-1] == ("blind", "baseline")
    assert frame_budget(for_baseline(settings, "uniform").method) == 0


@pytest.mark.parametrize(
    ("question", "answer", "evidence_s", "window"),
    [
        ("What comes after the red?", "B", ((20, 22.5), (26, 28.5)), (20, 30)),
        ("What is shown before the red?", "A", ((20, 22.5), (3, 5.5)), (0, 20)),
    ],
)
def test_the_teacher_looks_beside_what_it_found_and_widens_on_a_miss(
    video, library, question, answer, evidence_s, window
):
    sample = Sample("q", video, question, ("green", "blue"), answer, evidence_s)
    trace = taught(sample, agent_of("timesearch-r", frames_per_search=1), library=library)
    first, *_, last = (turn.calls[0].arguments for turn in trace.turns[:-1])
    assert first == {"query": "red"} and trace.answer == sample.answer_text
    assert last == {"query": "green | blue", "start_time": window[0], "end_time": window[1]}


@pytest.mark.parametrize(
    ("question", "seconds"),
    [
        ("What is shown at 1:20?", 80),
        ("Who enters AROUND 1:02:03", 3723),
        ("What happens at the 2-minute mark?", 120),
        ("Near 4.5 s, who leaves?", 4.5),
        ("Who enters at 2 minutes and 30 seconds?", 150),
        ("What does she look for at 3 mins?", 180),
        ("Who waits for about 5 seconds?", None),
        ("Who waits for about 5 seconds at 1:20?", 80),
        ("Who arrives at 3:30 pm?", None),
        ("Why is the score 2:10?", None),
        ("Who looks at 3 men?", None),
    ],
)
def test_named_times(question, seconds):
    assert named_time_s(question) == seconds


@given(st.lists(st.text("ab ", min_size=1).map(str.strip).filter(bool), min_size=2, max_size=5))
def test_a_query_of_alternatives_reads_back_as_one_description_for_each(options):
    assert alternatives(any_of(options)) == options
    assert alternatives(any_of(options, "Which fruit is it?")) == [f"fruit {o}" for o in options]


def test_a_choice_among_options_that_are_letters_is_read_as_it_was_meant():
    sample = Sample("q", "v", "Which gate?", ("C", "A", "B"))
    choices = agent_of("retrieve", prompt_style="full").choices(sample.without_target())
    assert [extract(sample, choice) for choice in choices] == ["A", "B", "C"]


def test_a_searcher_can_give_its_final_answer_from_its_frames_and_its_options(video, library):
    call = '{"name": "seek_video_frames", "arguments": {"query": "red"}}'
    replies = [f"<think>.</think><tool_call>{call}</tool_call>", "<answer>grey</answer>", "red"]
    asked = []
    policy = ScriptedPolicy("script", lambda request: asked.append(request) or replies.pop(0))
    agent = agent_of("timesearch-r", answer_from_frames=True)
    questions = [Sample("q", video, "Which is shown?", ("pink", "red")).without_target()]
    episodes = run_with_retries(questions, agent, policy, lambda _: policy, library)
    (episode,) = add_reanswers(questions, episodes, agent, policy)
    assert (episode.answer, episode.reanswer, episode.earlier[0].answer) == ("red", "red", "grey")
    assert episode.search_turns == 1 and episode.searched
    assert [request.choices for request in asked] == [(), (), ("pink", "red")]
