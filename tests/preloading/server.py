"""Imports the large libraries once, then forks for each command that sitecustomize.py hands over.

Imports are three quarters of a tiny stage's time. A fork gets its caller's streams, folder,
variables and installation of reelseek, none of which is imported here. The fork's exit status or
fatal signal becomes the caller's, and it is killed if the caller ends first. So a test of Ctrl-C
or SIGTERM needs fresh processes, and so does one of a variable that a library reads on import.
"""

import gc
import json
import os
import pkgutil
import runpy
import select
import signal
import socket
import sys
import threading
from contextlib import suppress
from pathlib import Path

LIBRARIES = (
    "transformers:AutoModelForImageTextToText",
    "transformers:AutoProcessor",
    "transformers:Qwen2_5_VLForConditionalGeneration",
    "transformers:Qwen2_5_VLProcessor",
    "transformers:Trainer",
    "trl:GRPOTrainer",
    "deepspeed",
    "open_clip",
    "peft",
    "mlflow.pyfunc",
    "mlflow.store.model_registry.sqlalchemy_store",
    "mlflow.store.tracking.sqlalchemy_store",
    "great_expectations",
    "av",
    "ruamel.yaml",
)


def next_caller(listener):
    """Returns in a new process for each caller. The server ends when its standard input closes."""
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)
    while sys.stdin not in select.select([listener, sys.stdin], [], [])[0]:
        caller, _ = listener.accept()
        if not os.fork():
            signal.signal(signal.SIGCHLD, signal.SIG_DFL)
            listener.close()
            return caller
        caller.close()
    os._exit(0)


def supervise(pid, caller, record):
    def kill_with_caller():
        with suppress(OSError):
            caller.recv(1)
        os.kill(pid, signal.SIGKILL)

    try:
        record.symlink_to(str(pid))
        threading.Thread(target=kill_with_caller, daemon=True).start()
        status = os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])
        record.unlink()
        caller.sendall(str(status).encode())
    finally:
        os._exit(0)


def run(request, streams):
    for number, stream in enumerate(streams):
        os.dup2(stream, number)
        os.close(stream)
    os.chdir(request["folder"])
    os.environ.clear()
    os.environ.update(request["variables"])
    sys.executable, sys.path[:], words = (
        request["executable"],
        request["path"],
        request["arguments"],
    )
    if words[:2] == ["-P", "-m"]:
        sys.argv = words[2:]
        runpy.run_module(words[2], run_name="__main__", alter_sys=True)
    else:
        sys.argv = words
        runpy.run_path(words[0], run_name="__main__")


def main(address):
    gc.disable()
    for name in LIBRARIES:
        pkgutil.resolve_name(name)
    gc.freeze()
    gc.enable()
    listener = socket.create_server(str(address), family=socket.AF_UNIX)
    print("Ready.")
    with next_caller(listener) as caller, caller.makefile() as lines:
        _, streams, *_ = socket.recv_fds(caller, 1, 3)
        request = json.loads(lines.readline())
        if pid := os.fork():
            supervise(pid, caller, address.with_name(str(request["pid"])))
    run(request, streams)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
