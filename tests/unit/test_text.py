import pytest
from hypothesis import given
from hypothesis import strategies as st

from reelseek.components.errors import ReelseekError
from reelseek.components.runtime.text import decode_text


@pytest.mark.parametrize(
    ("words", "encoding"),
    [
        *(("Où est le café ?", name) for name in ("utf-8-sig", "utf-16", "utf-16-le", "cp1252")),
        ("Is the “price” in €?", "cp1252"),
        ("Кто открыл дверь?", "cp1251"),
        ("誰がドアを開けましたか", "cp932"),
    ],
)
def test_a_table_and_subtitles_are_read_in_the_encoding_that_saved_them(words, encoding, caplog):
    table = f"video,question,answer\r\na.mp4,{words},ici\r\n"
    for text in (table, f"1\n00:00:01,000 --> 00:00:03,000\n{words}\n\n"):
        assert decode_text(text.encode(encoding), words) == text
    assert (f"{words} is read as" in caplog.text) == encoding.startswith("cp")


@given(st.text(st.characters(categories=["L", "N", "P", "S", "Zs"])))
def test_utf8_is_never_taken_for_another_encoding(words):
    text = "video,question\n" + "a.mp4,Who?\n" * 20_000 + words
    assert decode_text(text.encode(), "q.csv") == text
    assert decode_text(words.encode(), "q.csv") == words


def test_a_binary_file_is_refused_by_name():
    with pytest.raises(ReelseekError, match=r"q\.csv is not a text file"):
        decode_text(bytes(range(256)), "q.csv")
