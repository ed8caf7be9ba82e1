"""What reviewers' decisions mean for the samples. Each is tied to the content reviewed."""

import hashlib
import json
import math
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from reelseek.components.data import cells
from reelseek.components.data.authorship import as_verified
from reelseek.components.data.rows import Problem, Row
from reelseek.components.data.text_files import read_text
from reelseek.components.errors import ReelseekError
from reelseek.components.review.decisions import FLAGS, DecisionLog, History
from reelseek.components.rewards.events import all_matched
from reelseek.components.rewards.matcher import is_correct
from reelseek.components.runtime.files import write_jsonl
from reelseek.components.types import LETTERS, Sample, write_spans

DECISIONS = Path("reviews/decisions.jsonl")
PENDING = Path("reviews/pending.jsonl")
_STALE = Problem(
    "stale_specification",
    "its specification is ignored, since a reviewer changed the answer that it was written for; "
    "put the new answer and a specification for it in the table",
)


@dataclass(frozen=True)
class Reviewed:
    kept: list[Row] = field(default_factory=list)
    rejected: list[tuple[Row, Problem]] = field(default_factory=list)
    outstanding: list[Row] = field(default_factory=list)
    warned: list[tuple[Row, Problem]] = field(default_factory=list)


def content_hash(sample: Sample, video_id: str) -> str:
    """Stored in every decision, so what it covers can change only with a new format."""
    event = [] if sample.events_s is None else [sample.window_s]
    content = json.dumps([video_id, sample.question, sample.options, sample.label, *event])
    return hashlib.sha256(content.encode()).hexdigest()[:32]


def pending_message(outstanding: int, total: int) -> str:
    return (
        f"{outstanding} of {total} samples await review; they are listed in {PENDING}.\n"
        "Review them with `reelseek review`, then run again. To go on with the verified samples "
        "only: reelseek run --set data.verified_only=true"
    )


def apply_reviews(rows: Iterable[Row], video_ids: Mapping[str, str], root: Path) -> Reviewed:
    log = DecisionLog(root / DECISIONS)
    reviewed = Reviewed()
    for row in rows:
        sample = row.sample
        histories = log.about(content_hash(sample, video_ids[sample.video])).values()
        if (result := outcome(sample, histories)) is None:
            (reviewed.outstanding if row.review else reviewed.kept).append(row)
        elif isinstance(result, Problem):
            reviewed.rejected.append((row, result))
        else:
            sample = as_verified(sample)
            if sample.specification and not same_words(result, sample.label, sample):
                reviewed.warned.append((row, _STALE))
                sample = replace(sample, specification=None)
            reviewed.kept.append(replace(row, sample=_relabelled(sample, result)))
    return reviewed


def _relabelled(sample: Sample, label: str) -> Sample:
    if label == sample.label:
        return sample
    if sample.events_s is None:
        return replace(sample, answer=label)
    return replace(sample, events_s=cells.event_spans(label))


def write_pending(rows: Sequence[Row], video_ids: Mapping[str, str], root: Path) -> None:
    """Lists what awaits review, without the labels. With nothing waiting, there is no file."""
    path = root / PENDING
    if path.exists():
        typed = {line for line in read_text(path).encode().splitlines() if b'"verdict":' in line}
        log = root / DECISIONS
        if typed and typed - set(log.read_bytes().splitlines() if log.exists() else ()):
            raise ReelseekError(
                f"{PENDING} holds decisions, but it is rewritten on every run. Move those lines "
                f"to the end of {DECISIONS} and run again."
            )
        path.unlink()
    if rows:
        lines = (
            {
                "format": 1,
                "id": sample.id,
                "content_hash": content_hash(sample, video_ids[sample.video]),
                "video": sample.video,
                "question": sample.question,
                "options": dict(zip(LETTERS, sample.options, strict=False)),
            }
            for sample in (row.sample for row in rows)
        )
        write_jsonl(path, lines)


def as_label(answer: str | None, sample: Sample) -> str | None:
    """An answer as labels are written. None if it names no option, or no spans that could be."""
    answer = cells.text(answer)
    if sample.events_s is not None:
        return _spans_label(answer, sample)
    return cells.option_letter(answer, sample.options) if sample.options else answer


def _spans_label(answer: str, sample: Sample) -> str | None:
    if answer == sample.label:
        return answer
    try:
        spans = sorted(set(cells.event_spans(answer)))
    except ValueError:
        return None
    first_s, last_s = sample.window_s or (0, math.inf)
    if not answer or any(start < first_s or end > last_s for start, end in spans):
        return None
    unchanged = write_spans(spans) == write_spans(sorted(sample.events_s or ()))
    return sample.label if unchanged else write_spans(spans)


def _wording(answer: str | None) -> str:
    return cells.folded(answer or "").rstrip(".")


def same_words(first: str | None, second: str | None, sample: Sample) -> bool:
    one, other = (_wording(as_label(answer, sample) or answer) for answer in (first, second))
    return one == other


def agrees(answer: str | None, sample: Sample) -> bool:
    label = as_label(answer, sample)
    if sample.options and label:
        return label == sample.answer
    return _wording(label) == _wording(sample.label) or is_correct(sample, answer or "")


def corrections(sample: Sample, histories: Iterable[History]) -> list[str]:
    """The labels that reviewers have put in place of the sample's own."""
    standing = (history.standing for history in histories)
    written = (decision.corrected_answer for decision in standing if decision)
    return [label for answer in written if answer and (label := as_label(answer, sample))]


def matched_label(answer: str | None, sample: Sample, corrected: Sequence[str]) -> str | None:
    """The label that an answer agrees with: the sample's, one of its corrections, or none."""
    # "Dark red" agrees with the label "red" too, so a correction in the very words comes first.
    exact = [label for label in corrected if same_words(answer, label, sample)]
    labels = filter(None, (*exact, sample.label, *corrected))
    return next((one for one in labels if agrees(answer, _relabelled(sample, one))), None)


def _shared_spans(sample: Sample, labels: Collection[str]) -> str | None:
    """Reviewers who mark the same occurrences agree, though their edges differ a little.

    The label is then the last reviewer's who moved an edge.
    """
    if not labels:
        return None
    chosen = [sample.label, *(label for label in labels if label != sample.label)][-1]
    spans = cells.event_spans(chosen)
    return chosen if all(all_matched(cells.event_spans(each), spans) for each in labels) else None


def outcome(sample: Sample, histories: Collection[History]) -> str | Problem | None:
    """The one label that all its reviewers arrive at, or why there is none. None if undecided."""
    answers, corrected = {}, corrections(sample, histories)
    for history in histories:
        if not (decision := history.standing):
            continue
        who, answer = cells.shown(decision.reviewer), sample.label
        if decision.verdict in FLAGS:
            return Problem(f"review_{decision.verdict}", f"{who} found it {decision.verdict}")
        if decision.verdict == "corrected":
            answer = as_label(decision.corrected_answer, sample)
        elif decision.verdict == "answered":
            # A second try proves nothing, as the first gave the label away.
            attempts = (history.first_answer or decision).answer, decision.answer
            answer, again = (matched_label(attempt, sample, corrected) for attempt in attempts)
            if answer is None or again != answer:
                return Problem(
                    "review_disagreed",
                    f"{who} answered {cells.shown(attempts[answer is not None])} and the label is "
                    f"{cells.shown(sample.answer_text)}; to keep it, give it the verdict "
                    "equivalent or corrected",
                )
        if answer is None:
            wanted = "one of its options" if sample.options else "a list of its spans, or none"
            raise ReelseekError(
                f"{DECISIONS}: {who} corrected {cells.shown(sample.id)} to "
                f"{cells.shown(decision.corrected_answer)}, which is not {wanted}. "
                "Append a decision that is."
            )
        answers[who] = answer
    if sample.events_s is not None and (shared := _shared_spans(sample, answers.values())):
        return shared
    if len(set(map(_wording, answers.values()))) > 1:
        views = ", ".join(f"{who} has {cells.shown(answer)}" for who, answer in answers.items())
        return Problem("reviewers_differ", views)
    return next(iter(answers.values()), None)
