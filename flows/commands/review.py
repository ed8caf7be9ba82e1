"""`review`: the review page, its spreadsheets and its figures."""

import argparse
import json
import logging
import os
from contextlib import suppress
from pathlib import Path
from typing import Any

from reelseek.components.errors import ReelseekError

DEFAULT_PORT = 8470
logger = logging.getLogger(__name__)


def register(commands: "argparse._SubParsersAction[Any]") -> None:
    review = commands.add_parser(
        "review",
        help="verify questions by hand, on a local page or in a spreadsheet",
        description="Serves a page on which people verify the sources marked `review: true`. "
        "Their decisions are appended to reviews/decisions.jsonl.",
    )
    action = review.add_mutually_exclusive_group()
    action.add_argument(
        "--port",
        type=int,
        default=DEFAULT_PORT,
        metavar="N",
        help=f"the page's port on 127.0.0.1 (default: {DEFAULT_PORT}; 0 takes any free one)",
    )
    action.add_argument("--status", action="store_true", help="print progress and agreement")
    action.add_argument("--export", type=Path, metavar="FILE", help="write a .csv or .xlsx sheet")
    action.add_argument(
        "--import", dest="sheet", type=Path, metavar="FILE", help="record a sheet's decisions"
    )
    review.add_argument(
        "--reviewer", metavar="NAME", help="who reviews, or who filled in the sheet"
    )
    review.add_argument(
        "--rows",
        choices=("pending", "all", "decided"),
        help="what --export writes: the pending questions (default) or all, without labels; or "
        "the decisions made so far",
    )
    review.add_argument("--json", action="store_true", help="print --status as one JSON object")
    review.set_defaults(handler=_review)


def _review(args: argparse.Namespace) -> int:
    from reelseek.components.config.workspace import require_workspace

    if args.rows and not args.export:
        raise ReelseekError("--rows goes with --export FILE.")
    if args.json and not args.status:
        raise ReelseekError("--json goes with --status.")
    if args.reviewer and (args.export or args.status):
        raise ReelseekError("--reviewer goes with --import FILE, or with the page.")
    root = require_workspace()
    action = (
        _status if args.status else _export if args.export else _import if args.sheet else _page
    )
    action(args, root)
    return 0


def _page(args: argparse.Namespace, root: Path) -> None:
    from reelseek.components.review.agreement import report_text
    from reelseek.components.review.queue import ReviewQueue
    from reelseek.components.review.server import link, web_server
    from reelseek.components.runtime.addresses import LOOPBACK, listen
    from reelseek.components.runtime.credentials import workspace_credentials
    from reelseek.tasks.processes import interruptible

    os.chdir(root)  # Paths in settings are relative to the workspace.
    with listen(LOOPBACK, args.port) as listener, interruptible():
        queue, credentials = ReviewQueue(root), workspace_credentials(root)
        print(report_text(queue.report()))
        print(f"\nReview at {link(listener, credentials, args.reviewer)}")
        print("The link holds this workspace's password. Each decision is saved at once.")
        print("Ctrl-C stops.", flush=True)
        with suppress(KeyboardInterrupt):
            web_server(queue, credentials).run([listener])


def _status(args: argparse.Namespace, root: Path) -> None:
    from reelseek.components.review.agreement import report, report_text
    from reelseek.components.review.decisions import DecisionLog
    from reelseek.components.review.outcomes import DECISIONS
    from reelseek.components.review.questions import load_questions

    figures = report(load_questions(root), DecisionLog(root / DECISIONS))
    print(json.dumps(figures) if args.json else report_text(figures))


def _export(args: argparse.Namespace, root: Path) -> None:
    from reelseek.components.review.questions import load_questions
    from reelseek.components.review.sheet import export_sheet

    count = export_sheet(args.export, load_questions(root), root, args.rows or "pending")
    print(f"Wrote {count} rows to {args.export}.")
    if args.rows == "decided":
        print("It shows labels, so give it only to reviewers who have finished.")
    elif count:
        print(
            "Fill in `answer`, or put unanswerable or ambiguous under `verdict`. Then: "
            "reelseek review --import FILE --reviewer NAME"
        )


def _import(args: argparse.Namespace, root: Path) -> None:
    from reelseek.components.review.questions import load_questions
    from reelseek.components.review.sheet import import_sheet

    result = import_sheet(args.sheet, load_questions(root), root, args.reviewer)
    counts = f"{result.added} recorded, {result.known} recorded before, {result.blank} left blank"
    print(f"{counts}, {len(result.outdated)} out of date." if result.outdated else f"{counts}.")
    for message in (*result.outdated, *result.refused):
        logger.warning("%s", message)
    if result.refused:
        raise ReelseekError(
            f"{len(result.refused)} rows were not recorded. Correct them and import the file "
            "again; no row is recorded twice."
        )
