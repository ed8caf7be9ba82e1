"""The checks' findings as one HTML file that opens offline."""

import base64
import hashlib
from collections import Counter
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from jinja2 import Environment, FileSystemLoader

from reelseek.components.data.rows import Problem, Row
from reelseek.components.runtime.files import write_text

_TEMPLATES = Path(__file__).parent / "check_page"
_QUESTION_CHARACTERS = 200


class ReportEntry(NamedTuple):
    row: Row
    problem: Problem
    unusable: bool


def write_check_report(
    path: Path,
    title: str,
    totals: Mapping[str, int],
    entries: Sequence[ReportEntry],
    stopped: str = "",
) -> None:
    """Entries travel as JSON and are drawn a page at a time, so their number hardly matters."""
    counts = Counter((entry.problem.reason, entry.unusable) for entry in entries)
    kinds = sorted(counts, key=lambda kind: (not kind[1], -counts[kind], kind[0]))
    position = {kind: at for at, kind in enumerate(kinds)}
    script = (_TEMPLATES / "rows.js").read_text(encoding="utf-8")
    environment = Environment(loader=FileSystemLoader(_TEMPLATES), autoescape=True)
    page = environment.get_template("report.html").render(
        title=title,
        totals=totals,
        stopped=stopped,
        kinds=[(*kind, counts[kind]) for kind in kinds],
        entries=[
            (
                position[problem.reason, unusable],
                row.origin,
                row.sample.id,
                _shortened(row.sample.question),
                problem.detail,
            )
            for row, problem, unusable in entries
        ],
        script=script,
        script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
    )
    write_text(path, page)


def _shortened(question: str) -> str:
    return question[:_QUESTION_CHARACTERS] + ("..." if question[_QUESTION_CHARACTERS:] else "")
