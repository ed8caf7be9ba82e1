"""`reelseek splice`: a real task from labelled photographs or clips, and any footage."""

import argparse
from collections import Counter
from collections.abc import Callable
from pathlib import Path


def _from(low: int, high: int) -> Callable[[str], int]:
    def whole_number(text: str) -> int:
        if not (text.isdecimal() and low <= int(text) <= high):
            raise argparse.ArgumentTypeError(f"give a whole number from {low} to {high:,}")
        return int(text)

    return whole_number


def register(commands: "argparse._SubParsersAction[argparse.ArgumentParser]") -> None:
    parser = commands.add_parser(
        "splice",
        help="hide labelled photographs or clips in footage, and write questions about them",
        description="Hides labelled photographs or short clips in background footage. Writes the "
        "videos, and DIR/questions.csv with their questions, evidence and splits.",
    )
    add = parser.add_argument
    add("needles", metavar="NEEDLES", type=Path, help="a table of file, label, group and any split")
    add("--footage", metavar="DIR", type=Path, required=True, help="a folder of background videos")
    add("--out", metavar="DIR", type=Path, required=True, help="the folder for the set")
    add("--seed", metavar="N", type=_from(0, 2**32 - 1), default=0, help="(default: 0)")
    add("--count", metavar="N", type=_from(2, 10_000), default=40, help="videos (default: 40)")
    add(
        "--duration",
        metavar="S",
        type=_from(30, 10_800),
        default=120,
        help="of each (default: 120)",
    )
    parser.set_defaults(handler=_splice)


def _splice(args: argparse.Namespace) -> int:
    from reelseek.components.data.splicing import QUESTIONS, write_set

    videos = write_set(args.needles, args.footage, args.out, args.seed, args.count, args.duration)
    sides = Counter(video.side for video in videos for _ in video.samples)
    counts = ", ".join(f"{count} {side}" for side, count in sides.items())
    print(f"Wrote {len(videos)} videos and {sides.total()} questions ({counts}).")
    print(f"Questions: {args.out / QUESTIONS}")
    return 0
