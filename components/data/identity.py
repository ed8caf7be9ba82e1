"""Which files are the same video."""

from collections.abc import Iterable
from dataclasses import dataclass

from reelseek.components.errors import VideoError
from reelseek.components.runtime.hashing import content_id
from reelseek.components.runtime.progress import counted


@dataclass(frozen=True)
class Contents:
    ids: dict[str, str]
    """By path, the content hash of each video that could be read."""
    errors: dict[str, str]
    """By path, why each of the others could not."""


def identify(videos: Iterable[str]) -> Contents:
    contents = Contents({}, {})
    for path in counted("Identifying videos", sorted(set(videos) - {""}), "videos"):
        try:
            contents.ids[path] = content_id(path)
        except VideoError as error:
            contents.errors[path] = str(error)
    return contents
