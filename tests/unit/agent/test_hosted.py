"""The real openai client against a stub. test_served.py runs it against a real server."""

import asyncio
import json
import signal
import socket
import subprocess
import sys
import threading
import time
from dataclasses import replace

import pytest

from reelseek.components.config.settings import Api
from reelseek.components.errors import PolicyError, ReelseekError
from reelseek.components.inference.loading import load_teacher
from reelseek.components.policies.api import Client, usage
from reelseek.components.policies.hosted import HostedPolicy
from reelseek.components.policies.spending import shared_ledger
from reelseek.components.runtime.cache import cache_root
from reelseek.components.runtime.threads import map_in_threads
from reelseek.components.types import Message, Request
from tests.api_stub import KEY, completion, rejection
from tests.scenes import SETTINGS, answer, ask_all, scene, search


def ask(*texts, temperature=0.0, **api):
    requests = [Request("q", (Message("user", (text,)),)) for text in texts]
    return HostedPolicy(Client("big", Api(**api)), None, temperature).reply(requests, 9)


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


FAILURES = [
    (429, "Lower api.concurrency"),
    (500, "status 500"),
    (("", "error"), "'error'"),
    (("I th", "abort"), "'abort'"),
    ((None, "stop"), "no content"),
    (completion(content="", usage={"completion_tokens": 0}), "no content"),
    (rejection(200, "Slow down", code=429), "Lower api.concurrency"),
    ((200, {"choices": []}), "other than a chat completion"),
    ((200, [1]), "other than a chat completion"),
]


@pytest.mark.parametrize(("failure", "cause"), FAILURES)
def test_a_failure_is_a_retryable_error_without_the_key_and_is_not_cached(server, failure, cause):
    server.will_say(failure, failure, "Hello")
    (error,) = ask("Hi", retries=0)
    assert error.retryable and cause in str(error) and KEY not in str(error)
    assert ask("Hi", retries=1)[0].text == "Hello"


def test_reasoning_without_an_answer_is_an_error_and_an_empty_answer_is_not(server):
    server.will_say(completion(content=None, reasoning_content="B"), "")
    assert "no answer" in str(ask("Hi")[0])
    assert ask("Hi")[0].text == ""


@pytest.mark.parametrize(
    ("text", "finish", "served"),
    [
        ("Old", "stop", True),
        ("", "stop", False),
        ("I th", "abort", False),
        ("", "length", False),
        ("Look.", "tool_calls", False),
    ],
)
def test_of_an_earlier_releases_cache_only_whole_replies_are_served(
    server, tmp_path, monkeypatch, text, finish, served
):
    monkeypatch.setenv("REELSEEK_CACHE", str(tmp_path))
    server.script = lambda _: "New"
    ask("Hi")
    (entry,) = cache_root().glob("replies/*/*.json")
    entry.write_text(json.dumps({"format": 1, "text": text, "finish": finish, "tokens": [9, 3]}))
    assert ask("Hi")[0].text == (text if served else "New")


@pytest.mark.parametrize(
    ("failure", "remedy"),
    [
        (401, "OPENAI_API_KEY"),
        (404, "the model's name"),
        (rejection(400, "API key not valid."), "OPENAI_API_KEY"),
        (rejection(429, "You exceeded your quota.", code="insufficient_quota"), "out of credit"),
        (rejection(400, "At most 4 image(s) may be provided in one prompt."), "preview_frames"),
        (rejection(400, "big is not a multimodal model"), "takes images"),
        ((200, b"<html>Sign in</html>"), "OPENAI_BASE_URL"),
    ],
)
def test_what_would_fail_every_request_stops_the_run_at_once(server, failure, remedy):
    server.script = lambda _: failure
    with pytest.raises(ReelseekError, match=remedy) as stop:
        ask(*map(str, range(50)), concurrency=1, retries=0)
    assert not isinstance(stop.value, PolicyError) and KEY not in str(stop.value)
    assert len(server.requests) <= 2


def test_an_address_where_nothing_listens_stops_the_run(server, monkeypatch):
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        monkeypatch.setenv("OPENAI_BASE_URL", f"http://127.0.0.1:{unused.getsockname()[1]}/v1")
        with pytest.raises(ReelseekError, match=r"cannot be reached.*OPENAI_BASE_URL"):
            ask("Hi", retries=0)


def test_requests_rejected_for_their_content_cost_no_other_its_reply(server):
    blocked = rejection(400, "Your image was blocked.", code="content_policy_violation")
    server.will_say(*[blocked] * 20, "Hello")
    *errors, reply = ask(*map(str, range(21)), concurrency=1)
    assert not any(error.retryable for error in errors) and reply.text == "Hello"


def test_refused_parameters_are_left_out_from_then_on(server, caplog):
    def script(request):
        if "max_completion_tokens" in request:
            return 422, {"detail": [{"loc": ["body", "max_completion_tokens"], "input": request}]}
        if "temperature" in request:
            return rejection(400, "Only the default (1) is supported.", param="temperature")
        return rejection(400, "Unknown field random_seed.") if "seed" in request else next(texts)

    server.script, texts = script, iter("ab")
    assert [reply.text for reply in ask("Hi", "Hi", temperature=0.5, concurrency=1)] == ["a", "b"]
    assert len(server.requests) == 5 and server.requests[-1]["max_tokens"] == 9
    assert caplog.text.count("refuses the temperature") == 1


def test_a_rejection_that_only_quotes_a_parameter_changes_no_later_request(server):
    server.will_say(*[rejection(400, "Bad input near 'temperature'.")] * 2, "Hello")
    error, reply = ask("a", "b", concurrency=1)
    assert (error.retryable, reply.text, server.requests[-1]["temperature"]) == (False, "Hello", 0)


def test_a_server_without_a_system_role_gets_the_prompt_from_the_user(server, tmp_path):
    server.will_say(rejection(400, "System role not supported"), answer("red"))
    (episode,) = ask_all(load_teacher("openai:big", SETTINGS), [scene(tmp_path)], tmp_path / "j")
    (message,) = server.requests[1]["messages"]
    assert episode.answer == "red" and "<tools>" in message["content"][0]["text"]


@pytest.mark.parametrize("cut_off", [("", "length"), ("<think>Let me", "length")])
def test_a_model_that_reasons_first_is_given_room_to(server, cut_off):
    server.script = lambda r: "<think>Hm.</think> B" if r["max_completion_tokens"] > 9 else cut_off
    assert [reply.text for reply in ask("a", "b", concurrency=1)] == ["B", "B"]
    assert len(server.requests) == 3


@pytest.mark.parametrize("arguments", ['{"start_time": 4, "end_time": 5}', {"start_time": 4}])
def test_native_calls_reasoning_and_parts_are_read_as_turns(server, tmp_path, arguments):
    call = {"function": {"name": "seek_video_frames", "arguments": arguments}}
    parts = [
        {"type": "thinking", "thinking": [{"type": "text", "text": "Seen."}]},
        *({"type": "text", "text": text} for text in ("<answer>r", "ed</answer>")),
    ]
    server.will_say(
        completion("tool_calls", content=None, reasoning_content="Look.", tool_calls=[call]),
        completion(content=parts),
    )
    (episode,) = ask_all(load_teacher("openai:big", SETTINGS), [scene(tmp_path)], tmp_path / "j")
    assert (episode.answer, episode.searched[0].time_s) == ("red", 4)
    assert [(t.thought, t.well_formed) for t in episode.turns] == [("Look.", True), ("Seen.", True)]


@pytest.mark.parametrize(
    ("used", "tokens"),
    [
        (None, (2, 3)),
        ({"prompt_tokens": None, "completion_tokens": None}, (2, 3)),
        ({"prompt_tokens": 9, "total_tokens": 9}, (9, 3)),
        ({"prompt_tokens": 9, "completion_tokens": 1, "total_tokens": 99}, (9, 90)),
    ],
)
def test_missing_token_counts_are_estimated(server, used, tokens):
    server.will_say(completion(content="123456789", usage=used))
    (reply,) = ask("123456")
    assert (reply.prompt_tokens, reply.reply_tokens) == tokens


def dripping(handler):
    handler.send_response(200)
    handler.end_headers()
    for _ in range(100):
        handler.wfile.write(b"\n")
        time.sleep(0.05)


def test_the_time_out_ends_a_reply_that_only_keeps_itself_alive(server):
    server.will_say(dripping)
    assert "api.timeout_s" in str(ask("Hi", retries=0, timeout_s=0.3)[0])


def test_ctrl_c_ends_the_requests_in_flight_and_sends_no_more(server):
    def script(_):
        signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)
        return lambda handler: (handler.rfile.read(1), closed.set())

    server.script, closed = script, threading.Event()
    with pytest.raises(KeyboardInterrupt):
        ask("a", "b", concurrency=1)
    assert closed.wait(10) and len(server.requests) == 1


def test_a_failure_in_one_thread_ends_the_others_requests(server):
    def script(_):
        sent.set()
        return lambda handler: (handler.rfile.read(1), closed.set())

    def work(job):
        if job == "fails" and sent.wait(10):
            raise ReelseekError("Broken.")
        return ask(job), ask("next turn")

    server.script, sent, closed = script, threading.Event(), threading.Event()
    with pytest.raises(ReelseekError, match="Broken"):
        list(map_in_threads(work, ["waits", "fails", "never starts"], 2))
    assert closed.wait(10) and len(server.requests) == 1


def test_it_works_inside_a_running_event_loop(server):
    async def notebook():
        return ask("Hi")[0].text

    server.will_say("Hello")
    assert asyncio.run(notebook()) == "Hello"


@pytest.mark.parametrize(
    ("reply", "cause"),
    [(("It is a long", "length"), "method.max_turn_tokens"), ((None, "content_filter"), "refused")],
)
def test_a_cut_off_or_a_refusal_is_an_error_that_is_paid_for_once(server, reply, cause):
    server.will_say(reply)
    assert all(cause in str(ask("Hi")[0]) for _ in range(2)) and len(server.requests) == 1


@pytest.mark.parametrize("failure", [503, 400, ("It is a long", "length")])
def test_a_server_that_gives_nothing_is_not_asked_every_question(server, failure):
    server.script = lambda _: failure
    with pytest.raises(ReelseekError, match="16 requests in a row"):
        ask(*map(str, range(100)), retries=0, concurrency=2)
    assert len(server.requests) < 20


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
    with pytest.raises(ReelseekError, match=r"api\.max_usd"):
        ask(*"abcd", concurrency=1, max_usd=0.005)  # Each request costs $0.0026.
    assert [reply.text for reply in ask(*"abcd")] == ["Hello"] * 4
    counts = {"requests": 4, "cached_requests": 2, "input_tokens": 4000, "output_tokens": 40}
    assert usage() == pytest.approx({f"api/{k}": v for k, v in (counts | {"usd": 0.0104}).items()})


def test_requests_in_flight_count_against_the_cap(server):
    server.script = lambda _: time.sleep(0.1) or "Hello"
    with pytest.raises(ReelseekError, match=r"api\.max_usd"):
        ask(*(letter * 3000 for letter in "abcdefgh"), max_usd=0.005)
    assert len(server.requests) == usage()["api/requests"] == 2


def test_the_cap_counts_what_other_processes_of_the_run_spent(server, tmp_path):
    spend = "from reelseek.components.policies.spending import charge\n"
    spend += "for _ in range(50): charge(0.01)"
    server.script = lambda _: "Hello"
    with shared_ledger(tmp_path / "ledger", fresh=True):
        children = [subprocess.Popen([sys.executable, "-c", spend]) for _ in range(2)]
        assert [child.wait() for child in children] == [0, 0]
        with shared_ledger(tmp_path / "inner", fresh=True), pytest.raises(ReelseekError):
            ask("Hi", max_usd=0.999)
    assert not server.requests
    with shared_ledger(tmp_path / "ledger", fresh=True):
        assert ask("Hi", max_usd=0.999)[0].text == "Hello"


def test_a_missing_key_is_named(monkeypatch):
    monkeypatch.delenv("OPENAI_API_KEY", raising=False)
    with pytest.raises(ReelseekError, match="OPENAI_API_KEY"):
        load_teacher("openai:big", SETTINGS).new_policy()
