"""Runs the checks in child processes, so that one that crashes or hangs is named like any other.

Run as a module, this is such a child.
"""

import importlib
import importlib.util
import json
import os
import signal
import subprocess
import sys
import traceback
from collections.abc import Callable, Iterator, Sequence
from dataclasses import asdict, dataclass
from itertools import groupby
from pathlib import Path
from tempfile import TemporaryDirectory
from threading import Timer
from typing import IO, Literal

from reelseek.components.config.settings import Settings
from reelseek.components.errors import ReelseekError
from reelseek.components.runtime.logs import set_up_logs
from reelseek.components.runtime.process import tune_process

TIME_LIMIT_S = 900
"""For one child. A first import from a slow shared disk can take minutes."""
_REINSTALL = "Install reelseek again in a new environment, so that its packages fit together."
_SETTINGS = "settings.json"


@dataclass(frozen=True)
class Check:
    name: str
    function: str
    """MODULE.NAME in this package. It takes the settings and a folder, and says what it found."""
    remedy: str = _REINSTALL
    """For a failure that names none."""
    process: Literal["main", "vllm", "every GPU"] = "main"
    package: str | None = None
    """One that an extra brings, or a bare GPU node may lack. Without it the check is skipped,
    unless the settings need it."""
    extra: str = ""
    needed: Callable[[Settings], bool] = lambda _: False


CHECKS = (
    Check("device", "machine.device", "Install a build of torch that suits the GPU's driver."),
    Check("precision", "machine.precision", "Set compute.precision to float32."),
    Check("video", "machine.video", package="av"),
    Check("encoder", "encoders.on_device"),
    Check(
        "8-bit",
        "encoders.quantized",
        "Update onnxruntime, or set encoder.quantize to false.",
        package="onnxruntime",
    ),
    Check("sampling", "models.sampling"),
    Check("training", "trainers.training"),
    Check(
        "4-bit",
        "trainers.quantized_training",
        "Update bitsandbytes, or keep model.quantization at none.",
        package="bitsandbytes",
        extra="quantization",
        needed=lambda settings: settings.model.quantization != "none",
    ),
    Check(
        "vLLM",
        "models.vllm",
        "Install the `vllm` extra in a new environment, or keep compute.engine at transformers.",
        process="vllm",
        package="vllm",
        extra="vllm",
        needed=lambda settings: settings.compute.engine == "vllm",
    ),
    Check(
        "DeepSpeed",
        "machine.deepspeed",
        "Run again with NCCL_DEBUG=INFO to see why, or keep compute.deepspeed at none.",
        process="every GPU",
        package="deepspeed",
        extra="deepspeed",
        needed=lambda settings: settings.compute.deepspeed != "none",
    ),
)


@dataclass(frozen=True)
class Finding:
    check: str
    status: Literal["ok", "failed", "skipped"]
    detail: str
    """What was measured or, for a failure, its cause and the remedy."""


def examine(settings: Settings, checks: Sequence[Check], log: IO[bytes]) -> Iterator[Finding]:
    """Yields each finding as it comes. `log` gets what the libraries print."""
    with TemporaryDirectory(prefix="reelseek-doctor-") as folder:
        Path(folder, _SETTINGS).write_text(settings.model_dump_json(), "utf-8")
        for _, group in groupby(checks, lambda check: _is_installed(check) and check.process):
            pending = list(group)
            if not _is_installed(pending[0]):
                yield from (_not_installed(check, settings) for check in pending)
                continue
            while pending:  # After a crash, a new child takes the rest.
                for finding in _in_child(tuple(pending), folder, log):
                    del pending[0]
                    yield finding


def _is_installed(check: Check) -> bool:
    return not check.package or bool(importlib.util.find_spec(check.package))


def _not_installed(check: Check, settings: Settings) -> Finding:
    if check.needed(settings):
        cause = f"The settings need {check.package}. Install reelseek's `{check.extra}` extra."
        return Finding(check.name, "failed", cause)
    return Finding(check.name, "skipped", f"{check.package} is not installed")


def _in_child(checks: Sequence[Check], folder: str, log: IO[bytes]) -> Iterator[Finding]:
    variables = os.environ | {"REELSEEK_CACHE": f"{folder}/cache", "HF_HUB_OFFLINE": "1"}
    if checks[0].process != "every GPU":
        visible = os.environ.get("CUDA_VISIBLE_DEVICES", "0")
        variables["CUDA_VISIBLE_DEVICES"] = visible.partition(",")[0]
    command = [sys.executable, "-P", "-m", __name__, folder, *(check.name for check in checks)]
    with subprocess.Popen(command, env=variables, stdout=subprocess.PIPE, stderr=log) as child:
        assert child.stdout
        (limit := Timer(TIME_LIMIT_S, child.kill)).start()
        try:
            for check in checks:
                if not (line := child.stdout.readline()):
                    cause = _ending(child.wait(), limit.finished.wait(0.1))
                    yield Finding(check.name, "failed", f"{cause}\n{check.remedy}")
                    return
                yield Finding(**json.loads(line))
        except BaseException:
            child.kill()
            raise
        finally:
            child.wait()
            limit.cancel()


def _ending(status: int, timed_out: bool) -> str:
    if timed_out:
        return f"It had not finished after {TIME_LIMIT_S} seconds."
    how = signal.strsignal(-status) if status < 0 else f"status {status}"
    return f"Its process ended abruptly: {how}."


def run_check(check: Check, settings: Settings, folder: Path) -> Finding:
    module, _, name = check.function.partition(".")
    try:
        function = getattr(importlib.import_module(f"{__package__}.{module}"), name)
        return Finding(check.name, "ok", function(settings, folder))
    except ReelseekError as error:
        return Finding(check.name, "failed", str(error))
    except Exception as error:
        traceback.print_exc()
        cause = str(error).strip().partition("\n")[0][:300]
        remedy = _REINSTALL if isinstance(error, ImportError) else check.remedy
        return Finding(check.name, "failed", f"{type(error).__name__}: {cause}\n{remedy}")


def _serve(folder: Path, names: Sequence[str]) -> None:
    findings = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)  # Libraries print on standard output too.
    settings = Settings.model_validate_json((folder / _SETTINGS).read_bytes())
    for check in (check for check in CHECKS if check.name in names):
        print(json.dumps(asdict(run_check(check, settings, folder))), file=findings, flush=True)


if __name__ == "__main__":
    set_up_logs()
    tune_process()
    _serve(Path(sys.argv[1]), sys.argv[2:])
