"""Work that a second process must refuse to start, and not wait for."""

from contextlib import AbstractContextManager
from pathlib import Path

from filelock import FileLock, Timeout

from reelseek.components.errors import ReelseekError


def try_lock(
    lock: Path, folder: Path, busy: ReelseekError, wait_s: float = 0
) -> AbstractContextManager[object]:
    """Makes the work's folder, and holds `lock` until the block ends."""
    try:
        folder.mkdir(parents=True, exist_ok=True)
        return FileLock(lock).acquire(timeout=wait_s)
    except Timeout:
        raise busy from None
    except OSError as error:
        raise ReelseekError(
            f"Cannot write to {error.filename or lock}: {error.strerror}. Check the path."
        ) from error
