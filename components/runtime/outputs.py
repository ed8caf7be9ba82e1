"""The rule for every file that a command writes where the user says.

A file is replaced or deleted only if the same kind of command wrote it and nobody has edited it,
and only once the new result is complete. Each folder lists what was written there, by content, in
a hidden file, so the knowledge moves with the folder and depends on no cache.

    check_file(path, "answer page", inputs=[video])  # Before slow work.
    with writing_file(path, "answer page") as scratch:
        scratch.write_text(...)

`check_folder` and `writing_folder` do the same for a result of several files.
"""

import errno
import filecmp
import logging
import os
import shutil
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from reelseek.components.errors import ReelseekError
from reelseek.components.runtime.files import atomic, files_under
from reelseek.components.runtime.hashing import content_id

LEDGER = ".reelseek-written"
logger = logging.getLogger(__name__)


def check_file(path: str | Path, kind: str, inputs: Iterable[str | Path | None] = ()) -> None:
    """Refuses a path that `writing_file` could not write. `kind` is a noun, such as "report"."""
    target = _target(path, inputs)
    _refuse_foreign(target.parent, kind, [target])


@contextmanager
def writing_file(
    path: str | Path, kind: str, inputs: Iterable[str | Path | None] = ()
) -> Iterator[Path]:
    """Yields a scratch path, which becomes `path` if the block finishes. Links are followed."""
    target = _target(path, inputs)
    with _naming(path), atomic(target) as scratch:
        yield scratch
        _admit(target.parent, kind, {target: scratch})


def check_folder(folder: Path, kind: str, patterns: Sequence[str] = ()) -> None:
    """Refuses a folder that cannot be written, or has someone else's file under these globs."""
    _probe(folder, folder)
    _refuse_foreign(folder, kind, _matching(folder, patterns))


@contextmanager
def writing_folder(folder: Path, kind: str, patterns: Sequence[str] = ()) -> Iterator[Path]:
    """Yields a scratch folder, whose files all move into `folder` if the block finishes.

    Earlier results that match `patterns` are then deleted. Any other file is left alone.
    """
    with _naming(folder):
        folder.mkdir(parents=True, exist_ok=True)
        scratch = Path(tempfile.mkdtemp(dir=folder, prefix=".part-"))
    try:
        yield scratch
        made = {folder / file.relative_to(scratch): file for file in files_under(scratch)}
        outdated = [file for file in _matching(folder, patterns) if file not in made]
        _refuse_foreign(folder, kind, outdated)
        with _naming(folder):
            _admit(folder, kind, made)
            for target, file in made.items():
                target.parent.mkdir(parents=True, exist_ok=True)
                file.replace(target)
            for file in outdated:
                file.unlink()
    finally:
        shutil.rmtree(scratch, ignore_errors=True)


def adopt(folder: Path, kind: str, patterns: Sequence[str]) -> None:
    """Takes over results from before the ledger. They may have been edited, so a copy is kept."""
    if kind.encode() in _recorded(folder) or not (found := _matching(folder, patterns)):
        return
    with _naming(folder):
        copies = Path(tempfile.mkdtemp(dir=folder, prefix="earlier-"))
        shutil.copymode(folder, copies)
        for file in (found := list(filter(Path.is_file, found))):
            shutil.copy2(file, copies)
        _record(folder, kind, found)
    logger.info("A copy of the earlier results is in %s.", copies)


def _target(path: str | Path, inputs: Iterable[str | Path | None]) -> Path:
    target = Path(os.path.realpath(path) if os.path.islink(path) else path)  # noqa: PTH114
    with _naming(path):
        if str(path).endswith(os.sep) or target.is_dir():
            raise ReelseekError(f"{path} is a folder. Name a file.")
        if target.exists() and any(target.samefile(p) for p in _existing(inputs)):
            raise ReelseekError(f"{path} is an input, which this would overwrite. Name another.")
    _probe(target.parent, path)
    return target


def _existing(paths: Iterable[str | Path | None]) -> Iterator[str | Path]:
    return filter(os.path.exists, filter(None, paths))


def _probe(folder: Path, named: str | Path) -> None:
    """Writes a byte near `folder`, as only that shows a full disk, a quota or a read-only mount."""
    nearest = next(filter(os.path.lexists, (folder, *folder.parents)))
    with _naming(named), tempfile.TemporaryFile(dir=nearest, buffering=0) as file:
        file.write(b"\0")


@contextmanager
def _naming(path: str | Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        full = error.errno in (errno.ENOSPC, errno.EDQUOT)
        remedy = "Make room there, or name another place" if full else "Name another place"
        cause = error.strerror or error
        raise ReelseekError(f"Cannot write to {path}: {cause}. {remedy}.") from error


def _matching(folder: Path, patterns: Sequence[str]) -> list[Path]:
    return sorted({path for pattern in patterns for path in folder.glob(pattern)})


def _admit(folder: Path, kind: str, made: dict[Path, Path]) -> None:
    """Clears each new file to replace its target. Rewriting the same bytes loses nothing."""
    same = {old for old, new in made.items() if old.is_file() and filecmp.cmp(old, new, False)}
    _refuse_foreign(folder, kind, (target for target in made if target not in same))
    _record(folder, kind, made.values())  # First, so that a kill leaves no file unrecorded.
    for old, new in made.items():
        if old.is_file():
            shutil.copymode(old, new)


def _line(kind: str, file: Path) -> bytes:
    return f"{content_id(file)} {kind}".encode()


def _recorded(folder: Path) -> set[bytes]:
    ledger = folder / LEDGER
    return set(ledger.read_bytes().splitlines()) if ledger.exists() else set()


def _record(folder: Path, kind: str, files: Iterable[Path]) -> None:
    if lines := {kind.encode(), *(_line(kind, file) for file in files)} - _recorded(folder):
        # One appended write, as several commands may share a folder.
        with (folder / LEDGER).open("ab") as ledger:
            ledger.write(b"".join(line + b"\n" for line in sorted(lines)))


def _refuse_foreign(folder: Path, kind: str, paths: Iterable[Path]) -> None:
    recorded = _recorded(folder)
    for path in filter(os.path.lexists, paths):
        regular = path.is_file() and not path.is_symlink()
        if not regular or (path.stat().st_size and _line(kind, path) not in recorded):
            raise ReelseekError(
                f"{path} was left as it is: it has been edited, or reelseek has no record of "
                f"writing it as its {kind}. Move or delete it, or write somewhere else."
            )
