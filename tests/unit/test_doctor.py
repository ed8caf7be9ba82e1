"""The checks, on this machine and on faults made for them. tests/gpu runs the whole command."""

import json
import os
import sys

import pytest
import torch

from reelseek.components.config.settings import Settings
from reelseek.components.doctor import examination
from reelseek.components.doctor.examination import CHECKS, run_check
from reelseek.components.models import decoder
from reelseek.components.video import quantization
from reelseek.flows.cli import main

NAMED = {check.name: check for check in CHECKS}


@pytest.mark.parametrize(
    "name", ["device", "precision", "video", "encoder", "8-bit", "sampling", "training"]
)
def test_a_sound_machine_passes(name, tmp_path):
    finding = run_check(NAMED[name], Settings(), tmp_path)
    assert finding.status == "ok", finding.detail


@pytest.mark.parametrize("precision", ["float32", "bfloat16"])
def test_a_model_that_ignores_its_frames_fails(precision, tmp_path, monkeypatch):
    def blind(_, args, inputs):
        return args, {name: value for name, value in inputs.items() if name != "frames"}

    monkeypatch.setattr(decoder, "_insert_frames", blind)
    finding = run_check(NAMED["sampling"], Settings(compute={"precision": precision}), tmp_path)
    assert finding.status == "failed" and "Install the releases of torch" in finding.detail


def test_an_8_bit_encoder_that_loses_too_much_fails(tmp_path, monkeypatch):
    monkeypatch.setattr(quantization, "_MAX_WEIGHT", 1)
    finding = run_check(NAMED["8-bit"], Settings(), tmp_path)
    assert finding.status == "failed" and "Set encoder.quantize to false" in finding.detail


def test_a_librarys_error_comes_with_the_remedy(tmp_path, monkeypatch):
    def no_kernel(*_, **__):
        raise RuntimeError("No available kernel.\nCompile with TORCH_USE_CUDA_DSA.")

    monkeypatch.setattr(torch.nn.functional, "scaled_dot_product_attention", no_kernel)
    finding = run_check(NAMED["precision"], Settings(), tmp_path)
    assert finding.detail == "RuntimeError: No available kernel.\nSet compute.precision to float32."


@pytest.mark.parametrize(
    ("fault", "cause"),
    [("os.kill(os.getpid(), 9)", "ended abruptly: Killed"), ("time.sleep(60)", "not finished")],
)
def test_a_crash_or_a_hang_is_named_and_the_rest_go_on(fault, cause, tmp_path, monkeypatch, capsys):
    (tmp_path / "torch.py").write_text(f"import os, time\n{fault}\n")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path), prepend=os.pathsep)
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    monkeypatch.setitem(sys.modules, "vllm", None)
    monkeypatch.setitem(sys.modules, "deepspeed", None)
    if "sleep" in fault:
        monkeypatch.setattr(examination, "TIME_LIMIT_S", 0.1)
    checks = ["device", "precision", "vllm", "DeepSpeed"]
    assert main(["doctor", *checks, "--json", "--set", "compute.engine=vllm"]) == 1
    report = json.loads(capsys.readouterr().out)
    device, precision, vllm, deepspeed = report["checks"]
    assert not report["ok"] and cause in device["detail"] and cause in precision["detail"]
    assert (vllm["status"], deepspeed["status"]) == ("failed", "skipped")
    assert "`vllm` extra" in vllm["detail"]
