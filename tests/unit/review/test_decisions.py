"""The log: what survives a kill, a second writer and Git."""

import fcntl
import os
import threading

import pytest
from hypothesis import given
from hypothesis import strategies as st

from reelseek.components.errors import ReelseekError
from reelseek.components.review.agreement import kappa
from reelseek.components.review.decisions import Decision, DecisionLog
from reelseek.components.review.outcomes import outcome
from reelseek.components.types import Sample

HASH = "0" * 32


def say(log, answer, verdict="answered", reviewer="test"):
    with log.appending() as add:
        add(Decision(id="a", content_hash=HASH, reviewer=reviewer, verdict=verdict, answer=answer))


def said(log):
    log.refresh()
    return {who: [d.answer for d in h.entries] for who, h in log.about(HASH).items()}


def test_a_line_cut_at_any_byte_blocks_neither_reads_nor_appends(tmp_path, caplog, monkeypatch):
    monkeypatch.setattr(os, "fsync", lambda _: None)
    path = tmp_path / "log"
    say(DecisionLog(path), "first")
    before = path.read_bytes()
    say(DecisionLog(path), 'é"\\\n\x01🎬')
    line = path.read_bytes().removeprefix(before)
    for cut in range(1, len(line) - 1):
        path.write_bytes(before + line[:cut])
        say(log := DecisionLog(path), "last")
        assert said(log) == said(DecisionLog(path)) == {"test": ["first", "last"]}
        assert path.read_bytes().startswith(before + line[:cut])
    assert "line 2 is cut short" in caplog.text


def test_a_file_from_an_editor_counts_whole_and_a_garbled_line_is_named(tmp_path):
    say(DecisionLog(path := tmp_path / "log"), "one")
    line = path.read_bytes().strip()
    path.write_bytes(b"\xef\xbb\xbf" + line + b"\r\n\r\n" + line)
    say(log := DecisionLog(path), "two")
    assert said(log) == said(DecisionLog(path)) == {"test": ["one", "one", "two"]}
    path.write_bytes(path.read_bytes() + b"<<<<<<< HEAD\n")
    with pytest.raises(ReelseekError, match="line 5: not valid JSON"):
        log.refresh()


def test_a_writer_waits_for_the_lock_and_syncs_what_it_wrote(tmp_path, monkeypatch):
    path, synced = tmp_path / "log", []
    monkeypatch.setattr(os, "fsync", lambda _: synced.append(path.read_text()))
    writer = threading.Thread(target=say, args=[DecisionLog(path), "late"])
    with path.open("ab") as other:
        fcntl.flock(other, fcntl.LOCK_EX)
        writer.start()
        writer.join(0.1)
        assert not path.read_bytes()
    writer.join()
    assert '"late"' in synced[0]


def test_an_open_log_follows_other_writers_and_a_replaced_file(tmp_path):
    ours, theirs = DecisionLog(path := tmp_path / "log"), DecisionLog(path)
    say(ours, "1")
    say(theirs, "2", reviewer="TEST ")
    say(ours, "3")
    assert said(ours) == said(theirs) == {"test": ["1", "2", "3"]}
    path.write_text(path.read_text().replace('"1"', '"other"'))
    assert said(ours) == {"test": ["other", "2", "3"]}


def test_a_second_try_after_undo_is_not_an_agreement(tmp_path):
    log, sample = DecisionLog(tmp_path / "log"), Sample("a", "a.mp4", "Colour?", answer="red")
    for answer, verdict in (("green", "answered"), (None, "undo"), ("red", "answered")):
        say(log, answer, verdict)
    assert outcome(sample, log.about(HASH).values()).reason == "review_disagreed"


def test_kappa_matches_a_table_worked_by_hand():
    # Observed 0.7; by chance 0.5 * 0.6 + 0.5 * 0.4.
    table = [(True, True)] * 20 + [(True, False)] * 5 + [(False, True)] * 10 + [(False, False)] * 15
    assert kappa(table) == pytest.approx(0.4)
    assert kappa([(True, True)]) is None


@given(st.lists(st.tuples(st.booleans(), st.booleans()), min_size=1))
def test_kappa_is_bounded_and_symmetric(ratings):
    assert -1 <= (kappa(ratings) or 0) <= 1
    assert kappa(ratings) == kappa([(other, one) for one, other in ratings])
