import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from reelseek.components.errors import PolicyError
from reelseek.components.inference.event_questions import Asked, event_in
from reelseek.components.inference.event_scan import EventScan
from reelseek.components.inference.finding import Occurrence, merged
from reelseek.components.inference.verification import probability_of_yes
from reelseek.components.types import Completion, Question


class Letters:
    """A frame for each letter. Capitals show the event, and `A` looks much like `a`."""

    def __init__(self, text, capital_score=0.01, capital_change=0.1):
        self.text, self.checked = text, []
        self.times_s, self.embedded = np.arange(len(text)) / 2, np.arange(len(text))
        scenes = np.array([ord(letter.lower()) - ord("a") for letter in text])
        capitals = np.array([letter.isupper() for letter in text])
        vectors = np.column_stack([np.eye(26)[scenes], capital_change * capitals])
        self.vectors = vectors / np.linalg.norm(vectors, axis=1, keepdims=True)
        self.scores = capital_score * capitals - 0.02 * scenes
        self.cuts = np.zeros(len(text), bool)

    def refine(self, position):
        return False

    def check(self, positions):
        self.checked += positions
        return [0.9 if self.text[at].isupper() else 0.1 for at in positions]

    def scan(self, patience=20, budget=math.inf):
        scan = EventScan(self, self.check, 0.5)
        left, marks = scan.search(patience, budget), ["."] * len(self.text)
        for run in scan.runs():
            assert run.confidence == 0.9 and self.text[run.best].isupper()
            marks[run.first : run.last + 1] = "#" * (run.last + 1 - run.first)
        return "".join(marks), left


def truth(text):
    return "".join("#" if letter.isupper() else "." for letter in text)


@given(st.lists(st.tuples(st.sampled_from("abcABC"), st.integers(1, 12)), min_size=1, max_size=12))
def test_distinct_pictures_give_exact_spans_and_no_frame_is_checked_twice(shots):
    stretch = Letters("".join(letter * length for letter, length in shots), capital_change=1)
    assert stretch.scan() == (truth(stretch.text), [])
    assert len(set(stretch.checked)) == len(stretch.checked) <= len(shots) + 6


@pytest.mark.parametrize("capital_score", [0.01, -0.01])
def test_a_small_object_is_found_though_every_frame_looks_alike(capital_score):
    stretch = Letters("a" * 300 + "AAAA" + "a" * 300 + "AAAA" + "a" * 50, capital_score)
    assert stretch.scan()[0] == truth(stretch.text) and len(stretch.checked) <= 4


def test_a_brief_gap_that_looks_alike_but_scores_lower_parts_two_occurrences():
    stretch = Letters("AAAaaaBBB", capital_score=0.02)
    stretch.scores[6:] = 0.02
    assert stretch.scan()[0] == truth(stretch.text)


def test_an_event_is_found_below_scenes_that_match_better_and_each_costs_one_check():
    stretch = Letters("a" * 900 + "b" * 900 + "c" * 900 + "DDDD")
    assert stretch.scan()[0] == truth(stretch.text) and len(stretch.checked) == 4


def test_patience_bounds_the_checks_for_an_absent_event():
    stretch = Letters("".join(letter * 5 for letter in "abcdefghijklmnop"))
    assert stretch.scan(patience=10) == ("." * 80, [])
    assert stretch.checked == list(range(0, 50, 5))


def test_a_budget_returns_the_candidates_that_it_left():
    assert Letters("aaaaabbbbbcccccDDDDD").scan(budget=2) == ("." * 20, [10, 15])


def test_a_doubtful_frame_joins_an_occurrence_and_makes_none_alone():
    probabilities = {"a": 0.4, "b": 0.9, "c": 0.1}
    stretch = Letters("cccaaabbbaaabbbcccaaaccc")
    scan = EventScan(stretch, lambda at: [probabilities[stretch.text[n]] for n in at], 0.5)
    scan.search(20, math.inf)
    assert [(run.first, run.last, run.confidence) for run in scan.runs()] == [(3, 14, 0.9)]


def test_a_doubtful_run_has_its_other_frames_checked_before_it_is_given_up():
    stretch = Letters("aaaAAaaa", capital_score=-0.001)
    scan = EventScan(stretch, lambda at: [0.9 if n in (3, 4) else 0.4 for n in at], 0.5)
    scan.search(1, math.inf)
    assert [run.best for run in scan.runs()] == [3]


@pytest.mark.parametrize(("probability", "found"), [(0.7, 1), (0.9, 2), (1, 2)])
def test_a_frame_that_scores_far_below_the_surest_needs_a_surer_verdict(probability, found):
    stretch = Letters("aaabbbzzz")
    verdicts = {"a": 1.0, "b": 0.1, "z": probability}
    scan = EventScan(stretch, lambda at: [verdicts[stretch.text[n]] for n in at], 0.5)
    scan.search(20, math.inf)
    assert len(scan.runs()) == found


@pytest.mark.parametrize(
    ("after_cut", "expected"), [(0.9, [(0, 7)]), (0.4, [(0, 3), (4, 7)]), (0.1, [(0, 3), (5, 7)])]
)
def test_an_occurrence_runs_over_a_cut_only_if_the_model_is_sure_of_both_sides(after_cut, expected):
    stretch = Letters("AAAAAAAA")
    stretch.cuts[4], stretch.vectors[4], stretch.vectors[5:] = True, np.eye(27)[1], np.eye(27)[2]
    scan = EventScan(stretch, lambda at: [after_cut if n == 4 else 0.9 for n in at], 0.5)
    scan.search(20, math.inf)
    assert [(run.first, run.last) for run in scan.runs()] == expected


def test_neighbours_merge_and_keep_the_surer_frame():
    events = [Occurrence("v", *row) for row in [(1, 2, 0.6, 1), (2.5, 3, 0.9, 3), (4, 5, 0.7, 4)]]
    assert merged(events, 0.5) == [Occurrence("v", 1, 3, 0.9, 3), events[2]]
    assert all(merged(events, 0.5, [cut_s]) == events for cut_s in (2, 2.25, 2.5))


@pytest.mark.parametrize(
    ("reply", "expected"),
    [
        (Completion("Yes", logprobs=(math.log(0.8), 0)), 0.8),
        (Completion("No", logprobs=(math.log(0.7), 0)), 0.3),
        (Completion("No", logprobs=(math.log(0.2), -1)), 0.5),
        (Completion("Yes"), 1),
        (Completion("no."), 0),
        (Completion("<think>Yes? Hardly.</think>Answer: NO", logprobs=(-3.0,)), 0),
    ],
)
def test_the_probability_of_yes(reply, expected):
    assert probability_of_yes(reply) == pytest.approx(expected, abs=0.01)


@pytest.mark.parametrize("reply", [Completion("Nobody knows."), Completion("Yes, or", True)])
def test_any_other_reply_is_a_failure_and_not_a_no(reply):
    assert isinstance(probability_of_yes(reply), PolicyError)


@pytest.mark.parametrize(
    ("text", "kind", "event"),
    [
        ("did anyone fall, and when?", "whether", "a person falls"),
        ("Did anyone fall? If so, when?", "whether", "a person falls"),
        ("Did the man fall, and if so at what time?", "whether", "the man fall"),
        ("Does someone carry a box in this video?", "whether", "a person carries a box"),
        ("Has anybody fallen over?", "whether", "a person has fallen over"),
        ("Is there a dog at any point?", "whether", "a dog"),
        ("When does a fall happen?", "when", "a fall"),
        ("When does the person fall?", "when", "a person falls"),
        ("At what time is the door open?", "when", "the door open"),
        ("How many times does someone push a trolley?", "count", "a person pushes a trolley"),
    ],
)
def test_questions_that_ask_for_an_event(text, kind, event):
    assert event_in(Question("q", "v", text)) == Asked(kind, event)


@pytest.mark.parametrize(
    "text",
    [
        "What colour is the car?",
        "Is the car red?",
        "When the man enters, what does he carry?",
        "Did anyone fall at 1:20?",
        "Did anyone fall before the car left?",
        "When does she say goodbye?",
        "When was this video made?",
        "When did he fall, and what was he wearing?",
        "When?",
    ],
)
def test_questions_that_ask_for_something_else(text):
    assert event_in(Question("q", "v", text)) is None


@given(
    st.lists(
        st.sampled_from(
            [
                "when",
                "did",
                "anyone",
                "ever",
                "is",
                "there",
                ",",
                "and",
                "?",
                "a",
                "fall",
                "if",
                "so",
            ]
        )
    )
)
def test_no_wording_gives_an_empty_event(words):
    asked = event_in(Question("q", "v", " ".join(words)))
    assert asked is None or asked.event.strip(" .?!")
