"""What a draft must pass before anyone sees it. The first check that it fails names the loss."""

import re
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from reelseek.components.data.cells import shown
from reelseek.components.generation.dialogues import Dialogue, Prompt
from reelseek.components.generation.drafts import Draft, Subject
from reelseek.components.generation.moments import MAX_EVIDENCE_S, Moment, joined, length_s
from reelseek.components.rewards.matcher import is_correct
from reelseek.components.rewards.wording import key_words, named, words
from reelseek.components.types import LETTERS, Frame, Sample

REPLY_TOKENS = 12
_RIVALS = 3
_RIVAL_MARGIN = 0.06
"""A scene whose cosine with the anchor is this far below the true scene's shows something else."""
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
    frames = subject.unseen(moment)
    (reply,) = yield [asking(sample, frames, moment.speech)]
    if not is_correct(sample, reply):
        return draft.lost("wrong_from_evidence", f"its evidence gave {_said(reply, sample)}")
    if (yield from _answers(draft, ())):
        return draft.lost("guessable", "it was answered without the video")
    if moment.speech and (yield from _answers(draft, frames)):
        return draft.lost("speech_not_needed", "it was answered without the speech")
    return (yield from _check_elsewhere(draft, subject))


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


def asking(sample: Sample, frames: tuple[Frame, ...], speech: str = "") -> Prompt:
    text = _heard(speech) + sample.question
    if not sample.options:
        return Prompt(frames, f"{text}\nAnswer in as few words as you can.")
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


def _answers(draft: Draft, frames: tuple[Frame, ...]) -> Dialogue[bool]:
    """Whether the model is right from these frames alone, in two orders of any options."""
    for sample in map(draft.sample, (0, 1) if draft.wrong else (0,)):
        (reply,) = yield [asking(sample, frames)]
        if not is_correct(sample, reply):
            return False
    return True


def _check_elsewhere(draft: Draft, subject: Subject) -> Dialogue[Draft]:
    """Other moments that fit the question must give its answer.

    They do not join its evidence, since a small model says that most similar scenes fit.
    """
    rivals, sample = _rivals(draft, subject), draft.sample()
    verb = "Is this said or shown" if draft.moment.speech else "Does this show"
    replies = yield [
        yes_or_no(subject.shown(rival), f"{_heard(rival.speech)}{verb}: {draft.anchor}?")
        for rival in rivals
    ]
    fitting = [rival for rival, reply in zip(rivals, replies, strict=True) if is_yes(reply)]
    spans = joined(span for moment in (draft.moment, *fitting) for span in moment.spans)
    if len(fitting) == _RIVALS or length_s(spans) > MAX_EVIDENCE_S:
        return draft.lost("fits_too_much", "it fits too much of the video to name a moment")
    replies = yield [asking(sample, subject.shown(rival), rival.speech) for rival in fitting]
    for rival, reply in zip(fitting, replies, strict=True):
        if not is_correct(sample, reply):
            detail = (
                f"the moment at {rival.start_s:.0f} s fits too, and gave {_said(reply, sample)}"
            )
            return draft.lost("ambiguous", detail)
    evidence_s = tuple((round(a, 2), round(b, 2)) for a, b in draft.moment.spans)
    return replace(draft, evidence_s=evidence_s)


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
        floor = float(np.asarray(draft.moment.vector) @ query) - _RIVAL_MARGIN
    return [others[at] for at in np.argsort(-scores, kind="stable")[:_RIVALS] if scores[at] > floor]


def without_duplicates(drafts: Sequence[Draft]) -> list[Draft]:
    """Of questions that ask the same, the first stays. If their answers differ, none does."""
    results = list(drafts)
    passed = [at for at, draft in enumerate(drafts) if not draft.problem]
    asked = {at: set(key_words(drafts[at].question)) for at in passed}
    answer = {at: key_words(drafts[at].answer) for at in passed}
    for at in passed:
        draft = drafts[at]
        for before in (before for before in passed if before < at):
            other = drafts[before]
            overlap = len(asked[at] & asked[before]) / len(asked[at] | asked[before])
            if answer[at] != answer[before]:
                if overlap == 1:
                    for each in (at, before):
                        results[each] = drafts[each].lost("ambiguous", "it has two answers")
            elif not results[before].problem and (
                overlap >= _SAME_WORDING
                or (draft.kind == other.kind and {*draft.evidence_s} & {*other.evidence_s})
            ):
                results[at] = draft.lost("duplicate", f"it repeats {shown(other.question)}")
    return results
