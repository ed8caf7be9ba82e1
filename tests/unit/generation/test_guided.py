"""How a small model's caption becomes questions, and which moments are written about."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from reelseek.components.data.samples import read_samples
from reelseek.components.generation import checks, moments
from reelseek.components.generation.checks import check_wording, without_duplicates
from reelseek.components.generation.drafts import Draft, Subject
from reelseek.components.generation.guided import main_clause, missing_word, stated_facts, things_in
from reelseek.components.generation.moments import Moment, chosen, passages
from reelseek.components.generation.vocabulary import COLOURS
from reelseek.components.video.subtitles import Cue
from reelseek.flows.cli import main
from tests.unit.generation.walls import model, seen, write_walls

MOMENT = Moment(((0, 5),))


def drafts(caption):
    return list(stated_facts(MOMENT, main_clause(caption), caption))


def test_each_fact_of_a_caption_is_taken_out_of_it_and_asked_for():
    caption = "The image shows two men loading an orange truck in a warehouse, with a cat nearby."
    assert {draft.answer: draft.question for draft in drafts(caption)} == {
        "Orange": "Two men loading a truck in a warehouse. What colour is the truck?",
        "Two": "Some men loading an orange truck in a warehouse. How many men are there?",
        "Truck": "Two men loading an orange vehicle in a warehouse. What kind of vehicle is it?",
        "Warehouse": "Two men loading an orange truck in a place. What kind of place is it?",
    }


def test_a_caption_is_cut_at_a_further_phrase_but_not_between_adjectives():
    clause = "A hand is holding a melon with a rough, textured skin"
    assert main_clause(f"{clause}, surrounded by other fruit.") == clause


def test_a_colour_is_taken_from_every_thing_that_has_it():
    first, _ = drafts("A white jug stands by a white plate and a blue tray.")[:2]
    assert first.question == "A jug stands by a plate and a blue tray. What colour is the jug?"


def test_a_description_adds_only_things_of_one_colour_and_a_lone_persons_clothes():
    details = "There is a table, a red ladder and a blue and white door. He wears a green jacket."
    alone, crowd = "A man stands by a door and a car", "Two men stand by a door and a car"
    assert things_in(alone, details) == {"car": "", "ladder": "red", "man's jacket": "green"}
    assert things_in(crowd, details) == {"car": "", "ladder": "red"}


def test_a_word_is_not_asked_for_while_another_of_its_kind_stays():
    caption = "A black and white photo of a street scene with a tiled floor by the road."
    (draft,) = drafts(caption)
    assert draft.question == "A street scene with a floor by the road. What kind of floor is it?"
    assert (draft.answer, len(draft.wrong)) == ("Tiled", 3)


@pytest.mark.parametrize(
    "caption",
    [
        "A black and white rug covers all the ground.",
        "A white man and a black woman talk together.",
        'A long wall and its gate with a red sign that reads "Stop".',
        "A blurry view of a red wall and a blue door.",
    ],
)
def test_no_colour_is_asked_of_a_person_a_mixture_a_sign_or_an_unclear_frame(caption):
    assert not drafts(caption)


@given(st.text(max_size=20))
def test_a_wrong_option_is_neither_like_the_answer_nor_in_the_caption(more):
    wrong = COLOURS.wrong_options("silver", f"A red door. {more}")
    assert wrong and not {*wrong} & {"silver", "grey", "white", "black", "red"}


WORDS = 'a an two red dark and dog dogs man is lying on bed street , . " x'


@given(st.lists(st.sampled_from(WORDS.split()), max_size=14).map(" ".join) | st.text())
def test_any_caption_gives_drafts_whose_label_is_their_answer(caption):
    for draft in map(check_wording, drafts(caption)):
        assert draft.problem or draft.sample().answer_text == draft.answer


def test_a_missing_word_comes_from_its_passage_and_wrong_options_from_others():
    cues = [
        Cue(0, 2, "Now we tighten"),
        Cue(2, 4, "the carburettor gently."),
        Cue(30, 34, "Check every connector, then the radiator and the alternator."),
    ]
    first, second = spoken = passages(cues, 33)
    assert (first.spans, second.spans) == (((0, 4),), ((30, 33),))
    (draft,) = missing_word(first, spoken)
    assert draft.answer == "carburettor" and '"Now we tighten the ___ gently."' in draft.question
    assert {*draft.wrong} <= {"connector", "radiator", "alternator"}


def test_the_most_different_scenes_are_chosen_and_more_keeps_those():
    looks = [(1, 0), (0.9, 0.4), (-1, 0), (0, 1), (0, -1)]
    ends_s = [5, 15, 25, 35, 400]  # The last is on screen for too long to be a moment.
    scenes = [Moment(((10 * n, ends_s[n]),), None, np.array(v)) for n, v in enumerate(looks)]
    starts_s = [[moment.start_s for moment in chosen(scenes, count)] for count in (2, 3, 9)]
    assert starts_s == [[0, 20], [0, 20, 30], [0, 10, 20, 30]]


def test_one_question_with_two_answers_is_lost_both_times():
    pair = [Draft(MOMENT, "What colour is the van?", answer) for answer in ("Red", "Blue")]
    assert [draft.problem.reason for draft in without_duplicates(pair)] == ["ambiguous"] * 2


def test_two_questions_of_the_same_words_in_another_order_both_stay():
    worker = "A worker wears a hat and a vest. What colour is the"
    pair = [Draft(MOMENT, f"{worker} hat?", "Yellow"), Draft(MOMENT, f"{worker} vest?", "Orange")]
    assert without_duplicates(pair) == pair


def test_a_fact_is_asked_once_for_each_setting():
    looks = {"A man stands": (1, 0), "Someone lies on the floor": (0.9, 0.4), "Dogs play": (0, 1)}
    asked = [
        Draft(Moment(((n, n + 1),), None, np.array(look)), f"{who}. What colour?", "Blue")
        for n, (who, look) in enumerate(looks.items())
    ]
    reasons = [draft.problem and draft.problem.reason for draft in without_duplicates(asked)]
    assert reasons == [None, "duplicate", None]
    named = [
        replace(draft, topic=t) for draft, t in zip(asked, ("wall", "door", "wall"), strict=True)
    ]
    assert [bool(draft.problem) for draft in without_duplicates(named)] == [False, False, True]


def test_the_next_scene_is_asked_for_among_the_videos_own(server, tmp_path, monkeypatch):
    boxes = {"red": "white", "green": "black", "blue": "yellow", "yellow": "red"}

    def script(request):
        *images, text = request["messages"][0]["content"]
        if "shown next" in text["text"] and not images:
            return "I don't know."
        return f"Somebody has painted everything here {seen(images[-1])[0]}." if images else ""

    def cosine(subject, text, scene):
        return float(text.endswith(list(boxes)[int(scene.start_s) // 5]))

    # The tiny encoder compares at random.
    monkeypatch.setattr(Subject, "cosine", cosine)
    monkeypatch.setattr(moments, "_SAME_SETTING", 2)
    server.script, out = script, tmp_path / "q.jsonl"
    video = write_walls(tmp_path / "v.mp4", *map(" ".join, boxes.items()))
    flags = ["--model", "openai:SmolVLM2", "--set", "generate.encoder=tiny"]
    assert main(["generate", str(video), "--out", str(out), *flags]) == 0
    asked = [s for s in read_samples(out) if s.tags["kind"] == "order"]
    assert [(s.answer_text.split()[-1], s.evidence_s) for s in asked] == [
        ("green", ((1, 10),)),
        ("blue", ((6, 15),)),
        ("yellow", ((11, 20),)),
    ]
    assert asked[0].question == "Somebody has painted everything here red. What is shown next?"
    assert {option.split()[-1] for option in asked[0].options} == {"green", "blue", "yellow"}


def test_a_small_model_is_guided_and_its_invention_is_caught(server, tmp_path, capsys, monkeypatch):
    monkeypatch.setattr(checks, "_RIVAL_MARGIN_UNASKED", -2)  # No scene is taken for another.

    def script(request):
        if "Describe" in str(request):
            return "A white box hangs in the middle of a room."
        return answering(request)

    answering, server.script = model(), script
    video, out = write_walls(tmp_path / "v.mp4", "red white", "blue black"), tmp_path / "q.jsonl"
    flags = ["--model", "openai:SmolVLM2", "--set", "generate.encoder=tiny"]
    command = ["generate", str(video), "--out", str(out), *flags, "--set"]
    assert main([*command, "generate.min_similarity=1"]) == 1
    assert "-2  doubtful_caption" in capsys.readouterr().out and not out.exists()
    assert main([*command, "generate.min_similarity=-1"]) == 0
    (sample,) = read_samples(out)
    assert sample.question == "A box hangs in the middle of a room. What colour is the box?"
    assert (sample.answer_text, sample.evidence_s) == ("White", ((0, 5),))
