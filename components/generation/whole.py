"""The writer for capable models, which are asked for whole questions."""

from collections.abc import Sequence
from typing import Any

from reelseek.components.data.cells import shown, text
from reelseek.components.errors import PolicyError
from reelseek.components.generation.checks import check_wording, is_yes, yes_or_no
from reelseek.components.generation.dialogues import Dialogue, Prompt
from reelseek.components.generation.drafts import Draft, Subject
from reelseek.components.generation.moments import Moment
from reelseek.components.policies.embedded_json import json_object

_REPLY_TOKENS = 640
_QUESTIONS = 3
_WRONG_OPTIONS = 3
_KINDS = ("action", "object", "colour", "count", "text", "place", "speech")
_BRIEF = f"""\
These frames, in order, are from one short moment of a long video.{{speech}}
Write {_QUESTIONS} different questions about it, for someone who must first find the moment in the \
whole video.
- Each question describes the moment well enough to tell it from similar ones. It gives no time, \
and never mentions frames, images, a transcript or "this" scene.
- {{needs}}
- The question does not hint at its answer, and common sense cannot guess it. Ask no \
yes-or-no question.
- Two questions have {_WRONG_OPTIONS} wrong options each: plausible, as long as the answer, and \
certainly false here. One has none, and an answer of one or two words.
Reply with JSON alone, and with an empty list if nothing here is clear enough:
{{{{"questions": [{{{{"moment": "the words of the question that describe the moment", "question": \
"...", "answer": "...", "wrong": ["..."], "kind": "one of {", ".join(_KINDS)}"}}}}]}}}}"""
_SEEN = "The answer is plain to see in every frame, or in what changes between them."
_HEARD = "The answer needs what is said, and where you can, what is seen as well."


def write(subject: Subject, moments: Sequence[Moment]) -> list[list[Draft] | PolicyError]:
    dialogues = [_drafts(subject, moment) for moment in moments]
    label = f"Writing about {subject.video.path.name}"
    return subject.interviewer.run(label, "moments", dialogues, _REPLY_TOKENS)


def _drafts(subject: Subject, moment: Moment) -> Dialogue[list[Draft]]:
    frames = subject.shown(moment)
    speech = f' Meanwhile someone says: "{moment.speech}"' if moment.speech else ""
    brief = _BRIEF.format(speech=speech, needs=_HEARD if speech else _SEEN)
    (reply,) = yield [Prompt(frames, brief)]
    drafts = []
    for draft in map(check_wording, read_drafts(reply, moment)):
        options = () if draft.problem else draft.wrong
        asked = f"{speech.strip()}\n{draft.question}\nCould this be a right answer:".strip()
        replies = yield [yes_or_no(frames, f"{asked} {option}") for option in options]
        if true := [option for option, said in zip(options, replies, strict=True) if is_yes(said)]:
            drafts.append(draft.lost("wrong_option_is_right", f"{shown(true[0])} may be right too"))
        else:
            drafts.append(draft)
    return drafts


def read_drafts(reply: str, moment: Moment) -> list[Draft]:
    """The questions in a reply. What is not laid out as asked becomes a draft with a problem."""
    listed = (json_object(reply) or {}).get("questions")
    if not isinstance(listed, list):
        detail = f"the writer replied {shown(reply)}; a small model needs generate.style=guided"
        return [Draft(moment, "", "").lost("malformed", detail)]
    return [_draft(item if isinstance(item, dict) else {}, moment) for item in listed[:_QUESTIONS]]


def _draft(item: dict[str, Any], moment: Moment) -> Draft:
    wrong, kind = item.get("wrong") or [], _line(item.get("kind")).lower()
    listed = wrong if isinstance(wrong, list) else [None]
    return Draft(
        moment,
        _line(item.get("question")),
        _line(item.get("answer")),
        tuple(map(_line, listed[:_WRONG_OPTIONS])),
        _line(item.get("moment")),
        kind if kind in _KINDS else "other",
    )


def _line(value: object) -> str:
    """Empty for anything but text or a number."""
    if not isinstance(value, str | int | float):
        return ""
    return " ".join(text(str(value).encode(errors="replace").decode()).split())
