import gc
import os
import signal
import sqlite3
import sys
from collections import defaultdict
from contextlib import closing
from pathlib import Path

import pytest
from hypothesis import settings
from hypothesis.internal.conjecture import providers

from reelseek.components.policies import api, spending
from reelseek.components.runtime import telemetry
from tests.api_stub import serving
from tests.commands import CHECKOUT, Shell

# Test processes run side by side, and OpenMP's threads slow to a crawl when they share cores.
os.environ.setdefault("OMP_NUM_THREADS", "1")
telemetry.quiet_libraries()
settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=50, database=None)
settings.load_profile("seeded")
# Hypothesis would parse every module imported so far for constants to draw. That takes seconds, and
# makes the examples depend on the order of the tests and on unrelated edits.
providers._get_local_constants = lambda: providers._local_constants


def pytest_addoption(parser):
    parser.addoption(
        "--no-preloading",
        action="store_true",
        help="let each process of tests/pipeline import its libraries itself",
    )


@pytest.hookimpl(wrapper=True)
def pytest_collection():
    """The imports make millions of objects that never die, and each scan of them takes a second."""
    gc.disable()
    try:
        return (yield)
    finally:
        gc.freeze()
        gc.enable()


@pytest.fixture(scope="session", autouse=True)
def private_cache(tmp_path_factory):
    """Keeps every test out of the user's own frame cache."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("REELSEEK_CACHE", str(tmp_path_factory.mktemp("cache")))
        yield


@pytest.fixture(scope="session")
def real_data():
    if "REELSEEK_TEST_DATA" not in os.environ:
        pytest.skip("REELSEEK_TEST_DATA does not name a folder of real clips and annotations")
    return Path(os.environ["REELSEEK_TEST_DATA"]).resolve()


@pytest.fixture(scope="session")
def wheel(tmp_path_factory):
    """Built from the sdist, as `uv build` does by default."""
    folder = tmp_path_factory.mktemp("dist")
    Shell(CHECKOUT).run("uv", "build", "--python", sys.executable, "--out-dir", folder)
    return next(folder.glob("*.whl"))


@pytest.fixture(scope="session", autouse=True)
def migrate_mlflow_once():
    """MLflow's migrations take seconds, so each new store is a copy of the first that they made."""
    from mlflow.store.db import utils

    migrate, first = utils._initialize_tables, []

    def initialize(engine):
        if not first:
            migrate(engine)
        with closing(engine.raw_connection()) as pooled:
            if first:
                first[0].backup(pooled.driver_connection)
            else:
                first.append(sqlite3.connect(":memory:", check_same_thread=False))
                pooled.driver_connection.backup(first[0])

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(utils, "_initialize_tables", initialize)
        yield


@pytest.fixture(scope="session")
def empty_store(tmp_path_factory):
    """The bytes of an MLflow database that has the registered model, with no version."""
    from mlflow import MlflowClient

    path = tmp_path_factory.mktemp("store") / "mlflow.db"
    MlflowClient(f"sqlite:///{path}", f"sqlite:///{path}").create_registered_model("reelseek")
    return path.read_bytes()


@pytest.fixture
def server(monkeypatch):
    monkeypatch.setattr(api, "_spent", defaultdict(float))
    monkeypatch.setattr(spending, "_unshared_usd", 0.0)
    with serving(monkeypatch) as stub:
        yield stub


@pytest.fixture(scope="session", autouse=True)
def ctrl_c():
    """A shell's background job starts with SIGINT ignored, and a test of Ctrl-C would hang."""
    signal.signal(signal.SIGINT, signal.default_int_handler)
