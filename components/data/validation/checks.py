"""Runs the checks on rows, and puts each failure into words, with its remedy."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from reelseek.components.data import cells
from reelseek.components.data.identity import Contents, identify
from reelseek.components.data.rows import Problem, Row
from reelseek.components.data.validation.expectations import RULES, validate, validate_quickly
from reelseek.components.data.validation.facts import ROW_PROBLEMS, gather

_DETAILS = {
    **{reason: f"{{{reason}}}" for reason in ROW_PROBLEMS},
    "bad_specification": "{bad_specification}; correct the formula, or remove it",
    "key_frame_past_end": "{key_frame_past_end}; correct its number, or remove it",
    "no_id": "the id is empty; give the row an id of its own",
    "no_video": "no video is named; fill in the file's path",
    "no_question": "the question is empty; write it, or delete the row",
    "missing_video": "{video_error}",
    "empty_video": "{video} is an empty file; copy or download it again",
    "single_option": "there is only one option; put | between options, or list none",
    "too_many_options": "there are {options} options, and letters for only 26; remove some",
    "split_conflict": "{split_conflict}; give all of its rows the same split, or use one split",
    "unlabelled": "there is no answer; fill it in to train on this row or score it",
    "ambiguous_answer": "the right option is listed {right_options} times; keep one",
    "conflicting_answers": "this question on this video has another answer at {other}; keep the "
    "row that is right",
    "duplicate_id": "the id is also used at {other}; change one of them",
    "duplicate_question": "this question on this video is also at {other}; delete one of the rows",
    "repeated_options": "two options have the same text; change or remove one",
    "empty_option": "an option is empty; fill it in or remove it",
    "missing_subtitles": "{missing_subtitles} does not exist, so no subtitles are used; correct "
    "the path",
}


@dataclass(frozen=True)
class Finding:
    position: int
    """Of the row, in the list that was checked."""
    reason: str
    detail: str

    @property
    def unusable(self) -> bool:
        return RULES[self.reason].unusable


def check(
    rows: Sequence[Row], contents: Contents, copies: Iterable[tuple[str, str]] = ()
) -> list[Finding]:
    """Findings in row order. `copies` are pairs of content hashes that count as one video."""
    return _findings(rows, gather(rows, contents, copies), validate)


def rejected(rows: Sequence[Row], contents: Contents | None = None) -> dict[int, list[Problem]]:
    """By position, the rows that `check` rejects, each with all its errors. It decodes nothing.

    The videos are hashed unless `contents` is given. With `Contents({}, {})` none is looked for.
    """
    contents = contents or identify(row.sample.video for row in rows)
    errors = defaultdict(list)
    for finding in _findings(rows, gather(rows, contents), validate_quickly):
        if finding.unusable:
            errors[finding.position].append(Problem(finding.reason, finding.detail))
    return dict(errors)


def _findings(
    rows: Sequence[Row],
    facts: Sequence[Mapping[str, Any]],
    run_rules: Callable[[Sequence[Mapping[str, Any]]], dict[str, list[int]]],
) -> list[Finding]:
    """A finding for each rule that a row breaks. Of duplicates, the first usable one has none."""
    findings = []
    unusable: set[int] = set()
    for reason, positions in run_rules(facts).items():
        others = dict.fromkeys(positions, 0)
        if reason == "conflicting_answers":
            others = _rivals(_groups(positions, facts, "question_on_video"), facts)
        elif RULES[reason].expectation == "ExpectColumnValuesToBeUnique":
            column = RULES[reason].arguments["column"]
            others = _copies(_groups(positions, facts, column), unusable)
        for position, other in others.items():
            detail = _DETAILS[reason].format(**facts[position], other=rows[other].origin)
            findings.append(Finding(position, reason, detail.removesuffix(".")))
        if RULES[reason].unusable:
            unusable.update(others)
    return sorted(findings, key=lambda finding: finding.position)


def usable_rows(rows: Sequence[Row], contents: Contents) -> list[Row]:
    """The rows that `curate` passes on to review."""
    return sort_out(rows, _findings(rows, gather(rows, contents), validate_quickly))[0]


def sort_out(
    rows: Sequence[Row], findings: Sequence[Finding]
) -> tuple[list[Row], list[tuple[Row, Problem]], list[tuple[Row, Problem]]]:
    """The usable rows, the others with their faults, and the warnings on the usable.

    An unusable row has one problem: its first error, with its other findings in the detail.
    """
    by_row = defaultdict(list)
    for finding in findings:
        by_row[finding.position].append(finding)
    usable, unusable, warned = [], [], []
    for position, row in enumerate(rows):
        found = sorted(by_row.get(position, ()), key=lambda finding: not finding.unusable)
        if found and found[0].unusable:
            others = "".join(f". Also {other.reason}: {other.detail}" for other in found[1:])
            unusable.append((row, Problem(found[0].reason, found[0].detail + others)))
            continue
        warned += [(row, Problem(finding.reason, finding.detail)) for finding in found]
        unsubtitled = any(finding.reason == "missing_subtitles" for finding in found)
        sample = replace(row.sample, subtitles=None) if unsubtitled else row.sample
        usable.append(replace(row, sample=sample, problems=()))
    return usable, unusable, warned


def with_import_warnings(row: Row) -> Row:
    """Adds what is plainly wrong, found without the video or the suite's slow start."""
    sample = row.sample
    plain = {
        "no_video": not sample.video,
        "no_question": not sample.question,
        "single_option": len(sample.options) == 1,
        "repeated_options": len(set(map(cells.folded, sample.options))) < len(sample.options),
        "empty_option": "" in sample.options,
    }
    return row.with_problems(*(Problem(name, _DETAILS[name]) for name in plain if plain[name]))


def counts(reasons: Iterable[str]) -> dict[str, int]:
    return dict(Counter(reasons).most_common())


def _groups(
    positions: Iterable[int], facts: Sequence[Mapping[str, Any]], column: str
) -> Iterable[list[int]]:
    groups = defaultdict(list)
    for position in positions:
        groups[facts[position][column]].append(position)
    return groups.values()


def _copies(groups: Iterable[list[int]], unusable: set[int]) -> dict[int, int]:
    """Each duplicate, with the row that is kept in its place."""
    copies = {}
    for group in groups:
        kept = next((position for position in group if position not in unusable), group[0])
        copies.update({position: kept for position in group if position != kept})
    return copies


def _rivals(groups: Iterable[list[int]], facts: Sequence[Mapping[str, Any]]) -> dict[int, int]:
    """Each row, with one that answers its question differently."""
    rivals = {}
    for group in groups:
        first = facts[group[0]]["answer"]
        second = next(position for position in group if facts[position]["answer"] != first)
        rivals.update({at: second if facts[at]["answer"] == first else group[0] for at in group})
    return rivals
