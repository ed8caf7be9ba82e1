"""Sets unusable samples aside, applies review decisions, and validates what is left."""

import json
import logging
from collections.abc import Iterable, Sequence
from typing import Any

from reelseek.components.data.fields import portable
from reelseek.components.data.identity import Contents, identify
from reelseek.components.data.importers.annotations import Reader
from reelseek.components.data.rows import Problem, Row
from reelseek.components.data.samples import read_rows, write_samples
from reelseek.components.data.validation.check_report import ReportEntry, write_check_report
from reelseek.components.data.validation.checks import Finding, check, counts, sort_out
from reelseek.components.data.validation.expectations import RULES
from reelseek.components.data.validation.overlap import shared_videos
from reelseek.components.errors import AwaitingReview, ReelseekError
from reelseek.components.pipeline.context import StageContext
from reelseek.components.review.outcomes import apply_reviews, pending_message, write_pending
from reelseek.components.runtime.files import write_json, write_records
from reelseek.components.types import Dropped

_EXAMPLES_PER_REASON = 3
_SHARED_VIDEOS_SHOWN = 20
_UNREVIEWED = Problem("unreviewed", "it awaits review, and data.verified_only is on")
_REPORT = "outputs/curate/report.html"
logger = logging.getLogger(__name__)


def run(context: StageContext) -> None:
    ingested = context.outputs_of("ingest")
    rows = read_rows(ingested / "samples.jsonl")
    split = json.loads((ingested / "split.json").read_bytes())
    held_out, apart = set(split["test"]), set(split["validation"])
    contents = identify(row.sample.video for row in rows)

    def sides(some: Sequence[Row]) -> tuple[list[Row], list[Row]]:
        return (
            [row for row in some if contents.ids[row.sample.video] not in held_out],
            [row for row in some if contents.ids[row.sample.video] in held_out],
        )

    before = check(rows, contents)
    usable, unusable, warned = sort_out(rows, before)
    reviewed = apply_reviews(usable, contents.ids, context.root)
    waiting, warned = reviewed.outstanding, [*warned, *reviewed.warned]
    aside = [*unusable, *reviewed.rejected]
    if context.settings.data.verified_only:
        aside += [(row, _UNREVIEWED) for row in waiting]
        waiting = []

    # A correction can itself be unusable, as when it picks an option that is listed twice.
    after = check(reviewed.kept, contents)
    kept, spoiled, _ = sort_out(reviewed.kept, after)
    aside, warned = _portable([*aside, *spoiled], context), _portable(warned, context)
    dropped = _records(aside, context)
    _log("Set aside", dropped)
    _log("Kept with a warning", _records(warned, context))
    write_records(context.out / "dropped.jsonl", dropped)

    train, test = sides(kept)
    validation = [row for row in train if contents.ids[row.sample.video] in apart]
    train = [row for row in train if contents.ids[row.sample.video] not in apart]
    totals = {"Imported": len(rows), "Set aside": len(dropped)}
    totals |= {"Awaiting review": len(waiting)} if waiting else {}
    totals |= {"For training": len(train), "Held out": len(test)}
    totals |= {"For validation": len(validation)} if validation else {}
    stopped = ""
    if waiting:
        stopped = pending_message(len(waiting), len(usable))
    elif not (train and test):
        stopped = _too_little(len(rows), len(train), len(test), dropped)
    # Before any review, whose work would be lost on videos that then have to go.
    overlap = _overlap(*sides([*kept, *waiting]), contents, context)
    write_pending([] if overlap else waiting, contents.ids, context.root)
    stopped = overlap or stopped
    entries = [ReportEntry(*fault, True) for fault in aside] + [
        ReportEntry(*fault, False) for fault in warned
    ]
    write_check_report(context.out / "report.html", "Curation", totals, entries, stopped)
    if entries:
        logger.info("Each row and its cause: %s", _REPORT)
    if stopped:
        raise (AwaitingReview if waiting and not overlap else ReelseekError)(stopped)

    for name, side in {"train": train, "validation": validation, "test": test}.items():
        write_samples(context.out / f"{name}.jsonl", (row.sample for row in side), context.root)
    write_json(
        context.out / "validation.json",
        {
            "format": 1,
            "before": _summary(rows, before),
            "after": _summary(reviewed.kept, after),
            "dropped": counts(record.reason for record in dropped),
            "train": len(train),
            "test": len(test),
        },
    )
    logger.info(
        "Kept %d of %d samples: %d to train on%s and %d held out.",
        len(kept),
        len(rows),
        len(train),
        f", {len(validation)} for validation" if validation else "",
        len(test),
    )


def _too_little(total: int, train: int, test: int, dropped: Sequence[Dropped]) -> str:
    by_reason = counts(record.reason for record in dropped)
    causes = ", ".join(f"{count} {reason}" for reason, count in by_reason.items())
    return (
        f"Too little is left of {total} samples: {train} to train on and {test} held out, and "
        f"each side needs one. Set aside: {causes or 'none'}.\n"
        + (f"The first: {dropped[0].detail}.\n" if dropped else "")
        + ("Review more with `reelseek review`. " if _UNREVIEWED.reason in by_reason else "")
        + "Correct the rows or the `videos` folder in data.sources, add videos, or change "
        "data.test_fraction."
    )


def _overlap(
    train: Sequence[Row], test: Sequence[Row], contents: Contents, context: StageContext
) -> str:
    """Why the run must stop. Allowed overlap is only logged: no output may depend on the sets."""
    root, ids = context.root, dict(contents.ids)
    others = {"the held-out videos": test}
    for entry in context.settings.evaluation.sets:
        others[f"the evaluation set {entry.name}"] = rows = Reader(entry, root).read()
        ids |= identify(row.sample.video for row in rows).ids
    lines = []
    for name, evaluated in others.items():
        # `ingest` has put all the copies of a video on one side.
        if shared := shared_videos(train, evaluated, ids, root, by_content=evaluated is not test):
            lines.append(f"Training shares {len(shared)} of its videos with {name}:")
            lines += [f"  {line}" for line in shared[:_SHARED_VIDEOS_SHOWN]]
            if more := len(shared[_SHARED_VIDEOS_SHOWN:]):
                lines.append(f"  and {more} more; `reelseek check --against` lists them all")
    if not lines:
        return ""
    if context.settings.data.allow_overlap:
        logger.warning("%s\ndata.allow_overlap is on, so scores may be too high.", "\n".join(lines))
        return ""
    remedy = (
        "Scores on them would be too high. Remove their questions from data.sources, or rename "
        "files that share only a name. To go on regardless: "
        "reelseek run --set data.allow_overlap=true"
    )
    return "\n".join([*lines, remedy])


def _portable(
    found: Iterable[tuple[Row, Problem]], context: StageContext
) -> list[tuple[Row, Problem]]:
    return [(row, Problem(p.reason, portable(p.detail, context.root))) for row, p in found]


def _records(found: Iterable[tuple[Row, Problem]], context: StageContext) -> list[Dropped]:
    return [
        Dropped(row.sample.id, context.name, p.reason, f"{row.origin}: {p.detail}", row.source)
        for row, p in found
    ]


def _log(what: str, records: Sequence[Dropped]) -> None:
    for reason, count in counts(record.reason for record in records).items():
        examples = [record.detail for record in records if record.reason == reason]
        shown = "".join(f"\n  {detail}" for detail in examples[:_EXAMPLES_PER_REASON])
        logger.warning("%s: %d %s%s", what, count, reason, shown)


def _summary(rows: Sequence[Row], findings: Sequence[Finding]) -> dict[str, Any]:
    return {
        "samples": len(rows),
        "expectations": len(RULES),
        "errors": counts(f.reason for f in findings if f.unusable),
        "warnings": counts(f.reason for f in findings if not f.unusable),
    }
