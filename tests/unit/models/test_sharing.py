import threading
from concurrent.futures import CancelledError, ThreadPoolExecutor

import pytest

from reelseek.components.inference import sharing
from reelseek.components.inference.loading import LoadedAgent, load_agent
from reelseek.components.inference.sharing import Caller, SharedModel
from reelseek.components.types import Completion, Message, Request
from tests.commands import eventually
from tests.scenes import AGENT, SETTINGS, scene, settings
from tests.vlms import build, sharpen


@pytest.fixture(autouse=True)
def slices_of_two_tokens(monkeypatch):
    monkeypatch.setattr(sharing, "_SLICE_S", 0)
    monkeypatch.setattr(sharing, "_MIN_SLICE_TOKENS", 2)


def test_a_reply_written_in_slices_equals_one_written_at_once(tmp_path):
    loaded = load_agent(str(sharpen(build("qwen2_5_vl", tmp_path / "model"))), SETTINGS)
    said = (Message("user", (*loaded.library.open(scene(tmp_path).video).uniform(2), "Hue?")),)
    alike = ("one two three four red", "one two three four blue")
    requests = [Request("free", said), Request("chosen", said, choices=alike)]
    shared = SharedModel(loaded, "tiny").agent_for(Caller()).new_policy()
    for sliced, whole in zip(
        shared.reply(requests, 31), loaded.new_policy().reply(requests, 31), strict=True
    ):
        assert sliced.reply_tokens > 4
        assert sliced.logprobs == pytest.approx(whole.logprobs, abs=1e-4)
        assert vars(sliced) | {"logprobs": ()} == vars(whole) | {"logprobs": ()}


class Counting:
    """Writes as many tokens as a request's id says, a slice for each release of `turns`."""

    name = "counting"

    def __init__(self):
        self.batches, self.turns = [], threading.Semaphore(0)

    def reply(self, requests, max_tokens):
        self.batches.append([request.question_id for request in requests])
        assert self.turns.acquire(timeout=120)
        return [self.continued(request, max_tokens) for request in requests]

    def continued(self, request, max_tokens):
        wanted = int(request.question_id)
        count = min(wanted, max_tokens + (request.begun.reply_tokens if request.begun else 0))
        return Completion("", count < wanted, (0,) * count, reply_tokens=count)


def test_requests_join_and_leave_a_batch_while_a_long_reply_is_written():
    policy, leaver = Counting(), Caller()
    loaded = LoadedAgent(settings(model={"batch_size": 2}), AGENT, lambda: policy, None)
    model = SharedModel(loaded, "counting")
    with ThreadPoolExecutor(4) as clients:
        replies = {}
        for tokens, caller in (9, Caller()), (2, Caller()), (50, leaver), (3, Caller()):
            request = Request(str(tokens), ())
            replies[tokens] = clients.submit(model.reply, policy, [request], 60, caller)
            eventually(lambda: policy.batches and len(model._pending) == len(replies))
        policy.turns.release(2)
        eventually(lambda: len(policy.batches) == 3)
        assert replies[2].result()[0].reply_tokens == 2 and not replies[9].done()
        leaver.cancelled.set()
        policy.turns.release(100)
    assert policy.batches == [["9"], ["9", "2"], ["9", "50"], ["9", "3"], ["9", "3"]]
    assert [replies[tokens].result()[0].reply_tokens for tokens in (9, 3)] == [9, 3]
    with pytest.raises(CancelledError):
        replies[50].result()
