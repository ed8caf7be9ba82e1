import csv

import pytest
from hypothesis import given
from hypothesis import strategies as st

from reelseek.components.rewards.matcher import extract, is_correct
from reelseek.components.types import Sample

HEADWEAR = ("A cap", "A helmet", "A hood", "Nothing", "A dog")
BORDER = "What colour is the border around the cat?"
EITHER = "Is the border red or blue?"


def choice(options=HEADWEAR, question="What does the cyclist wear?", answer="B"):
    return Sample("q", "v.mp4", question, tuple(options), answer)


def open_ended(question, answer):
    return Sample("q", "v.mp4", question, answer=answer)


@pytest.mark.parametrize(
    ("reply", "letter"),
    [
        ("B", "B"),
        ("b", "B"),
        ("A", "A"),
        ("(B)", "B"),
        ("c) a hood", "C"),
        ("E. A dog", "E"),
        ("Best answer: C", "C"),
        ("Answer: **D**", "D"),
        ("Based on the clip, C", "C"),
        ("The answer is B. Option A is too soft.", "B"),
        ("A is correct", "A"),
        ("Not A, but C.", "C"),
        ("答案是C", "C"),
        ("A helmet", "B"),
        ("helmet.", "B"),
        ("Answer: A helmet", "B"),
        ("A helmet is on his head.", "B"),
        ("He wears a hood, not a cap.", "C"),
        ("Rider C wears a helmet", "B"),
        ("<think>A or C?</think><answer>B</answer>", "B"),
        ("<answer>A</answer> no, <answer>C</answer>", "C"),
        ("<answer>C", "C"),
        ("It could be A.</think>D", "D"),
        ("A **helmet** is on his head.", "B"),
        ('A "white" helmet', "B"),
        ("The correct answer is A as shown in the video.", "A"),
        ("Option A describes it.", "A"),
        ("Answer: B. The other option is a cap.", "B"),
        ("Answer: B. I cannot see any hood.", "B"),
        ("I'm not sure, but the answer is B", "B"),
        ("A is wrong. B is correct.", "B"),
        ("He is not wearing a cap but a helmet.", "B"),
        ("The answer is B.\n\nThe next best option is C, but it is rigid.", "B"),
        ("The answer is B. Another possible answer is C, were it soft.", "B"),
        ("B\n\nThe first option is too soft. The last option is: A dog, which is absurd.", "B"),
        ("Answer: B\nWhy: option A is ruled out, and the other choice is the dog.", "B"),
        ("The answer is C.\n\nA. Too small.\nB. Too hard.\nD. Untrue.\nE. Absurd.", "C"),
        ("Answer: C. This answer is better than option A.", "C"),
        ("Answer: A. No, wait: the answer is most likely option B.", "B"),
        ("A and C are soft.\n\n## Final Answer\n\n**B**", "B"),
        ("Both A and C are soft.\n\n**B**", "B"),
        ("Option A does not fit.\n$$\\boxed{\\text{B}}$$", "B"),
        ("First \\boxed{A}, which was hasty. It is \\boxed{\\textbf{(C)}\\ \\text{A hood}}", "C"),
        ("Unlike C, <|begin_of_box|>A helmet<|end_of_box|>", "B"),
        ("The answer is B, size \\boxed{58}", "B"),
        ('{"reason": "Option A is soft.", "answer": "B"}', "B"),
        ("So:\n```json\n{'Final Answer': 'A hood', 'not': 'A',}\n```", "C"),
        ("I can't see a cap. Hence option B is correct.", "B"),
        ("I cannot see a cap or a hood. So B.", "B"),
        ("A looks close, but option B is the best answer.", "B"),
        ("I cannot see a hood. The answer is a helmet. It shines in the sun.", "B"),
        ("The answer is B, though it is impossible to tell its colour.", "B"),
    ],
)
def test_reads_the_chosen_option(reply, letter):
    assert extract(choice(), reply) == letter


@pytest.mark.parametrize(
    "reply",
    [
        "",
        "!!!!",
        "F",
        "A bicycle",
        "A or B",
        "A, B, C, D",
        "The answer is B or maybe C.",
        "The answer is B.\n\nOr it could be C, if it is soft.",
        "Answer: B. On reflection, the answer is B or C.",
        "I can't tell whether the answer is B.",
        "Either A or B is correct.",
        "Neither A nor B is correct.",
        "Option A is correct. Option B is correct.",
        "Option A does not fit.",
        "B\n\nC",
        "\\boxed{A or B}",
        "\\boxed{A} or \\boxed{B}",
        "$\\boxed{A}$, $\\boxed{B}$",
        "\\boxed{B} or C",
        '{"answer": ["A", "B"]}',
        '{"answer": null, "reason": "It may be a helmet."}',
        "<think>\\boxed{B}</think>",
        "A B C D",
        "a cap or a helmet",
        "B. A helmet or C. A hood",
        "The answer is (B) A helmet or (C) A hood.",
        "The answer is B or a hood.",
        "not a helmet",
        "He is not wearing a cap.",
        "He doesn't have any hood.",
        "A **bicycle**",
        "A. A cap\nB. A helmet\nC. A hood\nD. Nothing\nE. A dog",
        "I can\u2019t tell whether it is a helmet.",
        "B <answer></answer>",
        "<think>B</think>",
        "<think>So <answer>B</answer>",
        "<think><tool_call></tool_call><answer>B</answer></think>",
        '<tool_call>{"query": "<answer>B</answer>"}</tool_call>',
    ],
)
def test_hedges_noise_and_hidden_text_are_unparsed(reply):
    assert extract(choice(), reply) is None


def test_an_or_that_offers_no_other_option_is_no_hedge():
    assert extract(choice(), "B. A helmet or the like. C is a coat's part.") == "B"
    assert extract(choice(("Red", "Red or white", "White")), "B. Red or white, I think") == "B"


def test_what_the_answer_would_otherwise_be_is_not_the_answer():
    assert extract(choice(), "The answer is B. If it were soft, the answer would be A.") == "B"
    assert extract(choice(), "The answer is A. If I had to choose, the answer would be B.") == "B"


@pytest.mark.parametrize(
    "rest", ["; blue; green; white", "\nblue\ngreen\nwhite", ", but blue is just as likely"]
)
def test_further_guesses_are_no_explanation(rest):
    assert not is_correct(open_ended(BORDER, "red"), f"Answer: red{rest}")


def test_abstention_is_not_option_i():
    nine = choice([f"item {number}" for number in range(9)])
    assert extract(nine, "I don't know") is None
    assert extract(nine, "I") == "I"
    assert extract(open_ended(BORDER, "red"), "I don't know.") is None


@pytest.mark.parametrize(
    ("options", "reply", "letter"),
    [
        (("Two", "Cannot be determined"), "Cannot be determined.", "B"),
        (("One", "Two", "Three"), "2", "B"),
        (("Red", "Dark red"), "It is dark red today", "B"),
        (("Red", "Red", "Blue"), "Red", "B"),
        (("Red", "Red", "Blue"), "**red.**", "B"),
        (("C++", "C", "Go"), "C++", "A"),
        (("Silver", "Red"), "The car beside the silver car is red.", "B"),
    ],
)
def test_similar_options_are_told_apart(options, reply, letter):
    assert extract(choice(options, "Which is beside the silver car?"), reply) == letter


@pytest.mark.parametrize(
    ("question", "reference", "reply"),
    [
        (BORDER, "red", "RED!"),
        (BORDER, "red", "The border is red."),
        (BORDER, "red", "The color of the border around the cat in the image appears to be red."),
        (BORDER, "red", "Red. It's the red one."),
        (BORDER, "gray", "<answer>grey</answer>"),
        (EITHER, "red", "The border is red."),
        (EITHER, "blue", "blue"),
        ("Is the red car or the blue car ahead?", "blue", "the blue car"),
        ("How many cars pass?", "21", "There are twenty-one cars."),
        ("How many cars pass?", "one hundred and five", "105"),
        ("How many cars pass?", "2,300", "two thousand three hundred"),
        ("What does the cyclist wear?", "a helmet", "The cyclist is wearing a helmet"),
        ("Which colour is not shown?", "red", "Red is not shown."),
        ("Is the door open?", "no", "No, the door is not open."),
        ("Is the door open?", "no", "No, it stays shut throughout."),
        ("Is the room empty?", "yes", "**Yes**. There is no one in it."),
        ("Is there a dog?", "no", "No, I can't see any animal."),
        ("Is the door open?", "yes", '{"answer": true}'),
        ("How many cars pass?", "4", "Two, then two more: $\\boxed{4}$."),
        ("How many cars pass?", "4", "<|begin_of_box|>four<|end_of_box|>"),
        ("How many cars pass?", "4", '{"answer": 4, "reason": "2 and 2"}'),
        (BORDER, "red", "The wall is blue.\n\n**Final answer:** red"),
        (BORDER, "red", "The answer is red. Only the wall is blue."),
        ("Which letter is shown?", "A", "a."),
        ("In what order do the cat and dog appear?", "dog, cat", "The dog and then the cat"),
        ("What does he say?", "I don't know", "I don't know"),
        ("边框是什么颜色?", "红色", "边框是红色的。"),
        ("Какого цвета рамка?", "красная", "Рамка КРАСНАЯ."),
        ("रंग क्या है?", "लाल", "रंग लाल है।"),
    ],
)
def test_a_reply_that_says_the_reference_is_right(question, reference, reply):
    assert is_correct(open_ended(question, reference), reply)


@pytest.mark.parametrize(
    ("question", "reference", "reply"),
    [
        (BORDER, "red", "red blue"),
        (BORDER, "red", "red or blue"),
        (BORDER, "red", "not red"),
        (BORDER, "red", "\\boxed{blue} or \\boxed{red}"),
        (BORDER, "red", "It is not \\boxed{red}"),
        (BORDER, "red", "The answer is red. Or it may be blue."),
        (BORDER, "red", "The answer is red, but it could be blue."),
        (BORDER, "red", "Answer: red. Blue."),
        (BORDER, "red", '{"answer": "blue", "border": "red"}'),
        ("Is the door open?", "no", "No, wait, yes."),
        ("Is the door open?", "no", "No, I don't know."),
        ("Is the door open?", "yes", "Yes, or perhaps not."),
        ("Is the door open?", "yes", "Yes. No."),
        ("Is the door open?", "yes", "Yes, the door is not open."),
        (BORDER, "red", "It isn't red."),
        (BORDER, "red", "bored"),
        (BORDER, "red", "<think>red</think>"),
        (BORDER, "dark red", "red"),
        (BORDER, None, "red"),
        (EITHER, "red", EITHER),
        (EITHER, "red", "red blue"),
        (EITHER, "blue", "red blue"),
        ("Is it red, green or blue?", "blue", "red blue"),
        ("Ist es rot oder blau?", "rot", "rot blau"),
        ("是红色还是蓝色?", "红色", "红色蓝色"),
        ("What is beside the red car?", "car", "What is beside the red car?"),
        ("Which colour is not shown?", "red", "not red"),
        ("What hangs on the wall?", "a picture", "The picture shows a wall."),
        ("Where is the key?", "in the box", "in on the box"),
        ("Which colours, in order?", "red, blue", "red blue red"),
        ("Which letter is shown?", "A", "It is a letter"),
        ("Which vitamin?", "vitamin A", "vitamin"),
        ("How many cars pass?", "2", "one two"),
        ("How many cars pass?", "3", "one two"),
        ("What is the reading?", "5", "-5"),
        ("What is the reading?", "3.5", "35"),
        ("边框是什么颜色?", "红色", "不是红色"),
        ("रंग क्या है?", "लाल", "लील"),
    ],
)
def test_a_reply_that_says_anything_else_is_wrong(question, reference, reply):
    assert not is_correct(open_ended(question, reference), reply)


def test_open_ended_text_is_normalised():
    assert extract(open_ended(BORDER, "red"), "<answer> The TWO cats! </answer>") == "2 cats"


PIECES = "red blue green or and not the border is a 1 2 one , . ? <answer> </answer> <think> B"
WRAPPERS = ["\\boxed{", "}", '{"answer":', "Answer:", "\n\n", "yes,", "no,", "because"]
replies = st.lists(st.sampled_from(PIECES.split() + WRAPPERS), max_size=6).map(" ".join)


@given(replies, st.sampled_from([BORDER, EITHER, "Red, green or blue?", "red blue green"]))
def test_no_reply_is_right_for_two_rival_answers(reply, question):
    rivals = ["red", "blue", "green", "1", "2", "yes", "no"]
    assert sum(is_correct(open_ended(question, rival), f"{reply} red") for rival in rivals) <= 1


@given(st.text() | replies)
def test_any_text_gives_an_offered_letter_or_nothing(reply):
    assert extract(choice(), reply) in {*"ABCDE", None}


@given(st.text(st.characters(categories=["L", "Nd", "Zs"])), st.text())
def test_a_reference_matches_itself(reference, question):
    sample = open_ended(question, reference)
    assert is_correct(sample, reference) == (extract(sample, reference) is not None)


def test_an_answer_is_found_after_a_very_long_thought():
    assert extract(choice(), "<think>" + "A <answer> " * 50_000 + "</think>B") == "B"


def test_option_texts_of_the_real_table_are_not_read_as_letters(real_data):
    with (real_data / "videos/questions.csv").open(encoding="utf-8") as file:
        rows = {row["id"]: row for row in csv.DictReader(file)}
    helmet, suit = (
        choice(row["options"].split("|"), row["question"], row["answer"])
        for row in (rows["city-2"], rows["city-3"])
    )
    assert is_correct(helmet, "A helmet")
    assert not is_correct(suit, "A raincoat")


@pytest.mark.parametrize(
    ("reply", "letter"),
    [
        ("A. Red - incorrect\nB. White - correct\nC. Black - incorrect", "B"),
        ("The answer is A. Actually, on closer look it is B.", None),
        ("B if it is day, otherwise C.", None),
        ("The answer is B, though C is equally likely.", None),
        ("The answer is B. Otherwise C would be shown.", "B"),
    ],
)
def test_a_second_letter_counts_only_where_the_reply_offers_it(reply, letter):
    assert extract(Sample("q", "v", "Which colour?", ("Red", "White", "Black")), reply) == letter
