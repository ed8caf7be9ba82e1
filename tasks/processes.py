"""Child processes that never outlive this one, however it ends."""

import os
import signal
import socket
import subprocess
import sys
import sysconfig
from collections.abc import Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager, suppress
from pathlib import Path
from typing import IO, Any

_GRACE_S = 10
# `read` fails if this process dies, even by SIGKILL, and the group (`0`) is then asked to stop.
_WATCHDOG = "trap '' INT TERM HUP; echo; read _ || { kill -s TERM 0; sleep 2; }; kill -s KILL 0"


@contextmanager
def child_process(command: Sequence[str], **options: Any) -> Iterator["subprocess.Popen[bytes]"]:
    """Runs the command in a process group that is asked to stop, then killed, on leaving."""
    with subprocess.Popen(
        ["/bin/sh", "-c", _WATCHDOG], stdin=subprocess.PIPE, stdout=subprocess.PIPE, process_group=0
    ) as watchdog:
        assert watchdog.stdin and watchdog.stdout
        watchdog.stdout.readline()  # From here on it survives the request to stop.
        child = subprocess.Popen(
            command, stdin=subprocess.DEVNULL, process_group=watchdog.pid, **options
        )
        try:
            yield child
        finally:
            try:
                os.killpg(watchdog.pid, signal.SIGTERM)
                with suppress(subprocess.TimeoutExpired):
                    child.wait(_GRACE_S)
            finally:
                watchdog.communicate(b"\n")
                child.kill()
                child.wait()


def child_module(
    module: str, argument: str, root: Path, output: int | IO[bytes] | None
) -> AbstractContextManager["subprocess.Popen[bytes]"]:
    """One of our modules that runs stages, with this installation's commands first on its PATH."""
    path = os.pathsep.join((sysconfig.get_path("scripts"), *os.get_exec_path()))
    # -P keeps the user's own files in the workspace from shadowing installed modules.
    command = [sys.executable, "-P", "-m", module, argument]
    variables = os.environ | {"PATH": path, "PYTHONUNBUFFERED": "1"}
    return child_process(command, cwd=root, env=variables, stdout=output, stderr=output)


@contextmanager
def child_server(
    module: str,
    listener: socket.socket,
    arguments: Sequence[str],
    log: Path,
    variables: Mapping[str, str],
) -> Iterator["subprocess.Popen[bytes]"]:
    """One of our modules that takes over a listening socket, whose descriptor it is given first."""
    command = [sys.executable, "-P", "-m", module, str(listener.fileno()), *arguments]
    options: dict[str, Any] = {"pass_fds": [listener.fileno()], "env": variables}
    with (
        listener,
        log.open("wb") as output,
        child_process(command, stdout=output, stderr=output, **options) as process,
    ):
        listener.close()
        yield process


@contextmanager
def interruptible() -> Iterator[None]:
    """Makes `kill` act like Ctrl-C, so that the same clean-up runs."""
    previous = signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        yield
    finally:
        signal.signal(signal.SIGTERM, previous)
