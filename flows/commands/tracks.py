"""`transcribe` and `caption`: a video's speech, or its shots, as timed text."""

import argparse
import logging
import os
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from reelseek.components.errors import ReelseekError, VideoError
from reelseek.flows.commands.options import add_set

if TYPE_CHECKING:
    from reelseek.components.types import Frame
    from reelseek.components.video.library import VideoLibrary

logger = logging.getLogger(__name__)


def register(commands: "argparse._SubParsersAction[Any]") -> None:
    for name, section, suffix, summary in (
        ("transcribe", "speech", ".vtt", "write each video's speech as WebVTT subtitles"),
        ("caption", "captions", ".captions.vtt", "write a description of each shot, as WebVTT"),
    ):
        parser = commands.add_parser(name, help=summary)
        parser.add_argument("videos", nargs="+", metavar="VIDEO", help="video files, or folders")
        parser.add_argument(
            "--out", type=Path, required=True, metavar="DIR", help=f"where each STEM{suffix} goes"
        )
        parser.add_argument(
            "--model",
            metavar="REF",
            help=f"a Hugging Face name, a folder or openai:MODEL (default: {section}.model)",
        )
        add_set(parser)
        parser.set_defaults(handler=_write_tracks, section=section, suffix=suffix)


def _write_tracks(args: argparse.Namespace) -> int:
    from tqdm import tqdm

    from reelseek.components.config.overrides import overridden
    from reelseek.components.config.workspace import current_settings
    from reelseek.components.runtime.outputs import check_file, writing_file
    from reelseek.components.tracks.preparing import caption_videos, transcribe_videos
    from reelseek.components.tracks.speech import webvtt
    from reelseek.components.video.folders import expand_folders

    make, kind, unit = {
        "speech": (transcribe_videos, "transcript", "cues"),
        "captions": (caption_videos, "captions", "shots"),
    }[args.section]
    chosen = [(f"{args.section}.model", args.model)] if args.model else []
    settings = overridden(current_settings(args.set), chosen)
    files = _files_for(expand_folders(args.videos), args.out, args.suffix)
    for file in files.values():
        check_file(file, kind)
    failed = 0
    for video, cues in make(files, settings):
        if isinstance(cues, VideoError):
            failed += 1
            logger.warning("Set aside: %s", cues)
            continue
        with writing_file(files[video], kind) as scratch:
            scratch.write_text(webvtt(cues), encoding="utf-8")
        count = f"{len(cues)} {unit[: -1 if len(cues) == 1 else None]}"
        tqdm.write(f"{files[video]}: {count if cues else 'no speech'}")
    if failed:
        raise ReelseekError(f"{failed} of {len(files)} videos could not be read.")
    return 0


def search_track(
    library: "VideoLibrary", args: argparse.Namespace
) -> tuple[list["Frame"], list[dict[str, Any]], dict[str, Any]]:
    """For `search --track`: the frames, each one's further keys, and the result's further keys."""
    from reelseek.components.archive.searching import refuse_if_all_skipped
    from reelseek.components.tracks import preparing, search
    from reelseek.components.video.folders import expand_folders
    from reelseek.components.video.library import EmptyWindow

    if not args.query.strip():
        raise ReelseekError(
            "--track needs a QUERY. To read a whole track, use transcribe or caption."
        )
    make, match = {
        "speech": (preparing.transcribe_videos, search.matching_lines),
        "captions": (preparing.caption_videos, search.matching_shots),
    }[args.track]
    is_folder, videos, skipped = Path(args.video).is_dir(), [], []
    paths = list(map(str, expand_folders([args.video])))
    tracks = dict(make(paths, library.settings))
    for path in paths:
        try:
            if isinstance(failure := tracks[path], VideoError):
                raise failure
            videos.append(library.open(path).within(args.start, args.end))
        except (VideoError, EmptyWindow) as error:
            if not is_folder:
                raise
            if isinstance(error, VideoError):
                logger.warning("Set aside: %s", error)
                skipped.append({"video": path, "reason": str(error)})
    refuse_if_all_skipped(list(map(Path, paths)), skipped)
    if not (found := match(videos, [args.query], args.k)):
        logger.info("The %s track has nothing there.", args.track)
    if not is_folder:
        found.sort(key=lambda each: each.frame.time_s)
    extras = [
        {"text": each.cue.text, "span_s": [each.cue.start_s, each.cue.end_s]}
        | ({"video": str(each.video.path)} if is_folder else {})
        for each in found
    ]
    return [each.frame for each in found], extras, {"skipped": skipped} if is_folder else {}


def _files_for(videos: Sequence[Path], out: Path, suffix: str) -> dict[str, Path]:
    """Each video's file in `out`. Videos that share a stem keep their paths' differing part."""
    distinct = {Path(os.path.abspath(video)): video for video in videos}  # noqa: PTH100
    stems = Counter(path.stem.casefold() for path in distinct)
    namesakes = [path for path in distinct if stems[path.stem.casefold()] > 1]
    names = {path: Path(path.stem) for path in distinct}
    if namesakes:
        common = os.path.commonpath(namesakes)
        siblings = Counter(str(path.with_suffix("")).casefold() for path in namesakes)
        for path in namesakes:
            bare = path.with_suffix("")
            names[path] = (path if siblings[str(bare).casefold()] > 1 else bare).relative_to(common)
    return {str(video): out / f"{names[path]}{suffix}" for path, video in distinct.items()}
