"""Options that several commands share."""

import argparse


def seconds(text: str) -> float:
    try:
        parts = [float(part) for part in text.split(":", 2)]
    except ValueError:
        raise argparse.ArgumentTypeError(f"{text!r} is not seconds or [H:]MM:SS") from None
    return float(sum(part * 60**place for place, part in enumerate(reversed(parts))))


def add_set(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--set",
        metavar="KEY=VALUE",
        action="append",
        default=[],
        help="change a setting for this command only; repeat for each",
    )


def add_agent(parser: argparse.ArgumentParser) -> None:
    """`--model`, `--method` and `--set`."""
    parser.add_argument(
        "--model",
        metavar="REF",
        help="a Hugging Face name, a folder, models:/NAME/VERSION or openai:MODEL (default: the "
        "workspace's trained model, or else a pretrained one that suits this machine)",
    )
    parser.add_argument(
        "--method",
        metavar="NAME",
        help="a method, such as retrieve, uniform or blind, or its .yaml file (default: the "
        "model's own)",
    )
    add_set(parser)
