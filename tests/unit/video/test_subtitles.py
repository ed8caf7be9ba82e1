import json
import math

import pysubs2
import pytest
from hypothesis import given
from hypothesis import strategies as st

from reelseek.components.errors import ReelseekError
from reelseek.components.video.subtitles import Cue, read_subtitles
from tests.clips import remux, write_clip

VTT = """WEBVTT - a title

STYLE
::cue { color: red }

intro
00:01.5 --> 00:02.25 line:80% align:start
<v Ann>Fish &amp; <i>chips</i>
<00:02.000><c.loud>twice</c>

NOTE not spoken

next-cue
01:00:03.000 --> 01:00:04.000
1984
"""
SRT = """1
00:00:01,5 --> 00:00:02,25 X1:10 X2:20
{\\an8}<font color="red">Fish & chips</font>
twice

2
01:00:03.000 --> 01:00:04.000
1984

3
01:00:05,000 --> 01:00:06,000

"""


@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize(("name", "text"), [("a.vtt", VTT), ("a.SRT", SRT)])
def test_cues_are_plain_text_at_their_true_times(tmp_path, name, text, newline):
    (tmp_path / name).write_text(text, "utf-8-sig", newline=newline)
    expected = (Cue(1.5, 2.25, "Fish & chips twice"), Cue(3603, 3604, "1984"))
    assert read_subtitles(tmp_path / name) == expected


def test_longvideobench_cues_lose_their_offset(tmp_path):
    items = [
        {"start": "00:00:10.000", "end": "00:00:12.000", "line": "before the clip"},
        {"start": "00:00:59.000", "end": "00:01:01.5", "line": "across its start"},
        {"timestamp": [62, None], "text": " open"},
        {"timestamp": [65.25, None], "text": "last"},
    ]
    (tmp_path / "a.json").write_text(json.dumps(items))
    assert read_subtitles(tmp_path / "a.json", offset_s=60) == (
        Cue(0, 1.5, "across its start"),
        Cue(2, 5.25, "open"),
        Cue(5.25, math.inf, "last"),
    )


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("a.srt", b"", "no cues"),
        ("a.srt", b"1\n00:00:01,000 --> soon\nHello", "line 2 is not a pair of times"),
        ("a.sub", b"{25}{50}Hello", "states no frame rate"),
        ("a.ttml", b'<tt xmlns="http://www.w3.org/ns/ttml"><body>', "malformed"),
        ("a.json", b'[{"text": "Hello"', "EOF"),
        ("a.json", b"{}", "not a JSON list"),
        ("a.json", b'[{"text": "Hello"}]', "item 1 needs"),
        ("a.json", b'[{"start": "soon", "end": "", "line": ""}]', "'soon' is not a time"),
    ],
)
def test_unreadable_subtitles_are_never_silently_empty(tmp_path, name, content, cause):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(ReelseekError, match=f"{name} cannot be read: .*{cause}"):
        read_subtitles(tmp_path / name)


def read(tmp_path, text, name="a.srt", encoding="utf-8"):
    (tmp_path / name).write_text(text, encoding)
    return read_subtitles(tmp_path / name)


def srt(*cues):
    return "".join(
        f"{number}\n00:00:{start_s:06.3f} --> 00:00:{end_s:06.3f}\n{text}\n\n"
        for number, (start_s, end_s, text) in enumerate(cues, start=1)
    )


def test_a_missing_file_is_called_missing(tmp_path):
    with pytest.raises(ReelseekError, match=r"a\.srt does not exist"):
        read_subtitles(tmp_path / "a.srt")


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16", "utf-8"])
def test_other_encodings_are_read(tmp_path, encoding):
    line = "Où est le café ? Il est à côté de l'hôtel."
    assert read(tmp_path, srt((1, 3, line)), encoding=encoding) == (Cue(1, 3, line),)


@pytest.mark.parametrize(
    "line",
    [
        "He ran 1:02:03.45 against her 1:01:59.20",
        "{laughs} in C:\\new",
        "x<5 and y>3",
        "1 --> 2",
        "10:30am --> noon",
    ],
)
@pytest.mark.parametrize("head", ["", "WEBVTT\n\n"])
def test_no_spoken_line_is_taken_for_markup_or_timing(tmp_path, line, head):
    cues = read(tmp_path, head + srt((1, 3, line), (5, 6, "later")))
    assert cues == (Cue(1, 3, line), Cue(5, 6, "later"))


def test_a_bad_cue_costs_only_itself(tmp_path, caplog):
    text = srt((1, 2, "one"), (3, 4, "two"), (5, 6, "three")).replace("04.000", "04:000")
    assert read(tmp_path, text) == (Cue(1, 2, "one"), Cue(5, 6, "three"))
    assert "left out 1 of 3 cues" in caplog.text and "line 6" in caplog.text


def test_youtubes_rolling_captions_give_each_line_once(tmp_path):
    first = "a<00:00:01.000><c> bus</c><00:00:02.000><c> waits</c>"
    shown = [
        (0, 2.99, f" \n{first}"),
        (2.99, 3, "a bus waits\n "),
        (3, 5.99, "a bus waits\ngo<00:00:04.000><c> on</c>"),
        (5.99, 6, "go on\n "),
        (6, 7.99, "go on\ngo<00:00:07.000><c> on</c>"),
        (7.99, 8, "go on\n "),
    ]
    expected = (Cue(0, 3, "a bus waits"), Cue(3, 6, "go on"), Cue(6, 8, "go on"))
    assert read(tmp_path, "WEBVTT\nKind: captions\n\n" + srt(*shown), "a.vtt") == expected
    assert read(tmp_path, srt(*shown)) == expected


def test_captions_that_grow_or_roll_up_three_lines_give_each_line_once(tmp_path):
    texts = ["a", "a bus", "a bus\nwaits", "a bus\nwaits\nhere", "waits\nhere\nnow"]
    cues = read(tmp_path, srt(*((at, at + 1, text) for at, text in enumerate(texts))))
    assert cues == (Cue(0, 2, "a bus"), Cue(2, 3, "waits"), Cue(3, 4, "here"), Cue(4, 5, "now"))


def test_a_line_that_is_really_said_twice_is_kept_twice(tmp_path):
    texts = ["No.", "No.", "No.\nI will not.", "Why?", "Because."]
    cues = read(tmp_path, srt(*((at, at + 1, text) for at, text in enumerate(texts))))
    assert [cue.text for cue in cues] == [text.replace("\n", " ") for text in texts]


@pytest.mark.parametrize("kind", ["ass", "ssa", "ttml", "mpl2"])
def test_pysubs2s_formats_are_read_whatever_the_files_name(tmp_path, kind):
    subtitles = pysubs2.SSAFile()
    subtitles.append(pysubs2.SSAEvent(1000, 3000, r"{\i1}Fish{\i0},\Nchips"))
    if kind == "ass":
        subtitles.append(pysubs2.SSAEvent(1000, 3000, r"Fish,\Nchips", layer=1))
        subtitles.append(pysubs2.SSAEvent(0, 900, "a note", type="Comment"))
        subtitles.append(pysubs2.SSAEvent(0, 900, r"{\p1}m 0 0 l 9 9"))
    assert read(tmp_path, subtitles.to_string(kind), "a.txt") == (Cue(1, 3, "Fish, chips"),)


@pytest.mark.parametrize(
    "content",
    [
        {"text": "hi", "segments": [{"id": 0, "start": 1, "end": 3.5, "text": " hi"}]},
        [{"start": "1.0", "end": "3.5", "text": "hi\0"}],
        {"text": "hi", "chunks": [{"timestamp": [1, 3.5], "text": " hi"}]},
    ],
)
def test_whispers_json_is_read(tmp_path, content):
    assert read(tmp_path, json.dumps(content), "a.json") == (Cue(1, 3.5, "hi"),)


@pytest.mark.parametrize("name", ["a.mkv", "a.mp4"])
def test_a_videos_own_track_is_read(tmp_path, name):
    clip = write_clip(tmp_path / "clip.mp4", options={"bf": "0"})
    lines = [(1, 2.5, "Où, café ?"), (3, 4, "two\nlines")]
    cues = read_subtitles(remux(tmp_path / name, [clip], subtitles=lines))
    assert cues == (Cue(1, 2.5, "Où, café ?"), Cue(3, 4, "two lines"))
    with pytest.raises(ReelseekError, match=r"clip\.mp4 has no subtitle track"):
        read_subtitles(clip)


_SPOKEN = st.text("ab1é語:{}", min_size=1)


@given(st.lists(st.tuples(st.integers(0, 10**4), _SPOKEN), min_size=1, unique=True))
def test_written_cues_read_back(tmp_path_factory, cues):
    def clock(ms):
        return f"{ms // 3_600_000:02}:{ms // 60_000 % 60:02}:{ms // 1000 % 60:02},{ms % 1000:03}"

    cues = sorted((1001 * step, text) for step, text in cues)
    path = tmp_path_factory.getbasetemp() / "written.srt"
    blocks = (
        f"{n}\n{clock(ms)} --> {clock(ms + 9)}\n{text}\n" for n, (ms, text) in enumerate(cues)
    )
    path.write_text("\n".join(blocks), "utf-8")
    assert read_subtitles(path) == tuple(Cue(ms / 1000, (ms + 9) / 1000, text) for ms, text in cues)


def test_real_subtitles(real_data):
    names = ("friday.vtt", "subtitles/sintel_en.srt", "subtitles/captions.ja.vtt")
    read = [read_subtitles(real_data / "videos" / name) for name in names]
    assert [len(cues) for cues in read] == [5, 26, 77]
    assert [(cues[0].start_s, cues[0].end_s) for cues in read] == [
        (0, 0.999),
        (137.25, 140.5),
        (15.042, 18.042),
    ]
