"""`reelseek generate` and the `videos` source, with a stand-in for a hosted model as the writer."""

import json
import shutil
from collections import Counter

import pytest
from hypothesis import given
from hypothesis import strategies as st

from reelseek.components.config.workspace import load_settings
from reelseek.components.data.funnel import _intake
from reelseek.components.data.samples import read_rows, read_samples
from reelseek.components.errors import AwaitingReview, ReelseekError
from reelseek.components.generation import checks
from reelseek.components.generation.checks import check_wording
from reelseek.components.generation.moments import Moment
from reelseek.components.generation.whole import read_drafts
from reelseek.components.pipeline import fingerprint
from reelseek.components.pipeline.context import StageContext
from reelseek.components.report.notes import verification_notes
from reelseek.components.review.outcomes import DECISIONS, PENDING
from reelseek.components.review.questions import load_questions
from reelseek.components.stages import curate, ingest
from reelseek.flows.cli import main
from tests.api_stub import rejection
from tests.colours import write_srt
from tests.unit.generation.walls import GENERATE, model, question, write_walls


@pytest.fixture
def generate(server, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)

    def run(*arguments, status=0):
        flags = ["--model", "openai:writer", "--set", "generate.encoder=tiny", "--json"]
        assert main(["generate", *flags, "--out", "q.jsonl", *arguments]) == status
        out, err = capsys.readouterr()
        return json.loads(out) if out else err

    return run


def test_each_faulty_draft_is_lost_for_its_own_reason(generate, server, tmp_path, monkeypatch):
    monkeypatch.setattr(checks, "_RIVAL_MARGIN", 2)  # The tiny encoder ranks scenes at random.
    drafts = {
        "red": [
            question("red", "white"),
            question("red", "white", asked="What colour is the small box on"),
            question("red", "white", asked="What colour is the white box on"),
        ],
        "green": [
            question("green", "black", wrong=[]),
            question("green", "pink", wrong=[], asked="Which paint covers the box on"),
            question("green", "square", ["round", "oval"], "What shape is the box on"),
        ],
        "blue": [
            question("bold", "yellow"),
            question("blue", "yellow", ["bright yellow", "pink"]),
            question("blue", "yellow", asked="In this frame, what colour is the box on"),
        ],
        "yellow": ["What?", question("plain", "red", wrong=[])],
    }
    server.script = model(lambda wall, box, speech: drafts[wall])
    write_walls(tmp_path / "v.mp4", "red white", "green black", "blue yellow", "yellow red")
    result = generate("v.mp4")
    assert [each["reason"] for each in result["dropped"]] == [
        *("duplicate", "answer_given_away", "wrong_from_evidence", "guessable"),
        *("ambiguous", "wrong_option_is_right", "no_moment_named", "malformed", "fits_too_much"),
    ]
    choice, open_ = rows = read_rows(tmp_path / "q.jsonl")
    assert [(row.sample.answer_text, row.sample.evidence_s) for row in rows] == [
        ("white", ((0, 5),)),
        ("black", ((5, 10),)),
    ]
    assert (len(choice.sample.options), open_.sample.options) == (4, ())
    assert choice.review and choice.sample.tags["generated_by"] == "openai:writer"


def test_a_scene_that_returns_is_evidence_each_time(generate, server, tmp_path):
    server.script = model()
    write_walls(tmp_path / "v.mp4", "red white", "blue black", "red white")
    generate("v.mp4")
    evidence = {s.answer_text: s.evidence_s for s in read_samples(tmp_path / "q.jsonl")}
    assert evidence == {"white": ((0, 5), (10, 15)), "black": ((5, 10),)}


def test_a_scene_that_returns_with_another_answer_is_ambiguous(generate, server, tmp_path):
    server.script = model()
    write_walls(tmp_path / "v.mp4", "red white", "blue black", "red yellow")
    (lost,) = generate("v.mp4")["dropped"]
    assert lost["reason"] == "ambiguous" and "at 10 s fits too" in lost["detail"]


def test_a_video_that_the_writer_refuses_is_a_failure(generate, server, tmp_path, caplog):
    server.script = lambda request: rejection(400, "This violates our content policy.")
    write_walls(tmp_path / "v.mp4", "red white")
    assert generate("v.mp4", status=1)["lost"] == {"refused_video": 1}
    assert "content policy" in caplog.text


def test_a_question_about_speech_must_need_it(generate, server, tmp_path):
    def write(wall, box, speech):
        asked = "Which password is spoken beside"
        heard = question(wall, speech.rpartition(" ")[2], [], asked)
        return [heard, question(wall, box, [])] if speech else []

    server.script = model(write)
    write_walls(tmp_path / "v.mp4", "red white", "blue black")
    write_srt(tmp_path / "v.en.srt", (6, 9, "Tonight the password will be black"))
    assert generate("v.mp4")["lost"] == {"speech_not_needed": 1}
    (sample,) = read_samples(tmp_path / "q.jsonl")
    assert (sample.tags["needs"], sample.evidence_s) == ("speech", ((6, 9),))
    assert sample.subtitles == str(tmp_path / "v.en.srt")


def test_an_outage_or_the_cap_stops_the_run_and_loses_no_reply(generate, server, tmp_path):
    working = model()
    write_walls(tmp_path / "v.mp4", "red white", "blue black")
    assert "api.max_usd" in generate("v.mp4", "--set", "api.max_usd=0", status=1)
    server.script = lambda request: 503 if "with the letter" in str(request) else working(request)
    assert "v.mp4" in generate("v.mp4", "--set", "api.retries=0", status=1)
    assert not (tmp_path / "q.jsonl").exists()
    server.script, server.requests[:] = working, []
    assert generate("v.mp4") == {"kept": 2, "lost": {}, "dropped": []}
    assert "Reply with JSON" not in str(server.requests)


def test_a_broken_video_costs_the_others_nothing_and_no_file_is_overwritten(
    generate, server, tmp_path
):
    server.script = model()
    write_walls(tmp_path / "clips" / "a.mp4", "red white", "blue black")
    shutil.copy(tmp_path / "clips" / "a.mp4", tmp_path / "clips" / "b.mp4")
    (tmp_path / "clips" / "c.mp4").write_text("no video")
    result = generate("clips", status=1)
    assert (result["kept"], result["lost"]) == (2, {"duplicate_video": 1, "unreadable_video": 1})
    (tmp_path / "q.jsonl").write_text("mine")
    assert "left as it is" in generate("clips", status=1)


def test_adding_a_video_keeps_the_other_questions_and_their_reviews(server, tmp_path, monkeypatch):
    def stage(module):
        name = module.__name__.rpartition(".")[2]
        context = StageContext(name, load_settings(tmp_path), tmp_path, tmp_path / ".progress")
        context.out.mkdir(parents=True, exist_ok=True)
        module.run(context)
        return context.out

    def pending():
        stage(ingest)
        with pytest.raises(AwaitingReview):
            stage(curate)
        return [json.loads(line) for line in (tmp_path / PENDING).read_text().splitlines()]

    def configure(**source):
        sources = [{"format": "videos", "path": "clips", **source}]
        settings = {"format": 2, "data": {"sources": sources}, "generate": GENERATE}
        (tmp_path / "params.yaml").write_text(json.dumps(settings))

    server.script = model(lambda wall, box, speech: [question(wall, box, []), "What?"])
    write_walls(tmp_path / "clips" / "b.mp4", "red white", "blue black")
    write_walls(tmp_path / "clips" / "c.mp4", "green red", "yellow blue")
    configure()
    with pytest.raises(ReelseekError, match="reelseek run ingest"):
        load_questions(tmp_path)
    first, items = pending(), load_questions(tmp_path).items
    assert {line["content_hash"] for line in first} == items.keys() and len(items) == 4
    drafted, passed = _intake(tmp_path / "outputs", Counter(clips=4))
    assert (drafted.kept, passed.dropped) == ({"clips": 8}, {"clips": {"malformed": 4}})
    confirmed = {"reviewer": "test", "verdict": "answered"}
    decisions = [
        line | confirmed | {"answer": items[line["content_hash"]].sample.answer}
        for line in first[::2]
    ]
    (tmp_path / DECISIONS).write_text("".join(json.dumps(each) + "\n" for each in decisions))

    before = fingerprint.sources(load_settings(tmp_path), tmp_path)
    write_walls(tmp_path / "clips" / "a.mp4", "black yellow")
    assert fingerprint.sources(load_settings(tmp_path), tmp_path) != before
    # Neither the cache nor the model is needed for the videos that have their questions.
    monkeypatch.setenv("REELSEEK_CACHE", str(tmp_path / "empty"))
    server.requests.clear()
    new, *old = pending()
    assert old == first[1::2] and new["id"].startswith("a-")
    assert str(server.requests).count("Reply with JSON") == 1

    configure(review=False)
    stage(ingest)
    out = stage(curate)
    samples = [
        sample for side in ("train", "test") for sample in read_samples(out / f"{side}.jsonl")
    ]
    verified = {sample.id for sample in samples if sample.tags["verified"] == "yes"}
    assert verified == {decision["id"] for decision in decisions}
    assert "openai:writer, and a person has verified 2 of" in verification_notes(samples)[0]
    assert "5 of the 5" in verification_notes(samples)[0]


VALUES = st.recursive(
    st.none() | st.text(max_size=9) | st.floats() | st.booleans(), st.lists, max_leaves=4
)
KEYS = st.sampled_from(["moment", "question", "answer", "wrong", "kind"])


@given(
    st.text() | st.lists(st.dictionaries(KEYS, VALUES)).map(lambda q: json.dumps({"questions": q}))
)
def test_any_reply_gives_whole_questions_or_named_losses(reply):
    for draft in map(check_wording, read_drafts(reply, Moment(((0, 1),)))):
        assert draft.problem or (draft.question and draft.sample().answer_text == draft.answer)
