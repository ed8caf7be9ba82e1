"""Whether models run on a GPU. Everything that chooses a device asks here."""

import logging
import re
from collections.abc import Sequence
from functools import cache

import torch

logger = logging.getLogger(__name__)


def has_kernels(capability: tuple[int, int], built_for: Sequence[str]) -> bool:
    """Whether a torch that is built for these targets, such as `sm_80`, runs on such a GPU.

    Compiled code (`sm_`) runs on later GPUs of its own generation, and PTX (`compute_`) on every
    later GPU. The suffix `a` ties either to one GPU, and `f` to one generation.
    """
    targets = [re.fullmatch(r"(sm|compute)_(\d+)(\d)([af]?)", name) for name in built_for]
    for kind, major, minor, suffix in (target.groups() for target in targets if target):
        built = int(major), int(minor)
        portable = built[0] == capability[0] or (kind, suffix) == ("compute", "")
        if built == capability or (built < capability and portable and suffix != "a"):
            return True
    return not any(targets)  # ROCm names its targets in another way.


def gpu_problem() -> str | None:
    """Why the visible GPU cannot be used, and the remedy. None if it can be, or there is none."""
    if not torch.cuda.is_available():
        return None
    capability, built_for = torch.cuda.get_device_capability(), torch.cuda.get_arch_list()
    if has_kernels(capability, built_for):
        return None
    return (
        f"torch {torch.__version__} has no kernels for the {torch.cuda.get_device_name()} "
        f"(sm_{capability[0]}{capability[1]}), only for {', '.join(built_for)}. Install a build "
        "of torch that supports it, or choose another GPU with CUDA_VISIBLE_DEVICES."
    )


def has_gpu() -> bool:
    """Whether a GPU is visible that torch can use. One that it cannot use is warned of once."""
    if problem := gpu_problem():
        _warn(problem)
    return torch.cuda.is_available() and not problem


@cache
def _warn(problem: str) -> None:
    logger.warning("Running on the CPU. %s", problem)
