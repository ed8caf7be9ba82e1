import time

import pytest
from hypothesis import given
from hypothesis import strategies as st

from reelseek.components.rewards.matcher import extract, is_correct
from reelseek.components.rewards.spans import read_spans
from reelseek.components.types import Sample, write_spans

ONE, TWO = ((12, 16),), ((12, 16), (100, 104.5))
REPLIES = {
    ONE: [
        "12-16",
        "12 \u2013 16 seconds",
        "From 0:12 to 0:16.",
        "Yes, between 12 and 16 seconds.",
        "00:00:12,000 --> 00:00:16,000",
        "[12, 16]",
        "[[12.0, 16.0, 0.93]]",
        "<12.0 - 16.0 seconds>",
        "<think>Maybe 40-44.</think><answer>12s-16s</answer>",
        r"\boxed{12-16}",
        "It starts at 12 s and ends at 16 s.",
        "Start: 0:12\nEnd: 0:16",
        "At 12 s, for about 4 seconds.",
        '```json\n[{"start_time": "00:12", "end_time": "00:16", "confidence": 0.9}]\n```',
        '{"events": [{"end": 16, "start": 12}]}',
        "In this 60-second video, 2-3 people pass. One falls from 12 to 16 s, landing at 14 s.",
        "No fall from 0-10 s, but there is one at 12-16 s.",
        "0:00-0:12: nothing\n0:12-0:16: he falls and does not get up",
        "12-16 s, no others",
        "I looked at 0-60 s. The answer is 12-16 s.",
        "The video runs from 0 to 60 s. He falls from 12 s until 16 s.",
        "From twelve seconds to sixteen seconds",
        "| Start | End |\n|---|---|\n| 0:12 | 0:16 |",
        "12秒到16秒",
    ],
    TWO: [
        "12-16 s, 100-104.5 s",
        "[[12, 16], [100, 104.5]]",
        "[[12,16],[100,104.5]]",
        "(12, 16), (100, 104.5)",
        "1. 0:12\u20130:16\n2. 1:40\u20131:44.5",
        "- 12 to 16\n- 100 to 104.5",
        "Twice: 12-16 s (confidence 0.8) and 1 min 40 s to 1m44.5s.",
        '[{"start": 12, "end": 16}, {"start": 100, "end": 104.5}]',
        "The first starts at 12 s and ends at 16 s. The next starts at 100 s and ends at 104.5 s.",
    ],
    ((60, 120),): ["1-2 minutes", "0:01:00 to 0:02:00"],
    ((20, 20),): ["at 20 s", "0:20", "20 s", "Around the 20-second mark.", "at 20"],
    ((30, 30),): ["He falls at 30 s, and the video ends at 60 s."],
    ((20, 20), (40, 40)): ["At 20 s and 40 s.", "- 0:20\n- 0:40"],
    (): [
        "none",
        "No.",
        "Never",
        "[]",
        '{"events": []}',
        "No, nobody falls.",
        "It doesn't happen.",
        "No one falls between 0 and 60 seconds.",
        "I cannot see any fall in this 60 s video.",
        "I looked at 0-60 s. Answer: none",
    ],
    None: ["", "Yes.", "I don't know", "I'm not sure.", "16-12", "frames 100 to 200", "at 3:30 pm"],
}


@pytest.mark.parametrize("spans", REPLIES, ids=str)
def test_spans_are_read_as_people_and_models_write_them(spans):
    read = {reply: read_spans(reply, "a person falls") for reply in REPLIES[spans]}
    assert {reply: found for reply, found in read.items() if found != spans} == {}


def test_a_denial_that_is_part_of_the_event_denies_nothing():
    assert read_spans("A man with no helmet is there from 12 to 16 s.", "with no helmet") == ONE


@given(st.lists(st.lists(st.integers(0, 864_000), min_size=2, max_size=2).map(sorted), max_size=6))
def test_written_spans_read_back(tenths):
    spans = tuple(dict.fromkeys((start / 10, end / 10) for start, end in tenths))
    assert read_spans(write_spans(spans)) == spans


@given(st.text("0123456789:.,-[]() smhtoandne\n"))
def test_any_text_gives_ordered_spans_or_nothing(text):
    assert all(0 <= start <= end for start, end in read_spans(text) or ())


def test_a_huge_reply_is_read_in_linear_time():
    started_s = time.process_time()
    for piece in ("1", "1 ", "1:", " ", "[1, ", "at about ", "1-2 s, "):
        read_spans(piece * 5000 + "3 s")
    assert time.process_time() - started_s < 5


@pytest.mark.parametrize(
    ("label", "right", "wrong"),
    [
        (
            "0:20",
            ["00:20", "20 s", "20", "0:00:20", "twenty seconds", "It happens at about 20.2 s."],
            ["0:21", "20 minutes", "20:00", "not at 20 s", "20 s or 40 s", "before 20 s", "20 men"],
        ),
        ("80 seconds", ["1:20", "1 min 20 s"], ["1:20 pm", "80 minutes"]),
        ("2 minutes", ["2:00", "120 s"], ["2 s"]),
        ("20", ["0:20", "20 s"], ["20:00"]),
        ("0:20-0:25", ["from 20 to 25 seconds"], ["20 s", "0:20-0:35"]),
    ],
)
def test_a_time_is_compared_as_a_time(label, right, wrong):
    sample = Sample("1", "v", "When does the man fall?", answer=label)
    assert [reply for reply in (*right, *wrong) if is_correct(sample, reply)] == right


def test_a_time_chooses_the_option_that_is_that_time_and_a_count_is_no_time():
    assert extract(Sample("1", "v", "When?", ("0:10", "1:20"), "B"), "At 80 s") == "B"
    assert not is_correct(Sample("1", "v", "How many cars pass?", answer="20"), "0:20")
