"""`split.lock`, which remembers each video's side so that new videos move none.

No rule without a memory can do that and also keep both sides of a small set near their shares.
Its draws only gain entries, so every cached output of `ingest` agrees with it, and DVC need not
track it.
"""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from itertools import product
from pathlib import Path
from typing import Literal

from filelock import FileLock
from pydantic import BaseModel, ValidationError

from reelseek.components.config.settings import Data
from reelseek.components.config.workspace import LOCAL_FOLDER
from reelseek.components.errors import ReelseekError
from reelseek.components.runtime.files import first_fault, write_json
from reelseek.components.runtime.hashing import digest

SPLIT_LOCK = "split.lock"


class SplitLock(BaseModel):
    format: Literal[1] = 1
    draws: dict[str, dict[str, bool]] = {}
    """For each side and its settings, whether each video or group was drawn for it."""
    files: dict[str, str] = {}
    """The content last seen under each file's name, by a hash of its path without the suffix."""

    def follow_replacements(self, videos: Mapping[str, str]) -> None:
        """Gives a video the side of the file that it replaces, as after remuxing or re-encoding.

        `videos` maps paths within the workspace to content hashes.
        """
        names = {path: digest(str(Path(path).with_suffix(""))) for path in sorted(videos)}
        for draw, (path, name) in product(self.draws.values(), names.items()):
            if (earlier := self.files.get(name, "")) in draw:
                draw.setdefault(videos[path], draw[earlier])
        self.files |= {name: videos[path] for path, name in names.items()}

    def draw(self, side: Literal["test", "validation"], data: Data) -> dict[str, bool]:
        """One draw's entries, to read and to add to. Another seed or share is another draw."""
        name = f"{side}: seed={data.seed} test_fraction={data.test_fraction}"
        if side == "validation":
            name += f" validation_fraction={data.validation_fraction}"
        return self.draws.setdefault(name, {})


@contextmanager
def split_lock(root: Path) -> Iterator[SplitLock]:
    """The workspace's file, which is saved if the block finishes and has changed it."""
    path = (root / SPLIT_LOCK).resolve()  # A study's private workspaces link to the user's.
    with FileLock(path.parent / LOCAL_FOLDER / "split-writer.lock"):
        try:
            before = SplitLock.model_validate_json(path.read_bytes() if path.exists() else "{}")
        except ValidationError as error:
            raise ReelseekError(
                f"{path} cannot be read ({first_fault(error)}). Restore it from Git, or delete it "
                "to draw the split afresh, which may move videos to the other side."
            ) from error
        lock = before.model_copy(deep=True)
        yield lock
        lock.draws = {name: dict(sorted(draw.items())) for name, draw in lock.draws.items() if draw}
        if lock != before:
            write_json(path, lock.model_dump())
