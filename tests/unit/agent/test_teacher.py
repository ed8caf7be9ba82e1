from dataclasses import replace

import av
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from reelseek.components.agent.queries import keywords
from reelseek.components.config.settings import SampleSet
from reelseek.components.synthetic.sample_set import COLOURS, generate
from reelseek.components.teacher.strategies import next_window
from reelseek.components.teacher.template import normalize_trace
from reelseek.components.video.library import VideoLibrary
from tests.scenes import AGENT, play, scene, settings, taught

EVENLY = settings(search={"selector": "uniform"})


def teach(sample):
    return taught(sample, AGENT, library=VideoLibrary(EVENLY))


def test_evidence_decides_when_to_stop_and_never_where_to_look(tmp_path):
    sample = scene(tmp_path)
    # The searches return 0 s and 9.75 s, then 1 s and 9 s.
    first, second, never = (
        teach(replace(sample, evidence_s=(span,))) for span in ((9.2, 10), (8.5, 9.1), (4, 6))
    )
    assert [(e.search_turns, e.answer) for e in (first, second, never)] == [
        (1, "red"),
        (2, "red"),
        (2, "I don't know"),
    ]
    assert first.turns[0] == second.turns[0]
    assert second.turns[:2] == never.turns[:2]
    assert "red" not in second.turns[0].completion.text + second.turns[1].completion.text
    assert first.policy == "template"


def test_every_span_of_the_evidence_must_be_found(tmp_path):
    assert teach(replace(scene(tmp_path), evidence_s=((0, 1), (4, 6)))).answer == "I don't know"


def test_multiple_choice_is_answered_in_words(tmp_path):
    sample = replace(scene(tmp_path), options=("blue", "red"), answer="B", evidence_s=((0, 1),))
    assert teach(sample).answer == "red"


def test_the_query_is_the_questions_content_words():
    assert keywords("What colour is the border around the coffee cup?") == "border coffee cup"
    assert keywords("What is it?") == "What is it"


@given(st.floats(0.1, 10_000), st.lists(st.floats(0, 1), max_size=8))
def test_the_next_window_lies_in_the_video(duration_s, shares):
    start_s, end_s = next_window([share * duration_s for share in shares], duration_s)
    assert 0 <= start_s <= end_s < duration_s + 1


def test_a_loose_teachers_trace_is_rewritten_in_the_format(tmp_path):
    trace = play(scene(tmp_path), "Sure. <think>Easy.</think> So: <answer>red</answer> Bye.")
    text = normalize_trace(trace, AGENT.dialect).turns[0].completion.text
    assert text == "<think>Easy.</think><answer>red</answer>"


@pytest.fixture(scope="module")
def sample_set(tmp_path_factory):
    folder = tmp_path_factory.mktemp("set")
    return folder, generate(folder, SampleSet(videos=2, duration_s=60, questions_per_video=10), 0)


def test_every_shot_has_a_border_and_the_evidence_shows_the_answer(sample_set):
    folder, samples = sample_set
    with av.open(samples[0].video) as container:
        corners = {
            f.time: f.to_ndarray(format="rgb24")[8, 8].astype(int) for f in container.decode()
        }
    seen = {
        time_s: name
        for time_s, corner in corners.items()
        for name, colour in COLOURS.items()
        if np.abs(corner - colour).max() < 12
    }
    assert len(seen) == len(corners) == 240
    for sample in samples[:10]:
        ((start_s, end_s),) = sample.evidence_s
        assert {name for t, name in seen.items() if start_s <= t <= end_s} == {sample.answer_text}
        assert 1 < end_s - start_s < 5
        assert sample.answer_text not in sample.question.split()
    assert sum(bool(sample.options) for sample in samples) == 4
    assert "Stefan van der Walt" in (folder / "CREDITS.txt").read_text()


def test_the_seed_alone_decides_the_sample_set(sample_set, tmp_path):
    folder, samples = sample_set
    again = generate(tmp_path / "a", SampleSet(videos=2, duration_s=60, questions_per_video=10), 0)
    other = generate(tmp_path / "b", SampleSet(videos=2, duration_s=20), seed=1)
    assert (tmp_path / "a/slides-01.mp4").read_bytes() == (folder / "slides-01.mp4").read_bytes()
    assert [s.answer for s in again] == [s.answer for s in samples] != [s.answer for s in other]
