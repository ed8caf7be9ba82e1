"""The real openai client against a stub. test_served.py runs it against a real server."""

import threading
import time
from dataclasses import replace

import pytest

from reelseek.components.config.settings import Api
from reelseek.components.errors import PolicyError, ReelseekError
from reelseek.components.inference.loading import load_teacher
from reelseek.components.policies.api import usage
from reelseek.components.policies.hosted import HostedPolicy
from reelseek.components.types import Message, Request
from tests.api_stub import KEY
from tests.scenes import SETTINGS, answer, ask_all, scene, search


def ask(*texts, temperature=0.0, **api):
    requests = [Request("q", (Message("user", (text,)),)) for text in texts]
    return HostedPolicy("big", None, Api(**api), temperature).reply(requests, 9)


def test_a_hosted_teacher_is_told_the_protocol_and_shown_what_it_finds(server, tmp_path):
    server.will_say(search(start_time=4, end_time=5), answer("red"))
    teacher, sample = load_teacher("openai:big", SETTINGS), scene(tmp_path)
    (episode,) = ask_all(teacher, [sample], tmp_path / "journal")
    assert (episode.answer, episode.policy) == ("red", "openai:big")
    system, _, _, observation = server.requests[1]["messages"]
    assert "<tools>" in system["content"]
    assert observation["content"][0] == {"type": "text", "text": "4.0s"}
    assert observation["content"][1]["image_url"]["url"].startswith("data:image/jpeg;base64,/9j/")

    (again,) = ask_all(teacher, [replace(sample, id="other")], tmp_path / "another")
    assert again.turns == episode.turns and len(server.requests) == 2


def test_429_500_and_a_time_out_are_retried(server):
    replies = iter([429, 500, None, "Hello"])
    server.script = lambda _: next(replies) or time.sleep(3) or "Too late"
    (reply,) = ask("Hi", retries=3, timeout_s=1)
    assert (reply.text, len(server.requests)) == ("Hello", 4)


@pytest.mark.parametrize("status", [401, 429, 500])
def test_an_outage_is_an_error_without_the_key_and_is_asked_again(server, status):
    server.will_say(status, "Hello")
    (error,) = ask("Hi", retries=0)
    assert isinstance(error, PolicyError) and str(status) in str(error) and KEY not in str(error)
    assert ask("Hi")[0].text == "Hello"


@pytest.mark.parametrize(
    ("reply", "cause"),
    [(("<think>Hm", "length"), "method.max_turn_tokens"), ((None, "content_filter"), "refused")],
)
def test_a_cut_off_or_a_refusal_is_an_error_that_is_paid_for_once(server, reply, cause):
    server.will_say(reply)
    assert all(cause in str(ask("Hi")[0]) for _ in range(2)) and len(server.requests) == 1


def test_a_dead_server_is_not_asked_every_question(server):
    server.script = lambda _: 503
    replies = ask(*map(str, range(100)), retries=0, concurrency=2)
    assert all(isinstance(reply, PolicyError) for reply in replies) and len(server.requests) < 20


def test_requests_overlap_up_to_the_bound_and_equal_ones_are_sent_once(server):
    together, active, peaks = threading.Barrier(3, timeout=20), [], []

    def script(request):
        active.append(1)
        peaks.append(len(active))
        together.wait()
        active.pop()
        return request["messages"][0]["content"][0]["text"]

    server.script = script
    assert [reply.text for reply in ask(*"abcdefff", concurrency=3)] == list("abcdefff")
    assert (max(peaks), len(server.requests)) == (3, 6)


def test_sampled_attempts_are_not_one_cached_reply(server):
    server.will_say("one", "two")
    assert {reply.text for reply in ask("Hi", "Hi", temperature=1)} == {"one", "two"}


def test_spending_stops_at_the_cap_and_a_rerun_pays_only_for_the_rest(server):
    server.script = lambda _: "Hello"
    replies = ask(*"abcd", concurrency=1, max_usd=0.005)  # Each request costs $0.0026.
    assert ["api.max_usd" in str(reply) for reply in replies] == [False, False, True, True]
    assert [reply.text for reply in ask(*"abcd")] == ["Hello"] * 4
    counts = {"requests": 4, "cached_requests": 2, "input_tokens": 4000, "output_tokens": 40}
    assert usage() == pytest.approx({f"api/{k}": v for k, v in (counts | {"usd": 0.0104}).items()})


def test_a_missing_key_is_named(monkeypatch):
    monkeypatch.delenv("OPENAI_API_KEY", raising=False)
    with pytest.raises(ReelseekError, match="OPENAI_API_KEY"):
        load_teacher("openai:big", SETTINGS).new_policy()
