"""The teacher and the judge against a real `transformers serve`, with SmolVLM2 behind it."""

import socket
import time

import pytest

from reelseek.components.config.settings import Settings
from reelseek.components.inference.loading import load_agent
from reelseek.components.models.vlm import export
from reelseek.components.policies.api import usage
from reelseek.components.rewards.judge import load_judge
from reelseek.components.rewards.terms import accuracy
from reelseek.components.types import Sample
from tests.commands import Shell
from tests.scenes import ask_all, scene, settings


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    """Exported as a registered model is, which also keeps its frames small."""
    folder = tmp_path_factory.mktemp("served")
    export(Settings().model.name, Settings(), None, folder)
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    options = ("--host", "127.0.0.1", "--port", str(port), "--device", "cpu", "--dtype", "float32")
    with (
        Shell(folder).start("transformers", "serve", str(folder), *options) as process,
        pytest.MonkeyPatch.context() as patch,
    ):
        patch.setenv("OPENAI_BASE_URL", f"http://127.0.0.1:{port}/v1")
        patch.setenv("OPENAI_API_KEY", "none")
        try:
            while socket.socket().connect_ex(("127.0.0.1", port)):
                assert process.poll() is None, process.stdout.read()
                time.sleep(0.2)
            yield f"openai:{folder}"
        finally:
            process.kill()


def test_a_served_model_answers_from_the_frames_that_it_is_sent(model, tmp_path):
    own = settings(
        method={"name": "uniform", "preview_frames": 0, "max_searches": 1, "frames_per_search": 1}
    )
    samples = [scene(tmp_path), scene(tmp_path, "other", (0, 0, 255), "blue")]
    before = usage().get("api/input_tokens", 0)
    episodes = ask_all(load_agent(model, own), samples, tmp_path / "journal")
    assert list(map(accuracy, samples, episodes)) == [1, 1]
    assert usage()["api/input_tokens"] - before > 2 * 16

    cut = own.method.model_copy(update={"max_turn_tokens": 1})
    searcher = load_agent(model, own.model_copy(update={"method": cut}))
    (episode,) = ask_all(searcher, samples[:1], tmp_path / "cut")
    assert episode.stop_reason == "error" and "cut off" in episode.error


def test_a_served_judges_reply_is_read_as_a_verdict(model):
    sample = Sample("q", "v.mp4", "What colour is the car?", (), "red")
    (verdict,) = load_judge(settings(judge={"model": model})).grade([sample], ["red"])
    assert isinstance(verdict, bool), verdict  # This model is too small to be a good judge.
