"""Hands a command that loads a model to server.py, and stands in for it until it ends.

Python runs this module first in each process that has this folder on its PYTHONPATH.
"""

import json
import os
import socket
import sys

COMMANDS = ("stage", "ask", "eval", "promote", "reevaluate")
RANK = ["-P", "-m", "reelseek.components.stages.training"]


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


_, *words = sys.orig_argv
if words[:3] == RANK or (words[1:] and words[0].endswith("/reelseek") and words[1] in COMMANDS):
    try:
        os._exit(hand_over(words))
    except Exception as error:  # Python would carry on, and run the command a second time.
        print(f"The preloading server failed: {error!r}", file=sys.stderr, flush=True)
        os._exit(70)
