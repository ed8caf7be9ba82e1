"""Text as a list of normalised words, and which of them carry its meaning."""

import re
import unicodedata
from collections.abc import Iterable, Sequence
from functools import cache, lru_cache
from itertools import dropwhile, takewhile

from reelseek.components.rewards.statements import plain
from reelseek.components.types import Sample


def _vocabulary(text: str) -> frozenset[str]:
    return frozenset(text.split())


_ARTICLES = _vocabulary("a an the")
GRAMMAR = _ARTICLES | _vocabulary("is are was were be been it its this that there 的 是 了")
PLACES = _vocabulary("in on at to from with by for around")
FILLER = _vocabulary(
    "i we you he she they his her their these those of as has have had can do does did so"
    " answer final correct best think believe see seen say says reads appear appears seem seems"
    " look looks like show shows shown visible based according clearly probably likely"
    " video clip image images picture photo photograph frame frames scene color colored"
    " 答 案 で す это"
)
JOINERS = _vocabulary("and then")
GLUE = GRAMMAR | JOINERS
NEGATIONS = _vocabulary("not no never neither nor without except 不 没 非 не")
_SPELLINGS = {"grey": "gray", "colour": "color", "coloured": "colored"}

_SMALL = (
    "zero one two three four five six seven eight nine ten eleven twelve thirteen fourteen"
    " fifteen sixteen seventeen eighteen nineteen"
)
_TENS = "twenty thirty forty fifty sixty seventy eighty ninety"
_NUMBERS = {word: value for value, word in enumerate(_SMALL.split())}
_NUMBERS |= {word: 10 * value for value, word in enumerate(_TENS.split(), start=2)}
_SCALES = {"hundred": 100, "thousand": 1000}
NUMBER_WORDS = frozenset({*_NUMBERS, *_SCALES})

# Thai, Lao, kana and Han put no spaces between words, so each character stands as one.
UNSPACED = "\u0e00-\u0eff\u3040-\u30ff\u3400-\u9fff"
_WORD = re.compile(rf"(?:(?<!\w)-)?\d+(?:\.\d+)?|[{UNSPACED}]|[^\s\d.\-{UNSPACED}]+")
_SILENT = re.compile(r"'(?<=\w')s\b|,(?<=\d,)(?=\d{3}\b)|\.(?<=\d\.)0{1,9}(?!\d)")
ABSTENTION = re.compile(
    r"\b(?:i (?:really )?(?:do not|dont) know|(?:i am|im|^) ?(?:not sure|unsure|unable to)"
    r"|(?:i|^) ?can not (?:tell|say|see|determine|answer)|no idea|can not be determined"
    r"|(?:not enough|insufficient) information|(?:impossible|not possible) to (?:tell|determine)"
    r"|^(?:unknown|unclear)$|不 知 道|не знаю)\b"
)
_DENIED = re.compile(
    rf" (?:{'|'.join(sorted(NEGATIONS))})(?: (?:\w+ing|see|show|have|wear|hold))?(?: any)?$"
)


def words(text: str) -> list[str]:
    """Lower-case words without punctuation, with contractions undone and numbers in digits."""
    return list(_words(text))


def key_words(answer: str) -> list[str]:
    """The words that a reply must hold, in this order, to say `answer`."""
    found = without_articles(words(answer))
    return [word for word in found if word not in GLUE or word == "a"] or found


def substance(question: str, answer: str) -> list[str]:
    """What an open-ended answer adds to its question: "red", of "The border is red"."""
    idle = FILLER | PLACES | repeatable(question)
    needed = key_words(answer)
    return [word for word in needed if word not in idle and stem(word) not in idle] or needed


def named(phrases: Sequence[Sequence[str]], text: str) -> set[int]:
    """Which of the phrases, each a list of key words, the text mentions without denying it."""
    rest = f" {' '.join(key_words(text))} "
    found = set()
    # Longest first, so that "dark red" is not also a mention of "red".
    for index in sorted(range(len(phrases)), key=lambda index: -len(phrases[index])):
        *before, after = rest.split(f" {' '.join(phrases[index])} ")
        if phrases[index] and before:
            if any(not _DENIED.search(part[-60:]) for part in before):
                found.add(index)
            rest = " | ".join([*before, after])
    return found


def offered(question: str) -> set[str]:
    """The words that tell a question's alternatives apart, as in "the red car or the blue car"."""
    asked = words(question)
    if "or" not in asked:
        return set()
    idle = GRAMMAR | PLACES
    # The last alternative ends at the next small word, and tells how long the others are.
    tail = dropwhile(idle.__contains__, asked[len(asked) - asked[::-1].index("or") :])
    last = list(takewhile(lambda word: word not in idle, tail))
    found = set(last)
    for part in re.split(r"\bor\b|[,/]", question, flags=re.IGNORECASE)[:-1]:
        found.update([word for word in words(part) if word not in idle][-len(last) :])
    return {word for word in found if asked.count(word) == 1}


def repeatable(question: str) -> set[str]:
    """Stems of the question's words that a reply may repeat."""
    repeated = set(words(question)) - offered(question) - NEGATIONS - {"or", "and"}
    return set(map(stem, repeated))


def abstains(sample: Sample, said: list[str]) -> bool:
    found = ABSTENTION.search(" ".join(said))
    # Benchmarks offer options such as "Cannot be determined", and choosing one is an answer.
    answers = sample.options or (sample.answer or "",)
    return found is not None and not any(found[0] in " ".join(words(text)) for text in answers)


def without_articles(found: list[str]) -> list[str]:
    # A last "a" is a label, as in "vitamin A".
    return [word for word in found[:-1] if word not in _ARTICLES] + found[-1:]


@lru_cache(maxsize=8192)
def stem(word: str) -> str:
    return re.sub(r"(?<=\w{3})(?:ing|ed|es|(?<!s)s|e)$", "", word)


@lru_cache(maxsize=256)  # One verdict reads the same question and options several times.
def _words(text: str) -> tuple[str, ...]:
    text = plain(text).casefold()
    text = text.replace("can't", "can not").replace("n't", " not").replace("i'm", "i am")
    text = _SILENT.sub("", text.replace("cannot", "can not"))
    found = [_SPELLINGS.get(word, word) for word in _WORD.findall("".join(map(_keep, text)))]
    return tuple(found if NUMBER_WORDS.isdisjoint(found) else _digits(found))


@cache
def _keep(character: str) -> str:
    # `\w` would cut words at combining marks, which spell the vowels of Indic scripts.
    kind = unicodedata.category(character)
    return character if kind[0] in "LMN" or kind == "So" or character in ".-" else " "


def _digits(found: Iterable[str]) -> list[str]:
    result: list[str] = []
    value = room = 0  # `room` bounds what may still be added: 10 after "twenty", 0 after "two".
    for word in found:
        if word in _SCALES and 0 < value % 1000 < 100 and value < 1000 * _SCALES[word] // 10:
            value, room = value + value % 1000 * (_SCALES[word] - 1), _SCALES[word]
            result[-1] = str(value)
        elif word in _NUMBERS:
            number = _NUMBERS[word]
            value = value + number if 0 < number < room else number
            if value != number:
                result.pop()
            result.append(str(value))
            room = 10 if number >= 20 else 0
        elif word != "and" or room < 100:
            result.append(str(_SCALES.get(word, word)))
            value = room = 0
    return result
