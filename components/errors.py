"""Failures that the user can act on. The command line prints them without a traceback."""

from collections.abc import Sequence
from dataclasses import dataclass


class ReelseekError(Exception):
    """Names the file, row or setting at fault, and the remedy."""

    retryable = True
    """Whether the same work might succeed if it were run again, as after an outage."""


class AwaitingReview(ReelseekError):
    """A stage cannot go on until samples are reviewed. A run pauses, where it can be resumed."""


class VideoError(ReelseekError):
    """One video cannot be used. Stages set its samples aside and go on."""


class PolicyError(ReelseekError):
    """A model could not reply. This is never scored as a wrong answer."""

    def __init__(self, message: str, retryable: bool = True) -> None:
        super().__init__(message)
        self.retryable = retryable


class ContextFull(PolicyError):
    """The conversation leaves no room for another reply. A rerun would make the same one."""

    def __init__(self, message: str) -> None:
        super().__init__(message, retryable=False)


@dataclass(frozen=True)
class Failure:
    """Why the work on one sample gave no result."""

    id: str
    cause: str
    retryable: bool


def first_few(names: Sequence[str], most: int = 10) -> str:
    """The names for a message, as in "a, b and 3 more"."""
    return ", ".join(names[:most]) + (f" and {len(names) - most} more" if names[most:] else "")
