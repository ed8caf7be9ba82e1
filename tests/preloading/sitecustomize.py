"""Hands a command that loads a model to server.py, and stands in for it until it ends.

Python runs this module first in each process that has this folder on its PYTHONPATH.
"""

import json
import os
import socket
import sys

COMMANDS = ("stage", "ask", "eval", "promote", "reevaluate")
MODULES = ("reelseek.components.pipeline.trainers", "reelseek.components.studies.trials")


def hand_over(arguments):
    request = {
        "pid": os.getpid(),
        "arguments": arguments,
        "executable": sys.executable,
        "path": sys.path,
        "folder": os.getcwd(),  # noqa: PTH109
        "variables": dict(os.environ),
    }
    with socket.socket(socket.AF_UNIX) as server:
        server.connect(os.environ["PRELOADED_SOCKET"])
        socket.send_fds(server, [b"."], [0, 1, 2])
        server.sendall(json.dumps(request).encode() + b"\n")
        status = int(server.recv(16))
    if status < 0:
        os.kill(os.getpid(), -status)
    return status


def loads_a_model(arguments):
    match arguments:
        case ["-P", "-m", module, *_]:
            return module in MODULES
        case [script, command, *_]:
            return script.endswith("/reelseek") and command in COMMANDS
    return False


if loads_a_model(sys.orig_argv[1:]):
    try:
        os._exit(hand_over(sys.orig_argv[1:]))
    except Exception as error:  # Python would carry on, and run the command a second time.
        print(f"The preloading server failed: {error!r}", file=sys.stderr, flush=True)
        os._exit(70)
