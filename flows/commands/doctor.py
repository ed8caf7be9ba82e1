"""`doctor`."""

import argparse
import json
import tempfile
import textwrap
from dataclasses import asdict
from pathlib import Path

from reelseek.flows.commands.options import add_set


def register(commands: "argparse._SubParsersAction[argparse.ArgumentParser]") -> None:
    doctor = commands.add_parser(
        "doctor",
        help="check that this machine can search, sample and train",
        description="Checks the device, precision, video decoding, the encoder in float and in 8 "
        "bits, sampling against the loss and a training step, and then 4-bit weights, vLLM and "
        "DeepSpeed where they are installed. It uses small random models, downloads nothing, and "
        "exits with 1 if a check fails. In a workspace it follows the `compute` settings.",
    )
    doctor.add_argument("checks", metavar="CHECK", nargs="*", help="run only these, by name")
    doctor.add_argument("--json", action="store_true", help="print one JSON object")
    add_set(doctor)
    doctor.set_defaults(handler=_doctor)


def _doctor(args: argparse.Namespace) -> int:
    from reelseek.components.config.params import suggestion
    from reelseek.components.config.workspace import current_settings
    from reelseek.components.doctor.examination import CHECKS, examine
    from reelseek.components.errors import ReelseekError
    from reelseek.tasks.processes import interruptible

    known, wanted = [check.name.lower() for check in CHECKS], list(map(str.lower, args.checks))
    if unknown := next((name for name in wanted if name not in known), None):
        raise ReelseekError(f"{unknown!r} is not a check. {suggestion(unknown, known)}")
    checks = [check for check in CHECKS if check.name.lower() in (wanted or known)]
    settings, findings = current_settings(args.set), []
    with (
        interruptible(),
        tempfile.NamedTemporaryFile(prefix="reelseek-doctor-", suffix=".log", delete=False) as log,
    ):
        for finding in examine(settings, checks, log):
            findings.append(finding)
            if not args.json:
                status = finding.status.replace("failed", "FAILED")
                detail = textwrap.indent(finding.detail, " " * 20).lstrip()
                print(f"{status:9}{finding.check:11}{detail}", flush=True)
    failed = [finding.check for finding in findings if finding.status == "failed"]
    if not (kept := failed and Path(log.name).stat().st_size):
        Path(log.name).unlink()
    if args.json:
        checked = [asdict(finding) for finding in findings]
        print(json.dumps({"ok": not failed, "checks": checked, "log": log.name if kept else None}))
    elif failed:
        print(f"Failed: {', '.join(failed)}." + f" The details are in {log.name}." * bool(kept))
    return int(bool(failed))
