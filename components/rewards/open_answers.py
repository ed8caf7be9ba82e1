"""What a reply to an open-ended question says, and whether that is the reference answer."""

import re
from itertools import pairwise

from reelseek.components.rewards import statements
from reelseek.components.rewards.statements import SECOND_GUESS
from reelseek.components.rewards.times import says_time
from reelseek.components.rewards.wording import (
    ABSTENTION,
    FILLER,
    GLUE,
    GRAMMAR,
    JOINERS,
    NEGATIONS,
    PLACES,
    abstains,
    key_words,
    repeatable,
    stem,
    without_articles,
    words,
)
from reelseek.components.types import Sample

_YES_OR_NO = re.compile(r"\W*(yes|no)\**(?:[,.;:!\n]| ?[\u2013\u2014]| -)(.*)", re.I | re.DOTALL)


def stated_answer(sample: Sample, text: str) -> str | None:
    """The normalised words of the answer in a reply's visible text. None if it gives none."""
    said = words(_open_answer(sample.question, text))
    return None if abstains(sample, said) else " ".join(without_articles(said)) or None


def says_reference(reference: str, question: str, text: str) -> bool:
    """Whether a reply's visible text gives the reference answer, and no rival to it."""
    readings = dict.fromkeys((_open_answer(question, text), statements.unwrapped(text)))
    return words(text) == words(reference) or any(
        _says_only(reference, question, words(reading)) or says_time(reference, question, reading)
        for reading in readings
    )


def _open_answer(question: str, text: str) -> str:
    """The part of a reply that answers an open-ended question."""
    text, idle = statements.unwrapped(text), GRAMMAR | FILLER | PLACES | repeatable(question)
    for conclusion in statements.conclusions(text):
        claim = statements.without_explanation(conclusion)
        if any(word not in idle and stem(word) not in idle for word in words(claim)):
            text = claim
            break
    return _yes_or_no(question, text) or text


def _yes_or_no(question: str, text: str) -> str | None:
    """The opening word of "No, the door is closed", unless the rest takes it back."""
    if not (match := _YES_OR_NO.match(text)):
        return None
    word, rest = match[1].lower(), match[2]
    if word == "no":
        contrary = bool(re.search(r"\byes\b", rest, re.IGNORECASE))
    else:
        denies = "not" in words(rest) and _says_only("no", question, ["no", *words(rest)])
        contrary = denies or bool(re.search(r"\bno\s*(?:[^\w\s-]|$)", rest, re.IGNORECASE))
    doubt = ABSTENTION.search(" ".join(words(rest)))  # "No, I cannot see a dog" has none.
    unsure = SECOND_GUESS.match(rest) or (doubt and not doubt[0].endswith("see"))
    return None if contrary or unsure else word


def _says_only(reference: str, question: str, said: list[str]) -> bool:
    needed = key_words(reference)
    remaining = iter(said)
    if not needed or not all(word in remaining for word in needed):
        return False
    if said == needed:
        return True

    filler = GRAMMAR | FILLER
    if PLACES.isdisjoint(needed):
        filler |= PLACES
    if len(needed) > 1:
        filler |= JOINERS
    if needed == ["no"]:
        filler |= {"not"}
    if not any(word[-1].isdigit() or word in ("no", "none") for word in needed):
        filler |= {"1"}  # "The red one."
    given = repeatable(question)
    if all(word in filler or stem(word) in given for word in needed):
        # Padding or an echo of the question would say this reference, so neither is excused.
        filler, given = GLUE.difference(needed), set()
        if GRAMMAR.issuperset(needed):
            return said[-len(needed) :] == needed and GRAMMAR.issuperset(said[: -len(needed)])

    def telling(found: list[str]) -> list[str]:
        return [word for word in found if word not in filler and stem(word) not in given]

    # "Red is not shown" may repeat the "not" of its question; "not red" may not.
    quoted = {
        pair
        for pair in pairwise(words(question))
        if pair[0] in NEGATIONS | {"and"} and pair[0] not in needed and pair[1] not in needed
    }
    spoken = telling([pair[0] for pair in pairwise([*said, ""]) if pair not in quoted])
    core = telling(needed)
    return bool(spoken) and spoken == core * (len(spoken) // len(core))
