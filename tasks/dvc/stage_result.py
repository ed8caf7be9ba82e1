"""How a stage's last execution ended. DVC tells its caller only whether a command failed."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from reelseek.components.config.resources import is_out_of_memory, memory_advice
from reelseek.components.config.workspace import LOCAL_FOLDER
from reelseek.components.errors import AwaitingReview, ReelseekError
from reelseek.components.runtime.files import read_records, storage_fault, write_records

Outcome = Literal["ran", "failed", "awaiting review"]


@dataclass(frozen=True)
class StageResult:
    outcome: Outcome
    cause: str = ""


def _file(root: Path, stage: str) -> Path:
    return root / LOCAL_FOLDER / "results" / f"{stage}.jsonl"


def forget_result(root: Path, stage: str) -> None:
    _file(root, stage).unlink(missing_ok=True)


def read_result(root: Path, stage: str) -> StageResult | None:
    """The stage's result, or None if nothing has been recorded since `forget_result`."""
    file = _file(root, stage)
    return read_records(file, StageResult)[0] if file.exists() else None


def record_failure(root: Path, stage: str, error: Exception) -> None:
    known = str(error) if isinstance(error, ReelseekError) else storage_fault(error)
    cause = (known or f"{type(error).__name__}: {error}").encode(errors="replace").decode()
    outcome: Outcome = "awaiting review" if isinstance(error, AwaitingReview) else "failed"
    with suppress(OSError):  # A full disk may be the cause, and must not hide it.
        write_records(_file(root, stage), [StageResult(outcome, cause)])


@contextmanager
def recording_result(root: Path, stage: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        if is_out_of_memory(error):
            shortage = ReelseekError(f"{stage} ran out of memory. {memory_advice(stage)}")
            record_failure(root, stage, shortage)
            raise shortage from error
        record_failure(root, stage, error)
        raise
    write_records(_file(root, stage), [StageResult("ran")])
