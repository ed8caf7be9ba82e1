"""Starts the training processes of this host, and joins them into a group.

Run by itself, reelseek starts one for each GPU. Under torchrun or srun, each of the launcher's
processes starts one. The ranks meet through a file in the workspace, so that on one host nothing
listens beyond loopback. Each exits when its standard input closes, even after a `kill -9` of its
parent. They report on standard output, so only rank 0's parent talks to MLflow.
"""

import importlib.util
import json
import os
import subprocess
import sys
import threading
import traceback
import weakref
from collections.abc import Callable, Sequence
from contextlib import ExitStack, suppress
from datetime import timedelta
from pathlib import Path
from queue import SimpleQueue
from typing import IO, Any
from uuid import uuid4

import torch

from reelseek.components.config.settings import Compute
from reelseek.components.errors import ReelseekError
from reelseek.components.runtime.devices import has_gpu
from reelseek.components.training import launchers
from reelseek.components.training.launchers import Placement

Report = Callable[[dict[str, Any]], None]
_MARK = b"\x1ereelseek "
_GRACE_S = 10
_SLOWEST_RANK = timedelta(hours=2)


def gpu_count() -> int:
    return torch.cuda.device_count() if has_gpu() else 0


def rank_count(compute: Compute) -> int:
    if launchers.current:
        return launchers.current.place.world_size
    if compute.deepspeed == "none":
        return 1
    return compute.processes or gpu_count() or 2


def check_deepspeed() -> None:
    if not importlib.util.find_spec("deepspeed"):
        raise ReelseekError(
            "compute.deepspeed is set. Install reelseek's `deepspeed` extra, or set it to none."
        )


def launch(program: Sequence[str], compute: Compute, folder: Path, receive: Report) -> None:
    """Runs `program` as every rank, and returns when all have finished."""
    check_deepspeed()
    folder.mkdir(parents=True, exist_ok=True)
    meeting, world = folder / f"rendezvous-{uuid4().hex}", rank_count(compute)
    if launched := launchers.current:
        launched.announce(json.dumps([program, str(meeting)]))
        _run_ranks(program, [launched.place], meeting, receive)
        launched.leave()
    else:
        _run_ranks(program, [Placement(n, n, world) for n in range(world)], meeting, receive)


def follow(launched: launchers.Launch) -> None:
    """For a launcher's processes other than rank 0: trains whatever that one announces."""
    if message := launched.await_message():
        program, meeting = json.loads(message)
        _run_ranks(program, [launched.place], Path(meeting), lambda _: None)


def _variables(place: Placement, siblings: int, meeting: Path) -> dict[str, str]:
    """A rank's environment. `siblings` counts the ranks that this process starts."""
    defaults = {}
    if siblings == place.world_size:  # No other host takes part.
        threads = max(1, (os.cpu_count() or 1) // siblings)
        defaults = {"OMP_NUM_THREADS": str(threads)}
        defaults |= {"GLOO_SOCKET_IFNAME": "lo", "NCCL_SOCKET_IFNAME": "lo"}
        defaults["VLLM_HOST_IP"] = "127.0.0.1"
    return {
        **defaults,
        **os.environ,
        "RANK": str(place.rank),
        # With --gpus-per-task, srun shows each process only its own GPU.
        "LOCAL_RANK": str(0 if siblings == 1 and gpu_count() == 1 else place.local_rank),
        "WORLD_SIZE": str(place.world_size),
        "LOCAL_WORLD_SIZE": str(siblings),
        "MASTER_ADDR": "127.0.0.1",  # accelerate insists on one, though nothing connects to it.
        "REELSEEK_RENDEZVOUS": str(meeting),
    }


def _run_ranks(
    program: Sequence[str], places: Sequence[Placement], meeting: Path, receive: Report
) -> None:
    """The first failure stops them all. Their logs go beside `meeting`."""
    folder, unfinished = meeting.parent, len(places)
    events: SimpleQueue[tuple[int, dict[str, Any]]] = SimpleQueue()

    def listen(rank: int, process: "subprocess.Popen[bytes]", log: IO[bytes]) -> None:
        assert process.stdout
        with log, process.stdout:
            for line in process.stdout:
                noise, marked, message = line.partition(_MARK)
                log.write(noise)
                if marked:
                    events.put((rank, json.loads(message)))
        events.put((rank, {"status": process.wait()}))

    with ExitStack() as running:
        for place in places:
            log = (folder / f"rank-{place.rank}.log").open("ab", buffering=0)
            process = subprocess.Popen(
                program,
                env=_variables(place, len(places), meeting),
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=log if place.rank else None,
            )
            running.callback(_stop, process)
            threading.Thread(target=listen, args=(place.rank, process, log), daemon=True).start()
        while unfinished:
            rank, event = events.get()
            if "error" in event or event.get("status"):
                cause = event.get("error") or f"its process ended with status {event['status']}."
                raise ReelseekError(f"Rank {rank}: {cause}\nThe ranks' logs are in {folder}.")
            if "status" in event:
                unfinished -= 1
            else:
                receive(event)


def _stop(process: "subprocess.Popen[bytes]") -> None:
    assert process.stdin
    process.stdin.close()
    with suppress(subprocess.TimeoutExpired):
        process.wait(_GRACE_S)
    process.kill()


def _report(message: dict[str, Any]) -> None:
    os.write(1, _MARK + json.dumps(message).encode() + b"\n")


def _exit_with_parent() -> None:
    os.read(0, 1)
    os._exit(1)


def serve(work: Callable[[Report], None]) -> None:
    """A rank's whole life."""
    threading.Thread(target=_exit_with_parent, daemon=True).start()
    try:
        _join()
        # At exit, the newest finalizer runs first. vLLM's needs the group, and then destroys it.
        weakref.finalize(torch.distributed, _leave)
        work(_report)
        torch.distributed.barrier()
    except BaseException as error:
        expected = isinstance(error, ReelseekError)
        if not expected:
            traceback.print_exc(file=sys.stdout)
            sys.stdout.flush()
        _report({"error": (str(error) if expected else repr(error))[:2000]})
        os._exit(1)  # An orderly exit would wait for the other ranks.


def _leave() -> None:
    if torch.distributed.is_initialized():
        torch.distributed.destroy_process_group()


def _join() -> None:
    on_gpu = has_gpu()
    if on_gpu:
        torch.cuda.set_device(int(os.environ["LOCAL_RANK"]))
    import deepspeed

    # Only DeepSpeed's inference uses this extension, and it takes a minute to compile.
    deepspeed.ops.__compatible_ops__["deepspeed_shm_comm"] = False
    backend = "nccl" if on_gpu else "gloo"
    rank, world = int(os.environ["RANK"]), int(os.environ["WORLD_SIZE"])
    store = torch.distributed.FileStore(os.environ["REELSEEK_RENDEZVOUS"], world)  # type: ignore[attr-defined]
    torch.distributed.init_process_group(
        backend, store=store, rank=rank, world_size=world, timeout=_SLOWEST_RANK
    )
    deepspeed.init_distributed(backend)
    # ZeRO would make itself a copy of the group, with NCCL's ten minutes of patience.
    deepspeed.utils.groups._WORLD_GROUP = torch.distributed.new_group(timeout=_SLOWEST_RANK)
