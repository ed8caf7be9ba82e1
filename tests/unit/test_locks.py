import subprocess
import sys

from reelseek.tasks.locks import place_in_queue, workspace_lock
from tests.commands import read_until

RUN = """\
import sys
from contextlib import nullcontext
from pathlib import Path
from reelseek.tasks.locks import workspace_lock

with workspace_lock(Path.cwd(), lambda: nullcontext(print("queued", flush=True))):
    print(sys.argv[1], file=open("order", "a"))
"""


def test_runs_go_in_their_order_of_arrival_past_one_killed_in_the_queue(tmp_path):
    waiting = []
    with workspace_lock(tmp_path):
        for name in "abcd":
            command = [sys.executable, "-c", RUN, name]
            waiting.append(subprocess.Popen(command, cwd=tmp_path, stdout=-1, text=True))
            read_until(waiting[-1], "queued")
        waiting[1].kill()
        waiting[1].wait()
    for process in waiting:
        process.communicate(timeout=60)
    assert (tmp_path / "order").read_text().split() == ["a", "c", "d"]
    assert not list((tmp_path / ".reelseek" / "queue").iterdir())


def test_a_place_taken_for_a_run_that_is_slow_to_start_is_kept_for_it(tmp_path):
    with place_in_queue(tmp_path, "slow"):
        command = [sys.executable, "-c", RUN, "quick"]
        quick = subprocess.Popen(command, cwd=tmp_path, stdout=-1, text=True)
        read_until(quick, "queued")
        with workspace_lock(tmp_path, run_id="slow"):
            (tmp_path / "order").write_text("slow\n")
        quick.communicate(timeout=60)
    assert (tmp_path / "order").read_text().split() == ["slow", "quick"]
