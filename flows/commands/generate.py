"""`reelseek generate`: questions, answers and evidence from videos alone."""

import argparse
import json
from collections import Counter
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING

from reelseek.components.errors import ReelseekError
from reelseek.flows.commands.options import add_set

if TYPE_CHECKING:
    from reelseek.components.data.written import Footage, Written

_KIND = "written questions"


def register(commands: "argparse._SubParsersAction[argparse.ArgumentParser]") -> None:
    parser = commands.add_parser(
        "generate",
        help="write questions, answers and evidence about unlabelled videos",
        description="Writes questions about videos, checks each against its evidence, and saves "
        "those that pass as a samples file. An interrupted run resumes.",
    )
    add = parser.add_argument
    add("videos", nargs="+", metavar="VIDEO", help="video files, or folders of them")
    add(
        "--model",
        metavar="REF",
        help="the writer: a Hugging Face name, a folder or openai:MODEL (default: generate.model, "
        "a local model that suits this machine)",
    )
    add("--out", required=True, metavar="FILE", help="the samples file, ending in .jsonl")
    add("--json", action="store_true", help="print the funnel and every loss as one JSON object")
    add_set(parser)
    parser.set_defaults(handler=_generate)


def _generate(args: argparse.Namespace) -> int:
    from reelseek.components.config.overrides import overridden
    from reelseek.components.config.workspace import current_settings
    from reelseek.components.data.written import by_key, with_subtitles
    from reelseek.components.generation.writer import funnel_text, write_questions
    from reelseek.components.runtime.outputs import check_file
    from reelseek.components.video.folders import expand_folders

    settings = current_settings(args.set)
    settings = overridden(settings, [("generate.model", args.model)] if args.model else [])
    videos = expand_folders(args.videos)
    check_file(args.out, _KIND, videos)
    if Path(args.out).suffix.lower() in (".csv", ".tsv", ".xlsx", ".parquet"):
        raise ReelseekError(f"--out {args.out}: samples are JSON Lines. End the name in .jsonl.")
    footage, dropped = by_key(with_subtitles(videos), settings)
    if missing := [each.detail for each in dropped if each.reason == "unreadable_video"]:
        raise ReelseekError(missing[0])
    results: dict[str, Written] = {}
    dropped += (failed := write_questions(footage, settings, results.__setitem__))
    finished = {each: results[key] for key, each in footage.items() if key in results}
    dropped += [loss for each, written in finished.items() for loss in written.losses(each)]
    if kept := sum(len(written.samples) for written in finished.values()):
        _save(finished, Path(args.out))
    if args.json:
        counts = Counter(each.reason for each in dropped)
        print(json.dumps({"kept": kept, "lost": counts, "dropped": list(map(asdict, dropped))}))
    else:
        print(funnel_text(kept, dropped))
        if kept:
            print(f"Wrote {kept} questions to {args.out}. No person has verified them.")
            print(f"Next: add {{path: {args.out}}} to data.sources, and run `reelseek review`.")
    if failed:
        raise ReelseekError(f"{len(failed)} of {len(footage)} videos were set aside.")
    if not kept:
        raise ReelseekError(
            f"No question passed its checks, so {args.out} was not written. Give videos in which "
            "more happens, or a better writer with --model."
        )
    return 0


def _save(finished: "dict[Footage, Written]", out: Path) -> None:
    """The samples file, and in a folder beside it the transcripts that its questions rest on."""
    from reelseek.components.data.samples import write_rows
    from reelseek.components.runtime.hashing import digest
    from reelseek.components.runtime.outputs import writing_file

    rows = []
    for footage, written in finished.items():
        name = f"{footage.video.stem}-{digest(written.transcript)[:8]}.vtt"
        transcript = out.absolute().with_name(f"{out.stem}-speech") / name
        if written.transcript:
            with writing_file(transcript, "transcript") as scratch:
                scratch.write_text(written.transcript, encoding="utf-8")
        rows += written.rows(footage, transcript)
    with writing_file(out, _KIND) as scratch:
        write_rows(scratch, rows, out.parent)
