"""A copy of the held-out questions that no run deletes or rewrites while they are being asked."""

import shutil
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from filelock import FileLock, Timeout

from reelseek.components.config.workspace import LOCAL_FOLDER, RUN_LOCK
from reelseek.components.data.samples import read_samples, write_samples
from reelseek.components.errors import ReelseekError, VideoError
from reelseek.components.runtime.files import atomic
from reelseek.components.runtime.hashing import content_id

_FOLDER = Path(LOCAL_FOLDER, "split")


def keep_split(root: Path) -> None:
    """Copies the split out of outputs/, with the transcripts and generated videos that it names."""

    def kept(file: str) -> str:
        if not Path(file).is_relative_to(root / "outputs"):
            return file
        copy = root / _FOLDER / "media" / content_id(file) / Path(file).name
        if not copy.exists():
            with atomic(copy) as scratch:
                shutil.copyfile(file, scratch)
        return str(copy)

    index = root / "outputs" / "index"
    held_out = [
        replace(s, video=kept(s.video), subtitles=s.subtitles and kept(s.subtitles))
        for s in read_samples(index / "test.jsonl")
    ]
    write_samples(root / _FOLDER / "train.jsonl", read_samples(index / "train.jsonl"), root)
    write_samples(root / _FOLDER / "test.jsonl", held_out, root)


def current_split(root: Path) -> Path:
    """The folder of the workspace's split or, during a run, of the last finished run's."""
    if (root / "outputs" / "index" / "test.jsonl").exists():
        # A run that failed may have left its videos deleted. Then too, the last copy stands.
        with suppress(Timeout, VideoError), FileLock(root / RUN_LOCK, blocking=False):
            keep_split(root)
            samples = read_samples(root / _FOLDER / "test.jsonl")
            used = {Path(file).parent for s in samples for file in (s.video, s.subtitles) if file}
            for folder in set((root / _FOLDER / "media").glob("*")) - used:
                shutil.rmtree(folder)
        if not (root / _FOLDER / "test.jsonl").exists():
            keep_split(root)
    if not (root / _FOLDER / "test.jsonl").exists():
        raise ReelseekError("This workspace has no held-out set yet. Run `reelseek run index`.")
    return root / _FOLDER
