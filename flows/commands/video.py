"""`index`, `search` and `cache`: the video engine by hand."""

import argparse
import json
import logging
import math
import time
from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Any

from reelseek.components.errors import ReelseekError, VideoError
from reelseek.flows.commands.options import add_set, seconds

if TYPE_CHECKING:
    from reelseek.components.types import Frame
    from reelseek.components.video.library import VideoLibrary

logger = logging.getLogger(__name__)
_HYPHEN = "write ./-name.mp4 for a name that starts with a hyphen"


def register(commands: "argparse._SubParsersAction[Any]") -> None:
    index = commands.add_parser("index", help="fill the frame and embedding cache")
    index.add_argument("videos", nargs="+", metavar="VIDEO", help=f"files or folders; {_HYPHEN}")
    index.add_argument("--no-embed", action="store_true", help="cache frames only")
    add_set(index)
    index.set_defaults(handler=_index)

    search = commands.add_parser("search", help="find the frames of a video that match a query")
    search.add_argument("video", metavar="VIDEO", help=f"a video or a folder; {_HYPHEN}")
    search.add_argument(
        "query", nargs="?", default="", metavar="QUERY", help="without one, evenly spaced frames"
    )
    for flag, default in (("start", 0.0), ("end", None)):
        search.add_argument(
            f"--{flag}",
            type=seconds,
            default=default,
            metavar="S",
            help=f"the window's {flag}, in seconds or [H:]MM:SS (default: the video's)",
        )
    search.add_argument("-k", type=_count, default=8, metavar="N", help="frames (default: 8)")
    search.add_argument(
        "--track",
        choices=("captions", "speech"),
        help="also match the shots' captions, or match what is said; either is made if not cached",
    )
    search.add_argument("--save", type=Path, metavar="DIR", help="write frames and a contact sheet")
    search.add_argument("--json", action="store_true", help="print one JSON object")
    add_set(search)
    search.set_defaults(handler=_search)

    cache = commands.add_parser("cache", help="list or prune the cache, or forget a video")
    actions = cache.add_subparsers(title="actions", metavar="ACTION", required=True)
    listing = actions.add_parser("list", help="show what is cached, most recently used first")
    listing.add_argument("--json", action="store_true", help="print one JSON object")
    listing.set_defaults(handler=_list)
    prune = actions.add_parser("prune", help="remove entries, which are rebuilt when next needed")
    prune.add_argument(
        "--max-gb", type=_amount, metavar="GB", help="remove the least recently used down to GB"
    )
    prune.add_argument("--unused-days", type=_amount, metavar="N", help="remove if unused N days")
    prune.add_argument("--all", action="store_true", help="remove every entry")
    prune.set_defaults(handler=_prune)
    forget = actions.add_parser("forget", help="remove all that the cache derived from a video")
    forget.add_argument(
        "videos", nargs="+", type=Path, metavar="VIDEO", help="files or folders, even deleted ones"
    )
    forget.add_argument("--json", action="store_true", help="print one JSON object")
    forget.set_defaults(handler=_forget)


def _count(text: str) -> int:
    if not text.isdecimal() or not int(text):
        raise argparse.ArgumentTypeError(f"{text!r} is not a whole number above zero")
    return int(text)


def _amount(text: str) -> float:
    if not text.replace(".", "", 1).isdecimal():
        raise argparse.ArgumentTypeError(f"{text!r} is not a number such as 20 or 0.5")
    return float(text)


def _library(args: argparse.Namespace) -> "VideoLibrary":
    from reelseek.components.config.workspace import current_settings
    from reelseek.components.video.library import VideoLibrary

    return VideoLibrary(current_settings(args.set))


def _index(args: argparse.Namespace) -> int:
    from reelseek.components.runtime.progress import progress
    from reelseek.components.video.folders import expand_folders

    paths, library, failed = expand_folders(args.videos), _library(args), 0
    with progress("Indexing", len(paths), "videos") as bar:
        for path in paths:
            try:
                video = library.open(path)
                if not args.no_embed:
                    video.embed()
            except VideoError as error:
                failed += 1
                logger.warning("Set aside: %s", error)
            else:
                frames = len(library.grid(video.id).indices)
                line = f"{path}: {video.duration_s:.1f} s, {frames} frames"
                if not args.no_embed:
                    line += f", {len(library.embeddings(video.id).vectors)} embeddings"
                bar.write(line)
            bar.update()
    if failed:
        raise ReelseekError(f"{failed} of {len(paths)} videos could not be indexed.")
    return 0


def _search(args: argparse.Namespace) -> int:
    from reelseek.components.runtime.outputs import check_folder
    from reelseek.components.video.recording_time import recorded_at, time_of_day

    if args.save:
        check_folder(args.save, "saved frames")
    library, result = _library(args), dict[str, Any]()
    if args.track:
        from reelseek.flows.commands.tracks import search_track

        frames, extras, result = search_track(library, args)
    elif Path(args.video).is_dir():
        from reelseek.components.archive.searching import search_archive

        found = search_archive(library, args.video, args.query, args.k, args.start, args.end)
        frames, result["skipped"] = [hit.frame for hit in found.hits], found.skipped
        extras = [{"video": hit.video, "time_of_day": hit.time_of_day} for hit in found.hits]
    else:
        frames = list(library.open(args.video).search(args.query, args.start, args.end, args.k))
        start = recorded_at(Path(args.video))
        extras = [{"time_of_day": time_of_day(start, frame.time_s)} for frame in frames]
    rows: list[dict[str, Any]] = [{"time_s": f.time_s, "index": f.index} for f in frames]
    best = _best(frames)
    for row, frame, extra in zip(rows, frames, extras, strict=True):
        row |= {key: value for key, value in (extra | {"until_s": frame.until_s}).items() if value}
        if frame.score is not None:
            row |= {"score": frame.score, "best": frame is best}
    if args.save:
        videos = [row.get("video") for row in rows]
        for row, path in zip(rows, _save(library, frames, videos, args.save), strict=True):
            row["path"] = str(path)
    print(json.dumps({"frames": rows, **result}) if args.json else "\n".join(map(_line, rows)))
    return 0


def _best(frames: Sequence["Frame"]) -> "Frame | None":
    """The earliest of those that score highest, if they have scores."""
    scored = [frame for frame in frames if frame.score is not None]
    return max(scored, key=lambda frame: frame.score or 0, default=None)


def _line(row: dict[str, Any]) -> str:
    line = f"{row['time_s']:9.2f} s  frame {row['index']:<7} "
    if "score" in row:
        line += f"score {row['score']:6.3f} {'best' if row['best'] else '':<5} "
    line += "  ".join(row[key] for key in ("video", "time_of_day", "path", "text") if key in row)
    line = line.rstrip()
    return f"{line}  (on screen until {row['until_s']:.2f} s)" if "until_s" in row else line


def _save(
    library: "VideoLibrary", frames: Sequence["Frame"], videos: Sequence[str | None], folder: Path
) -> list[Path]:
    """`videos` gives each frame's file if a folder was searched. Those are named by their rank."""
    from reelseek.components.runtime.outputs import writing_folder
    from reelseek.components.video.contact_sheet import contact_sheet

    best, paths, labels = _best(frames), [], []
    for rank, (frame, video) in enumerate(zip(frames, videos, strict=True), start=1):
        name = f"{rank:02}-{library.open(video).path.stem[:60]}" if video else "frame"
        paths.append(folder / f"{name}-{frame.time_s:09.3f}s.jpg")
        score = "" if frame.score is None else f"   score {frame.score:.3f}"
        label = f"{frame.time_s:.2f} s{score}{'   best' if frame is best else ''}"
        labels.append(f"{name[:20]}   {label}" if video else label)
    sheet = contact_sheet(map(library.image, frames), labels)
    with writing_folder(folder, "saved frames") as scratch:
        for frame, path in zip(frames, paths, strict=True):
            (scratch / path.name).write_bytes(library.jpeg(frame))
        sheet.save(scratch / "contact-sheet.jpg", quality=90)
    logger.info("Contact sheet: %s", folder / "contact-sheet.jpg")
    return paths


def _list(args: argparse.Namespace) -> int:
    from reelseek.components.runtime.cache import cache_root, entries

    found = entries(root := cache_root())
    total = sum(entry.size_bytes for entry in found)
    if args.json:
        rows = [asdict(entry) for entry in found]
        print(json.dumps({"root": str(root), "size_bytes": total, "entries": rows}))
        return 0
    for entry in found:
        day = time.strftime("%Y-%m-%d", time.localtime(entry.last_used))
        name = entry.source or entry.key
        print(f"{entry.size_bytes / 1e6:9.1f} MB  {day}  {entry.kind:<8}  {name}")
    print(f"{total / 1e6:9.1f} MB  in all, in {root}")
    return 0


def _prune(args: argparse.Namespace) -> int:
    from reelseek.components.runtime.cache import cache_root, prune

    if not args.all and args.max_gb is None and args.unused_days is None:
        raise ReelseekError("Say what to remove: --max-gb GB, --unused-days N or --all.")
    max_bytes = math.inf if args.max_gb is None else args.max_gb * 1e9
    since = 0 if args.unused_days is None else time.time() - args.unused_days * 86_400
    removed = prune(cache_root(), max_bytes, math.inf if args.all else since)
    print(f"Entries removed: {len(removed)} ({sum(e.size_bytes for e in removed) / 1e6:.1f} MB).")
    return 0


def _forget(args: argparse.Namespace) -> int:
    from reelseek.components.runtime.cache import cache_root
    from reelseek.components.video.forgetting import forget

    forgotten = []
    for path in args.videos:
        forgotten += (found := forget(cache_root(), path))
        if not args.json:
            lines = [_removal(each.video, each.size_bytes) for each in found]
            print("\n".join(lines) or _removal(str(path), 0))
    if args.json:
        print(json.dumps({"forgotten": list(map(asdict, forgotten))}))
    if any(each.size_bytes for each in forgotten):
        logger.info("Reports, saved frames, MLflow and hosted models may still hold its pictures.")
    return 0


def _removal(video: str, size_bytes: int) -> str:
    return f"{video}: " + (
        f"removed {size_bytes / 1e6:.1f} MB" if size_bytes else "not in the cache"
    )
