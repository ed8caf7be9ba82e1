from contextlib import suppress

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from reelseek.components.rewards.specs.formula import Atom, FormulaError, Operation, atoms, parse
from reelseek.components.rewards.specs.semantics import holds, satisfies

A, B, C = ATOMS = Atom("a"), Atom("b"), Atom("c")


def op(operator, *operands):
    return Operation(operator, operands)


FORMULAS = st.recursive(
    st.sampled_from(ATOMS),
    lambda inner: (
        st.builds(op, st.sampled_from(["NOT", "ALWAYS", "EVENTUALLY"]), inner)
        | st.builds(op, st.sampled_from(["AND", "OR", "UNTIL"]), inner, inner)
        | st.builds(op, st.sampled_from(["AND", "OR"]), inner, inner, inner)
    ),
    max_leaves=8,
)


@pytest.mark.parametrize(
    ("text", "tree"),
    [
        ("NOT a AND b OR c", op("OR", op("AND", op("NOT", A), B), C)),
        ("a | b & c", op("OR", A, op("AND", B, C))),
        ("a U b U c", op("UNTIL", A, op("UNTIL", B, C))),
        ("a OR b UNTIL c AND a", op("UNTIL", op("OR", A, B), op("AND", C, A))),
        ("G F a U !(b||c)", op("UNTIL", op("ALWAYS", op("EVENTUALLY", A)), parse("not (b or c)"))),
        ("((a))\n&& b and c", op("AND", A, B, C)),
    ],
)
def test_precedence(text, tree):
    assert parse(text) == tree


@pytest.mark.parametrize(
    ("typed", "canonical"),
    [
        ("\u201cRed  Car\u201d until 'man\u2019s hat'", '"red_car" UNTIL "man\'s_hat"'),
        ('"and" and "cat (black) & dog"', '"and" AND "cat_(black)_&_dog"'),
        ("t-shirt or clock_10:30 or Android", '"t-shirt" OR "clock_10:30" OR "android"'),
        ("(बिल्ली & 猫) U (not (x))", '"बिल्ली" AND "猫" UNTIL NOT "x"'),
    ],
)
def test_what_people_type(typed, canonical):
    assert str(parse(typed)) == canonical


def test_atoms_are_distinct_and_read_as_plain_words():
    formula = parse('red_car U "Subtitle_good morning" & "red car" & !dog')
    found = [(each.text, each.spoken) for each in atoms(formula)]
    assert found == [("red car", False), ("good morning", True), ("dog", False)]
    assert len(atoms(formula, negated=False)) == 2


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "at the end, a proposition is missing"),
        ("a AND OR b", "character 7, a proposition is missing"),
        ("red car", "character 5, AND, OR or UNTIL must come before 'car'.*red_car"),
        ("a & (b | c", r"character 5, \( is never closed"),
        ("a)", r"character 2, \) closes nothing"),
        ('a & "b', "character 5, a quote is never closed"),
        ("a -> b", "character 3, '-' is not an operator"),
        ('a & ""', "character 5, a proposition has no words"),
        ("subtitle_", "has no words"),
        ("(" * 1999, "character 34, it nests more than 32 deep"),
        ("!" * 33 + "a", "more than 32 deep"),
        ("a U " * 33 + "a", "more than 32 deep"),
        ("a" * 2001, "2001 characters, and the limit is 2000"),
    ],
    ids=lambda value: value[:20],
)
def test_errors_name_the_place_and_the_cause(text, message):
    with pytest.raises(FormulaError, match=message):
        parse(text)


def test_the_limits_themselves_are_accepted():
    assert parse("(" * 32 + "a" + ")" * 32) == A
    assert len(parse("a&" * 999 + "a").operands) == 1000


@given(FORMULAS)
def test_the_canonical_form_parses_to_the_same_tree(formula):
    assert parse(str(formula)) == formula


@settings(max_examples=300)
@given(st.text("ab UF()!&|\"'_-\u201c", max_size=10))
def test_any_text_is_refused_or_prints_as_itself(text):
    formula = A
    with suppress(FormulaError):
        formula = parse(text)
    assert parse(str(formula)) == formula


def found_in(clips):
    return {each: np.array([each.name in clip for clip in clips]) for each in ATOMS}


@pytest.mark.parametrize(
    ("text", "yes", "no"),
    [
        ("a U b", "a . b", "b a"),
        ("a U b", "ab ab", "ab"),
        ("a U b U c", "c a b c", "a c b"),
        ("(a U b) U c", "a b c", "a c b"),
        ("a & b", ". ab", "a b"),
        ("F a & F b", "b a", "a a"),
        ("a & !b", "ab a", "ab ."),
        ("a & F b", "a b", "b a"),
        ("(a U b) & (c U b)", "a c b", "a b c"),
        ("G a", "a ab", ". a"),
        ("G a | c", "c .", ". a"),
        ("!(a U b)", "b a", "a b"),
        ("!F a", "b .", "a ."),
    ],
)
def test_a_formula_on_a_timeline(text, yes, no):
    assert [satisfies(parse(text), found_in(clips.split())) for clips in (yes, no)] == [True, False]


def naively(formula, clips, at):
    if isinstance(formula, Atom):
        return formula.name in clips[at]
    first, rest = formula.operands[0], range(at, len(clips))
    if formula.operator == "UNTIL":
        if getattr(first, "operator", "") == "UNTIL":
            later = op("UNTIL", first.operands[1], formula.operands[1])
            return naively(op("UNTIL", first.operands[0], later), clips, at)
        then = any(naively(formula.operands[1], clips, step) for step in rest[1:])
        return naively(first, clips, at) and then
    if formula.operator in ("ALWAYS", "EVENTUALLY"):
        truths = [naively(first, clips, step) for step in rest]
    else:
        truths = [naively(operand, clips, at) for operand in formula.operands]
    if formula.operator == "NOT":
        return not truths[0]
    return all(truths) if formula.operator in ("AND", "ALWAYS") else any(truths)


@settings(max_examples=150)
@given(FORMULAS, st.lists(st.text("abc", max_size=3), min_size=1, max_size=5))
def test_the_evaluator_equals_the_definition(formula, clips):
    expected = [naively(formula, clips, at) for at in range(len(clips))]
    assert holds(formula, found_in(clips)).tolist() == expected
