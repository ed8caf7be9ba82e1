"""Starts one process for each rank, here or on other hosts, and joins them into a group.

torchrun would listen on every interface, and its workers outlive a `kill -9`. These ranks meet
through a file in the workspace, which hosts must share in any case, and each exits when its
standard input closes. They report on standard output, so only the launcher talks to MLflow.
"""

import importlib.util
import json
import os
import re
import shlex
import subprocess
import sys
import threading
import traceback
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
from reelseek.components.runtime import telemetry
from reelseek.components.runtime.devices import has_gpu

Report = Callable[[dict[str, Any]], None]
_MARK = b"\x1ereelseek "
_PASSED_ON = re.compile(
    r"(PYTHON|LD_LIBRARY_)?PATH|CUDA_HOME|OPENAI_BASE_URL"
    r"|(REELSEEK|NCCL|GLOO|OMP|HF|(PY)?TORCH|VLLM)_\w+"
)
_SECRET = re.compile(r"KEY|TOKEN|SECRET|PASSWORD|URI")
_GRACE_S = 10
_SLOWEST_RANK = timedelta(hours=2)


def processes_per_host(compute: Compute) -> int:
    return compute.processes or torch.cuda.device_count() or 2


def rank_count(compute: Compute) -> int:
    if compute.deepspeed == "none":
        return 1
    return max(len(compute.hosts), 1) * processes_per_host(compute)


def check_deepspeed() -> None:
    if not importlib.util.find_spec("deepspeed"):
        raise ReelseekError(
            "compute.deepspeed is set. Install reelseek's `deepspeed` extra, or set it to none."
        )


def _command(rank: int, program: Sequence[str], compute: Compute, meeting: Path) -> list[str]:
    per_host = processes_per_host(compute)
    variables = {
        "OMP_NUM_THREADS": max(1, (os.cpu_count() or 1) // per_host),
        **({} if compute.hosts else {"GLOO_SOCKET_IFNAME": "lo", "NCCL_SOCKET_IFNAME": "lo"}),
        **{
            k: v for k, v in os.environ.items() if _PASSED_ON.fullmatch(k) and not _SECRET.search(k)
        },
        **{name: os.environ[name] for name in telemetry.SWITCHES if name in os.environ},
        "RANK": rank,
        "LOCAL_RANK": rank % per_host,
        "WORLD_SIZE": rank_count(compute),
        "LOCAL_WORLD_SIZE": per_host,
        "MASTER_ADDR": "127.0.0.1",  # accelerate insists on one, though nothing connects to it.
        "REELSEEK_RENDEZVOUS": meeting,
    }
    local = ["env", *(f"{name}={value}" for name, value in variables.items()), *program]
    if not compute.hosts:
        return local
    host = compute.hosts[rank // per_host]
    script = f"cd {shlex.quote(str(Path.cwd()))} && exec {shlex.join(local)}"
    if compute.launcher == "ssh":
        return ["ssh", "-T", "-o", "BatchMode=yes", host, script]
    step = ["--overlap", "--whole", "--unbuffered", "--nodes=1", "--ntasks=1", f"--nodelist={host}"]
    return ["srun", *step, "sh", "-c", script]


def launch(program: Sequence[str], compute: Compute, folder: Path, receive: Report) -> None:
    """Returns when every rank has finished. The first failure stops them all."""
    check_deepspeed()
    folder.mkdir(parents=True, exist_ok=True)
    meeting, world = folder / f"rendezvous-{uuid4().hex}", rank_count(compute)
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
        for rank in range(world):
            command = _command(rank, program, compute, meeting)
            log = (folder / f"rank-{rank}.log").open("ab", buffering=0)
            try:
                process = subprocess.Popen(
                    command,
                    stdin=subprocess.PIPE,
                    stdout=subprocess.PIPE,
                    stderr=log if rank else None,
                )
            except FileNotFoundError:
                raise ReelseekError(
                    f"{command[0]} is not installed. Change compute.launcher or compute.hosts."
                ) from None
            running.callback(_stop, process)
            threading.Thread(target=listen, args=(rank, process, log), daemon=True).start()
        while world:
            rank, event = events.get()
            if "error" in event or event.get("status"):
                cause = event.get("error") or f"its process ended with status {event['status']}."
                raise ReelseekError(f"Rank {rank}: {cause}\nThe ranks' logs are in {folder}.")
            if "status" in event:
                world -= 1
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


def _exit_with_launcher() -> None:
    os.read(0, 1)
    os._exit(1)


def serve(work: Callable[[Report], None]) -> None:
    """A rank's whole life."""
    threading.Thread(target=_exit_with_launcher, daemon=True).start()
    try:
        _join()
        work(_report)
        torch.distributed.barrier()
        torch.distributed.destroy_process_group()
    except BaseException as error:
        expected = isinstance(error, ReelseekError)
        if not expected:
            traceback.print_exc(file=sys.stdout)
            sys.stdout.flush()
        _report({"error": (str(error) if expected else repr(error))[:2000]})
        os._exit(1)  # An orderly exit would wait for the other ranks.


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
