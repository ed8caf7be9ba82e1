"""The one answer matcher, shared by rewards, filters and scores.

RL optimises against these rules, so they are built around one invariant: a reply cannot be right
for two rival answers to the same question. docs/metrics.md lists them.
"""

import re
import unicodedata
from collections.abc import Iterable, Sequence
from functools import cache, lru_cache
from itertools import dropwhile, pairwise, takewhile

from reelseek.components.rewards import statements
from reelseek.components.rewards.statements import SECOND_GUESS, plain
from reelseek.components.types import LETTERS, Sample

SCORER = "rules-v2"
"""Results carry this name. Change it with any rule that can change a verdict."""


def _vocabulary(text: str) -> frozenset[str]:
    return frozenset(text.split())


_ARTICLES = _vocabulary("a an the")
_GRAMMAR = _ARTICLES | _vocabulary("is are was were be been it its this that there 的 是 了")
_PLACES = _vocabulary("in on at to from with by for around")
_FILLER = _vocabulary(
    "i we you he she they his her their these those of as has have had can do does did so"
    " answer final correct best think believe see seen say says reads appear appears seem seems"
    " look looks like show shows shown visible based according clearly probably likely"
    " video clip image images picture photo photograph frame frames scene color colored"
    " 答 案 で す это"
)
_JOINERS = _vocabulary("and then")
_GLUE = _GRAMMAR | _JOINERS
_NEGATIONS = _vocabulary("not no never neither nor without except 不 没 非 не")
_SPELLINGS = {"grey": "gray", "colour": "color", "coloured": "colored"}

_SMALL = (
    "zero one two three four five six seven eight nine ten eleven twelve thirteen fourteen"
    " fifteen sixteen seventeen eighteen nineteen"
)
_TENS = "twenty thirty forty fifty sixty seventy eighty ninety"
_NUMBERS = {word: value for value, word in enumerate(_SMALL.split())}
_NUMBERS |= {word: 10 * value for value, word in enumerate(_TENS.split(), start=2)}
_SCALES = {"hundred": 100, "thousand": 1000}
_NUMBER_WORDS = frozenset({*_NUMBERS, *_SCALES})

# Thai, Lao, kana and Han put no spaces between words, so each character stands as one.
_UNSPACED = "\u0e00-\u0eff\u3040-\u30ff\u3400-\u9fff"
_WORD = re.compile(rf"(?:(?<!\w)-)?\d+(?:\.\d+)?|[{_UNSPACED}]|[^\s\d.\-{_UNSPACED}]+")
_SILENT = re.compile(r"'(?<=\w')s\b|,(?<=\d,)(?=\d{3}\b)|\.(?<=\d\.)0{1,9}(?!\d)")
_ABSTENTION = re.compile(
    r"\b(?:i (?:really )?(?:do not|dont) know|(?:i am|im|^) ?(?:not sure|unsure|unable to)"
    r"|(?:i|^) ?can not (?:tell|say|see|determine|answer)|no idea|can not be determined"
    r"|(?:not enough|insufficient) information|(?:impossible|not possible) to (?:tell|determine)"
    r"|^(?:unknown|unclear)$|不 知 道|не знаю)\b"
)
_LONE_LETTER = re.compile(r"\W*([a-z])(?:\W*$|[.):]\s)")
_LETTER = re.compile(rf"(?<![^\W_{_UNSPACED}])(?<!\w[-'.])[A-Z](?![^\W_{_UNSPACED}]|[-'.]\w)")
_USED_AS_WORD = re.compile(
    r"(?<![Oo]ption )(?<![Cc]hoice )[AI] [*_\"'\u201c]{0,4}"
    r"(?!(?:is|or|and|because|since|as|based|given|according|matches|seems|fits)\b)[^\W_]"
)
_REJECTED = re.compile(r"\W{1,4}is(?:n't| not| wrong| incorrect)\b")
_NEGATED = re.compile(r"(?:not|\bnor|\bneither)[ (]{0,3}\Z", re.IGNORECASE)
_RULED_OUT = re.compile(
    r"(?<=[Oo]ption )[A-Z] (?:does(?:n't| not) (?:fit|match|apply)|is (?:never|ruled out|unlikely))"
)
_PREAMBLE = re.compile(
    r"(?:\W*(?:most|likely|probably|clearly|therefore|thus|option|choice|letter)\b){0,4}", re.I
)
_AFFIRMED = re.compile(
    r"[)*]{0,3} is (?:therefore |clearly )?(?:the )?(?:correct|right|best)"
    r"(?: (?:answer|option|choice|one|fit|match))?\**(?:[.,;:!\n]|$| (?:because|since|as)\b)"
)
_IN_DOUBT = re.compile(
    r"(?:\b(?i:n?or|and|if|whether|unless|maybe|perhaps)|\b[A-Z]\W?[,/])\W*(?i:option\W*)?\Z"
)
_DRAWN = re.compile(
    r"\b(?:therefore|thus|hence|so|i(?: would|'d| will|'ll)? (?:choose|pick|select|go with))"
    r"(?:,? (?:it is|it's))?[,:]? (?=(?:option )?\W{0,3}[a-z]\W*\Z)",
    re.IGNORECASE,
)
_YES_OR_NO = re.compile(r"\W*(yes|no)\**(?:[,.;:!\n]| ?[\u2013\u2014]| -)(.*)", re.I | re.DOTALL)
_RIVAL = re.compile(
    r"\b([A-Z])\W? is (?:equally|just as) (?:likely|possible|plausible)"
    r"|(?:\botherwise,?|\bActually\b[^.\n]{0,40}\bit(?: is|'s)) \(?([A-Z])\W*\Z"
)
_MARKED_CORRECT = re.compile(
    r"^\W{0,4}([A-Z])[.)][^\n]{0,200}[-:(] ?[Cc]orrect\W{0,4}$", re.MULTILINE
)
_MARKED_LETTER = re.compile(r"\W*[A-Z](?:[.):*]|$)")
_DENIED = re.compile(
    rf" (?:{'|'.join(sorted(_NEGATIONS))})(?: (?:\w+ing|see|show|have|wear|hold))?(?: any)?$"
)
_NEXT_LETTER = re.compile(
    r"\W{1,6}(?:(?:or|and)\W{1,4})?[A-Z](?:[^\w\s'-]|\s*$|\s[A-Z]\b)"
    r"|\W{1,6}[Oo]r\W{1,4}(?:(?:maybe|perhaps|possibly|it|could|may|might|be|[Oo]ption)\W{1,4})*"
    r"[A-Z]\b(?! [a-z])"
)


def extract(sample: Sample, reply: str) -> str | None:
    """An option's letter, or normalised text for an open-ended question. None if unparsed."""
    text = statements.visible(reply)
    if sample.options:
        return _whole_option(sample, text) or _unless_doubted(sample, _choice(sample, text), text)
    said = words(_open_answer(sample.question, text))
    return None if _abstains(sample, said) else " ".join(_without_articles(said)) or None


def is_correct(sample: Sample, reply: str) -> bool:
    """Whether the reply gives the sample's answer. Nothing is right for an unlabelled sample."""
    answer = extract(sample, reply)
    if answer is None or sample.answer is None:
        return False
    if sample.options:
        return answer == sample.answer
    text = statements.visible(reply)
    readings = dict.fromkeys((_open_answer(sample.question, text), _unwrapped(text)))
    return words(text) == words(sample.answer) or any(
        _says_only(sample.answer, sample.question, words(reading)) for reading in readings
    )


def words(text: str) -> list[str]:
    """Lower-case words without punctuation, with contractions undone and numbers in digits."""
    return list(_words(text))


def key_words(answer: str) -> list[str]:
    """The words that a reply must hold, in this order, to say `answer`."""
    found = _without_articles(words(answer))
    return [word for word in found if word not in _GLUE or word == "a"] or found


def substance(question: str, answer: str) -> list[str]:
    """What an open-ended answer adds to its question: "red", of "The border is red"."""
    idle = _FILLER | _PLACES | _given(question)
    needed = key_words(answer)
    return [word for word in needed if word not in idle and _stem(word) not in idle] or needed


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


def named_options(sample: Sample, text: str) -> set[str]:
    """The letters of the options that a passage mentions, by letter or by text."""
    return _mentioned(sample, text) | {match[0] for match in _letters(sample, plain(text))}


def offered(question: str) -> set[str]:
    """The words that tell a question's alternatives apart, as in "the red car or the blue car"."""
    asked = words(question)
    if "or" not in asked:
        return set()
    idle = _GRAMMAR | _PLACES
    # The last alternative ends at the next small word, and tells how long the others are.
    tail = dropwhile(idle.__contains__, asked[len(asked) - asked[::-1].index("or") :])
    last = list(takewhile(lambda word: word not in idle, tail))
    found = set(last)
    for part in re.split(r"\bor\b|[,/]", question, flags=re.IGNORECASE)[:-1]:
        found.update([word for word in words(part) if word not in idle][-len(last) :])
    return {word for word in found if asked.count(word) == 1}


@lru_cache(maxsize=256)  # One verdict reads the same question and options several times.
def _words(text: str) -> tuple[str, ...]:
    text = plain(text).casefold()
    text = text.replace("can't", "can not").replace("n't", " not").replace("i'm", "i am")
    text = _SILENT.sub("", text.replace("cannot", "can not"))
    found = [_SPELLINGS.get(word, word) for word in _WORD.findall("".join(map(_keep, text)))]
    return tuple(found if _NUMBER_WORDS.isdisjoint(found) else _digits(found))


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


def _without_articles(found: list[str]) -> list[str]:
    # A last "a" is a label, as in "vitamin A".
    return [word for word in found[:-1] if word not in _ARTICLES] + found[-1:]


@lru_cache(maxsize=8192)
def _stem(word: str) -> str:
    return re.sub(r"(?<=\w{3})(?:ing|ed|es|(?<!s)s|e)$", "", word)


def _abstains(sample: Sample, said: list[str]) -> bool:
    found = _ABSTENTION.search(" ".join(said))
    # Benchmarks offer options such as "Cannot be determined", and choosing one is an answer.
    answers = sample.options or (sample.answer or "",)
    return found is not None and not any(found[0] in " ".join(words(text)) for text in answers)


def _unwrapped(text: str) -> str:
    """A JSON answer or a box stands for the whole reply."""
    field = statements.answer_field(text)
    text = text if field is None else field
    return statements.boxed(text) or statements.unboxed(text)


def _open_answer(question: str, text: str) -> str:
    """The part of a reply that answers an open-ended question."""
    text, idle = _unwrapped(text), _GRAMMAR | _FILLER | _PLACES | _given(question)
    for conclusion in statements.conclusions(text):
        claim = statements.without_explanation(conclusion)
        if any(word not in idle and _stem(word) not in idle for word in words(claim)):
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
    doubt = _ABSTENTION.search(" ".join(words(rest)))  # "No, I cannot see a dog" has none.
    unsure = SECOND_GUESS.match(rest) or (doubt and not doubt[0].endswith("see"))
    return None if contrary or unsure else word


def _unless_doubted(sample: Sample, letter: str | None, text: str) -> str | None:
    """None if the reply goes on to offer another letter, as in "B if it is day, otherwise C"."""
    rivals = {found[1] or found[2] for found in _RIVAL.finditer(text)} - {letter}
    return None if rivals & {*LETTERS[: len(sample.options)]} else letter


def _choice(sample: Sample, reply: str) -> str | None:
    text = _unwrapped(reply)
    if text == statements.boxed(reply) and not _letters(sample, text):
        # The box may hold a value that was worked out, beside the letter.
        return _choice_in(sample, text) or _only(_declared(sample, statements.unboxed(reply)))
    return _choice_in(sample, text)


def _choice_in(sample: Sample, text: str) -> str | None:
    if letter := _whole_option(sample, text):
        return letter
    # "I am not sure, but the answer is B" commits itself.
    if letters := _declared(sample, text) or _singled_out(sample, text):
        return _only(letters)
    conclusion = next(iter(statements.conclusions(text, statements.LEAD_IN)), text)
    if not _MARKED_LETTER.match(conclusion) and _abstains(sample, words(text)):
        return None
    return (
        _whole_option(sample, conclusion)
        or _option_in_prose(sample, conclusion)
        or _option_in_prose(sample, text)
    )


def _declared(sample: Sample, text: str) -> set[str]:
    """The options straight after the last "the answer is" that names any. Several are a hedge."""
    for conclusion in statements.conclusions(text):
        if letter := _whole_option(sample, conclusion):
            return {letter}
        if letters := _leading(sample, _PREAMBLE.sub("", conclusion, count=1)):
            return letters
        if letter := _whole_option(sample, statements.without_explanation(conclusion)):
            return {letter}
    return set()


def _singled_out(sample: Sample, text: str) -> set[str]:
    """Letters that are called correct, drawn as the conclusion, or alone on a line."""
    letters, lines = _letters(sample, text), text.splitlines()
    affirmed = {
        match[0]
        for match in letters
        if _AFFIRMED.match(text, match.end())
        and not _IN_DOUBT.search(text, max(0, match.start() - 24), match.start())
    }
    if affirmed := affirmed or set(_MARKED_CORRECT.findall(text)) & {m[0] for m in letters}:
        return affirmed
    if drawn := statements.conclusions(text, _DRAWN):
        return _leading(sample, _PREAMBLE.sub("", drawn[0], count=1))
    alone = [at for at, line in enumerate(lines) if re.fullmatch(r"\W*[A-Z]\W*", line)]
    if alone == [0] and not statements.conclusions(text, statements.LEAD_IN):
        return _leading(sample, text)
    if alone == [len(lines) - 1] and not _IN_DOUBT.search(" ".join(lines[:-1])[-24:]):
        return _leading(sample, text) or _leading(sample, lines[-1])
    return set()


def _whole_option(sample: Sample, text: str) -> str | None:
    # The exact form goes first, because options can differ in punctuation alone: "C" and "C++".
    for form in (lambda value: plain(value).casefold().strip(" ."), words, key_words):
        said = form(text)
        options = zip(LETTERS, sample.options, strict=False)
        matching = {key: option for key, option in options if form(option) == said}
        if said and len(set(matching.values())) == 1:
            # The right option may be listed twice.
            return sample.answer if sample.answer in matching else min(matching)
    return None


def _leading(sample: Sample, text: str) -> set[str]:
    """The letter that opens the text, or all its letters if it opens with a hedge or a list."""
    lone = _LONE_LETTER.match(text)
    if lone and lone[1].upper() in LETTERS[: len(sample.options)]:
        return {lone[1].upper()}
    letters = _letters(sample, text)
    if not letters or words(text[: letters[0].start()]):
        return set()
    first, distinct = letters[0], {match[0] for match in letters}
    if rivals := _alternatives(sample, first[0], text[first.end() :]):
        return {first[0], *rivals}
    # A choice in a paragraph of its own may be followed by a word on every option.
    line, _, rest = text[first.end() :].partition("\n\n")
    alone = not words(line) or (first[0] != "A" and not _letters(sample, line))
    if alone and len(words(rest)) > len(sample.options) and not SECOND_GUESS.match(rest):
        return {first[0]}
    labels = {match[0] for match in letters if text.startswith((".", ")"), match.end())}
    lists_options = len(labels) == len(sample.options) > 1
    return distinct if lists_options or _NEXT_LETTER.match(text, first.end()) else {first[0]}


def _alternatives(sample: Sample, letter: str, rest: str) -> set[str]:
    """The other options that "or" joins to a letter, as in "B. White or C. Black"."""
    claim, joined, others = rest.partition("\n")[0].partition(" or ")
    if not joined or key_words(claim) not in ([], key_words(sample.options[LETTERS.index(letter)])):
        return set()
    return named_options(sample, re.split(r"[,;]|(?<=\w\w)\. ", others)[0]) - {letter}


def _option_in_prose(sample: Sample, text: str) -> str | None:
    if leading := _leading(sample, text):
        return _only(leading)
    letters = _letters(sample, text)
    distinct = {match[0] for match in letters}
    if len(distinct) == 1:
        last = letters[-1]
        if text.startswith((")", ".", "*", ":"), last.end()) or not words(text[last.end() :]):
            return last[0]
    return _only(_mentioned(sample, text) or distinct)


def _letters(sample: Sample, text: str) -> list[re.Match[str]]:
    return [
        match
        for match in _LETTER.finditer(text)
        if match[0] in LETTERS[: len(sample.options)]
        and not _USED_AS_WORD.match(text, match.start())
        and not _REJECTED.match(text, match.end())
        and not _RULED_OUT.match(text, match.start())
        and not _NEGATED.search(text, max(0, match.start() - 12), match.start())
    ]


def _mentioned(sample: Sample, text: str) -> set[str]:
    phrases = [key_words(option) for option in sample.options[: len(LETTERS)]]
    found = named(phrases, text)
    # "The car beside the silver car is red" only repeats the question's "silver".
    return {LETTERS[index] for index in found - named(phrases, sample.question) or found}


def _only(letters: Iterable[str]) -> str | None:
    found = list(letters)
    return found[0] if len(found) == 1 else None


def _given(question: str) -> set[str]:
    """Stems of the question's words that a reply may repeat."""
    repeatable = set(words(question)) - offered(question) - _NEGATIONS - {"or", "and"}
    return set(map(_stem, repeatable))


def _says_only(reference: str, question: str, said: list[str]) -> bool:
    needed = key_words(reference)
    remaining = iter(said)
    if not needed or not all(word in remaining for word in needed):
        return False
    if said == needed:
        return True

    filler = _GRAMMAR | _FILLER
    if _PLACES.isdisjoint(needed):
        filler |= _PLACES
    if len(needed) > 1:
        filler |= _JOINERS
    if needed == ["no"]:
        filler |= {"not"}
    if not any(word[-1].isdigit() or word in ("no", "none") for word in needed):
        filler |= {"1"}  # "The red one."
    given = _given(question)
    if all(word in filler or _stem(word) in given for word in needed):
        # Padding or an echo of the question would say this reference, so neither is excused.
        filler, given = _GLUE.difference(needed), set()
        if _GRAMMAR.issuperset(needed):
            return said[-len(needed) :] == needed and _GRAMMAR.issuperset(said[: -len(needed)])

    def telling(found: list[str]) -> list[str]:
        return [word for word in found if word not in filler and _stem(word) not in given]

    # "Red is not shown" may repeat the "not" of its question; "not red" may not.
    quoted = {
        pair
        for pair in pairwise(words(question))
        if pair[0] in _NEGATIONS | {"and"} and pair[0] not in needed and pair[1] not in needed
    }
    spoken = telling([pair[0] for pair in pairwise([*said, ""]) if pair not in quoted])
    core = telling(needed)
    return bool(spoken) and spoken == core * (len(spoken) // len(core))
