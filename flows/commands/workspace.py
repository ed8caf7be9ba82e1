"""`init`, `run`, `stage` and `upgrade`."""

import argparse
import logging
import os
import shlex
from contextlib import nullcontext
from pathlib import Path


def register(commands: "argparse._SubParsersAction[argparse.ArgumentParser]") -> None:
    init = commands.add_parser(
        "init",
        help="make a workspace",
        description="Makes a workspace: dvc.yaml, params.yaml and a DVC repository.",
    )
    init.add_argument("folder", metavar="DIR", type=Path, help="a new or existing folder")
    init.add_argument(
        "--profile",
        default="cpu",
        metavar="NAME",
        help="cpu (default): pretrained models on a laptop; tiny: untrained ones, for tests; "
        "footage: real pictures from `reelseek splice`, on a CPU; "
        "study: a small model that learns on a CPU, to compare methods and rewards; "
        "gpu: Qwen3-VL-2B with LoRA, on one card of 24 GB; "
        "paper: the published model and settings, on GPUs",
    )
    init.add_argument(
        "--method",
        metavar="NAME",
        help="timesearch-r (default), vseek, framethinker, longvt, uniform, or your own .yaml file",
    )
    init.set_defaults(handler=_init)

    run = commands.add_parser(
        "run",
        help="run the pipeline",
        description="Runs the stages that are out of date. An interrupted run continues where it "
        "stopped.",
    )
    run.add_argument("stage", metavar="STAGE", nargs="?", help="stop after this stage")
    run.add_argument(
        "--set",
        dest="overrides",
        metavar="KEY=VALUE",
        action="append",
        default=[],
        help="change a setting and save it in params.yaml; VALUE is YAML (--set rl.steps=10)",
    )
    run.add_argument(
        "--dry-run",
        action="store_true",
        help="list what would run, with worst-case tokens and memory; change nothing",
    )
    run.set_defaults(handler=_run)

    stage = commands.add_parser(
        "stage",
        help="execute one stage, as dvc.yaml does",
        description="Executes one stage, whether or not it is stale. dvc.yaml calls this; "
        "`reelseek run STAGE` also runs what the stage needs and records the result. Under "
        "torchrun or srun, the processes train as one job.",
    )
    stage.add_argument("name", metavar="NAME", help="a stage of dvc.yaml")
    stage.set_defaults(handler=_stage)

    upgrade = commands.add_parser(
        "upgrade",
        help="bring a workspace of an earlier release up to date",
        description="Updates dvc.yaml, params.yaml and the workspace's records, and keeps your own "
        "stages, settings and comments. It runs the data stages again, and keeps finished training "
        "that learned from the same data. It is safe to repeat or interrupt.",
    )
    upgrade.set_defaults(handler=_upgrade)


def _init(args: argparse.Namespace) -> int:
    from reelseek.tasks.scaffold import create_workspace

    create_workspace(args.folder, args.profile, args.method)
    print(f"Made a {args.profile} workspace in {args.folder}. Its settings are in params.yaml.")
    print(f"Next: cd {shlex.quote(str(args.folder))} && reelseek run")
    return 0


def _run(args: argparse.Namespace) -> int:
    from reelseek.components.config.workspace import require_workspace
    from reelseek.tasks.overrides import prepare

    root = require_workspace()
    prepare(root, args.overrides)  # A mistake is refused without waiting for imports or the lock.

    from reelseek.components.pipeline.fingerprint import altered_stages
    from reelseek.components.training import launchers
    from reelseek.tasks import locks
    from reelseek.tasks.dvc import stages
    from reelseek.tasks.prefect import prefect_server, servers
    from reelseek.tasks.processes import interruptible
    from reelseek.tasks.summary import summary

    names = stages.plan(root, args.stage)
    if args.dry_run:
        from reelseek.tasks.dvc.dry_run import dry_run

        os.chdir(root)  # Paths in settings are relative to the workspace.
        print(dry_run(root, names, prepare(root, args.overrides)))
        return 0
    if launchers.placement():
        logging.getLogger(__name__).warning(
            "Several copies of `reelseek run` were started, and each runs alone. To train as "
            "ranks, give the launcher `reelseek stage NAME` instead."
        )
        launchers.forget_placement()
    servers.join_served(root)
    servers.check_store(root)
    stages.link_command(root)
    # A server with a UI shows the run while it waits. A private one starts when its turn has come.
    with interruptible(), nullcontext() if prefect_server.has_ui() else locks.workspace_lock(root):
        edit = prepare(root, args.overrides)
        if (
            edit.changes
            or prefect_server.has_ui()
            or altered_stages(edit.settings, root)
            or stages.stale(root, names)
        ):
            with prefect_server.prefect_api(root):
                from reelseek.flows.command_line import run_pipeline

                run_pipeline(root, args.stage, args.overrides)
        else:  # Starting a Prefect server would take several times as long as the run.
            for name in names:
                stages.reproduce(root, name)
        print(summary(root, names))
    return 0


def _stage(args: argparse.Namespace) -> int:
    from reelseek.components.config.workspace import enter_workspace, refuse_unfinished_upgrade
    from reelseek.components.training import launchers
    from reelseek.tasks.dvc.execution import execute
    from reelseek.tasks.processes import interruptible

    root = enter_workspace()
    if args.name == "fingerprint":  # `dvc repro` starts here. The upgrade itself runs the others.
        refuse_unfinished_upgrade(root)
    place = launchers.placement()
    joined = launchers.joined(root, args.name, place) if place else nullcontext()
    with interruptible(), joined as launch:
        if launch and launch.place.rank:
            from reelseek.components.training.ranks import follow

            follow(launch)
        else:
            execute(root, args.name)
    return 0


def _upgrade(args: argparse.Namespace) -> int:
    from reelseek.components.config.workspace import enter_workspace
    from reelseek.tasks.processes import interruptible
    from reelseek.tasks.upgrade.workspace import upgrade

    with interruptible():
        for line in upgrade(enter_workspace()):
            print(line, flush=True)
    return 0
