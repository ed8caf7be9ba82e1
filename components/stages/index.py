"""Fills the cache with frames, embeddings and text tracks, and sets aside unusable videos."""

import logging
from collections.abc import Sequence
from functools import partial
from itertools import islice

from reelseek.components.data.fields import portable
from reelseek.components.data.samples import read_samples, write_samples
from reelseek.components.data.validation.lengths import within_video
from reelseek.components.errors import ReelseekError, VideoError
from reelseek.components.pipeline.context import StageContext
from reelseek.components.runtime.files import write_records
from reelseek.components.runtime.parallel import map_unordered
from reelseek.components.runtime.progress import progress
from reelseek.components.tracks.preparing import cache_captions, with_transcripts
from reelseek.components.types import Dropped, Sample
from reelseek.components.video.library import VideoLibrary
from reelseek.components.video.subtitles import read_subtitles

_Length = tuple[float, int]
"""A video's seconds and frames."""
_WARNINGS_SHOWN = 10
logger = logging.getLogger(__name__)


def run(context: StageContext) -> None:
    curated = context.outputs_of("curate")
    files = {name: curated / f"{name}.jsonl" for name in ("train", "validation", "test")}
    splits = {name: read_samples(file) for name, file in files.items()}
    samples = [sample for split in splits.values() for sample in split]
    videos = list(dict.fromkeys(sample.video for sample in samples))
    lengths, failures = _index(videos, context)
    dropped = [
        Dropped(sample.id, context.name, "unreadable_video", failures[sample.video])
        for sample in samples
        if sample.video in failures
    ]
    write_records(context.out / "dropped.jsonl", dropped)
    kept = {name: [s for s in split if s.video not in failures] for name, split in splits.items()}
    if not (kept["train"] and kept["test"]):
        raise ReelseekError(
            f"{len(failures)} of {len(videos)} videos are unusable, which leaves "
            f"{len(kept['train'])} of {len(splits['train'])} training samples and "
            f"{len(kept['test'])} of {len(splits['test'])} held-out ones; each side needs one.\n"
            "Replace the videos listed in outputs/index/dropped.jsonl, or add more to data.sources."
        )
    if context.settings.captions.enabled:
        cache_captions(lengths, context.settings)
    kept = _with_transcripts(kept, context)
    late = []
    for name, split in kept.items():
        cut = [within_video(sample, *lengths[sample.video]) for sample in split]
        late += [Dropped(s.id, context.name, p.reason, p.detail) for s, p in cut if p]
        write_samples(context.out / f"{name}.jsonl", (sample for sample, _ in cut), context.root)
    _report_late_evidence(late, context)
    logger.info(
        "Indexed %d of %d videos; %d samples are set aside.",
        len(videos) - len(failures),
        len(videos),
        len(dropped),
    )
    _report_subtitles([sample for split in kept.values() for sample in split])


def _with_transcripts(
    splits: dict[str, list[Sample]], context: StageContext
) -> dict[str, list[Sample]]:
    """Gives samples transcripts, which are outputs so that pruning the cache loses none."""
    samples = [sample for split in splits.values() for sample in split]
    filled = iter(with_transcripts(samples, context.settings, context.out / "transcripts"))
    return {name: list(islice(filled, len(split))) for name, split in splits.items()}


def _embed(library: VideoLibrary, path: str) -> _Length | str:
    """The video's length, or why it is unusable."""
    try:
        video = library.open(path)
        video.embed()
    except VideoError as error:
        return str(error)
    return video.duration_s, video.frame_count


def _index(
    videos: Sequence[str], context: StageContext
) -> tuple[dict[str, _Length], dict[str, str]]:
    """Each usable video's length, and why each other failed. The cache lets this stage resume."""
    load, lengths, failures = partial(VideoLibrary, context.settings), {}, {}
    with progress("Indexing", len(videos), "videos") as bar:
        for path, result in map_unordered(load, _embed, videos, context.settings.compute, str):
            if isinstance(result, str):
                failures[path] = portable(result, context.root)
                logger.warning("Set aside: %s", failures[path])
            else:
                lengths[path] = result
            bar.update()
    return lengths, failures


def _report_late_evidence(late: Sequence[Dropped], context: StageContext) -> None:
    if late:
        write_records(context.out / "warnings.jsonl", late)
        logger.warning(
            "Evidence past the end of its video is ignored in %d samples, which "
            "outputs/index/warnings.jsonl lists:%s",
            len(late),
            "".join(f"\n  {record.id}: {record.detail}" for record in late[:_WARNINGS_SHOWN]),
        )


def _report_subtitles(samples: Sequence[Sample]) -> None:
    named = dict.fromkeys(sample.subtitles for sample in samples if sample.subtitles)
    readable = set()
    for path in named:
        try:
            if read_subtitles(path):
                readable.add(path)
        except ReelseekError as error:
            logger.warning("%s", error)
    if named:
        count = sum(sample.subtitles in readable for sample in samples)
        logger.info("%d of %d samples have subtitles.", count, len(samples))
