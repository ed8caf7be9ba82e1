"""The page's server, over real HTTP on loopback."""

import base64
import io
import time

import httpx
import pytest
from PIL import Image

from reelseek.components.errors import ReelseekError
from reelseek.components.review import holds
from reelseek.components.review.questions import load_questions
from reelseek.components.runtime.addresses import LOOPBACK, listen
from tests.clips import number_of, write_clip, write_numbered
from tests.unit.review.workspace import ROWS, curated, edit, logged, make_workspace, serving


def post(client, action, reviewer="test 1", status=200, **body):
    response = client.post(f"/api/{action}", json={"reviewer": reviewer, **body})
    assert response.status_code == status, response.text
    return response.json().get("question", response.json())


def answer(client, question, given, reviewer="test 1", verdict="answered", **more):
    return post(
        client, "decide", reviewer, key=question["key"], verdict=verdict, answer=given, **more
    )


def test_the_label_is_sent_only_after_that_reviewers_own_answer(tmp_path):
    with serving(make_workspace(tmp_path)) as client:
        seen = []
        client.event_hooks["response"] = [lambda response: seen.append(response.read())]
        box = post(client, "open")
        for verdict, given in (("equivalent", "x"), ("corrected", "x"), ("answered", " ")):
            answer(client, box, given, verdict=verdict, status=422)
        answer(client, box, "x", verdict="ambiguous")
        assert post(client, "undo") == box
        client.get("/api/report")
        blind = seen.copy()

        assert answer(client, box, "green")["revealed"]["label"] == "vermilion"
        seen.clear()
        assert post(client, "open", "test 2", key=box["key"]) == box
        client.get("/api/report")
        for secret in ("vermilion", *load_questions(tmp_path).items):
            assert secret.encode() not in b"".join(blind + seen)

        assert post(client, "undo")["revealed"]["answer"] == "green"
        assert (
            "cannot be replaced" in answer(client, box, "vermilion", "TEST 1", status=422)["detail"]
        )
    with serving(tmp_path) as client:
        answer(client, box, "vermilion", status=422)
        answer(client, box, "", verdict="equivalent")
        (figures,) = client.get("/api/report").json()["reviewers"]
    assert (figures["blind_answers"], figures["label_agreement"]) == (1, 0)
    assert curated(tmp_path)["box"] == "vermilion"


def test_reviewers_get_different_questions_and_second_opinions_are_compared(tmp_path, monkeypatch):
    with serving(make_workspace(tmp_path)) as client:
        box, wall, side = (post(client, "open", f"test {n}") for n in (1, 2, 3))
        assert len({box["key"], wall["key"], side["key"]}) == 3
        assert box["media"] == side["media"] != wall["media"]
        assert post(client, "open", "test 4") is None
        later_s = time.time() + holds.HOLD_S
        monkeypatch.setattr(holds, "time", lambda: later_s)
        assert post(client, "open", "test 4") == box
        assert post(client, "open", "test 4", second_opinion=True) is None

        for question, given in ((box, "It is vermilion."), (side, 0), (wall, "slate")):
            answer(client, question, given)
        assert post(client, "open", second_opinion=True) is None
        for given in ("vermilion", 0, "beige"):
            answer(client, post(client, "open", "test 2", second_opinion=True), given, "test 2")
        figures = client.get("/api/report").json()
    assert (figures["kept"], figures["removed"]) == (1, {"review_disagreed": 2})
    assert [row["label_agreement"] for row in figures["reviewers"]] == [2 / 3, 1 / 3]
    assert figures["pairs"] == [
        {"reviewers": ["test 1", "test 2"], "shared": 3, "agreement": 2 / 3, "kappa": 0.4}
    ]


def test_a_question_left_open_is_still_held_after_a_restart(tmp_path):
    with serving(make_workspace(tmp_path)) as client:
        box = post(client, "open")
    with serving(tmp_path) as client:
        assert post(client, "open", "test 2")["key"] != box["key"]
        assert post(client, "open") == box


def test_a_blind_answer_that_matches_a_correction_confirms_it(tmp_path):
    with serving(make_workspace(tmp_path)) as client:
        box = post(client, "open")
        answer(client, box, "crimson")
        answer(client, box, "crimson", verdict="corrected")
        shown = answer(client, box, "It is crimson.", "test 2")["revealed"]
        assert shown["agrees"] and shown["with_correction"] and not shown["removed"]
        assert curated(tmp_path)["box"] == "crimson"
        answer(client, box, "vermilion", "test 3")
        assert curated(tmp_path)["box"] == "reviewers_differ"


def test_counts_are_numbers_from_the_first_decision(tmp_path):
    with serving(make_workspace(tmp_path)) as client:
        answer(client, post(client, "open"), "vermilion")
        figures = client.get("/api/report")
    assert figures.json()["corrected"] == 0
    assert "false" not in figures.text and "true" not in figures.text


def test_every_address_asks_for_the_workspaces_secret(tmp_path):
    with serving(make_workspace(tmp_path)) as client:
        box = post(client, "open")
        pair = tuple((tmp_path / ".reelseek/credentials").read_text().strip().split(":"))
        bare = f"http://127.0.0.1:{client.base_url.port}"
        with httpx.Client(base_url=bare, trust_env=False, verify=False) as stranger:
            for path in ("/", "/review.js", "/api/report", f"/media/{box['media']}/video"):
                offers = (None, (pair[0], "guess"), pair)
                assert [stranger.get(path, auth=a).status_code for a in offers] == [401, 401, 200]
            flag = {"reviewer": "test", "key": box["key"], "verdict": "ambiguous"}
            refusal = stranger.post("/api/decide", json=flag)
    assert refusal.status_code == 401 and "reelseek review" in refusal.json()["detail"]
    assert curated(tmp_path)["box"] == "outstanding"


def test_the_queue_follows_edits_to_tables_and_videos(tmp_path):
    with serving(make_workspace(tmp_path)) as client:
        for given in ("vermilion", 1, "slate"):
            answer(client, wall := post(client, "open"), given)
        edit(tmp_path, "box,a.mp4,What colour", "renamed,a.mp4,What colour")
        edit(tmp_path, "Where is", "On which side is")
        side = post(client, "open")
        assert side["text"] == "On which side is the box?"
        answer(client, side, 1)
        assert post(client, "open") is None

        write_clip(tmp_path / "b.mp4", duration_s=2)
        answer(client, wall, "", verdict="ambiguous", status=410)
        assert post(client, "open")["text"] == wall["text"]
        assert len(logged(tmp_path)) == 4

        (tmp_path / "q.csv").write_text(ROWS)
        assert "vermilion" not in post(client, "open", status=503)["detail"]


def test_only_the_data_sets_videos_are_served_and_only_to_its_own_page(tmp_path):
    write_numbered(tmp_path / "c.avi", codec="mpeg4")
    (tmp_path / "notes.txt").write_text("private")
    make_workspace(tmp_path, ROWS + "n,c.avi,Number?,,5\nt,notes.txt,Text?,,x\n")
    with serving(tmp_path) as client:
        box, _, numbered, text = (post(client, "open", f"test {n}") for n in range(4))
        video = f"/media/{box['media']}/video"
        part = client.get(video, headers={"Range": "bytes=100-199"})
        assert (part.status_code, part.content) == (206, (tmp_path / "a.mp4").read_bytes()[100:200])

        pictures = client.get(f"/media/{numbered['media']}/strip?number=1").json()
        jpegs = (io.BytesIO(base64.b64decode(p["src"].partition(",")[2])) for p in pictures)
        numbers = [number_of(Image.open(jpeg)) for jpeg in jpegs]
        assert numbers == [round(p["time_s"] * 25) for p in pictures]
        assert numbers[:3] == [50, 53, 56]

        assert client.get(f"/media/{text['media']}/video").status_code == 415
        assert "is not a video" in client.get(f"/media/{text['media']}/timeline").json()["detail"]
        for path in ("/media/a.mp4/video", "/media/..%2Fq.csv/video", "/%2e%2e/queue.py", "/q.csv"):
            assert client.get(path).status_code == 404

        flag = {"reviewer": "test", "key": box["key"], "verdict": "ambiguous"}
        for headers, status in (
            ({"Origin": "http://other.example"}, 403),
            ({"Origin": "http://127.0.0.1:1"}, 403),
            ({"Origin": "null"}, 403),
            ({"Host": "127.0.0.1.example"}, 403),
            ({"Content-Type": "text/plain"}, 415),
        ):
            assert client.post("/api/decide", json=flag, headers=headers).status_code == status
        assert client.post("/api/decide", json=flag | {"answer": "x" * 70_000}).status_code == 413
        for headers in ({"Host": "other.example"}, {"Sec-Fetch-Site": "cross-site"}):
            assert client.get(video, headers=headers).status_code == 403
        assert client.get("/api/report").json()["reviewers"] == []
        with pytest.raises(ReelseekError, match="--port"):
            listen(LOOPBACK, client.base_url.port)
