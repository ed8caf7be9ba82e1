"""Work that divides by video, done in this process or on the Ray cluster of `compute.ray`."""

import importlib.util
from collections.abc import Callable, Generator, Sequence
from typing import TypeVar

from reelseek.components.config.settings import Compute
from reelseek.components.errors import ReelseekError

State = TypeVar("State")
Job = TypeVar("Job")
Result = TypeVar("Result")


def map_unordered(
    load: Callable[[], State],
    work: Callable[[State, Job], Result],
    jobs: Sequence[Job],
    compute: Compute | None,
    video_of: Callable[[Job], str],
) -> Generator[tuple[Job, Result], None, None]:
    """Each job and its result, as they finish. A process calls `load` once, if it gets a job.

    A result must not depend on the jobs before it. Without `compute`, the work stays here.
    """
    if not jobs:
        return
    if compute is None or compute.ray is None:
        state = load()
        yield from ((job, work(state, job)) for job in jobs)
        return
    if not importlib.util.find_spec("ray"):
        raise ReelseekError(
            "compute.ray is set. Install reelseek's `ray` extra, or set it to null."
        )
    from reelseek.components.runtime.ray_pool import connect

    yield from connect(compute.ray, compute.ray_workers).run(load, work, jobs, video_of)
