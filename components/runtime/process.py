"""Settings for a whole process, which only reelseek's own processes apply."""

import atexit
import ctypes
import gc
import importlib
import platform
from types import ModuleType

_TRIM_THRESHOLD, _MMAP_THRESHOLD = -1, -3


def tune_process() -> None:
    # torch and transformers make millions of objects, which take seconds to scan, at exit too.
    gc.set_threshold(20_000)
    atexit.register(gc.freeze)
    if platform.libc_ver()[0] == "glibc":
        # Memory handed back after one forward pass would be faulted in again for the next.
        libc = ctypes.CDLL(None)
        libc.mallopt(_MMAP_THRESHOLD, 32 << 20)
        libc.mallopt(_TRIM_THRESHOLD, 2_000_000_000)


def import_frozen(name: str) -> ModuleType:
    """Imports a module, and hides all that exists by then from the garbage collector."""
    gc.disable()
    try:
        return importlib.import_module(name)
    finally:
        gc.freeze()
        gc.enable()
