"""Questions out to a spreadsheet, and decisions back from it."""

import csv
import re
import time
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import Literal

from reelseek.components.data import cells
from reelseek.components.data.fields import within
from reelseek.components.data.importers.table_files import Record, read_records
from reelseek.components.data.rows import WrongFormat
from reelseek.components.errors import ReelseekError
from reelseek.components.review.decisions import (
    FLAGS,
    Decision,
    DecisionLog,
    History,
    Verdict,
    person,
)
from reelseek.components.review.outcomes import DECISIONS, same_words
from reelseek.components.review.questions import ReviewItem, ReviewSet
from reelseek.components.review.rules import Refused, event_decision, make_decision
from reelseek.components.runtime.outputs import writing_file
from reelseek.components.types import LETTERS, Sample

Selection = Literal["pending", "all", "decided"]
_ASKED = ("id", "video", "question", "options", "evidence_s", "answer", "verdict")
_BLIND = (*_ASKED, "key")
_DECIDED = (*_ASKED, "label", "corrected_answer", "reviewer", "key")
_NEEDED = ("question", "answer", "key")
_WIDTHS = {"video": 28, "question": 60, "options": 36, "answer": 28, "label": 28}
_VERDICTS: tuple[Verdict, ...] = (
    "answered",
    "equivalent",
    "corrected",
    "unanswerable",
    "ambiguous",
)
# The letter stops a spreadsheet from reading a hash as a number. After the hash come the
# length of the reviewer's history at the export, and the export's time in milliseconds.
_KEY = re.compile(r"q([0-9a-f]{32})(?:-(\d{1,9}))?(?:-t(\d{1,15}))?")
# Where a spreadsheet may start a cell: in some countries, it splits CSV at semicolons.
_CELL_START, _FORMULA = r"(^|[;\t\r\n])", r"""(?=[ "']*[-=+@])"""
_NOT_IN_XML = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ufffe\uffff]")
_MAX_WORKBOOK_ROWS = 1_048_575
_COMPARED_CHARACTERS = 1000


@dataclass
class Imported:
    added: int = 0
    known: int = 0
    blank: int = 0
    outdated: list[str] = field(default_factory=list)
    refused: list[str] = field(default_factory=list)


class _Outdated(Refused):
    """The row would reverse a decision that its reviewer made after the sheet."""


class _Header:
    def is_header(self, row: Iterable[object]) -> bool:
        return not self.missing([cells.text(cell) for cell in row])

    def missing(self, header: Sequence[str]) -> list[str]:
        return [name for name in _NEEDED if name not in map(_letters, header)]

    def refusal(self, path: Path, header: Sequence[str]) -> WrongFormat:
        return WrongFormat(
            f"{path} has no column {' or '.join(map(repr, self.missing(header)))}. Fill in a sheet "
            "from `reelseek review --export FILE`, and keep its columns."
        )


def defused(text: str) -> str:
    return re.sub(_CELL_START + _FORMULA, r"\1'", text)


def restored(text: str) -> str:
    return re.sub(f"{_CELL_START}'{_FORMULA}", r"\1", text)


def export_sheet(path: Path, questions: ReviewSet, root: Path, selection: Selection) -> int:
    """Writes the questions to a .csv or .xlsx file, and returns the number of rows."""
    writer = {".csv": _write_csv, ".xlsx": _write_workbook}.get(path.suffix.lower())
    if writer is None:
        raise ReelseekError(f"Cannot export to {path}. Name a file that ends in .csv or .xlsx.")
    header = _DECIDED if selection == "decided" else _BLIND
    rows = [[row.get(name, "") for name in header] for row in _rows(questions, root, selection)]
    with writing_file(path, "review sheet") as scratch:
        writer(scratch, header, rows)
    return len(rows)


def _rows(questions: ReviewSet, root: Path, selection: Selection) -> Iterator[dict[str, str]]:
    exported, log = f"t{time.time_ns() // 1_000_000}", DecisionLog(root / DECISIONS)
    for content, item in questions.items.items():
        sample = item.sample
        spans = [*sample.evidence_s, *((time_s, time_s) for time_s in sample.key_times_s)]
        spans += sample.events_s or ()
        asked = {
            "id": sample.id,
            "video": within(sample.video, root),
            "question": sample.question,
            "options": "\n".join(map("{}. {}".format, LETTERS, sample.options)) or _hint(sample),
            "evidence_s": "; ".join(f"{start:g} to {end:g}" for start, end in spans),
            "key": f"q{content}-{exported}",
        }
        decided = [(h, h.standing) for h in log.about(content).values() if h.standing]
        if selection == "decided":
            for history, decision in decided:
                first = history.first_answer
                yield asked | {
                    "answer": (first and first.answer) or "",
                    "verdict": decision.verdict,
                    "label": (first and sample.answer_text) or "",
                    "corrected_answer": decision.corrected_answer or "",
                    "reviewer": decision.reviewer,
                    "key": f"q{content}-{len(history.entries)}-{exported}",
                }
        elif selection == "all" or not decided:
            yield asked


def _hint(sample: Sample) -> str:
    """What an event question's answer must look like."""
    stretch = " from {:g} to {:g} s".format(*sample.window_s) if sample.window_s else ""
    return "" if sample.events_s is None else f"Every span{stretch}, as in 12-16; 40-44, or none"


def _write_csv(path: Path, header: Sequence[str], rows: Sequence[Sequence[str]]) -> None:
    # Without the byte-order mark, Excel does not read UTF-8.
    with path.open("w", encoding="utf-8-sig", newline="") as file:
        csv.writer(file).writerows([header, *(map(defused, row) for row in rows)])


def _write_workbook(path: Path, header: Sequence[str], rows: Sequence[Sequence[str]]) -> None:
    from openpyxl import Workbook
    from openpyxl.cell import WriteOnlyCell
    from openpyxl.styles import Alignment, Font, NamedStyle
    from openpyxl.worksheet.datavalidation import DataValidation

    if len(rows) > _MAX_WORKBOOK_ROWS:
        raise ReelseekError(f"A workbook holds {_MAX_WORKBOOK_ROWS:,} rows. Export to .csv.")
    book = Workbook(write_only=True)
    wrapped = Alignment(wrap_text=True, vertical="top")
    for style, bold in (("heading", True), ("plain", False)):
        # As text, a typed `4-5` or `007` stays what it is.
        font = Font(name="Calibri", size=11, bold=bold)
        book.add_named_style(NamedStyle(style, font, alignment=wrapped, number_format="@"))
    sheet = book.create_sheet("Review")
    sheet.freeze_panes = "A2"
    for letter, name in zip(LETTERS, header, strict=False):
        sheet.column_dimensions[letter].width = _WIDTHS.get(name, 56 if name == "key" else 17)
    offered = _VERDICTS if "label" in header else _VERDICTS[-2:]
    choices = DataValidation("list", f'"{",".join(offered)}"', allow_blank=True)
    column = LETTERS[header.index("verdict")]
    choices.add(f"{column}2:{column}{max(2, len(rows) + 1)}")
    sheet.data_validations.append(choices)
    for row in (header, *rows):
        written = [WriteOnlyCell(sheet, _NOT_IN_XML.sub(" ", text)) for text in row]
        for cell in written:
            cell.data_type, cell.style = "s", "heading" if row is header else "plain"
        sheet.append(written)
    book.save(path)


def import_sheet(path: Path, questions: ReviewSet, root: Path, reviewer: str | None) -> Imported:
    """Records every row that it can, and names the others."""
    records = [(record, _values(record)) for record in read_records(path, _Header())]
    for record, values in records:
        if not values.keys() >= set(_NEEDED):
            raise _Header().refusal(path, record.header)
        if not reviewer and "reviewer" not in values:
            raise ReelseekError(f"Say who filled in {path}: add --reviewer NAME.")
    result, log = Imported(), DecisionLog(root / DECISIONS)
    saved_ms = path.stat().st_mtime_ns // 1_000_000
    with log.appending() as add:
        for record, values in records:
            if not any(values.get(name) for name in ("answer", "verdict", "correctedanswer")):
                result.blank += bool(values["key"])
                continue
            try:
                for problem in record.shifted():
                    raise Refused(problem.detail)
                decision = _new_decision(values, questions, log, reviewer, saved_ms)
            except Refused as error:
                name = f" ({cells.shown(values['id'])})" if values.get("id") else ""
                messages = result.outdated if isinstance(error, _Outdated) else result.refused
                messages.append(f"{path}, {record.place}{name}: {error}.")
                continue
            if decision:
                add(decision)
            result.added += bool(decision)
            result.known += not decision
    return result


def _letters(text: str) -> str:
    return re.sub(r"[\W_]+", "", text.casefold())


@cache
def _names(header: tuple[str, ...]) -> list[str]:
    return [_letters(name) for name in header]


def _values(record: Record) -> dict[str, str]:
    names = _names(record.header)
    typed = (restored(cells.text(value)) for value in record.values)
    return dict.fromkeys(names, "") | dict(zip(names, typed, strict=False))


def _item(values: Mapping[str, str], questions: ReviewSet) -> tuple[ReviewItem, int, int]:
    """The row's question, then the history's length and the time of the export, or else 0."""
    if not (key := _KEY.fullmatch(values["key"].lower())):
        raise Refused("its key is missing or was altered; copy it from a new export")
    if not (item := questions.items.get(key[1])):
        raise Refused(
            "the question, its options, its label or its video changed since the export, or it "
            "was removed; review it as it is now"
        )
    written, current = (
        _letters(text)[:_COMPARED_CHARACTERS] for text in (values["question"], item.sample.question)
    )
    if written != current:
        raise Refused(
            "its question is not the one that was exported with this key; edit questions in "
            "their own table, and sort whole rows only"
        )
    return item, int(key[2] or 0), int(key[3] or 0)


def _new_decision(
    values: Mapping[str, str],
    questions: ReviewSet,
    log: DecisionLog,
    reviewer: str | None,
    saved_ms: int,
) -> Decision | None:
    """The decision that a row records, or None if the log has it already."""
    item, exported_length, exported_ms = _item(values, questions)
    if not (who := values.get("reviewer") or reviewer):
        raise Refused("it names no reviewer; fill that in, or add --reviewer NAME")
    answer, fix = values["answer"], values.get("correctedanswer", "")
    typed = _letters(values.get("verdict", ""))
    if not typed and _letters(answer) in _VERDICTS[-2:]:
        raise Refused(f"{cells.shown(answer)} is in the answer column; move it to verdict")
    if fix and typed in ("", "answered"):
        typed = "corrected"
    verdict = next((known for known in _VERDICTS if known == (typed or "answered")), None)
    if verdict is None:
        raise Refused(f"{cells.shown(values['verdict'])} is not one of {', '.join(_VERDICTS)}")
    history = log.history(item.content_hash, who)
    label_seen = bool(values.get("label")) or verdict in ("equivalent", "corrected")
    shows_latest, sheet_ms = exported_length == len(history.entries), (exported_ms, saved_ms)
    # A row that repeats an earlier decision may be one that nobody touched, so it changes nothing.
    known = filter(None, [history.standing]) if shows_latest else history.entries
    first = history.first_answer
    replaces = answer and first and not same_words(answer, first.answer, item.sample)
    if item.sample.events_s is not None and verdict not in FLAGS:
        if replaces and verdict != "answered":
            raise Refused("its answer was changed; put the new spans in corrected_answer")
        replaces, (verdict, answer, fix) = None, event_decision(item.sample, verdict, answer, fix)
    repeats = not replaces and _among(verdict, fix, known, item.sample)
    if not (repeats or shows_latest or _is_newer(sheet_ms, history)):
        raise _Outdated(
            f"{cells.shown(who)} decided it after this sheet, and that stands; to change it, use "
            "the page or a new export with --rows decided"
        )
    decision = make_decision(item, history, who, verdict, answer, fix, label_seen)
    if repeats:
        return None
    if reviewer and person(who) != person(reviewer):
        raise Refused(
            f"it would be recorded as {cells.shown(who)}'s decision; correct its reviewer cell, or "
            "import without --reviewer"
        )
    return decision.model_copy(update={"sheet_ms": sheet_ms})


def _is_newer(sheet_ms: tuple[int, int], history: History) -> bool:
    return all(latest.precedes(sheet_ms) for latest in history.entries[-1:])


def _among(verdict: Verdict, correction: str, earlier: Iterable[Decision], sample: Sample) -> bool:
    return any(
        other.verdict == verdict and same_words(other.corrected_answer, correction, sample)
        for other in earlier
    )
