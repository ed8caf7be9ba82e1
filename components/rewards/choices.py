"""The option that a reply to a multiple-choice question chooses."""

import re
from collections.abc import Iterable

from reelseek.components.rewards import statements
from reelseek.components.rewards.statements import SECOND_GUESS, plain
from reelseek.components.rewards.times import same_times, times_alone
from reelseek.components.rewards.wording import UNSPACED, abstains, key_words, named, words
from reelseek.components.types import LETTERS, Sample

_LONE_LETTER = re.compile(r"\W*([a-z])(?:\W*$|[.):]\s)")
_LETTER = re.compile(rf"(?<![^\W_{UNSPACED}])(?<!\w[-'.])[A-Z](?![^\W_{UNSPACED}]|[-'.]\w)")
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
_RIVAL = re.compile(
    r"\b([A-Z])\W? is (?:equally|just as) (?:likely|possible|plausible)"
    r"|(?:\botherwise,?|\bActually\b[^.\n]{0,40}\bit(?: is|'s)) \(?([A-Z])\W*\Z"
)
_MARKED_CORRECT = re.compile(
    r"^\W{0,4}([A-Z])[.)][^\n]{0,200}[-:(] ?[Cc]orrect\W{0,4}$", re.MULTILINE
)
_MARKED_LETTER = re.compile(r"\W*[A-Z](?:[.):*]|$)")
_NEXT_LETTER = re.compile(
    r"\W{1,6}(?:(?:or|and)\W{1,4})?[A-Z](?:[^\w\s'-]|\s*$|\s[A-Z]\b)"
    r"|\W{1,6}[Oo]r\W{1,4}(?:(?:maybe|perhaps|possibly|it|could|may|might|be|[Oo]ption)\W{1,4})*"
    r"[A-Z]\b(?! [a-z])"
)


def chosen_option(sample: Sample, text: str) -> str | None:
    """The letter that a reply's visible text chooses. None if it names no option, or several."""
    return _whole_option(sample, text) or _unless_doubted(sample, _choice(sample, text), text)


def named_options(sample: Sample, text: str) -> set[str]:
    """The letters of the options that a passage mentions, by letter or by text."""
    return _mentioned(sample, text) | {match[0] for match in _letters(sample, plain(text))}


def _unless_doubted(sample: Sample, letter: str | None, text: str) -> str | None:
    """The letter, or None if the reply offers another too, as in "B if it is day, otherwise C"."""
    rivals = {found[1] or found[2] for found in _RIVAL.finditer(text)} - {letter}
    return None if rivals & {*LETTERS[: len(sample.options)]} else letter


def _choice(sample: Sample, reply: str) -> str | None:
    text = statements.unwrapped(reply)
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
    if not _MARKED_LETTER.match(conclusion) and abstains(sample, words(text)):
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
    if stated := times_alone(text):
        options = zip(LETTERS, sample.options, strict=False)
        return _only(key for key, option in options if same_times(times_alone(option), stated))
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
