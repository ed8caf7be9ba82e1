"""Gathers the facts that the suite tests, and puts its failures into words."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from reelseek.components.data import cells
from reelseek.components.data.fields import is_file
from reelseek.components.data.identity import Contents
from reelseek.components.data.rows import Problem, Row
from reelseek.components.data.split import contradiction, units
from reelseek.components.data.validation.expectations import RULES, validate

_IMPORT_PROBLEMS = (
    "extra_cells",
    "unmatched_answer",
    "bad_time",
    "bad_key_frame",
    "key_frame_past_end",
    "bad_tags",
    "bad_split",
    "bad_specification",
)
_DETAILS = {
    **{reason: f"{{{reason}}}" for reason in _IMPORT_PROBLEMS},
    "no_id": "the id is empty",
    "no_video": "no video is named",
    "no_question": "the question is empty",
    "missing_video": "{video_error}",
    "empty_video": "{video} is an empty file; copy or download it again",
    "single_option": "there is only one option; put | between options",
    "too_many_options": "there are {options} options, and letters for only 26",
    "split_conflict": "{split_conflict}; give all of its rows the same split",
    "unlabelled": "there is no answer",
    "ambiguous_answer": "the right option is listed {right_options} times",
    "conflicting_answers": "this question on this video has another answer at {other}",
    "duplicate_id": "the id is also used at {other}",
    "duplicate_question": "this question on this video is also at {other}",
    "shared_video": "the video is also in the other set, at {same_content_as}",
    "shared_video_name": "a different file with this name is in the other set, at {same_name_as}",
    "repeated_options": "two options have the same text",
    "empty_option": "an option is empty",
    "missing_subtitles": "{missing_subtitles} does not exist, so no subtitles are used",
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


def check(rows: Sequence[Row], contents: Contents, against: Sequence[Row] = ()) -> list[Finding]:
    """Findings in row order. Of duplicates, the first usable one is not a finding."""
    facts = _facts(rows, contents, against)
    findings = []
    unusable: set[int] = set()
    for reason, positions in validate(facts).items():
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
    return sort_out(rows, check(rows, contents))[0]


def sort_out(
    rows: Sequence[Row], findings: Sequence[Finding]
) -> tuple[list[Row], list[tuple[Row, Problem]], list[tuple[Row, Problem]]]:
    """The usable rows, the others with their first fault, and the warnings on the usable."""
    faults = {f.position: f for f in reversed(findings) if f.unusable}
    warnings = [f for f in findings if f.position not in faults]
    unsubtitled = {f.position for f in warnings if f.reason == "missing_subtitles"}
    usable = [
        replace(
            row,
            sample=replace(row.sample, subtitles=None) if at in unsubtitled else row.sample,
            problems=(),
        )
        for at, row in enumerate(rows)
        if at not in faults
    ]

    def named(found: Iterable[Finding]) -> list[tuple[Row, Problem]]:
        return [(rows[f.position], Problem(f.reason, f.detail)) for f in found]

    return usable, named(faults[at] for at in sorted(faults)), named(warnings)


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
    found = [Problem(name, _DETAILS[name]) for name in plain if plain[name]]
    return replace(row, problems=(*row.problems, *found)) if found else row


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


def _video_facts(
    rows: Sequence[Row], contents: Contents, against: Sequence[Row]
) -> dict[str, dict[str, Any]]:
    by_content: dict[str, str] = {}
    by_name: dict[str, str] = {}
    by_id: dict[str, str] = {}

    def ids(row: Row) -> list[str]:
        """A benchmark's file names are ids. So is an absent file's, as all there is to go by."""
        video = row.sample.video
        named = row.sample.benchmark or video not in contents.ids
        return list(filter(None, [Path(video).stem if named else "", row.source_video]))

    for video, row in {row.sample.video: row for row in reversed(against)}.items():
        if video in contents.ids:
            by_content[contents.ids[video]] = by_name[Path(video).stem] = row.origin
        by_id |= dict.fromkeys(ids(row), row.origin)
    facts = {}
    for video, row in {row.sample.video: row for row in rows}.items():
        content, name = contents.ids.get(video), Path(video).stem
        matches = [by_content.get(content or ""), by_id.get(name)]
        matches += [by_id.get(own) or by_name.get(own) for own in ids(row)]
        same = next(filter(None, matches), None)
        facts[video] = {
            "video": video or None,
            "video_error": contents.errors.get(video),
            "video_bytes": Path(video).stat().st_size if content else None,
            "same_content_as": same,
            "same_name_as": None if same else by_name.get(name),
        }
    return facts


def _facts(rows: Sequence[Row], contents: Contents, against: Sequence[Row]) -> list[dict[str, Any]]:
    videos = _video_facts(rows, contents, against)
    subtitles = {row.sample.subtitles or "" for row in rows}
    absent = {file for file in subtitles if file and not is_file(file)}
    conflicts = {}
    if any(row.split for row in rows):
        # A file that is absent is known by its path.
        names = {video: contents.ids.get(video, video) for video in videos if video}
        for unit in units(rows, names):
            conflicts |= dict.fromkeys((row.sample.video for row in unit.rows), contradiction(unit))
    facts = []
    answers = defaultdict(set)
    for row in rows:
        sample = row.sample
        options = [cells.folded(option) for option in sample.options]
        answer = cells.folded(sample.answer_text or "")
        video = contents.ids.get(sample.video, sample.video)
        parts = [video, cells.folded(sample.question), *sorted(options)]
        asked = "\n".join(parts) if video and sample.question else None
        problems: dict[str, str | None] = dict.fromkeys(_IMPORT_PROBLEMS)
        for reason in {problem.reason for problem in row.problems} & problems.keys():
            problems[reason] = "; ".join(p.detail for p in row.problems if p.reason == reason)
        facts.append(
            {
                **videos[sample.video],
                **problems,
                "id": sample.id or None,
                "split_conflict": conflicts.get(sample.video),
                "question": sample.question or None,
                "question_on_video": asked,
                "answered_question": asked and f"{asked}\n\n{answer}",
                "answer": answer,
                "label": answer or problems["unmatched_answer"],
                "options": len(options),
                "right_options": options.count(answer) if answer else 0,
                "repeated_options": len(options) - len(set(options)),
                "empty_options": options.count(""),
                "missing_subtitles": sample.subtitles if sample.subtitles in absent else None,
            }
        )
        if asked and answer:
            answers[asked].add(answer)
    for fact in facts:
        given = answers.get(fact["question_on_video"], ()) if fact["answer"] else ()
        fact["answers_to_question"] = len(given)
    return facts
