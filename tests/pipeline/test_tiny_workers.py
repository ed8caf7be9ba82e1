"""A real Ray cluster on loopback: a head without CPUs, and two nodes of one worker each."""

import importlib
import os
import shutil
import signal
import socket
import threading
import time
from contextlib import suppress
from functools import partial

import psutil
import pytest

from reelseek.components.config.settings import Compute
from reelseek.components.errors import ReelseekError
from reelseek.components.pipeline.context import StageContext
from reelseek.components.runtime import telemetry
from reelseek.components.runtime.parallel import map_unordered
from reelseek.components.tracks.preparing import caption_videos, transcribe_videos
from reelseek.tasks.overrides import prepare
from tests.commands import differing, outputs
from tests.scenes import settings as small_settings
from tests.talks import sentence, write_talk

telemetry.switch_off()
os.environ["RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER"] = "0"  # Ray then listens on loopback alone.
ray = pytest.importorskip("ray")
ray_pool = importlib.import_module("reelseek.components.runtime.ray_pool")
STAGES = ("index", "filter_guessable", "filter_solvable", "evaluate")


@pytest.fixture(scope="module")
def address():
    from ray._private.node import Node
    from ray.cluster_utils import Cluster

    with pytest.MonkeyPatch.context() as patch:
        # The dashboard's process looks for cloud metadata servers, even with statistics off.
        patch.setattr(Node, "start_api_server", lambda *_, **__: None)
        small = {"object_store_memory": 80 << 20, "num_gpus": 0, "node_ip_address": "127.0.0.1"}
        cluster = Cluster(initialize_head=True, head_node_args={"num_cpus": 0, **small})
        try:
            for _ in range(2):
                cluster.add_node(num_cpus=1, **small)
            yield cluster.address
        finally:
            cluster.shutdown()


@pytest.fixture(autouse=True)
def own_workers():
    yield
    ray_pool.connect.cache_clear()
    ray.shutdown()


def run_stages(root, settings):
    for name in STAGES:
        context = StageContext(name, settings, root, root / ".progress" / name)
        for folder in (context.out, context.progress):
            shutil.rmtree(folder, ignore_errors=True)
            folder.mkdir(parents=True)
        importlib.import_module(f"reelseek.components.stages.{name}").run(context)
    return outputs(root)


def kill_a_busy_worker(root, over):
    while not over.wait(0.01):
        if (root / ".progress" / "evaluate" / "sft").exists():
            for process in psutil.Process().children(recursive=True):
                with suppress(psutil.Error):
                    if process.cmdline()[:1] == ["ray::_Worker.run"]:
                        return process.kill()


def test_results_equal_one_processs_though_a_worker_is_killed(copy, address, monkeypatch, caplog):
    monkeypatch.chdir(root := copy.folder)
    changes = ["model.batch_size=2"]
    alone = run_stages(root, prepare(root, changes).settings)

    monkeypatch.setenv("REELSEEK_CACHE", str(root / "cache"))
    over = threading.Event()
    threading.Thread(target=kill_a_busy_worker, args=(root, over)).start()
    try:
        spread_out = run_stages(root, prepare(root, [*changes, f"compute.ray={address}"]).settings)
    finally:
        over.set()
    assert "A Ray worker died on" in caplog.text
    assert not differing(alone, spread_out)


def test_workers_transcribe_and_caption_as_one_process_does(address, tmp_path, monkeypatch):
    video = str(write_talk(tmp_path / "talk.mkv", 8, {2: sentence()}))
    models = {"speech": {"model": "openai/whisper-tiny"}, "captions": {"model": "tiny-2"}}
    tracks = {}
    for name, cluster in (("here", None), ("there", address)):
        monkeypatch.setenv("REELSEEK_CACHE", str(tmp_path / name))
        chosen = small_settings(compute={"ray": cluster, "ray_workers": 1}, **models)
        tracks[name] = [dict(make([video], chosen)) for make in (transcribe_videos, caption_videos)]
    assert ray.is_initialized() and tracks["there"] == tracks["here"]
    assert "amiable" in tracks["there"][0][video][0].text


def test_each_worker_loads_once_and_a_video_that_kills_them_is_named(address, tmp_path):
    def load():
        with (tmp_path / "loads").open("a") as file:
            print(os.getpid(), file=file)

    def work(state, video):
        while len((tmp_path / "loads").read_text().split()) < 2:
            time.sleep(0.05)
        if video == "huge.mp4":
            os.kill(os.getpid(), signal.SIGKILL)
        if video == "bad.mp4":
            raise ReelseekError("The cache is full.")
        return os.getpid()

    run = partial(map_unordered, load, work, compute=Compute(ray=address), video_of=str)
    done = dict(run([f"{number}.mp4" for number in range(12)]))
    loads = sorted(map(int, (tmp_path / "loads").read_text().split()))
    assert len(done) == 12 and len(loads) == 2 and sorted(set(done.values())) == loads
    with pytest.raises(ReelseekError, match=r"^The cache is full"):
        list(run(["bad.mp4"]))
    with pytest.raises(ReelseekError, match=r"3 Ray workers died on huge.mp4"):
        list(run(["huge.mp4"]))


def test_a_cluster_that_is_not_there_is_named_at_once():
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        compute = Compute(ray=f"127.0.0.1:{unused.getsockname()[1]}")
        with pytest.raises(ReelseekError, match=r"Cannot join .*\n.*set compute.ray to null"):
            list(map_unordered(dict, dict.get, ["a"], compute, str))


@pytest.mark.parametrize(
    ("nodes", "wanted", "expected"),
    [
        ([{"CPU": 8}, {"CPU": 16}, {}], None, (2, {"num_cpus": 8})),
        ([{"CPU": 8}], 4, (4, {"num_cpus": 2})),
        ([{"CPU": 4}, {"CPU": 64, "GPU": 8}], 20, (8, {"num_cpus": 8, "num_gpus": 1})),
    ],
)
def test_workers_divide_the_nodes(nodes, wanted, expected):
    assert ray_pool.shape(nodes, wanted) == expected
