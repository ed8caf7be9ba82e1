import errno
import sqlite3
from pathlib import Path

import pytest

from reelseek.components.errors import ReelseekError
from reelseek.components.runtime.files import storage_fault, write_text
from reelseek.components.runtime.outputs import check_file, writing_file, writing_folder


@pytest.fixture(autouse=True)
def here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def write(path, text, kind="page", inputs=()):
    with writing_file(path, kind, inputs) as scratch:
        scratch.write_text(text)


def write_all(folder, **texts):
    with writing_folder(Path(folder), "clips", ["clip*"]) as scratch:
        for name, text in texts.items():
            (scratch / name).write_text(text)


def contents(folder):
    return {path.name: path.read_text() for path in Path(folder).glob("[!.]*")}


def test_an_output_is_replaced_in_a_moved_folder_and_with_another_cache(monkeypatch, tmp_path):
    write("a/out", "one")
    Path("a/out").chmod(0o600)
    Path("a").rename("b")
    monkeypatch.setenv("REELSEEK_CACHE", str(tmp_path / "other"))
    write("b/out", "two")
    assert contents("b") == {"out": "two"} and Path("b/out").stat().st_mode & 0o777 == 0o600


def test_an_edit_and_another_commands_output_are_kept():
    write("edited", "one")
    Path("edited").write_text("One")
    write("other", "two", kind="samples")
    for name in ("edited", "other"):
        with pytest.raises(ReelseekError, match=f"{name} was left as it is"):
            check_file(name, "page")
        with pytest.raises(ReelseekError, match=f"{name} was left as it is"):
            write(name, "new")
    assert contents(".") == {"edited": "One", "other": "two"}


def test_an_empty_file_and_the_same_bytes_lose_nothing():
    Path("empty").touch()
    Path("same").write_text("one")
    for text in ("one", "two"):
        write("empty", text)
        write("same", text)
    assert contents(".") == {"empty": "two", "same": "two"}


def test_links_lead_to_the_file_that_is_judged():
    write("far/out", "one")
    Path("link").symlink_to("far/out")
    Path("twin").hardlink_to("far/out")
    with pytest.raises(ReelseekError, match="is an input"):
        write("link", "two", inputs=["twin"])
    write("link", "two")
    assert Path("link").is_symlink() and contents("far") == {"out": "two"}


def test_a_folder_changes_wholly_or_not_at_all():
    write_all("out", clip1="a", clip2="b")
    Path("out/notes").write_text("mine")
    with pytest.raises(ReelseekError, match="notes was left"):
        write_all("out", clip1="c", notes="d")
    assert contents("out") == {"clip1": "a", "clip2": "b", "notes": "mine"}
    write_all("out", clip1="c")
    assert contents("out") == {"clip1": "c", "notes": "mine"}


def test_a_storage_fault_is_found_under_whatever_wraps_it():
    wrapped = RuntimeError("no model")
    wrapped.__cause__ = OSError(errno.ENOSPC, "", "outputs/sft")
    assert storage_fault(wrapped).startswith("outputs/sft: No space left on device. Make room")
    database = sqlite3.connect(":memory:")
    database.execute("PRAGMA max_page_count = 1")
    with pytest.raises(sqlite3.OperationalError) as raised:
        database.execute("CREATE TABLE runs (id)")
    assert "No space left" in storage_fault(raised.value)
    Path("folder").mkdir()
    with pytest.raises(IsADirectoryError) as raised:
        write_text(Path("folder"), "")
    assert raised.value.filename == "folder" and storage_fault(raised.value) is None
