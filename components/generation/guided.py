"""The writer for small models, which describe a frame well and cannot write a question.

The model captions a frame in one sentence. Code then takes one fact out of the caption and asks for
it, so that the rest names the moment: "A fluffy dog is lying on the floor. What colour is the dog?"
A longer description supplies more colours to ask for, and the captions' order more questions.
"""

import re
import zlib
from collections.abc import Iterator, Sequence
from dataclasses import replace

from reelseek.components.errors import PolicyError
from reelseek.components.generation.checks import REPLY_TOKENS, asking
from reelseek.components.generation.dialogues import Dialogue, Prompt
from reelseek.components.generation.drafts import Draft, Subject
from reelseek.components.generation.moments import Moment
from reelseek.components.generation.order import next_scenes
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
from reelseek.components.rewards.wording import key_words, stem
from reelseek.components.types import Sample

_CAPTION, _CAPTION_TOKENS = "Describe the image in one short sentence.", 28
_DETAILS, _DETAILS_TOKENS = "Describe the scene in detail.", 80
_MOST_FURTHER_THINGS = 4
_WRONG_OPTIONS = 3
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
_MANY_COLOURED = re.compile(
    rf"\b(?:{COLOURS.pattern},? and {COLOURS.pattern}|colou?rful|patterned|striped) {_NOUNS}", re.I
)
_COUNTED = re.compile(rf"\b(?P<number>{NUMBERS.pattern}) {_NOUNS}", re.I)
_FLOOR = re.compile(rf"\b(?P<kind>{FLOORS.pattern}) (?=floors?\b)", re.I)
_ACTING = re.compile(
    rf"\b(?P<who>{PERSON})\b.*?\b(?P<verb>is|are) (?P<act>(?P<posture>{POSTURES.pattern}) "
    r"(?:(?P<where>on|in|at|near)|through|down|across|along|around)) (?!to )",
    re.I,
)
_PAUSE = (
    r"\.(?: |$)|,(?! wearing)"
    r"(?= (?:and|with|while|but|likely|possibly|\w+ing|\w+ed (?:in|on|at|by|with|to|against)) )"
)
_LETTERING = re.compile(r' (?:with|and|that|which) (?:(?!with |and ).)*".*')
"""A small model invents the words on most signs, so a phrase that quotes some is cut off."""
_NO_THING = re.compile(
    rf"\b(?:{PERSON}|{COLOURS.pattern}|(?:back|fore)ground|skin|light(?:ing)?|colou?r|shade|hue"
    r"|tone|object|item|one|area|design|pattern|text|\w{4,}ly|camera)s?\b",
    re.I,
)


def write(subject: Subject, moments: Sequence[Moment]) -> list[list[Draft] | PolicyError]:
    name, scenes = subject.video.path.name, [moment for moment in moments if not moment.speech]

    def describe(label: str, text: str, max_tokens: int) -> list[str | PolicyError]:
        dialogues = [_reply_to(Prompt(subject.shown(scene), text)) for scene in scenes]
        return subject.interviewer.run(f"{label} {name}", "moments", dialogues, max_tokens)

    captions = describe("Captioning", _CAPTION, _CAPTION_TOKENS)
    descriptions = describe("Describing", _DETAILS, _DETAILS_TOKENS)
    results: dict[Moment, list[Draft] | PolicyError] = {}
    said, seen = {}, {}
    for scene, caption, details in zip(scenes, captions, descriptions, strict=True):
        if isinstance(caption, PolicyError):
            results[scene] = caption
            continue
        said[scene] = (caption, details if isinstance(details, str) else "")
        sentences = list(filter(None, map(main_clause, said[scene])))
        floor = subject.video.library.settings.generate.min_similarity
        if likely := [each for each in sentences if subject.cosine(each, scene) >= floor]:
            seen[scene] = likely
        else:
            results[scene] = [_doubted(subject, scene, each) for each in sentences[:1]]
    in_order = list(next_scenes(subject, {scene: each[0] for scene, each in seen.items()}))

    def drafts(moment: Moment) -> Dialogue[list[Draft]]:
        if moment.speech:
            found = list(missing_word(moment, subject.moments))
        else:
            found = yield from _about_scene(subject, moment, seen[moment], " ".join(said[moment]))
            found += (draft for draft in in_order if draft.moment is moment)
        return (yield from _with_likeliest_options(subject, found))

    left, label = [moment for moment in moments if moment not in results], f"Writing about {name}"
    written = subject.interviewer.run(label, "moments", list(map(drafts, left)), REPLY_TOKENS)
    results |= zip(left, written, strict=True)
    return [results[moment] for moment in moments]


def _reply_to(prompt: Prompt) -> Dialogue[str]:
    (reply,) = yield [prompt]
    return reply


def _doubted(subject: Subject, scene: Moment, sentence: str) -> Draft:
    cosine = subject.cosine(sentence, scene)
    detail = f"the encoder does not see {sentence!r} there (cosine {cosine:.3f})"
    return Draft(scene, "", "").lost("doubtful_caption", detail)


def _about_scene(
    subject: Subject, moment: Moment, sentences: Sequence[str], said: str
) -> Dialogue[list[Draft]]:
    """`sentences` are what the encoder believes of `said`, the model's words about the scene."""
    facts: dict[tuple[str, str], Draft] = {}
    for draft in (draft for each in sentences for draft in stated_facts(moment, each, said)):
        facts.setdefault((draft.kind, draft.topic), draft)
    drafts, anchor = list(facts.values()), sentences[0]
    if _MONOCHROME.search(said):
        return [draft for draft in drafts if draft.kind != "colour"]
    stated = things_in(anchor, said)
    things = [each for each in stated if ("colour", _topic(each)) not in facts]
    things = things[:_MOST_FURTHER_THINGS]
    asked = [f"What color {_is_the(thing)}?\nGive a very brief answer." for thing in things]
    replies = yield [Prompt(subject.shown(moment), text) for text in asked]
    for thing, reply in zip(things, replies, strict=True):
        colours = re.findall(rf"\b{COLOURS.pattern}\b", reply.lower())
        if len(colours) != 1 or (stated[thing] and key_words(stated[thing]) != key_words(*colours)):
            continue
        # A small model gives a scene's main colour to whatever it cannot make out.
        if all(key_words(draft.answer) != key_words(*colours) for draft in drafts):
            drafts.append(_about_colour(moment, anchor, thing, colours[0], anchor))
    return drafts


def _with_likeliest_options(subject: Subject, drafts: Sequence[Draft]) -> Dialogue[list[Draft]]:
    """Cuts each one's wrong options to three, among them the model's guess without the video."""
    many = [draft for draft in drafts if len(draft.wrong) > _WRONG_OPTIONS]
    replies = yield [asking(subject, Sample("", "", d.question, d.wrong), ()) for d in many]
    guesses = dict(zip(many, map(key_words, replies), strict=True))

    def cut(draft: Draft) -> Draft:
        ranked = sorted(draft.wrong, key=lambda option: key_words(option) != guesses.get(draft))
        return replace(draft, wrong=tuple(ranked[:_WRONG_OPTIONS]))

    return list(map(cut, drafts))


def main_clause(caption: str) -> str:
    """The caption up to its first long pause, since what a small model adds is often invented.

    It is empty if the caption describes nothing clearly.
    """
    text = _LETTERING.sub(".", _PREAMBLE.sub("", " ".join(caption.split())))
    for pause in re.finditer(_PAUSE, text):
        clause = text[: pause.start()]
        if pause[0] != "," or len(clause.split()) >= _FEWEST_WORDS:
            break
    else:  # The reply was cut short, so its last phrase goes.
        clause = re.sub(r"(.*) (?:with|and|in|on|at|near)\b.*", r"\1", text)
    if _UNCLEAR.search(clause) or len(clause.split()) < _FEWEST_WORDS:
        return ""
    return clause[0].upper() + clause[1:].rstrip(",")


def stated_facts(moment: Moment, sentence: str, caption: str) -> Iterator[Draft]:
    """A question for each fact of the sentence that can be taken out of it."""
    for found in _COLOURED.finditer(sentence):
        if not _NO_THING.search(found["noun"]):
            anchor = _replaced(sentence, found.span(), found["noun"])
            yield _about_colour(moment, anchor, found["noun"], found["colour"].lower(), sentence)
    for found in _COUNTED.finditer(sentence):
        anchor, number = _replaced(sentence, found.span("number"), "some"), found["number"].lower()
        asked = f"How many {found['noun'].split()[-1]} are there?"
        yield _draft(moment, anchor, asked, NUMBERS, number, NUMBERS.wrong_options(number, ""))
    for category in (*THINGS, PLACES):
        # A second word of the category would give the answer away, or be an answer too.
        mentions = re.findall(rf"\b{category.pattern}(?:e?s)?\b", sentence, re.I)
        for found in _named(category, sentence) if len(mentions) == 1 else ():
            if not sentence.startswith(" of ", found.end()):  # As in "a box of peaches".
                yield _about_kind(moment, sentence, category, found, caption)
    if floor := _FLOOR.search(sentence):
        anchor, kind = sentence.replace(floor[0], ""), floor["kind"].lower()
        wrong = FLOORS.wrong_options(kind, caption)
        draft = _draft(moment, anchor, "What kind of floor is it?", FLOORS, kind, wrong)
        yield replace(draft, topic="floor")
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


def things_in(sentence: str, said: str) -> dict[str, str]:
    """The sentence's things, and others to which `said` gives a colour, each with any such colour.

    Clothes that the sentence leaves out count only where it has one person to wear them.
    """
    named = (found for each in (*THINGS, CLOTHES, FIXTURES) for found in _named(each, sentence))
    things = {found[0]: "" for found in sorted(named, key=re.Match.start)}
    for found in _COLOURED.finditer(said):
        things[found["noun"]] = things.get(found["noun"]) or found["colour"]
    people = re.findall(rf"\b{PERSON}\b", sentence)
    wearer = people[0] if len(people) == 1 and not _is_plural(people[0]) else ""
    taken = {_topic(found["noun"]) for found in _MANY_COLOURED.finditer(said)}
    distinct = {}
    for thing, colour in things.items():
        is_worn = bool(_named(CLOTHES, thing)) and thing not in sentence
        if _topic(thing) not in taken and not _NO_THING.search(thing) and (wearer or not is_worn):
            distinct[f"{wearer}'s {thing}" if is_worn else thing] = colour
            taken.add(_topic(thing))
    return distinct


def _about_colour(moment: Moment, anchor: str, thing: str, colour: str, sentence: str) -> Draft:
    """Other things of the same colour lose that word too, as it would give the answer away."""
    asked, colour = f"What colour {_is_the(thing)}?", colour.replace("gray", "grey")
    for found in reversed(list(_COLOURED.finditer(anchor))):
        if key_words(found["colour"]) == key_words(colour):
            anchor = _replaced(anchor, found.span(), found["noun"])
    draft = _draft(moment, anchor, asked, COLOURS, colour, COLOURS.wrong_options(colour, sentence))
    return replace(draft, topic=_topic(thing))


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
    """Asks for the passage's longest word. Wrong options are spoken elsewhere, and end alike."""
    spoken = passage.speech.split()
    plain = [word.strip(".,;:!?\"'").lower() for word in spoken]
    places = [
        at for at, word in enumerate(plain) if at > 2 and _is_long(word) and plain.count(word) == 1
    ]
    if not places:
        return
    at = max(places, key=lambda at: len(plain[at]))
    answer, ending = plain[at], plain[at][-2:]
    around = [*spoken[:at][-_CONTEXT_WORDS:], "___", *spoken[at + 1 :][:_CONTEXT_WORDS]]
    anchor = " ".join(around).replace('"', "'")
    others = {word for moment in moments for word in re.findall(r"\w+", moment.speech.lower())}
    wrong = sorted(
        (w for w in others - {*plain} if _is_long(w) and w[-2:] == ending and w[:4] != answer[:4]),
        key=lambda word: (abs(len(word) - len(answer)), word),
    )[: 2 * _WRONG_OPTIONS]
    question = f'Which word is missing from what the speaker says: "{anchor}"?'
    options = () if len(wrong) < _WRONG_OPTIONS or _coin(question) else tuple(wrong)
    yield Draft(passage, question, answer, options, anchor, "speech")


def _is_long(word: str) -> bool:
    return word.isalpha() and 5 <= len(word) <= 20


def _is_plural(noun: str) -> bool:
    return bool(re.search(r"(?:[^su]s|men|people|children)$", noun))


def _topic(thing: str) -> str:
    return stem(re.split(r"[ -]", thing.lower())[-1])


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
