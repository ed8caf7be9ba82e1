"""`reelseek find`: every occurrence of an event, or none."""

import argparse
import json
import logging
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING

from reelseek.flows.commands.options import add_set, seconds

if TYPE_CHECKING:
    from reelseek.components.inference.finding import FindResult

logger = logging.getLogger(__name__)
_UNVERIFIED_SHOWN = 10


def register(commands: "argparse._SubParsersAction[argparse.ArgumentParser]") -> None:
    parser = commands.add_parser(
        "find",
        help="find every occurrence of an event, or none",
        description="Find every occurrence of an event in a video, or in the videos under a "
        "folder. Run the same command again to resume.",
    )
    add = parser.add_argument
    add("video", metavar="VIDEO", type=Path, help="a video, or a folder of them")
    add("event", metavar="EVENT", help="what a frame would show, such as 'a person falls'")
    add("--start", metavar="S", type=seconds, default=0.0, help="look from here, in each video")
    add("--end", metavar="S", type=seconds, help="look up to here; seconds or [H:]MM:SS")
    add(
        "--model",
        metavar="REF",
        help="what checks the frames: a Hugging Face name, a folder, models:/NAME/VERSION or "
        "openai:MODEL (default: a pretrained model that suits this machine)",
    )
    add("--save", metavar="DIR", type=Path, help="write a clip of each occurrence")
    add("--out", metavar="FILE", type=Path, help="write the result as samples, for review")
    add("--json", action="store_true", help="print one JSON object")
    add_set(parser)
    parser.set_defaults(handler=_find)


def _find(args: argparse.Namespace) -> int:
    from reelseek.components.archive.searching import listed
    from reelseek.components.inference import event_files
    from reelseek.components.inference.finding import find_events, finder_for
    from reelseek.components.runtime.outputs import check_file, check_folder

    paths = listed(args.video)
    if args.save:
        check_folder(args.save, event_files.CLIPS)
    if args.out:
        check_file(args.out, event_files.PROPOSALS, paths)
    asked = args.video, args.event, args.start, args.end
    loaded = finder_for(*asked, args.model, args.set)
    finding = find_events(loaded, *asked)
    result = asdict(finding)
    if args.save and finding.events:
        clips = event_files.save_clips(finding.events, args.save, loaded.settings.video.timeout_s)
        for row, clip in zip(result["events"], clips, strict=True):
            row["path"] = str(clip)
    if args.out:
        count = event_files.write_proposals(args.out, finding, loaded.library, *asked)
        logger.info("Wrote %d questions to %s. Review them before training.", count, args.out)
    if args.json:
        print(json.dumps(result))
    else:
        for row in result["events"]:
            cells = [
                row["video"] if args.video.is_dir() else None,
                f"{clock(row['start_s'])} to {clock(row['end_s'])}",
                f"confidence {row['confidence']:.2f}",
                row["time_of_day"],
                row.get("path"),
            ]
            print("  ".join(filter(None, cells)))
        print(_summary(finding))
    return 0


def clock(time_s: float) -> str:
    minutes, tenths = divmod(round(time_s * 10), 600)
    hours = f"{minutes // 60}:{minutes % 60:02}" if minutes >= 60 else minutes
    return f"{hours}:{tenths / 10:04.1f}"


def _summary(finding: "FindResult") -> str:
    count = len(finding.events)
    lines = [
        f"Found {count or 'no'} occurrence{'s' * (count > 1)}. Scanned {clock(finding.scanned_s)} "
        f"of {clock(finding.duration_s)}, and the model checked {finding.checked_frames} frames."
    ]
    if finding.skipped:
        lines.append(f"Unreadable videos, skipped: {len(finding.skipped)}.")
    if finding.unverified:
        lines.append(f"The scan is not complete. Unverified candidates: {len(finding.unverified)}.")
        lines += [
            f"  {each.video}  {clock(each.start_s)}  {each.reason}"
            for each in finding.unverified[:_UNVERIFIED_SHOWN]
        ]
    return "\n".join(lines)
