"""`reelseek ask`: one question, with the evidence."""

import argparse
import json
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from reelseek.components.inference.asking import Answer

_UNANSWERED = {
    "turn_limit": "it used every search without answering",
    "no_action": "its reply held neither a search nor an answer",
    "token_limit": "its reply ran past method.max_turn_tokens",
    "violation": "it failed a consistency check",
}


def register(commands: "argparse._SubParsersAction[argparse.ArgumentParser]") -> None:
    parser = commands.add_parser(
        "ask",
        help="answer one question about a video",
        description="Answer one question about a video, and show the times that were looked at.",
    )
    parser.add_argument("video", metavar="VIDEO", type=Path)
    parser.add_argument("question", metavar="QUESTION")
    parser.add_argument(
        "--option", metavar="TEXT", action="append", default=[], help="a choice; repeat for each"
    )
    parser.add_argument(
        "--model",
        metavar="REF",
        help="a Hugging Face name, a folder, models:/NAME/VERSION or openai:MODEL "
        "(default: the workspace's trained model)",
    )
    parser.add_argument(
        "--method", metavar="NAME", help="a method or its .yaml file (default: the model's own)"
    )
    parser.add_argument(
        "--subtitles", metavar="FILE", type=Path, help="subtitles, or a video with them"
    )
    parser.add_argument("--json", action="store_true", help="print one JSON object")
    parser.add_argument("--html", metavar="FILE", help="also write a page with frames")
    parser.set_defaults(handler=_ask)


def _ask(args: argparse.Namespace) -> int:
    from reelseek.components.inference.asking import (
        answer_of,
        question_about,
        run_one,
        searcher_for,
    )
    from reelseek.components.runtime.outputs import check_file, writing_file

    if args.html:
        check_file(args.html, "answer page", [args.video, args.subtitles])
    sample = question_about(args.video, args.question, args.option, args.subtitles)
    searcher = searcher_for(sample, args.model, args.method)
    episode = run_one(searcher, sample)
    answer = answer_of(episode)
    print(json.dumps(asdict(answer), ensure_ascii=False) if args.json else _as_text(answer))
    if args.html:
        from reelseek.components.report.page import write_report

        method = searcher.settings.method.name
        with writing_file(args.html, "answer page") as scratch:
            write_report(
                scratch,
                metrics={},
                samples=[sample],
                episodes={method: [episode]},
                frames=searcher.library,
                notes=[f"Answered by {Path(episode.policy).name}, with the method {method}."],
            )
    return 0


def _times(times_s: list[float]) -> str:
    return ", ".join(f"{time_s:.1f} s" for time_s in times_s) or "nothing"


def _as_text(answer: "Answer") -> str:
    lines = [("Preview", _times(answer.preview_s))]
    for turn in answer.turns:
        if turn["thought"]:
            lines.append(("Thought", turn["thought"]))
        for call in turn["calls"]:
            lines.append(("Search", json.dumps(call["arguments"], ensure_ascii=False)))
            lines.append(("Found", turn.get("told") or _times(turn["searched_s"])))
        if "stopped" in turn:
            lines.append(("Reply", turn["response"]))
            if turn is not answer.turns[-1] or answer.stop_reason == "violation":
                lines.append(("Stopped", _UNANSWERED.get(turn["stopped"], turn["stopped"])))
    if answer.answer is None:
        lines.append(("Answer", f"none: {_UNANSWERED[answer.stop_reason]}"))
    else:
        lines.append(("Answer", answer.answer))
    # A model's text must not carry escape codes to the terminal.
    return "\n".join(
        f"{name + ':':9}{''.join(c if c.isprintable() else ' ' for c in text)}"
        for name, text in lines
    )
