"""The `reelseek` command. Everything heavy is imported inside a handler, so `--help` is instant."""

import argparse
import importlib
import os
import signal
import sys
from collections.abc import Sequence

from reelseek.components.errors import ReelseekError
from reelseek.components.runtime import telemetry
from reelseek.components.runtime.logs import set_up_logs
from reelseek.components.runtime.process import tune_process

COMMAND_MODULES = (
    "workspace",
    "operate",
    "data",
    "splice",
    "generate",
    "review",
    "video",
    "tracks",
    "find",
    "agent",
    "deploy",
    "evaluate",
    "score",
    "study",
    "doctor",
)


class _Version(argparse.Action):
    def __call__(self, parser: argparse.ArgumentParser, *_: object, **__: object) -> None:
        from importlib.metadata import version

        print(f"reelseek {version('reelseek')}")
        parser.exit()


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="reelseek",
        description="Train and evaluate vision-language agents that search a long video while "
        "they reason.",
        epilog="To begin: reelseek init my-workspace && cd my-workspace && reelseek run",
    )
    parser.add_argument("--version", action=_Version, nargs=0, help="show the version and exit")
    commands = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)
    for name in COMMAND_MODULES:
        importlib.import_module(f"reelseek.flows.commands.{name}").register(commands)
    return parser


def _ignore(_: object) -> None:
    """After a failure, libraries would report it again as they close their files."""


def _shortage(error: Exception) -> str | None:
    """A message if the machine lacks memory or room, which no traceback would help with."""
    from reelseek.components.config.resources import is_out_of_memory, memory_advice
    from reelseek.components.runtime.files import storage_fault

    if is_out_of_memory(error):
        return f"Memory ran out. {memory_advice()}"
    return storage_fault(error)


def main(argv: Sequence[str] | None = None) -> int:
    telemetry.switch_off()
    telemetry.quiet_libraries()
    args = _parser().parse_args(argv)
    set_up_logs()
    tune_process()
    try:
        status: int = args.handler(args)
        sys.stdout.flush()
    except ReelseekError as error:
        sys.unraisablehook = _ignore
        print(f"error: {error}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        print("\nInterrupted.", file=sys.stderr)
        return 128 + signal.SIGINT
    except BrokenPipeError:  # As in `reelseek ... | head`. Python flushes once more on exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 128 + signal.SIGPIPE
    except Exception as error:
        if not (message := _shortage(error)):
            raise
        sys.unraisablehook = _ignore
        print(f"error: {message}", file=sys.stderr)
        return 1
    return status
