"""What a run has spent on hosted models, over all its processes."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock

from reelseek.components.runtime.files import write_text

LEDGER = "REELSEEK_SPENDING"
"""Names the file that holds the total. Without it, this process is the whole run."""
_unshared_usd = 0.0


@contextmanager
def shared_ledger(path: Path, fresh: bool) -> Iterator[None]:
    """This process and its children count in `path`, unless they are part of a larger run."""
    if LEDGER in os.environ:
        yield
        return
    if fresh:
        path.unlink(missing_ok=True)
    os.environ[LEDGER] = str(path.absolute())
    try:
        yield
    finally:
        del os.environ[LEDGER]


def charge(usd: float, cap_usd: float = float("inf")) -> bool:
    """Adds to the run's total, unless that has reached `cap_usd`. Returns whether it did."""
    global _unshared_usd
    if LEDGER not in os.environ:
        allowed = _unshared_usd < cap_usd
        _unshared_usd += usd * allowed
        return allowed
    path = Path(os.environ[LEDGER])
    with FileLock(f"{path}.lock"):
        total_usd = float(path.read_text("ascii")) if path.exists() else 0.0
        if allowed := total_usd < cap_usd:
            write_text(path, repr(total_usd + usd))
    return allowed
