"""What a draft must pass before anyone sees it. The first check that it fails names the loss."""

import re
from collections.abc import Sequence
from dataclasses import replace
from itertools import combinations

import numpy as np

from reelseek.components.data.cells import shown
from reelseek.components.generation.dialogues import Dialogue, Prompt
from reelseek.components.generation.drafts import BEFORE_CUT_S, Draft, Subject
from reelseek.components.generation.moments import MAX_EVIDENCE_S, Moment, joined, length_s
from reelseek.components.rewards.matcher import is_correct
from reelseek.components.rewards.wording import key_words, named, words
from reelseek.components.types import LETTERS, Frame, Sample

REPLY_TOKENS = 24
_RIVALS = 3
_RIVAL_MARGIN, _RIVAL_MARGIN_UNASKED = 0.06, 0.03
"""A scene whose cosine with the anchor is this far below the true scene's shows something else.

The second is for a small model, which is not asked whether a scene fits.
"""
_OTHER_SPANS = 2
_MAX_CHARACTERS = 400
_MAX_OPEN_WORDS = 3
_SAME_WORDING = 0.7
_POINTS_AT_THE_PROMPT = re.compile(
    r"\b(?:th(?:is|ese) (?:image|frame|picture|photo|clip|scene|moment|shot)s?"
    r"|the (?:\w+ )?(?:image|frame)s?\?|in the (?:\w+ )?(?:image|frame)s?|transcript)(?!\w)",
    re.IGNORECASE,
)


def check(draft: Draft, subject: Subject) -> Dialogue[Draft]:
    """The draft with its evidence, or with its problem."""
    if (draft := check_wording(draft)).problem:
        return draft
    moment, sample = draft.moment, draft.sample()
    rivals = yield from _fitting(draft, subject)
    spans = joined(span for each in (moment, *rivals) for span in each.spans)
    if len(rivals) == _RIVALS or length_s(spans) > MAX_EVIDENCE_S:
        return draft.lost("fits_too_much", "it fits too much of the video to name a moment")
    if (yield from _answers(draft, subject, ())):
        return draft.lost("guessable", "it was answered without the video")
    frames = _with_next(draft, subject, moment, subject.unseen(moment))
    (reply,) = yield [asking(subject, sample, frames, moment.speech)]
    if not is_correct(sample, reply):
        return draft.lost("wrong_from_evidence", f"its evidence gave {_said(reply, sample)}")
    if moment.speech and (yield from _answers(draft, subject, frames)):
        return draft.lost("speech_not_needed", "it was answered without the speech")
    _, *returns = sorted(moment.spans, key=lambda span: span[0] - span[1])
    for other in (*rivals, *(Moment((span,)) for span in returns[:_OTHER_SPANS])):
        frames = _with_next(draft, subject, other, subject.shown(other))
        (reply,) = yield [asking(subject, sample, frames, other.speech)]
        if not is_correct(sample, reply):
            detail = f"the moment at {other.start_s:.0f} s fits too, and gave "
            return draft.lost("ambiguous", detail + _said(reply, sample))
    # The rivals do not join its evidence, since many only resemble what the question describes.
    spans = moment.spans
    if draft.asks_next and (after := subject.after(moment)):
        spans = ((max(moment.start_s, after.start_s - BEFORE_CUT_S), after.spans[0][1]),)
    return replace(draft, evidence_s=tuple((round(a, 2), round(b, 2)) for a, b in spans))


def _with_next(
    draft: Draft, subject: Subject, moment: Moment, frames: tuple[Frame, ...]
) -> tuple[Frame, ...]:
    """The moment's frames, and those of what follows it if the draft asks for that."""
    after = subject.after(moment) if draft.asks_next else None
    return frames + subject.unseen(after) if after else frames


def check_wording(draft: Draft) -> Draft:
    if draft.problem:
        return draft
    options = [key_words(option) for option in (draft.answer, *draft.wrong)]
    texts = (draft.question, draft.answer, draft.anchor, *draft.wrong)
    if not all(words(text) and len(text) <= _MAX_CHARACTERS for text in texts):
        return draft.lost("malformed", "a part of it is empty or too long")
    if len({*map(tuple, options)}) < len(options):
        return draft.lost("malformed", "two of its options are the same")
    if not draft.wrong and len(options[0]) > _MAX_OPEN_WORDS:
        return draft.lost("malformed", "its answer is too long to be matched without options")
    if _POINTS_AT_THE_PROMPT.search(draft.question):
        return draft.lost("no_moment_named", "it points at what its writer was shown")
    if named(options[:1], draft.question):
        return draft.lost("answer_given_away", "the question holds the answer")
    return draft


def asking(subject: Subject, sample: Sample, frames: tuple[Frame, ...], speech: str = "") -> Prompt:
    """A small model is not shown the options, and its reply is held to one of their texts."""
    text = _heard(speech) + sample.question
    if subject.is_small_model or not sample.options:
        forms = (form for each in sample.options for form in (each.capitalize(), each.lower()))
        choices = tuple(f"{form}." for form in forms)
        return Prompt(frames, f"{text}\nAnswer in as few words as you can.", choices)
    lettered = dict(zip(LETTERS, sample.options, strict=False))
    listed = "".join(f"\n{letter}. {option}" for letter, option in lettered.items())
    return Prompt(frames, f"{text}{listed}\nAnswer with the letter.", tuple(lettered))


def is_yes(reply: str) -> bool:
    return words(reply)[:1] == ["yes"]


def yes_or_no(frames: tuple[Frame, ...], question: str) -> Prompt:
    return Prompt(frames, f"{question}\nAnswer yes or no.", ("Yes", "No"))


def _heard(speech: str) -> str:
    return f'Someone says: "{speech}"\n' if speech else ""


def _said(reply: str, sample: Sample) -> str:
    return shown(dict(zip(LETTERS, sample.options, strict=False)).get(reply, reply))


def _answers(draft: Draft, subject: Subject, frames: tuple[Frame, ...]) -> Dialogue[bool]:
    """Whether the model is right from these frames alone, in two orders of any listed options."""
    for turn in range(2 if draft.wrong and not subject.is_small_model else 1):
        (reply,) = yield [asking(subject, sample := draft.sample(turn), frames)]
        if not is_correct(sample, reply):
            return False
    return True


def _fitting(draft: Draft, subject: Subject) -> Dialogue[list[Moment]]:
    """The other moments that the question could be about."""
    rivals = _rivals(draft, subject)
    if subject.is_small_model:
        return rivals
    verb = "Is this said or shown" if draft.moment.speech else "Does this show"
    replies = yield [
        yes_or_no(subject.shown(rival), f"{_heard(rival.speech)}{verb}: {draft.anchor}?")
        for rival in rivals
    ]
    return [rival for rival, reply in zip(rivals, replies, strict=True) if is_yes(reply)]


def _rivals(draft: Draft, subject: Subject) -> list[Moment]:
    """The other moments that fit its anchor best: scenes by their look, and speech by its words."""
    alike = (m for m in subject.moments if bool(m.speech) == bool(draft.moment.speech))
    if not (others := [moment for moment in alike if moment is not draft.moment]):
        return []
    if draft.moment.speech:
        wanted = set(key_words(draft.anchor))
        scores = np.array(
            [len(wanted & set(words(other.speech))) / len(wanted) for other in others]
        )
        floor = 0.5
    else:
        query = subject.video.library.embedder.query(draft.anchor)
        scores = np.array([other.vector for other in others]) @ query
        margin = _RIVAL_MARGIN_UNASKED if subject.is_small_model else _RIVAL_MARGIN
        floor = subject.cosine(draft.anchor, draft.moment) - margin
    return [others[at] for at in np.argsort(-scores, kind="stable")[:_RIVALS] if scores[at] > floor]


def without_duplicates(drafts: Sequence[Draft]) -> list[Draft]:
    """Of questions that ask the same, the first stays. If their answers differ, none does."""
    results = list(drafts)
    passed = [at for at, draft in enumerate(drafts) if not draft.problem]
    asked = {at: key_words(drafts[at].question) for at in passed}
    answer = {at: key_words(drafts[at].answer) for at in passed}
    for first, second in combinations(passed, 2):
        if asked[first] == asked[second] and answer[first] != answer[second]:
            for at in (first, second):
                results[at] = drafts[at].lost("ambiguous", "it has two answers")
    for first, second in combinations(passed, 2):
        if answer[first] != answer[second] or results[first].problem or results[second].problem:
            continue
        earlier, later = drafts[first], drafts[second]
        shared = len({*asked[first]} & {*asked[second]}) / len({*asked[first], *asked[second]})
        alike = earlier.kind == later.kind and (
            later.topic or earlier.moment.resembles(later.moment)
        )
        if earlier.topic == later.topic and (alike or shared >= _SAME_WORDING):
            results[second] = later.lost("duplicate", f"it repeats {shown(earlier.question)}")
    return results
