import random
import re
from itertools import pairwise
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from reelseek.components.config import params
from reelseek.components.config.settings import SampleSet
from reelseek.components.methods.method import frame_budget, has_captions
from reelseek.components.models.toy.scene_examples import lesson
from reelseek.components.models.toy.vocabulary import written
from reelseek.components.pipeline.defaults import params_text
from reelseek.components.rewards.specs.formula import atoms, parse
from reelseek.components.rewards.specs.semantics import satisfies
from reelseek.components.studies.design import read_study
from reelseek.components.synthetic.pictures import COLOURS
from reelseek.components.synthetic.scene_set import ask, generate
from reelseek.components.synthetic.scenes import KINDS, plan_scenes
from reelseek.components.video.library import VideoLibrary
from tests.commands import CHECKOUT
from tests.scenes import SETTINGS, agent_of, taught


@pytest.fixture(scope="module")
def questions(tmp_path_factory):
    wanted = SampleSet(videos=2, duration_s=128, questions_per_video=15, task="scenes")
    return generate(tmp_path_factory.mktemp("scenes"), wanted, seed=0)


@given(st.integers(20, 3000), st.integers(0, 99))
def test_scenes_fill_the_video_and_each_has_one_flash(duration_s, seed):
    scenes = plan_scenes(duration_s, random.Random(seed))
    cuts = [at for scene in scenes for shot in scene.shots for at in (shot.start_s, shot.end_s)]
    assert cuts == sorted(cuts) and (cuts[0], cuts[-1]) == (0, duration_s)
    assert all(scene.flash.end_s > scene.flash.start_s for scene in scenes)


def test_the_evidence_shows_the_answer_and_the_question_does_not(questions):
    library = VideoLibrary(SETTINGS)
    assert {sample.tags["kind"] for sample, _ in questions} == set(KINDS)
    for sample, _ in questions:
        video, ((start_s, end_s),) = library.open(sample.video), sample.evidence_s
        (colour,) = set(COLOURS) & set(re.findall(r"\w+", f"{sample.question} {sample.answer}"))
        frames = video.frames_at([start_s - 1, start_s, end_s, end_s + 1])
        corners = np.array([video.image(frame).getpixel((4, 4)) for frame in frames])
        assert list(np.abs(corners - COLOURS[colour]).max(1) < 15) == [False, True, True, False]
        assert sample.answer not in sample.question


@given(st.integers(0, 99))
def test_a_specification_holds_on_the_videos_scenes_and_needs_the_one_with_the_evidence(seed):
    scenes = plan_scenes(128, rng := random.Random(seed))
    for sample, _ in ask(Path("a.mp4"), scenes, 15, rng):
        formula, others = parse(sample.specification), np.arange(8) != sample.evidence_s[0][0] // 16
        shown = {
            atom: np.array([atom.text in (scene.photo, scene.word) for scene in scenes])
            for atom in atoms(formula)
        }
        assert satisfies(formula, shown)
        assert not satisfies(formula, {atom: truths & others for atom, truths in shown.items()})


@pytest.mark.parametrize("method", ["timesearch-r", "framethinker", "longvt"])
def test_a_first_call_never_depends_on_where_the_flash_is(questions, method):
    agent = agent_of(method, preview_frames=8, max_searches=2, fidelity="exact")
    for sample, solution in questions:
        trace = taught(sample, agent, [solution])
        assert trace.violation is None
        if method != "timesearch-r" and sample.tags["kind"] not in ("needle", "subtitle"):
            assert trace.answer == sample.answer
        if sample.tags["kind"] in ("close look", "order") and trace.observations:
            scene_s = sample.evidence_s[0][0] // 16 * 16
            assert sum(trace.observations[0].window_s) / 2 == scene_s + 7.5


@given(st.integers(0, 2**32))
def test_no_lesson_holds_any_methods_protocol(seed):
    text = written(lesson(["cat"], 16, random.Random(seed)))
    assert not re.search("think>|tool_|answer>|action>|search|crop|choose|between", text)


def test_a_description_says_only_what_its_frames_show():
    forms = set()
    for seed in range(200):
        turns = lesson(["cat"], 16, random.Random(seed))
        frames = [part for part in turns[0].asked if not isinstance(part, str)]
        true = {f"Find {f.thing} at {f.start_s}." for f in frames if f.label}
        true |= {f"The {f.colour} border is {f.thing}." for f in frames}
        true |= {f"The {k} is {f.colour}." for f in frames for k in (f.thing, f.caption, f.start_s)}
        for one, other in pairwise(frame.thing for frame in frames):
            true |= {f"after the {one} is {other}.", f"before the {other} is {one}."}
        said = " ".join(turn.reply for turn in turns if turn.asked[-1] == "Describe the frames.")
        sentences = re.findall(r"\w[^.]*\.", said)
        assert set(sentences) <= true
        forms |= {(sentence.split()[0], "border" in sentence) for sentence in sentences}
    assert len(forms) == 5


def test_the_comparison_trains_each_method_as_its_own_workspace_would():
    def fresh(method=None):
        return params.validate(params.parse(params_text("study", method), "text"), "text")

    study = read_study(CHECKOUT / "components" / "studies" / "methods.yaml", fresh())
    arms = {arm.name: arm.training for arm in study.arms}
    assert all(arms[name] == fresh(name) for name in ("vseek", "framethinker", "longvt"))
    terms = {(s.data, s.model, has_captions(s.method)) for s in arms.values()}
    assert len(terms) == 1 and max(frame_budget(s.method) for s in arms.values()) == 16
    assert frame_budget(arms["uniform"].method) == 16
