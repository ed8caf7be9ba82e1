"""Videos that two sets of questions share."""

from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

from reelseek.components.data.copies import copies_between
from reelseek.components.data.fields import within
from reelseek.components.data.rows import Problem, Row


def _names(rows: Iterable[Row]) -> dict[str, list[str]]:
    """By path, a video's ids: its file's name, and that of the video it was cut from."""
    names: dict[str, list[str]] = {}
    for video, source_video in sorted({(row.sample.video, row.source_video) for row in rows}):
        if video:
            names.setdefault(video, [Path(video).stem]).extend(filter(None, [source_video]))
    return names


def _copies(
    ours: Iterable[str], theirs: Iterable[str], content_ids: Mapping[str, str]
) -> dict[str, str]:
    readable = ({v: content_ids[v] for v in side if v in content_ids} for side in (ours, theirs))
    return copies_between(*readable)


def shared_videos(
    training: Iterable[Row],
    others: Iterable[Row],
    content_ids: Mapping[str, str],
    root: Path,
    by_content: bool = True,
) -> list[str]:
    """In words, each training video that has the content or the id of one of the others."""
    ours, theirs = _names(training), _names(others)
    twins = _copies(ours, theirs, content_ids) if by_content else {}
    by_name = {name: video for video, names in theirs.items() for name in names}
    shared = []
    for video, names in ours.items():
        if twin := twins.get(video):
            how = "" if twin == video else f" has the same content as {within(twin, root)}"
        elif name := next(filter(by_name.__contains__, names), None):
            how = f" has the same id, {name}, as {within(by_name[name], root)}"
        else:
            continue
        shared.append(within(video, root) + how)
    return shared


def with_overlap(
    rows: Sequence[Row], against: Sequence[Row], content_ids: Mapping[str, str]
) -> list[Row]:
    """Adds a problem to each row whose video, or its name, is also in the other set."""

    def ids(row: Row) -> list[str]:
        """A benchmark's file names are ids. So is an absent file's, as all there is to go by."""
        video = row.sample.video
        named = row.sample.benchmark or video not in content_ids
        return list(filter(None, [Path(video).stem if named else "", row.source_video]))

    ours = {row.sample.video: row for row in rows}
    theirs = {row.sample.video: row for row in reversed(against)}
    twins = _copies(ours, theirs, content_ids)
    by_name = {Path(video).stem: row for video, row in theirs.items() if video in content_ids}
    by_id = {name: row for row in theirs.values() for name in ids(row)}
    problems = {}
    for video, row in ours.items():
        stem = Path(video).stem
        matches = [theirs[twins[video]] if video in twins else None, by_id.get(stem)]
        matches += [by_id.get(name) or by_name.get(name) for name in ids(row)]
        if same := next(filter(None, matches), None):
            detail = f"the video is also in the other set, at {same.origin}; remove it from one set"
            problems[video] = Problem("shared_video", detail)
        elif namesake := by_name.get(stem):
            detail = (
                f"a different file with this name is in the other set, at {namesake.origin}; if "
                "one was cut from the other, remove it"
            )
            problems[video] = Problem("shared_video_name", detail)
    return [row.with_problems(problems.get(row.sample.video)) for row in rows]
