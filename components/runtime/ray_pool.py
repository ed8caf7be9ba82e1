"""Workers on a Ray cluster. Results come back to this process, which alone writes journals."""

import gc
import logging
import math
import os
import socket
import time
from collections import Counter, deque
from collections.abc import Callable, Iterator, Sequence
from functools import cache
from pathlib import Path
from typing import Any

import ray
from ray import cloudpickle
from ray.exceptions import RayError, RayTaskError

from reelseek.components.errors import ReelseekError
from reelseek.components.runtime import telemetry
from reelseek.components.runtime.cache import cache_key, cache_root, writing
from reelseek.components.runtime.logs import set_up_logs
from reelseek.components.runtime.process import tune_process

MAX_LOSSES = 3
"""Of workers on one job, and of workers in a row that never start."""
PATIENCE_S = 900
_POLL_S = 30
_CONNECT_TIMEOUT_S = 10
_PASSED_ON = ("HF_HOME", "HF_HUB_CACHE", "HF_HUB_OFFLINE", *telemetry.SWITCHES)
logger = logging.getLogger(__name__)


def _release() -> str:
    modules = sorted(Path(__file__).parents[1].rglob("*.py"))
    return cache_key([module.read_text("utf-8") for module in modules])


class _Worker:
    _recipe, _state = b"", None

    def join(self, folder: Path, variables: dict[str, str], release: str) -> None:
        os.environ.update(variables)
        set_up_logs()
        tune_process()
        host = f"The Ray worker on {socket.gethostname()}"
        if _release() != release:
            raise ReelseekError(f"{host} has other code. Install the same reelseek on every node.")
        if unseen := [path for path in (folder, cache_root()) if not path.is_dir()]:
            raise ReelseekError(
                f"{host} cannot see {unseen[0]}. The workspace and REELSEEK_CACHE must be on "
                "storage that every node has at the same path."
            )
        os.chdir(folder)

    def run(self, recipe: bytes, work: Callable[[Any, Any], Any], job: Any) -> Any:
        if recipe != self._recipe:
            self._recipe, self._state = b"", None
            gc.collect()  # The last model goes before the next one loads.
            self._state, self._recipe = cloudpickle.loads(recipe)(), recipe
        return work(self._state, job)


def shape(nodes: Sequence[dict[str, float]], wanted: int | None) -> tuple[int, dict[str, int]]:
    """How many workers, and what each reserves, given each node's resources."""
    usable = [node for node in nodes if node.get("CPU", 0) >= 1]
    if not usable:
        raise ReelseekError("The Ray cluster has no CPUs. Start a worker node, and run again.")
    if with_gpus := [node for node in usable if node.get("GPU", 0) >= 1]:
        gpus = sum(int(node["GPU"]) for node in with_gpus)
        cpus = min(node["CPU"] // node["GPU"] for node in with_gpus)
        return min(gpus, wanted or gpus), {"num_cpus": int(cpus), "num_gpus": 1}
    count = wanted or len(usable)
    cpus = min(node["CPU"] for node in usable) // math.ceil(count / len(usable))
    return count, {"num_cpus": max(1, int(cpus))}


class Pool:
    """Ray workers that last as long as this process, so that several sets share a loaded model."""

    def __init__(self, count: int, resources: dict[str, int]) -> None:
        self._actor: Any = ray.remote(_Worker).options(**resources)
        self._idle: list[Any] = []
        self._joining: dict[Any, Any] = {}
        self._false_starts = 0
        with writing(cache_root()):
            cache_root().mkdir(parents=True, exist_ok=True)
        variables = {name: os.environ[name] for name in _PASSED_ON if name in os.environ}
        variables["REELSEEK_CACHE"] = str(cache_root())
        self._greeting = (Path.cwd(), variables, _release())
        for _ in range(count):
            self._hire()

    def _hire(self) -> None:
        worker = self._actor.remote()
        self._joining[worker.join.remote(*self._greeting)] = worker

    def _admit(self, reply: Any) -> None:
        worker = self._joining.pop(reply)
        try:
            _outcome(reply)
        except RayError as error:
            self._false_starts += 1
            if self._false_starts >= MAX_LOSSES:
                raise ReelseekError(
                    f"Ray's workers do not start: {_last_line(error)}\n"
                    "Start Ray on each node from an environment that has reelseek."
                ) from error
            self._hire()
        else:
            self._false_starts = 0
            self._idle.append(worker)

    def run(
        self,
        load: Callable[[], Any],
        work: Callable[[Any, Any], Any],
        jobs: Sequence[Any],
        video_of: Callable[[Any], str],
    ) -> Iterator[tuple[Any, Any]]:
        recipe, waiting = ray.put(cloudpickle.dumps(load)), deque(range(len(jobs)))
        busy: dict[Any, tuple[Any, int]] = {}
        losses, staffed_s = Counter[int](), time.monotonic()
        try:
            while waiting or busy:
                while waiting and self._idle:
                    worker, number = self._idle.pop(), waiting.popleft()
                    busy[worker.run.remote(recipe, work, jobs[number])] = worker, number
                ready, _ = ray.wait([*busy, *self._joining], timeout=_POLL_S)
                if busy or ready:
                    staffed_s = time.monotonic()
                else:
                    _wait_for_room(time.monotonic() - staffed_s)
                for reply in ready:
                    if reply in self._joining:
                        self._admit(reply)
                        continue
                    worker, number = busy.pop(reply)
                    try:
                        result = _outcome(reply)
                    except RayTaskError:  # A fault of ours, which another worker would repeat.
                        raise
                    except RayError as error:
                        losses[number] += 1
                        _report_loss(video_of(jobs[number]), losses[number], error)
                        waiting.appendleft(number)
                        self._hire()
                    else:
                        self._idle.append(worker)
                        yield jobs[number], result
        finally:
            self._idle += (worker for worker, _ in busy.values())


def _outcome(reply: Any) -> Any:
    try:
        return ray.get(reply)
    except RayTaskError as error:
        if isinstance(error.cause, ReelseekError):
            raise error.cause from None
        raise


def _last_line(error: Exception) -> str:
    return str(error).strip().rpartition("\n")[2][:300]


def _report_loss(video: str, losses: int, error: Exception) -> None:
    if losses >= MAX_LOSSES:
        raise ReelseekError(
            f"{losses} Ray workers died on {video}: {_last_line(error)}\n"
            "If memory ran out, lower model.batch_size or compute.ray_workers. "
            "Finished work is kept."
        ) from error
    logger.warning("A Ray worker died on %s. Another takes it over.", video)


def _wait_for_room(waited_s: float) -> None:
    if waited_s > PATIENCE_S:
        raise ReelseekError(
            f"Ray had no room for a worker for {PATIENCE_S // 60} minutes. See `ray status`. "
            "Finished work is kept."
        )
    logger.info("Waiting for room on the Ray cluster.")


def _join(address: str) -> None:
    if address != "auto":  # Ray itself would retry for minutes.
        host, _, port = address.rpartition(":")
        socket.create_connection((host, int(port)), _CONNECT_TIMEOUT_S).close()
    ray.init(address, logging_level=logging.ERROR, ignore_reinit_error=True)


@cache
def connect(address: str, workers: int | None) -> Pool:
    try:
        _join(address)
    except (OSError, OverflowError, RuntimeError) as error:
        raise ReelseekError(
            f"Cannot join the Ray cluster at {address}: {_last_line(error)}\n"
            "Run this on one of its nodes, or set compute.ray to null."
        ) from error
    count, resources = shape([node["Resources"] for node in ray.nodes() if node["Alive"]], workers)
    logger.info("Using %d Ray workers.", count)
    return Pool(count, resources)
