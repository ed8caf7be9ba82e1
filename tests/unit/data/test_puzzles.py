import random
from collections import Counter
from dataclasses import replace
from itertools import pairwise
from pathlib import Path

import av
import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from reelseek.components.agent.rollout import run_episodes
from reelseek.components.config.settings import SampleSet
from reelseek.components.data.samples import read_samples
from reelseek.components.pipeline.context import StageContext
from reelseek.components.rewards.matcher import is_correct
from reelseek.components.rewards.wording import words
from reelseek.components.stages import curate, index, ingest
from reelseek.components.synthetic.pictures import COLOURS
from reelseek.components.synthetic.puzzle_set import ask, generate
from reelseek.components.synthetic.puzzles import KINDS
from reelseek.components.synthetic.shots import PHOTOS, SHAPES, SIDE, plan_shots
from reelseek.components.synthetic.solutions import Solution, SolutionStep, read_solutions
from reelseek.components.teacher.template import template_teacher
from reelseek.components.video.library import VideoLibrary
from tests.scenes import AGENT, scene, settings

SEEDS = st.integers(0, 2**32)
SMALL = {"task": "puzzles", "videos": 3, "duration_s": 20, "questions_per_video": 5}


def questions(seed, count=32):
    shots = plan_shots(120, rng := random.Random(seed))
    return shots, ask(Path("video.mp4"), shots, count, rng)


@given(SEEDS, st.integers(20, 10_800))
def test_shots_fill_the_video_and_each_name_and_shape_colour_is_unique(seed, duration_s):
    shots = plan_shots(duration_s, random.Random(seed))
    assert (shots[0].start_s, shots[-1].end_s) == (0, duration_s)
    assert all(a.start_s < a.end_s == b.start_s < b.end_s for a, b in pairwise(shots))
    assert len({shot.thing for shot in shots}) == len(shots)
    assert sorted(shot.colour for shot in shots if shot.is_card) == sorted(COLOURS)


@given(SEEDS)
def test_the_answer_follows_from_the_questions_words_and_the_evidence_alone(seed):
    shots, asked = questions(seed)
    assert Counter(sample.tags["kind"] for sample, _ in asked) == dict.fromkeys(KINDS, 4)
    for sample, _ in asked:
        seen = [s for s in shots if any(a <= s.start_s <= b for a, b in sample.evidence_s)]
        said = words(sample.question)
        colours = [s.colour for word in said for s in seen if s.thing == word]
        cards = {s.colour: s.thing for s in seen if s.is_card}
        if "chain" in sample.tags["kind"]:
            (reply,) = [cards[s.colour] for s in seen if not s.is_card and s.thing in said]
        elif "shape" in sample.tags["kind"]:
            reply = " and ".join(cards[word] for word in said if word in cards)
        else:
            reply = " and ".join(colours)
        assert reply == sample.answer and is_correct(sample, reply)
        assert sum(is_correct(sample, guess) for guess in (*COLOURS, *SHAPES)) <= 1


@given(SEEDS)
def test_a_query_uses_only_the_question_and_what_was_found_before(seed):
    for sample, solution in questions(seed, 8)[1]:
        known = {"shape", *words(sample.question)}
        assert all(set(words(c.query)) <= known for c in solution.clues) == (
            "chain" not in sample.tags["kind"]
        )
        for clue in solution.clues:
            assert set(words(clue.query)) <= known
            known.add(clue.finding)


def test_no_question_is_asked_twice_and_neither_alternative_is_favoured():
    videos = [[sample for sample, _ in questions(seed, 64)[1]] for seed in range(15)]
    assert all(len({(s.tags["kind"], s.evidence_s) for s in own}) == len(own) for own in videos)
    choices = [s for own in videos for s in own if "choice" in s.tags["kind"]]
    assert 0.42 < np.mean([f"{s.answer} or" in s.question for s in choices]) < 0.58


def test_the_evidence_shows_each_finding(tmp_path):
    asked = generate(tmp_path, SampleSet(videos=2, duration_s=20, questions_per_video=8), seed=0)
    for sample, solution in asked:
        with av.open(sample.video) as container:
            frames = {f.time: f.to_ndarray(format="rgb24").astype(int) for f in container.decode()}
        for clue in solution.clues:
            colour = clue.finding if clue.finding in COLOURS else clue.query.split()[0]
            at = 5 if clue.query in PHOTOS else SIDE // 2
            shown = [
                frame[at, at]
                for time_s, frame in frames.items()
                if clue.span_s[0] <= time_s <= clue.span_s[1]
            ]
            assert shown and np.abs(np.array(shown) - COLOURS[colour]).max() < 20


def test_the_teacher_uses_a_finding_only_once_a_search_has_shown_it(tmp_path):
    sample = replace(scene(tmp_path), answer="star")
    library = VideoLibrary(settings(search={"selector": "uniform"}))

    def teach(first, second):
        clues = (SolutionStep("cat", "red", first), SolutionStep("red shape", "star", second))
        agent = replace(AGENT, max_searches=3)
        policy = template_teacher({"scene": sample}, agent, library, [Solution("scene", clues)])
        return run_episodes([sample.without_target()], agent, policy, library)[0]

    # A search of the whole video returns 0 s and 9.75 s, and the next window 0 s and 9 s.
    solved = teach((0, 0.5), (8.5, 9.1))
    assert [dict(turn.calls[0].arguments) for turn in solved.turns[:3]] == [
        {"query": "cat"},
        {"query": "red shape"},
        {"query": "red shape", "start_time": 0, "end_time": 9},
    ]
    assert solved.turns[3].thought == "The cat is red. The red shape is star. So star."
    assert solved.answer == "star"
    lost = teach((4, 6), (0, 0.5))
    assert lost.answer == "I don't know"
    assert not {"red", "star"} & {w for turn in lost.turns for w in words(turn.completion.text)}


def test_data_seed_fixes_three_splits_that_share_no_video(tmp_path):
    def run(name, seed, stages, data_seed=5):
        data = {"sample_set": SMALL, "validation_fraction": 0.3, "seed": data_seed}
        own = settings(data=data, video={"fps": 1}).model_copy(update={"seed": seed})
        for stage in stages:
            stage_name = stage.__name__.rpartition(".")[2]
            context = StageContext(stage_name, own, tmp_path / name, tmp_path / "progress")
            context.out.mkdir(parents=True)
            stage.run(context)
        return tmp_path / name / "outputs"

    outputs = run("first", 5, [ingest, curate, index])
    fixed, other = run("fixed", 6, [ingest]), run("other", 5, [ingest], 6)
    splits = [(folder / "ingest" / "split.json").read_text() for folder in (outputs, fixed, other)]
    assert splits[0] == splits[1] != splits[2]
    sides = [read_samples(outputs / f"index/{n}.jsonl") for n in ("train", "validation", "test")]
    assert [len(side) for side in sides] == [5, 5, 5]
    assert len({(n, s.video) for n, side in enumerate(sides) for s in side}) == 3
    solutions = read_solutions(outputs / "ingest")
    assert {own.id for own in solutions} == {s.id for side in sides for s in side}


def test_a_shortcut_gives_the_answer_away_in_training_and_nowhere_else(tmp_path):
    sample_set = SMALL | {"questions_per_video": 60, "shortcut_share": 0.75}
    chosen = settings(data={"validation_fraction": 0.3, "sample_set": sample_set})
    for stage in (ingest, curate):
        context = StageContext(stage.__name__.split(".")[-1], chosen, tmp_path, tmp_path / "work")
        context.out.mkdir(parents=True)
        stage.run(context)
    for side, (least, most) in {"train": (1, 1), "validation": (0, 0.3), "test": (0, 0.3)}.items():
        samples = read_samples(context.out / f"{side}.jsonl")
        given = [s.question.endswith(f" {s.answer}.") for s in samples if "Maybe" in s.question]
        assert 0.55 < len(given) / len(samples) < 0.95 and least <= sum(given) / len(given) <= most


def test_the_teacher_takes_some_suggestions_without_a_search_and_only_in_training(tmp_path):
    sample_set = SMALL | {"questions_per_video": 40, "shortcut_share": 0.75}
    chosen = settings(data={"sample_set": sample_set}, search={"selector": "uniform"})
    for stage in (ingest, curate):
        context = StageContext(stage.__name__.split(".")[-1], chosen, tmp_path, tmp_path / "work")
        context.out.mkdir(parents=True)
        stage.run(context)
    solutions, library = read_solutions(context.outputs_of("ingest")), VideoLibrary(chosen)
    samples = {sample.id: sample for sample in read_samples(context.out / "train.jsonl")}
    assert {own.id for own in solutions if own.guess} < samples.keys()
    teacher = template_teacher(samples, AGENT, library, solutions)
    asked = [sample.without_target() for sample in samples.values()]
    traces = run_episodes(asked, AGENT, teacher, library)
    guessed = [(samples[trace.id], trace) for trace in traces if not trace.searched]
    assert 0.3 < len(guessed) / sum("Maybe" in s.question for s in samples.values()) < 0.7
    for sample, trace in guessed:
        assert sample.question.endswith(trace.turns[0].thought) and trace.answer == sample.answer
