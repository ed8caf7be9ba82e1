"""`reelseek import` and `reelseek check`."""

import argparse
import json
import sys
from collections import Counter
from pathlib import Path

from reelseek.components.errors import ReelseekError

# As in settings.Format, which `reelseek --help` cannot afford to import.
FORMATS = (
    *("table", "videomme", "longvideobench", "haystack-lvbench", "haystack-ego4d", "mlvu"),
    *("lvbench", "nextqa", "nextgqa", "cgbench", "video-holmes", "videosiah"),
    *("qvhighlights", "events"),
)
_SHOWN_PER_REASON = 20


def register(commands: "argparse._SubParsersAction[argparse.ArgumentParser]") -> None:
    parser = commands.add_parser(
        "import",
        help="turn a benchmark or your table of questions or events into a samples file",
        description="Turns a benchmark's annotations, or your own table of questions or of events, "
        "into a samples file. Every row is kept, and the videos need not be there.",
    )
    parser.add_argument("format", choices=FORMATS, metavar="FORMAT", help=", ".join(FORMATS))
    parser.add_argument(
        "paths",
        nargs="+",
        metavar="PATH",
        help="a CSV, TSV, xlsx, JSON, JSONL or parquet file, or a folder of them",
    )
    _add_table_flags(parser)
    parser.add_argument(
        "--stretch",
        type=_stretch_s,
        default=600.0,
        metavar="SECONDS",
        help="for events: ask about a longer video in stretches this long (default: 600)",
    )
    parser.add_argument("--out", required=True, metavar="FILE", help="the samples file")
    parser.set_defaults(handler=_import)

    parser = commands.add_parser(
        "check",
        help="find missing videos, bad labels and duplicates in a samples file or table",
        description="Lists what is wrong in a samples file or a table. Exits with 1 if any "
        "sample is unusable; warnings alone exit with 0.",
    )
    parser.add_argument("samples", type=Path, metavar="SAMPLES", help="a samples file or table")
    parser.add_argument(
        "--against", type=Path, metavar="SAMPLES", help="also find videos shared with this set"
    )
    _add_table_flags(parser)
    parser.add_argument("--json", action="store_true", help="print every problem, as JSON")
    parser.add_argument("--html", metavar="FILE", help="write a browsable report")
    parser.set_defaults(handler=_check)


def _add_table_flags(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--videos",
        metavar="DIR",
        help="the videos' folder (default: the file's, or where the download puts them)",
    )
    parser.add_argument(
        "--column",
        action="append",
        default=[],
        type=_column,
        metavar="OURS=THEIRS",
        help="read your column THEIRS as OURS, as in question=prompt or tags.topic=category",
    )


def _column(argument: str) -> tuple[str, str]:
    ours, _, theirs = argument.partition("=")
    if not (ours and theirs):
        raise argparse.ArgumentTypeError(f"write OURS=THEIRS, as in question=prompt: {argument!r}")
    return ours, theirs


def _stretch_s(argument: str) -> float:
    if not (argument.replace(".", "", 1).isdecimal() and float(argument) >= 1):
        raise argparse.ArgumentTypeError(f"write 1 second or more, as in 300: {argument!r}")
    return float(argument)


def _import(args: argparse.Namespace) -> int:
    from reelseek.components.config.settings import Annotations
    from reelseek.components.data.fields import is_file
    from reelseek.components.data.importers.annotations import Reader
    from reelseek.components.data.samples import warn_of_problems, write_rows
    from reelseek.components.data.sources import media_files, read_and_warn
    from reelseek.components.data.validation.checks import with_import_warnings
    from reelseek.components.runtime.outputs import writing_file

    entry = Annotations(
        format=args.format,
        path=args.paths[0],
        videos=args.videos,
        columns=dict(args.column),
        stretch_s=args.stretch,
    )
    reader = Reader(entry, Path.cwd(), out=Path(args.out))
    rows = read_and_warn(reader, args.paths)
    warnings = warn_of_problems(map(with_import_warnings, rows))
    with writing_file(args.out, "samples file", reader.files) as scratch:
        if scratch.suffix.lower() in (".csv", ".tsv", ".xlsx", ".parquet"):
            raise ReelseekError(
                f"--out {args.out}: samples are JSON Lines. End the name in .jsonl."
            )
        write_rows(scratch, rows, Path(args.out).parent)
    present = set(filter(is_file, media_files(rows)))
    videos = {row.sample.video for row in rows} - {""}
    print(f"Wrote {len(rows)} samples to {args.out}. Warnings: {warnings}.")
    print(
        f"Labelled: {sum(row.sample.label is not None for row in rows)}. "
        f"With subtitles: {sum(row.sample.subtitles in present for row in rows)}. "
        f"Videos found: {len(videos & present)} of {len(videos)}"
        + ("." if videos <= present else "; --videos DIR names their folder.")
    )
    if timed := [row.sample.events_s for row in rows if row.sample.events_s is not None]:
        print(
            f"Events: {sum(map(len, timed))}. Questions in which none happens: {timed.count(())}."
        )
    print(f"Next: reelseek check {args.out}")
    return 0


def _check(args: argparse.Namespace) -> int:
    from reelseek.components.data.cells import shown
    from reelseek.components.data.copies import copies_among
    from reelseek.components.data.identity import identify
    from reelseek.components.data.rows import Problem
    from reelseek.components.data.sources import read_questions
    from reelseek.components.data.validation.check_report import ReportEntry, write_check_report
    from reelseek.components.data.validation.checks import check, counts
    from reelseek.components.data.validation.lengths import with_late_evidence
    from reelseek.components.data.validation.overlap import with_overlap
    from reelseek.components.runtime.outputs import check_file, writing_file

    if args.html:
        check_file(args.html, "check report", [args.samples, args.against])
    rows = read_questions(args.samples, args.videos, dict(args.column))
    against = read_questions(args.against) if args.against else []
    contents = identify(row.sample.video for row in (*rows, *against))
    rows = with_late_evidence(with_overlap(rows, against, contents.ids), contents)
    marked = {row.sample.video for row in rows if row.split} & contents.ids.keys()
    findings = check(rows, contents, copies_among({video: contents.ids[video] for video in marked}))
    usable = len(rows) - len({finding.position for finding in findings if finding.unusable})
    by_reason = counts(finding.reason for finding in findings)
    problems = [
        {
            "id": rows[finding.position].sample.id,
            "origin": rows[finding.position].origin,
            "severity": "error" if finding.unusable else "warning",
            "reason": finding.reason,
            "detail": finding.detail,
        }
        for finding in findings
    ]
    if args.html:
        entries = [
            ReportEntry(rows[f.position], Problem(f.reason, f.detail), f.unusable) for f in findings
        ]
        totals = {"Samples": len(rows), "Usable": usable, "Unusable": len(rows) - usable}
        with writing_file(args.html, "check report") as scratch:
            write_check_report(scratch, f"Checks of {args.samples.name}", totals, entries)
    if args.json:
        result = {"samples": len(rows), "usable": usable, "counts": by_reason, "problems": problems}
        print(json.dumps(result))
    else:
        seen: Counter[str] = Counter()
        for problem in problems:
            seen[problem["reason"]] += 1
            if seen[problem["reason"]] <= _SHOWN_PER_REASON:
                line = "{origin} ({0}): {severity} {reason}: {detail}."
                print(line.format(shown(problem["id"]), **problem))
        for reason, count in by_reason.items():
            more = " (--html FILE or --json lists them all)" if count > _SHOWN_PER_REASON else ""
            print(f"{count:>7} {reason}{more}")
        print(f"{usable} of {len(rows)} samples are usable.")
    if args.html:
        print(f"Report: {args.html}", file=sys.stderr if args.json else sys.stdout)
    return 0 if usable == len(rows) else 1
