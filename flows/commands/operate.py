"""`serve`, `promote` and `reevaluate`."""

import argparse
import json
import sys
from contextlib import suppress

from reelseek.flows.commands.options import add_set

_JSON = "print one JSON object"


def register(commands: "argparse._SubParsersAction[argparse.ArgumentParser]") -> None:
    serve = commands.add_parser(
        "serve",
        help="start the Prefect and MLflow UIs, and the deployments",
        description="Starts Prefect's server and UI, the MLflow UI, and the deployments pipeline, "
        "promote and reevaluate, on loopback. They ask for the USER:PASSWORD in "
        ".reelseek/credentials. Servers that PREFECT_API_URL or MLFLOW_TRACKING_URI name are used "
        "instead.",
    )
    serve.add_argument(
        "--port",
        metavar="N",
        type=int,
        help="Prefect's (default: 4200, or any free one); MLflow takes the next if it is free",
    )
    serve.set_defaults(handler=_serve)

    promote = commands.add_parser(
        "promote",
        help="make a registered version the champion, if it passes the gate",
        description="Moves the champion alias if the version meets the floors, and is shown not to "
        "lose to the champion, or without one to its baselines, on the same questions.",
    )
    add = promote.add_argument
    add("version", metavar="VERSION", nargs="?", help="default: the workspace's current model")
    add("--force", action="store_true", help="promote it even if it fails; needs --reason")
    add("--reason", metavar="TEXT", default="", help="recorded with the decision")
    add("--rollback", action="store_true", help="go back to the previous champion")
    add("--json", action="store_true", help=_JSON)
    add_set(promote)
    promote.set_defaults(handler=_promote)

    again = commands.add_parser(
        "reevaluate",
        help="evaluate the champion on the current sets",
        description="Evaluates a registered version on the workspace's current evaluation sets, "
        "records the result, and fails if it has dropped by more than reevaluation.max_drop.",
    )
    add = again.add_argument
    add("version", metavar="VERSION", nargs="?", help="default: the champion")
    add("--accept", action="store_true", help="take the result as the reference for later drops")
    add("--json", action="store_true", help=_JSON)
    add_set(again)
    again.set_defaults(handler=_reevaluate)


def _serve(args: argparse.Namespace) -> int:
    from reelseek.components.config.workspace import enter_workspace
    from reelseek.tasks.overrides import prepare

    prepare(root := enter_workspace(), [])

    from reelseek.tasks.dvc.stages import link_command
    from reelseek.tasks.prefect.servers import serve
    from reelseek.tasks.processes import interruptible

    link_command(root)
    print("Starting.", file=sys.stderr)
    with suppress(KeyboardInterrupt), interruptible():
        serve(root, args.port)
    print("\nStopped.", file=sys.stderr)
    return 0


def _promote(args: argparse.Namespace) -> int:
    from reelseek.components.config.workspace import current_settings, enter_workspace
    from reelseek.components.operations.promotion import decide

    root, settings = enter_workspace(), current_settings(args.set)
    decision = decide(root, settings, args.version, args.force, args.reason, args.rollback)
    print(json.dumps(vars(decision), ensure_ascii=False) if args.json else decision)
    return int(decision.decision == "refused")


def _reevaluate(args: argparse.Namespace) -> int:
    from reelseek.components.config.workspace import current_settings, enter_workspace
    from reelseek.components.operations.reevaluation import REPORT, reevaluate
    from reelseek.tasks.processes import interruptible

    root, settings = enter_workspace(), current_settings(args.set)
    with interruptible():
        result = reevaluate(root, settings, args.version, args.accept)
    if args.json:
        sets = {name: one.metrics for name, one in result.record.sets.items()}
        figures = {"version": result.version.number, "drops": result.drops, "sets": sets}
        print(json.dumps(figures, ensure_ascii=False))
    else:
        print(f"{result.tables}\n\nReport: {root / REPORT}\n{result.verdict}")
    return int(bool(result.drops))
