"""`reelseek ask`: one question, with the evidence."""

import argparse
import json
from dataclasses import asdict, replace
from pathlib import Path
from string import ascii_uppercase
from typing import TYPE_CHECKING

from reelseek.flows.commands.options import add_agent, seconds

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
    parser.add_argument("video", metavar="VIDEO", type=Path, help="a video, or a folder of them")
    parser.add_argument("question", metavar="QUESTION")
    parser.add_argument(
        "--option", metavar="TEXT", action="append", default=[], help="a choice; repeat for each"
    )
    parser.add_argument("--start", metavar="S", type=seconds, default=0.0, help="look from here")
    parser.add_argument("--end", metavar="S", type=seconds, help="look up to here")
    add_agent(parser)
    parser.add_argument(
        "--subtitles", metavar="FILE", type=Path, help="subtitles, or a video with them"
    )
    parser.add_argument("--json", action="store_true", help="print one JSON object")
    parser.add_argument("--html", metavar="FILE", help="also write a page with frames")
    parser.set_defaults(handler=_ask)


def _ask(args: argparse.Namespace) -> int:
    from reelseek.components.inference.asking import (
        agent_for,
        answer_of,
        choose_video,
        question_about,
        run_one,
    )
    from reelseek.components.runtime.outputs import check_file, writing_file

    if args.html:
        check_file(args.html, "answer page", [args.video, args.subtitles])
    sample = question_about(
        args.video, args.question, args.option, args.subtitles, args.start, args.end
    )
    loaded = agent_for(sample, args.model, args.method, args.set)
    episode = run_one(loaded, sample := choose_video(loaded, sample))
    answer = answer_of(episode, sample.video)
    print(
        json.dumps(asdict(answer), ensure_ascii=False)
        if args.json
        else _as_text(answer, args.option, args.video.is_dir())
    )
    if args.html:
        from reelseek.components.report.page import write_report

        method = loaded.settings.method.name
        with writing_file(args.html, "answer page") as scratch:
            write_report(
                scratch,
                metrics={},
                samples=[replace(sample, window_s=None)],
                episodes={method: [episode]},
                frames=loaded.library,
                notes=[f"Answered by {Path(episode.policy).name}, with the method {method}."],
            )
    return 0


def _times(times_s: list[float]) -> str:
    return ", ".join(f"{time_s:.1f} s" for time_s in times_s) or "nothing"


def _as_text(answer: "Answer", options: list[str], name_video: bool = False) -> str:
    lines = [("Video", answer.video)] if name_video else []
    lines += [("Begins", answer.recorded_at)] if answer.recorded_at else []
    lines += [("Preview", _times(answer.preview_s))] if answer.preview_s else []
    if answer.searched_s and not any(turn["calls"] for turn in answer.turns):
        lines.append(("Found" if answer.events_s is None else "Checked", _times(answer.searched_s)))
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
        chosen = dict(zip(ascii_uppercase, options, strict=False)).get(answer.answer)
        lines.append(("Answer", f"{answer.answer}. {chosen}" if chosen else answer.answer))
    # A model's text must not carry escape codes to the terminal.
    return "\n".join(
        f"{name + ':':9}{''.join(c if c.isprintable() else ' ' for c in text)}"
        for name, text in lines
    )
