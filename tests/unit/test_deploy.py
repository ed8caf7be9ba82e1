"""The endpoint and its page. They are in one file so that they share one server."""

import json
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict

import openai
import pytest
from playwright.sync_api import expect

import reelseek
from reelseek.components.config.settings import Data, Settings
from reelseek.components.pipeline.fingerprint import sources
from reelseek.components.review.corrections import CORRECTIONS, confirmed_corrections
from reelseek.components.review.outcomes import DECISIONS
from reelseek.components.review.queue import ReviewQueue
from reelseek.components.serving.deployment import Deployment
from tests.browser import chromium, words
from tests.commands import eventually
from tests.deployed import MARKUP, MAX_REQUESTS, deploying

OLD = "gate 1/ve\u0301lo #1.avi"


@pytest.fixture(scope="module")
def running(tmp_path_factory, empty_store):
    with deploying(tmp_path_factory.mktemp("deployed"), empty_store) as running:
        yield running


@pytest.fixture
def deployed(running):
    yield running
    running.gate.release()
    running.following.clear()
    running.wait_for(requests=0)
    running.serve(1)
    (running.root / CORRECTIONS.path).unlink(missing_ok=True)
    (running.root / DECISIONS).unlink(missing_ok=True)


def refusal(response):
    return response.status_code, response.json()["error"]["code"]


def corrections(deployed):
    return list(map(json.loads, (deployed.root / CORRECTIONS.path).read_text().splitlines()))


def test_it_replies_as_ask_does_and_names_the_version(deployed):
    agent = reelseek.load("models:/reelseek/1")
    alone = agent.ask("videos/yard.mp4", "What colour?", ["red", "blue"], start_s=2, end_s=8)
    named = {"video": "yard.mp4", "model": "models:/reelseek/1", "skipped": []}
    assert deployed.ask(start_s=2, end_s=8).json() == asdict(alone) | named
    assert alone.recorded_at == "2024-03-01T08:00:00+00:00"
    assert deployed.printed["API"].startswith("http://127.0.0.1:")


def test_every_route_but_health_needs_the_key(deployed):
    described = deployed.client.get("/openapi.json").json()["paths"]
    assert {"/v1/ask", "/v1/find", "/v1/search", "/v1/chat/completions"} <= described.keys()
    others = ("/", "/openapi.json", "/static/page.js", "/media/yard.mp4/video", "/sign-in")
    for header in ("", "Bearer", "Bearer wrong", deployed.key, f"Basic {deployed.key}"):
        for path in (*described, *others):
            method = "POST" if "post" in described.get(path, ()) or path == "/sign-in" else "GET"
            status = deployed.client.request(method, path, headers={"Authorization": header})
            assert status.status_code == (200 if path == "/health" else 401), path


def test_the_pages_cookie_is_no_use_to_another_site(deployed):
    signed_in = deployed.client.post("/sign-in")
    deployed.client.cookies.clear()
    cookie = signed_in.headers["set-cookie"]
    assert "HttpOnly" in cookie and deployed.key not in cookie
    page = {"Authorization": "", "Cookie": cookie.partition(";")[0]}
    assert deployed.client.get("/v1/videos", headers=page).status_code == 200
    neighbour = page | {"Sec-Fetch-Site": "same-site"}
    assert deployed.client.get("/v1/videos", headers=neighbour).status_code == 401
    assert deployed.client.post("/v1/ask", headers=page, content="{}").status_code == 401


def test_only_files_under_the_folder_are_served(deployed):
    assert deployed.client.get("/v1/videos").json()["videos"] == ["broken.mp4", OLD, "yard.mp4"]
    own_address = f"{deployed.client.base_url}/media/yard.mp4/video"
    private = str(deployed.root / "private.mp4")
    for name in ("../private.mp4", "gate 1/../yard.mp4", private, f"file://{private}", own_address):
        assert refusal(deployed.ask(name)) == (400, "invalid_video_name")
        assert deployed.ask(subtitles=name).status_code == 400
    for name in (
        "out.mp4",
        "elsewhere",
        "elsewhere/private.mp4",
        ".hidden.mp4",
        "x" * 300 + ".mp4",
    ):
        assert refusal(deployed.ask(name)) == (404, "not_found")
        assert deployed.client.get(f"/media/{name}/video").status_code == 404
    assert deployed.client.get("/media/..%2Fprivate.mp4/video").status_code == 400


def test_a_bad_request_is_told_its_fault(deployed):
    for fault, words_ in [
        ({"question": " "}, "question"),
        ({"question": "x" * 4001}, "4000"),
        ({"options": ["one"]}, "2 to 26"),
        ({"start_s": 50}, "between 0 and 10"),
        ({"option": "a"}, "option"),
        ({"video": "broken.mp4"}, "broken.mp4 is not a video"),
    ]:
        reply = deployed.ask(**fault)
        assert reply.status_code == 422 and words_ in reply.json()["error"]["message"]
        assert str(deployed.root) not in reply.text
    assert "JSON" in deployed.client.post("/v1/ask", content="{").text
    assert deployed.ask(question="x" * 300_000).status_code == 413


def test_a_folder_is_searched_without_what_is_unreadable_or_links_out(deployed):
    body = {"video": ".", "query": "a square", "count": 50}
    found = deployed.client.post("/v1/search", json=body).json()
    assert {frame["video"] for frame in found["frames"]} == {"yard.mp4", OLD}
    assert [each["video"] for each in found["skipped"]] == ["broken.mp4"]
    assert deployed.ask("gate 1").json()["video"] == OLD
    assert deployed.ask("gate 1/v\u00e9lo #1.avi").json()["video"] == OLD
    assert deployed.ask(".").json()["skipped"] == found["skipped"]
    reply = deployed.client.post("/v1/find", json={"video": ".", "event": "a square"})
    assert reply.json()["duration_s"] == 20 and reply.json()["checked_frames"] > 0
    assert str(deployed.root) not in reply.text


def test_a_question_about_an_event_streams_its_scan(deployed):
    for video, scanned in ("yard.mp4", "yard.mp4"), ("gate 1", OLD):
        lines = deployed.ask(video, "Did anyone fall?", None, stream=True, end_s=2).iter_lines()
        events = [json.loads(line[6:]) for line in lines if line.startswith("data: ")]
        checked = [event for event in events if event["type"] == "checked"]
        assert {event["video"] for event in checked} == {scanned}
        times_s = {time_s for event in checked for time_s, _ in event["checked"]}
        assert times_s == set(events[-1]["searched_s"])


def test_a_trained_model_leaves_events_to_finds_default_and_an_untrained_one_checks_them(deployed):
    deployed.serve(2)
    reply = deployed.client.post("/v1/find", json={"video": "yard.mp4", "event": "a square"}).json()
    alone = asdict(reelseek.find("videos/yard.mp4", "a square"))
    named = [event | {"video": "yard.mp4"} for event in alone["events"]]
    assert reply == alone | {"events": named, "model": "tiny"} and reply["checked_frames"]
    assert asdict(reelseek.load("models:/reelseek/2").find("videos/yard.mp4", "a square")) == alone
    for model, named in ("tiny", None), ("models:/reelseek@champion",) * 2:
        deployment = Deployment(model, None, (), (), named)
        assert deployment.finder() is deployment.current
    assert Deployment("tiny", None, (), (), "models:/reelseek/1").finder().name.endswith("/1")


def test_the_official_client_works_with_and_without_streaming(deployed):
    client = openai.OpenAI(base_url=deployed.printed["API"], api_key=deployed.key, max_retries=0)

    def chat(video="yard.mp4", **more):
        parts = [
            {"type": "video_url", "video_url": {"url": video}},
            {"type": "text", "text": "Hue?"},
        ]
        messages = [{"role": "system", "content": "Hello."}, {"role": "user", "content": parts}]
        options = {"options": ["red", "blue"]}
        return client.chat.completions.create(
            model="any", messages=messages, temperature=0.3, extra_body=options, **more
        )

    whole = chat()
    assert whole.choices[0].message.content in ("red", "blue")
    assert whole.model == "models:/reelseek/1" == client.models.list().data[0].id
    assert client.models.retrieve(whole.model).id == whole.model
    with pytest.raises(openai.NotFoundError, match="models:/reelseek/1"):
        client.models.retrieve("gpt-4o")
    assert whole.usage.prompt_tokens > 0 and whole.reelseek["searched_s"]
    *chunks, last = chat(stream=True, stream_options={"include_usage": True})
    text = "".join(chunk.choices[0].delta.content or "" for chunk in chunks)
    assert text == whole.choices[0].message.content and last.usage == whole.usage
    assert chunks[-1].choices[0].finish_reason == "stop" and chunks[-1].reelseek == whole.reelseek
    with pytest.raises(openai.NotFoundError, match="no video"):
        chat("gone.mp4", stream=True)
    with pytest.raises(openai.APIError, match="is not a video"):
        list(chat("broken.mp4", stream=True))
    picture = [{"role": "user", "content": [{"type": "image_url"}]}]
    with pytest.raises(openai.APIError, match=r"messages\.0\.content\.0: .*video_url"):
        client.chat.completions.create(model="any", messages=picture)
    with pytest.raises(openai.BadRequestError, match="video_url"):
        client.chat.completions.create(model="any", messages=[{"role": "user", "content": "Hi"}])


def test_waiting_requests_form_a_batch_that_a_failure_or_a_dropped_client_does_not_disturb(
    deployed,
):
    deployed.serve(2)
    deployed.gate.hold()
    with ThreadPoolExecutor(MAX_REQUESTS) as clients:
        first = clients.submit(deployed.ask)
        eventually(lambda: deployed.gate.batches)
        others = [clients.submit(deployed.ask, question=q) for q in ("a", "poison", "b", "c")]
        body = {"video": "yard.mp4", "question": "dropped", "stream": True}
        with deployed.client.stream("POST", "/v1/ask", json=body) as dropped:
            lines = dropped.iter_lines()
            next(line for line in lines if '"searches"' in line)
            deployed.wait_for(requests=MAX_REQUESTS)
            assert refusal(busy := deployed.ask()) == (429, "queue_full")
            assert busy.headers["retry-after"]
        eventually(lambda: deployed.waiting() == [False] * 5 + [True])
        deployed.gate.release()
        replies = [future.result() for future in (first, *others)]
    assert [reply.status_code for reply in replies] == [200, 200, 500, 200, 200]
    assert "secret" not in replies[2].text and replies[4].json()["answer"] == MARKUP
    assert len(deployed.gate.batches[1]) >= 4 and "dropped" not in str(deployed.gate.batches)


def test_it_follows_a_promotion_and_a_rollback_without_dropping_a_request(deployed, caplog):
    deployed.following.set()
    deployed.gate.hold()
    with ThreadPoolExecutor(1) as clients:
        under_way = clients.submit(deployed.ask)
        eventually(lambda: deployed.gate.batches)
        deployed.promote(2)
        deployed.gate.release()
        assert under_way.result().json()["model"] == "models:/reelseek/1"
    deployed.set_alias(3)
    eventually(lambda: "Still serving models:/reelseek/2: Cannot load" in caplog.text)
    reply = deployed.ask().json()
    assert (reply["model"], reply["answer"]) == ("models:/reelseek/2", MARKUP)
    deployed.promote(1)
    assert deployed.ask().json()["model"] == "models:/reelseek/1"


def test_a_correction_awaits_review_and_only_then_joins_the_data(deployed):
    data = Data(sources=[{"path": "q.csv"}])
    before = sources(Settings(data=data), deployed.root)
    body = {"video": "yard.mp4", "question": "Hue?", "options": ["red", "blue"], "answer": "red"}
    for _ in range(2):
        assert deployed.client.post("/v1/corrections", json=body).status_code == 201
    for fault in ({"answer": "green"}, {"answer": None}, {"evidence_s": [[5, 2]]}):
        assert deployed.client.post("/v1/corrections", json=body | fault).status_code == 422
    ((saved,), root) = corrections(deployed), deployed.root
    assert saved["answer"] == "A" and not (root / DECISIONS).exists()
    assert confirmed_corrections(data, root) == [] and sources(Settings(data=data), root) == before
    queue = ReviewQueue(root)
    question = queue.open("test", False, None, None)["question"]
    assert question["text"] == "Hue?"
    queue.decide("test", question["key"], "answered", "A")
    assert sources(Settings(data=data), root)["annotations"] != before["annotations"]
    (row,) = confirmed_corrections(data, root)
    assert (row.sample.video, row.sample.answer) == (str(root / "videos" / "yard.mp4"), "A")
    assert confirmed_corrections(Data(sources=[CORRECTIONS]), root) == []


def test_the_page_by_keyboard_and_on_a_phone(deployed):
    deployed.serve(2)
    expect.set_options(timeout=60_000)
    with chromium() as browser:
        page, requested, errors = browser.new_page(), [], []
        page.on("request", lambda request: requested.append(request.url))
        page.on("pageerror", lambda error: errors.append(error))
        page.goto(deployed.printed["Page"].partition("#")[0])
        page.keyboard.type("wrong\n")
        expect(page.get_by_role("alert")).to_contain_text("not accepted")
        page.goto(deployed.printed["Page"])
        expect(page.locator("#footage option")).to_have_count(5)
        assert deployed.key not in page.url and len(words(page, "#posters button")) == 3
        opacity = "poster => poster.getContext('2d').getImageData(240, 135, 1, 1).data[3]"
        eventually(
            lambda: (
                page.locator("#posters button", has_text=".avi").locator("canvas").evaluate(opacity)
            )
        )

        # Each search is on the timeline before the answer comes.
        deployed.gate.hold()
        page.focus("#footage")
        page.keyboard.press("y")
        page.keyboard.press("Tab")
        page.keyboard.type("What colour?\n")
        deployed.gate.open.release()
        expect(page.locator("#marks .window")).to_have_count(1)
        assert words(page, "#answer") == [""]
        deployed.gate.release()
        expect(page.locator("#answer")).to_have_text(MARKUP)
        expect(page.locator("#marks .window")).to_have_count(2)
        assert words(page, "#evidence h3")[0] == "1Searched for “a square” from 0:03.0 to 0:07.0"
        assert "models:/reelseek/2" in words(page, "#model")[0]

        moment = page.locator("#evidence button").nth(1)
        expect(moment.locator("img")).to_have_js_property("naturalWidth", 96)
        label, time_of_day = moment.inner_text().splitlines()
        time_s = float(label.partition(":")[2])
        assert f":{int(time_s):02}" in time_of_day and "2024" in words(page, "#source")[0]
        moment.press("Enter")
        played_from = "() => video.played.length && video.played.start(0)"
        assert eventually(lambda: page.evaluate(played_from)) == pytest.approx(time_s, abs=0.3)

        page.locator("#wrong").press("Enter")
        page.keyboard.type("crimson\n")
        expect(page.locator("#receipt")).to_contain_text("reviewer")
        (saved,) = corrections(deployed)
        assert saved["answer"] == "crimson"
        assert saved["corrects"] == {"model": "models:/reelseek/2", "answer": MARKUP}

        # A video that no browser plays, in a folder, on a small screen.
        page.set_viewport_size({"width": 340, "height": 640})
        page.select_option("#footage", "gate 1/")
        page.click("#go")
        expect(page.locator("#source")).to_contain_text(OLD)
        page.locator("#evidence button").last.click()
        expect(page.locator("#video-note")).to_contain_text("Decoded by the server")
        expect(page.locator("#still")).to_be_in_viewport()
        expect(page.locator("#still")).to_have_js_property("naturalWidth", 96)
        assert page.evaluate("document.documentElement.scrollWidth") == 340

        deployed.serve(1)
        page.select_option("#footage", "yard.mp4")
        page.get_by_label("Find an event").check()
        page.click("#go")
        page.click("#wrong")
        page.fill("#right", "0:04 to 0:06, soon")
        page.keyboard.press("Enter")
        expect(page.locator("#failure")).to_contain_text("soon")
        page.fill("#right", "0:04 to 0:06")
        page.keyboard.press("Enter")
        expect(page.locator("#receipt")).to_contain_text("reviewer")
        assert corrections(deployed)[1]["events_s"] == [[4, 6]]

        assert not errors and not page.locator("marquee").count()
        assert all(url.startswith((str(deployed.client.base_url), "data:")) for url in requested)
