"""The `tiny` pipeline on vLLM as a user runs it, and its registered model behind `vllm serve`."""

import json
import socket
import time
from pathlib import Path

import psutil
import pytest
from mlflow.artifacts import download_artifacts

from reelseek.components.tracking import runs
from tests.commands import Shell, wait_until_gone


@pytest.fixture(scope="module")
def shell(preloaded, tmp_path_factory):
    """On a CPU the stages skip their imports, and so do their engines, by staying in them."""
    in_process = {"VLLM_ENABLE_V1_MULTIPROCESSING": "0"} if preloaded else {}
    shell = Shell(tmp_path_factory.mktemp("workspace"), variables=preloaded | in_process)
    shell.run("reelseek", "init", ".", "--profile", "tiny")
    compute = "compute={engine: vllm, precision: float32}"
    changes = ("--set", compute, "--set", "method.preview_as=video")
    changes += ("--set", "rl.revisit=true")
    print(shell.run("reelseek", "run", *changes, timeout_s=3600))
    return shell


def test_every_stage_runs_and_rl_scores_what_vllm_sampled(shell):
    metrics = json.loads((shell.folder / "outputs" / "metrics.json").read_text())
    assert metrics.keys() == {"uniform", "retrieve", "sft", "rl"}
    assert all(scores["coverage"] == 1 for scores in metrics.values())
    print(metrics["rl"])
    assert metrics["rl"]["search_rate"] > 0
    history = json.loads((shell.folder / "outputs" / "rl" / "training.json").read_text())["history"]
    gaps = [step["logprob_gap"] for step in history]
    print("logprob_gap:", gaps)
    assert len(gaps) == 2 and max(gaps) < 1e-3


def first_turn(shell, model, setting):
    """The tiny model is too weak to be asked for a right answer, but its turns can be compared."""
    video = min((shell.folder / "outputs" / "ingest" / "videos").glob("*.mp4"))
    question = ("ask", video, "What colour is the border around the cat?", "--json")
    alike = ("--set", "method={preview_as: images, max_turn_tokens: 512}", "--set", setting)
    printed = shell.run("reelseek", *question, "--model", model, "--method", "timesearch-r", *alike)
    return json.JSONDecoder().raw_decode(printed, printed.index("{"))[0]["turns"][0]["response"]


def test_the_registered_model_answers_through_vllm_serve(shell):
    stored = runs.client(shell.folder).get_model_version_download_uri("reelseek", "1")
    folder = Path(download_artifacts(stored), "data", "model")
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    options = f"--host 127.0.0.1 --port {port} --served-model-name mine --dtype float32"
    options += " --max-model-len 4096 --enforce-eager --kv-cache-memory-bytes 1G"
    loopback = {"VLLM_HOST_IP": "127.0.0.1", "GLOO_SOCKET_IFNAME": "lo"}
    loopback["VLLM_ENABLE_V1_MULTIPROCESSING"] = "0"  # On a CPU, this spares a third process.
    api = {"OPENAI_BASE_URL": f"http://127.0.0.1:{port}/v1", "OPENAI_API_KEY": "none"}
    shell = Shell(shell.folder, variables=shell.variables | api)
    with Shell(shell.folder, variables=loopback).start(
        "vllm", "serve", folder, *options.split()
    ) as server:
        try:
            while socket.socket().connect_ex(("127.0.0.1", port)):
                assert server.poll() is None, server.stdout.read()
                time.sleep(0.5)
            served = first_turn(shell, "openai:mine", "method.prompt_style=brief")
        finally:
            family = psutil.Process(server.pid).children(recursive=True)
            server.terminate()
    wait_until_gone(family)
    local = first_turn(shell, folder, "compute.engine=transformers")
    print(served)
    assert "<tool_call>" in served and local.endswith(served)
