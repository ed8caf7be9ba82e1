"""When a recording was made, as its own header says."""

from contextlib import suppress
from datetime import datetime, timedelta
from pathlib import Path

from reelseek.components.video.container import open_container
from reelseek.components.video.timeline import UnusableVideo

_TAGS = ("com.apple.quicktime.creationdate", "creation_time")
"""Apple's comes first, because it has the time zone of the place, and survives editing."""
_FIRST_YEAR = 1981
"""A camera whose clock was never set writes the start of 1904, 1970 or 1980."""


def recorded_at(path: Path) -> datetime | None:
    """The time of the first frame, or None if the file gives none."""
    with suppress(UnusableVideo), open_container(path.absolute()) as container:
        for tags in (container.metadata, *(track.metadata for track in container.streams.video)):
            lowered = {name.lower(): value for name, value in tags.items()}
            for name in _TAGS:
                with suppress(ValueError):
                    start = datetime.fromisoformat(lowered.get(name, ""))
                    if _FIRST_YEAR <= start.year < datetime.max.year:
                        return start
    return None


def time_of_day(start: datetime | None, time_s: float) -> str | None:
    """The date and time, in ISO 8601 and the file's own time zone, `time_s` into a recording."""
    return (start + timedelta(seconds=time_s)).isoformat(timespec="seconds") if start else None
