"""What a reviewer may record. The page and the spreadsheet both follow these rules."""

from datetime import UTC, datetime

from pydantic import ValidationError

from reelseek.components.data import cells
from reelseek.components.errors import ReelseekError
from reelseek.components.review.decisions import FLAGS, Decision, History, Verdict
from reelseek.components.review.outcomes import as_label, same_words
from reelseek.components.review.questions import ReviewItem
from reelseek.components.runtime.files import first_fault
from reelseek.components.types import Sample


class Refused(ReelseekError):
    """A decision that cannot be recorded. The message never holds a label."""


def event_decision(
    sample: Sample, verdict: Verdict, answer: str, corrected_answer: str
) -> tuple[Verdict, str, str]:
    """The verdict, answer and correction to record for the spans that a reviewer gave.

    An event's spans are in view from the start, so whatever is given confirms or replaces them.
    """
    given = corrected_answer or (sample.label if verdict == "equivalent" else answer)
    if (label := as_label(given, sample)) is None:
        stretch = " between {:g} and {:g} s".format(*sample.window_s) if sample.window_s else ""
        raise Refused(
            f"{cells.shown(given)} is not a list of spans{stretch}; write each start before its "
            "end, as in 0:12-0:16; 1:40-1:44, or write none"
        )
    return ("equivalent", label, "") if label == sample.label else ("corrected", label, label)


def make_decision(
    item: ReviewItem,
    history: History,
    reviewer: str,
    verdict: Verdict,
    answer: str = "",
    corrected_answer: str = "",
    label_seen: bool = False,
) -> Decision:
    sample, first = item.sample, history.first_answer
    answer, corrected_answer = cells.text(answer), cells.text(corrected_answer)
    if verdict in (*FLAGS, "undo"):
        answer = ""
    elif sample.events_s is not None:
        verdict, answer, corrected_answer = event_decision(
            sample, verdict, answer, corrected_answer
        )
        label_seen = True
    elif first:
        if answer and not same_words(answer, first.answer, sample):
            raise Refused(
                f"the first answer, {cells.shown(first.answer)}, cannot be replaced; leave it, and "
                "give the verdict equivalent or corrected"
            )
        answer = first.answer or ""
    for written in filter(None, ("" if first else answer, corrected_answer)):
        if as_label(written, sample) is None:
            raise Refused(f"{cells.shown(written)} is not an option; give its letter or its text")
    try:
        return Decision(
            id=sample.id,
            content_hash=item.content_hash,
            reviewer=reviewer,
            verdict=verdict,
            answer=answer or None,
            corrected_answer=corrected_answer or None,
            label_seen=label_seen and bool(answer) and not first,
            time=datetime.now(UTC).isoformat(timespec="milliseconds"),
        )
    except ValidationError as error:
        raise Refused(first_fault(error)) from error
