"""Tests on vLLM's real engine, on a GPU or a CPU. Only `make test-vllm` runs them."""

import os
from unittest import mock

import pytest

from reelseek.components.errors import ReelseekError
from reelseek.components.models.vllm_engine import check_vllm
from tests.pipeline.conftest import preloaded  # noqa: F401


@pytest.fixture(scope="session", autouse=True)
def working_vllm():
    try:
        check_vllm()
    except ReelseekError as error:
        pytest.exit(
            f"These tests need a working vLLM; see docs/train/vllm.md. {error}", returncode=1
        )


@pytest.fixture(autouse=True)
def environment():
    """TRL and vLLM leave variables behind that would make the next test a rank of a group."""
    with mock.patch.dict(os.environ):
        yield
