"""`reelseek eval`: one model on one samples file."""

import argparse
import json
import re
from pathlib import Path

from reelseek.flows.commands.options import add_agent


def _shard(text: str) -> tuple[int, int]:
    found = re.fullmatch(r"(\d{1,6})/(\d{1,6})", text)
    if not found or not 1 <= int(found[1]) <= int(found[2]):
        raise argparse.ArgumentTypeError("write I/N with I from 1 to N, as in 1/2 and 2/2")
    return int(found[1]), int(found[2])


def register(commands: "argparse._SubParsersAction[argparse.ArgumentParser]") -> None:
    parser = commands.add_parser(
        "eval",
        help="evaluate a model on a samples file",
        description="Evaluate a model, and write its episodes, predictions, metrics and report. "
        "Run the same command again to resume.",
    )
    add = parser.add_argument
    add("samples", metavar="SAMPLES", type=Path, help="a samples file, or your table of questions")
    add("--out", metavar="DIR", type=Path, required=True, help="the folder for the results")
    add_agent(parser)
    add("--subtitles", action="store_true", help="show the model the subtitles")
    add("--attempts", metavar="N", type=int, help="also sample N attempts, for pass@k and a vote")
    add("--judge", metavar="openai:MODEL", help="judges open-ended answers and consistency")
    add("--shard", metavar="I/N", type=_shard, default=(1, 1), help="do only part I of N, from 1")
    add(
        "--merge",
        metavar="DIR",
        type=Path,
        nargs="+",
        default=[],
        help="take over these shards' answers, and ask only what they lack",
    )
    add("--restart", action="store_true", help="ask everything again, then replace the results")
    add("--json", action="store_true", help="print one JSON object")
    parser.set_defaults(handler=_evaluate)


def _evaluate(args: argparse.Namespace) -> int:
    from reelseek.components.evaluation.standalone import Options, evaluate_file
    from reelseek.components.metrics.text import scores_text

    flags = {"evaluation.attempts": args.attempts, "judge.model": args.judge}
    given = [f"{key}={json.dumps(value)}" for key, value in flags.items() if value is not None]
    options = Options(
        model=args.model,
        method=args.method,
        subtitles=args.subtitles,
        overrides=[*args.set, *given],
        shard=args.shard,
        merge=args.merge,
        restart=args.restart,
    )
    metrics = evaluate_file(args.samples, args.out, options)
    if args.json:
        print(json.dumps(metrics, ensure_ascii=False))
    else:
        print(f"{scores_text(metrics)}\n\nReport: {args.out / 'report.html'}")
    return 0
