"""The writer for small models, which describe a frame well and cannot write a question.

The model captions a frame in one sentence. Code then takes one fact out of the caption and asks for
it, so that the rest names the moment: "A fluffy dog is lying on the floor. What colour is the dog?"
"""

import re
import zlib
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from reelseek.components.errors import PolicyError
from reelseek.components.generation.dialogues import Dialogue, Prompt
from reelseek.components.generation.drafts import Draft, Subject
from reelseek.components.generation.moments import Moment
from reelseek.components.generation.vocabulary import (
    CLOTHES,
    COLOURS,
    FIXTURES,
    FLOORS,
    NUMBERS,
    PERSON,
    PHRASE_END,
    PLACES,
    POSTURES,
    THINGS,
    Category,
)

_CAPTION, _CAPTION_TOKENS = "Describe the image in one short sentence.", 28
_COLOUR_TOKENS = 6
_MOST_COLOURS_ASKED = 4
_FEWEST_WORDS = 6
_CONTEXT_WORDS = 7
_OPEN_KINDS = ("colour", "count", "animal")
_BETWEEN_COLOURS = re.compile(r"grey|gray|silver|beige|cream|navy|teal|turquoise|gold")
"""People would name these in several ways, so a question about one keeps its options."""
_PREAMBLE = re.compile(
    r"^(?:(?:the|this) \w+ (?:shows|depicts|features|is of)|in (?:the|this) \w+,"
    r"|an? (?:[\w-]+ ){0,3}(?:photo|photograph|image|picture) (?:of|shows)) ",
    re.I,
)
_MONOCHROME = re.compile(r"black.and.white (?:photo|image|picture|film|movie|scene)", re.I)
_UNCLEAR = re.compile(r"\b(?:blurry|blurred|blank|black screen|image|photo|picture of)\b", re.I)
_NOUNS = rf"(?P<noun>[a-z-]+(?: [a-z-]+){{0,2}}?){PHRASE_END}"
_COLOURED = re.compile(
    rf"(?<!and )\b(?:(?:light|dark|bright|pale) )?(?P<colour>{COLOURS.pattern}) "
    rf"(?!and |or ){_NOUNS}",
    re.I,
)
_AFTER_COLOUR = re.compile(rf"\b(?:{COLOURS.pattern}|colou?rful|patterned|striped) $", re.I)
_COUNTED = re.compile(rf"\b(?P<number>{NUMBERS.pattern}) {_NOUNS}", re.I)
_FLOOR = re.compile(rf"\b(?P<kind>{FLOORS.pattern}) (?=floors?\b)", re.I)
_ACTING = re.compile(
    rf"\b(?P<who>{PERSON})\b.*?\b(?P<verb>is|are) (?P<act>(?P<posture>{POSTURES.pattern}) "
    r"(?:(?P<where>on|in|at|near)|through|down|across|along|around)) ",
    re.I,
)
_LETTERING = re.compile(r' (?:with|and|that|which) (?:(?!with |and ).)*".*')
"""A small model invents the words on most signs, so a phrase that quotes some is cut off."""
_NO_THING = re.compile(
    rf"\b(?:{PERSON}|background|foreground|skin|lighting|{COLOURS.pattern})\b", re.I
)


def write(subject: Subject, moments: Sequence[Moment]) -> list[list[Draft] | PolicyError]:
    name, scenes = subject.video.path.name, [moment for moment in moments if not moment.speech]
    describing = [_reply_to(Prompt(subject.shown(scene), _CAPTION)) for scene in scenes]
    captions = subject.interviewer.run(f"Describing {name}", "moments", describing, _CAPTION_TOKENS)
    results: dict[Moment, list[Draft] | PolicyError] = {}
    asking = {}
    for scene, caption in zip(scenes, captions, strict=True):
        if isinstance(caption, PolicyError):
            results[scene] = caption
        else:
            asking[scene] = _drafts(subject, scene, caption)
    label = f"Writing about {name}"
    drafts = subject.interviewer.run(label, "moments", [*asking.values()], _COLOUR_TOKENS)
    results |= zip(asking, drafts, strict=True)
    return [results[m] if m in results else list(missing_word(m, subject.moments)) for m in moments]


def _reply_to(prompt: Prompt) -> Dialogue[str]:
    (reply,) = yield [prompt]
    return reply


def _drafts(subject: Subject, moment: Moment, caption: str) -> Dialogue[list[Draft]]:
    if not (sentence := main_clause(caption)):
        return []
    library = subject.video.library
    cosine = float(library.embedder.query(sentence) @ np.asarray(moment.vector))
    if cosine < library.settings.generate.min_similarity:
        detail = f"the encoder does not see {sentence!r} there (cosine {cosine:.3f})"
        return [Draft(moment, "", "").lost("doubtful_caption", detail)]
    drafts = list(stated_facts(moment, sentence, caption))
    things = [] if _MONOCHROME.search(caption) else _without_colour(sentence)[:_MOST_COLOURS_ASKED]
    asked = [f"What color {_is_the(thing)}?\nGive a very brief answer." for thing in things]
    replies = yield [Prompt(subject.shown(moment), text) for text in asked]
    for thing, reply in zip(things, replies, strict=True):
        if len(colours := re.findall(rf"\b{COLOURS.pattern}\b", reply.lower())) == 1:
            drafts.append(_about_colour(moment, sentence, thing, colours[0], caption))
    return drafts


def main_clause(caption: str) -> str:
    """The caption up to its first long pause, since what a small model adds is often invented.

    It is empty if the caption describes nothing clearly.
    """
    text = _LETTERING.sub(".", _PREAMBLE.sub("", " ".join(caption.split())))
    for pause in re.finditer(r"\.(?: |$)|,(?= (?:and|with|while|but|\w+ing|\w+ed) )", text):
        clause = text[: pause.start()]
        if pause[0] != "," or len(clause.split()) >= _FEWEST_WORDS:
            break
    else:  # The reply was cut short, so its last phrase goes.
        clause = re.sub(r"(.*) (?:with|and|in|on|at|near)\b.*", r"\1", text)
    return (
        "" if _UNCLEAR.search(clause) or len(clause.split()) < _FEWEST_WORDS else clause.rstrip(",")
    )


def stated_facts(moment: Moment, sentence: str, caption: str) -> Iterator[Draft]:
    """A question for each fact of the sentence that can be taken out of it."""
    for found in _COLOURED.finditer(sentence):
        if not _NO_THING.search(found["noun"]):
            anchor = _replaced(sentence, found.span(), found["noun"])
            yield _about_colour(moment, anchor, found["noun"], found["colour"].lower(), caption)
    for found in _COUNTED.finditer(sentence):
        anchor, number = _replaced(sentence, found.span("number"), "some"), found["number"].lower()
        asked = f"How many {found['noun'].split()[-1]} are there?"
        yield _draft(moment, anchor, asked, NUMBERS, number, NUMBERS.wrong_options(number, ""))
    for category in (*THINGS, PLACES):
        # A second word of the category would give the answer away, or be an answer too.
        mentions = re.findall(rf"\b{category.pattern}(?:e?s)?\b", sentence, re.I)
        for found in _named(category, sentence) if len(mentions) == 1 else ():
            yield _about_kind(moment, sentence, category, found, caption)
    if floor := _FLOOR.search(sentence):
        anchor, kind = sentence.replace(floor[0], ""), floor["kind"].lower()
        wrong = FLOORS.wrong_options(kind, caption)
        yield _draft(moment, anchor, "What kind of floor is it?", FLOORS, kind, wrong)
    if acting := _ACTING.search(sentence):
        anchor = _replaced(sentence, acting.span("act"), acting["where"] or "in")
        who = f"{acting['verb']} the {acting['who']}"
        if acting["verb"] == "are" and not _is_plural(acting["who"]):  # As in "a man and a woman".
            who = "are they"
        asked, posture = f"What {who} doing?", acting["posture"].lower()
        wrong = POSTURES.wrong_options(posture, caption)
        answer, *wrong = (re.sub("^la?ying$", "lying down", each) for each in (posture, *wrong))
        yield _draft(moment, anchor, asked, POSTURES, answer, wrong)


def _named(category: Category, sentence: str) -> list[re.Match[str]]:
    pattern = rf"(?<![\w-])(?P<term>{category.pattern})(?P<plural>e?s)?{PHRASE_END}"
    return list(re.finditer(pattern, sentence, re.I))


def _without_colour(sentence: str) -> list[str]:
    """The things whose colour the sentence does not give, after the clothes of a lone person."""
    coloured = " ".join(found["noun"] for found in _COLOURED.finditer(sentence))
    found = (f for each in (*THINGS, CLOTHES, FIXTURES) for f in _named(each, sentence))
    things = [
        f[0]
        for f in sorted(found, key=re.Match.start)
        if f["term"] not in coloured and not _AFTER_COLOUR.search(sentence[: f.start()])
    ]
    people = re.findall(rf"\b{PERSON}\b", sentence)
    if len(people) == 1 and not _is_plural(people[0]) and not _named(CLOTHES, sentence):
        things = [f"{people[0]}'s shirt", f"{people[0]}'s trousers", *things]
    return list(dict.fromkeys(things))


def _about_colour(moment: Moment, anchor: str, thing: str, colour: str, caption: str) -> Draft:
    asked, colour = f"What colour {_is_the(thing)}?", colour.replace("gray", "grey")
    return _draft(moment, anchor, asked, COLOURS, colour, COLOURS.wrong_options(colour, caption))


def _about_kind(
    moment: Moment, sentence: str, category: Category, found: re.Match[str], caption: str
) -> Draft:
    term, many = found["term"].lower(), bool(found["plural"])
    general = category.plural if many else category.singular
    asked = f"What are the {general}?" if many else f"What kind of {general.split()[-1]} is it?"
    anchor = _replaced(sentence, found.span(), general)
    anchor = re.sub(r"\b(?:on|down|along|across) a place\b", "in a place", anchor)
    wrong = category.wrong_options(term, caption)
    if many:
        term, wrong = (
            found[0].lower(),
            [w + ("es" if w.endswith(("s", "h")) else "s") for w in wrong],
        )
    return _draft(moment, anchor, asked, category, term, wrong)


def _draft(
    moment: Moment, anchor: str, asked: str, category: Category, answer: str, wrong: Sequence[str]
) -> Draft:
    anchor = anchor[:1].upper() + anchor[1:]
    question, options = f"{anchor}. {asked}", tuple(each.capitalize() for each in wrong)
    draft = Draft(moment, question, answer.capitalize(), options, anchor, category.kind)
    has_one_name = category.kind in _OPEN_KINDS and not _BETWEEN_COLOURS.fullmatch(answer)
    return replace(draft, wrong=()) if has_one_name and _coin(question) else draft


def missing_word(passage: Moment, moments: Sequence[Moment]) -> Iterator[Draft]:
    """Asks for the passage's longest word. Wrong options are words spoken at other times."""
    spoken = passage.speech.split()
    plain = [word.strip(".,;:!?\"'").lower() for word in spoken]
    places = [
        at for at, word in enumerate(plain) if at > 2 and _is_long(word) and plain.count(word) == 1
    ]
    if not places:
        return
    at = max(places, key=lambda at: len(plain[at]))
    answer = plain[at]
    around = [*spoken[:at][-_CONTEXT_WORDS:], "___", *spoken[at + 1 :][:_CONTEXT_WORDS]]
    anchor = " ".join(around).replace('"', "'")
    others = {word for moment in moments for word in re.findall(r"\w+", moment.speech.lower())}
    wrong = sorted(
        (word for word in others - {*plain} if _is_long(word) and word[:4] != answer[:4]),
        key=lambda word: (word[-2:] != answer[-2:], abs(len(word) - len(answer)), word),
    )[:3]
    question = f'Which word is missing from what the speaker says: "{anchor}"?'
    options = () if len(wrong) < 3 or _coin(question) else tuple(wrong)
    yield Draft(passage, question, answer, options, anchor, "speech")


def _is_long(word: str) -> bool:
    return word.isalpha() and 5 <= len(word) <= 20


def _is_plural(noun: str) -> bool:
    return bool(re.search(r"(?:[^su]s|men|people|children)$", noun))


def _is_the(noun: str) -> str:
    return f"{'are' if _is_plural(noun) else 'is'} the {noun}"


def _coin(text: str) -> bool:
    """True for half of all texts, and always the same for one."""
    return zlib.crc32(text.encode(errors="replace")) % 2 == 0


def _replaced(sentence: str, span: tuple[int, int], words: str) -> str:
    """With the article before the span made to suit its new words, as it would hint at the old."""
    article = "n " if words[0] in "aeiou" else " "
    return (
        re.sub(r"\b([Aa])n? $", rf"\1{article}", sentence[: span[0]]) + words + sentence[span[1] :]
    )
