from types import SimpleNamespace

import pytest
import torch

from reelseek.components.config.settings import Compute
from reelseek.components.models import vlm
from reelseek.components.runtime.devices import gpu_problem, has_gpu, has_kernels

WHEEL = ["sm_75", "sm_80", "sm_90a", "sm_100f", "compute_120"]


@pytest.mark.parametrize(
    ("capability", "runs"),
    [
        *[(gpu, True) for gpu in [(7, 5), (8, 9), (9, 0), (10, 3), (12, 1), (13, 0)]],
        *[(gpu, False) for gpu in [(6, 1), (7, 0), (9, 1), (11, 0)]],
    ],
)
def test_which_gpus_a_build_runs_on(capability, runs):
    assert has_kernels(capability, WHEEL) is runs
    assert has_kernels(capability, ["gfx90a"])


def test_a_gpu_without_kernels_is_named_and_left_alone(monkeypatch, caplog):
    """torch's answers are faked, as no such GPU is at hand."""
    answers = {"is_available": True, "get_arch_list": WHEEL, "get_device_name": "GTX 1080"}
    for name, answer in (answers | {"get_device_capability": (6, 1)}).items():
        monkeypatch.setattr(torch.cuda, name, lambda answer=answer: answer)
    assert not has_gpu() and not has_gpu()
    assert caplog.text.count("no kernels for the GTX 1080 (sm_61)") == 1
    monkeypatch.setattr(torch.cuda, "get_device_capability", lambda: (8, 6))
    assert has_gpu() and gpu_problem() is None


@pytest.mark.parametrize(("generation", "dtype"), [(7, torch.float32), (8, torch.bfloat16)])
def test_auto_precision_avoids_a_bfloat16_that_is_only_emulated(monkeypatch, generation, dtype):
    """The card is faked, and torch itself judges it."""
    card = SimpleNamespace(major=generation)
    answers = {"is_available": True, "current_device": 0, "get_device_properties": card}
    for name, answer in answers.items():
        monkeypatch.setattr(torch.cuda, name, lambda *_, answer=answer: answer)
    monkeypatch.setattr(vlm, "has_gpu", lambda: True)
    assert vlm.dtype_of(Compute()) == dtype
    assert vlm.dtype_of(Compute(precision="bfloat16")) == torch.bfloat16
