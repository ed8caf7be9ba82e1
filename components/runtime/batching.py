"""The one way to work through many questions: in batches, each result saved as it comes."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import closing
from functools import partial
from typing import Any, Protocol, TypeVar

from reelseek.components.config.settings import Compute
from reelseek.components.errors import Failure, ReelseekError
from reelseek.components.runtime.journal import Journal
from reelseek.components.runtime.parallel import map_unordered
from reelseek.components.runtime.progress import progress
from reelseek.components.runtime.threads import map_in_threads

_FAILED_BATCHES_TO_STOP = 3
_FAILURES_SHOWN = 3


class Fallible(Protocol):
    @property
    def failure(self) -> Failure | None: ...


class AboutVideo(Protocol):
    @property
    def video(self) -> str: ...


State = TypeVar("State")
Job = TypeVar("Job", bound=AboutVideo)
Record = TypeVar("Record", bound=Fallible)


def run_journalled(
    label: str,
    groups: Sequence[Mapping[str, Job]],
    journal: Journal[Record],
    load: Callable[[], State],
    work: Callable[[State, list[Job]], Sequence[Any]],
    *,
    batch_size: int,
    compute: Compute | None = None,
    threads: int | None = None,
    finish: Callable[[list[Job], Sequence[Any]], Sequence[Record]] = lambda _, records: records,
    unit: str = "questions",
) -> dict[str, Record]:
    """A record for each job, by the job's key in `journal`. No batch mixes `groups`.

    `work` may run on a Ray worker; `finish` turns what it returns into one record for each job, in
    this process. A failure is returned but never saved, so the next run asks again. The run gives
    up if nothing has ever succeeded and three batches have failed in a way that a retry may mend.

    With `threads`, for work that waits on a server, that many jobs run here at once. Each is a
    batch of one, and none waits for another.
    """
    records = {key: journal.done[key] for group in groups for key in group if key in journal.done}
    size = 1 if threads else batch_size
    batches: list[dict[str, Job]] = []
    for group in groups:
        left = [(key, job) for key, job in group.items() if key not in records]
        batches += (dict(left[at : at + size]) for at in range(0, len(left), size))

    def run(state: State, batch: dict[str, Job]) -> Sequence[Any]:
        return work(state, list(batch.values()))

    if threads and batches:
        results = map_in_threads(partial(run, load()), batches, threads)
    else:
        results = map_unordered(load, run, batches, compute, lambda b: next(iter(b.values())).video)
    failed_batches = 0
    with closing(results), progress(label, sum(map(len, groups)), unit, len(records)) as bar:
        for batch, result in results:
            finished = finish(list(batch.values()), result)
            for key, record in zip(batch, finished, strict=True):
                records[key] = record
                if not record.failure:
                    journal.add(key, record)
            if not journal.done and (failures := retryable_failures(finished)):
                failed_batches += 1
                if failed_batches * size == _FAILED_BATCHES_TO_STOP * batch_size:
                    raise ReelseekError(
                        f"No question in the first {_FAILED_BATCHES_TO_STOP} batches could be "
                        f"asked. {failures[0].id}: {failures[0].cause}"
                    )
            bar.update(len(batch))
    return records


def retryable_failures(records: Iterable[Fallible]) -> list[Failure]:
    return [failure for record in records if (failure := record.failure) and failure.retryable]


def listed(failures: Sequence[Failure]) -> str:
    """The first few failures, each on an indented line."""
    return "".join(f"\n  {each.id}: {each.cause}" for each in failures[:_FAILURES_SHOWN])


def stop_on_failures(records: Sequence[Fallible]) -> None:
    """Raises on any retryable failure, as its question can be neither kept nor dropped."""
    if failures := retryable_failures(records):
        raise ReelseekError(
            f"{len(failures)} of {len(records)} questions could not be asked, among them:"
            f"{listed(failures)}\nThe others are saved. Run again to retry these."
        )
