"""`reelseek score` and `reelseek compare`: figures from saved results."""

import argparse
import json
from pathlib import Path

from reelseek.flows.commands.options import add_set


def register(commands: "argparse._SubParsersAction[argparse.ArgumentParser]") -> None:
    parser = commands.add_parser(
        "score",
        help="score saved replies",
        description="Score any system's saved replies. Loads no model and needs no video.",
    )
    parser.add_argument("samples", metavar="SAMPLES", type=Path, help="a samples file or table")
    parser.add_argument(
        "predictions",
        metavar="PREDICTIONS",
        type=Path,
        help="JSON Lines with id, response or events_s, and optionally searched_s and fps",
    )
    parser.add_argument(
        "--judge", metavar="openai:MODEL", help="a model that grades open-ended answers"
    )
    parser.add_argument(
        "--submission",
        metavar="FILE",
        help="also write the file that Video-MME's or LongVideoBench's leaderboard takes",
    )
    parser.add_argument("--json", action="store_true", help="print one JSON object")
    add_set(parser)
    parser.set_defaults(handler=_score)

    parser = commands.add_parser(
        "compare",
        help="compare two evaluations",
        description="Compare B with A on the questions that both scored, and show which settings "
        "differ.",
    )
    for name in "ab":
        parser.add_argument(
            name, metavar=name.upper(), type=Path, help="eval's --out, or outputs/evaluate/MODEL"
        )
    parser.add_argument("--json", action="store_true", help="print one JSON object")
    parser.set_defaults(handler=_compare)


def _score(args: argparse.Namespace) -> int:
    from reelseek.components.metrics.rescoring import score
    from reelseek.components.metrics.text import scores_text

    scores = score(args.samples, args.predictions, args.judge, args.submission, args.set)
    print(json.dumps(scores, ensure_ascii=False) if args.json else scores_text(scores))
    return 0


def _compare(args: argparse.Namespace) -> int:
    from reelseek.components.evaluation.comparison import compare
    from reelseek.components.metrics.text import comparison_text

    result = compare(args.a, args.b)
    print(json.dumps(result, ensure_ascii=False) if args.json else comparison_text(result))
    return 0
