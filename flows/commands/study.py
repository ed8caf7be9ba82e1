"""`reelseek study`: arms x seeds, with intervals."""

import argparse
import json
import os
from pathlib import Path

MAX_JOBS = 64


def _jobs(text: str) -> int:
    if not text.isdecimal() or not 1 <= int(text) <= MAX_JOBS:
        raise argparse.ArgumentTypeError(f"write a whole number from 1 to {MAX_JOBS}")
    return int(text)


def register(commands: "argparse._SubParsersAction[argparse.ArgumentParser]") -> None:
    parser = commands.add_parser(
        "study",
        help="train and compare several arms over several seeds",
        description="Trains and evaluates each arm of FILE under each seed, and writes tables and "
        "plots to studies/NAME/SPLIT. Run the same command again to resume.",
    )
    add = parser.add_argument
    add("file", metavar="FILE", type=Path, help="a YAML file with seeds, split, arms and compare")
    add("--split", choices=("validation", "test"), help="score this split, and not the file's")
    add("--jobs", metavar="N", type=_jobs, default=1, help="seeds to run at once (default: 1)")
    add("--dry-run", action="store_true", help="list the stages that each run needs; do nothing")
    add("--json", action="store_true", help="print one JSON object")
    parser.set_defaults(handler=_study)


def _study(args: argparse.Namespace) -> int:
    from reelseek.components.config.workspace import LOCAL_FOLDER, load_settings, require_workspace
    from reelseek.components.studies.design import read_study

    root = require_workspace()
    settings = load_settings(root)
    study = read_study(args.file, settings, args.split)

    from reelseek.components.studies.plan import outlook, plan

    here = Path.cwd()
    os.chdir(root)  # Paths in settings are relative to the workspace.
    runs = plan(study, root)
    if args.dry_run:
        stages = outlook(runs)
        rows = [{"arm": r.arm.name, "seed": r.seed, "stages": stages[r.label]} for r in runs]
        width = max(map(len, stages))
        lines = [f"{label:{width}}  {', '.join(names) or '-'}" for label, names in stages.items()]
        count = sum(map(len, stages.values()))
        lines.append(f"At most {count} stages would run, then each new model's evaluation.")
        print(json.dumps({"runs": rows}) if args.json else "\n".join(lines))
        return 0

    from reelseek.components.errors import ReelseekError
    from reelseek.components.policies.spending import shared_ledger
    from reelseek.components.studies.tables import markdown
    from reelseek.tasks.processes import interruptible
    from reelseek.tasks.study.builds import results_folder, run_study

    with interruptible(), shared_ledger(root / LOCAL_FOLDER / "study-spending", fresh=True):
        results = run_study(root, study, runs, settings.tracking.experiment, args.jobs)
    if args.json:
        print(json.dumps(results, ensure_ascii=False))
    else:
        folder = os.path.relpath(results_folder(root, study), here)
        print(f"{markdown(results, {})}\nTables and plots: {folder}")
    if failed := sum(run["status"] == "failed" for run in results["runs"]):
        raise ReelseekError(
            f"{failed} of {len(runs)} runs failed; the results name each cause. Finished work is "
            "kept, and the same command retries the rest."
        )
    return 0
