"""Reads the sources, or generates the sample set, and chooses the held-out videos."""

import logging

from reelseek.components.data.fields import is_file, within
from reelseek.components.data.rows import Row
from reelseek.components.data.samples import write_rows
from reelseek.components.data.sources import media_files, read_sources, source_weights
from reelseek.components.data.split import for_validation, held_out, identify, recordings
from reelseek.components.errors import ReelseekError
from reelseek.components.pipeline.context import StageContext
from reelseek.components.runtime.files import write_json, write_records
from reelseek.components.synthetic.solutions import SOLUTIONS

logger = logging.getLogger(__name__)


def run(context: StageContext) -> None:
    data, root = context.settings.data, context.root
    seed = context.settings.seed if data.seed is None else data.seed
    weights = source_weights(data.sources)
    rows = read_sources(data.sources, root) if data.sources else _sample_set(context, seed)
    contents = identify(row.sample.video for row in rows)
    recording = recordings(rows, contents.ids)
    if len(set(recording.values())) == 1 and not contents.errors:
        raise ReelseekError(
            f"Every question is about one video, {within(min(contents.ids), root)} (identical "
            "copies, and clips of one recording, count as one). Whole videos are held out for "
            "evaluation, so add questions about another video to data.sources."
        )
    # A video with no labelled question would fill the held-out share and then be set aside.
    labelled = {row.sample.video for row in rows if row.sample.question and row.sample.answer}
    candidates = {
        recording[content] for video, content in contents.ids.items() if video in labelled
    }
    chosen = held_out(candidates, data.test_fraction, seed)
    test = [content for content, name in recording.items() if name in chosen]
    apart = for_validation(candidates, chosen, data.validation_fraction, seed)
    validation = [content for content, name in recording.items() if name in apart]
    write_rows(context.out / "samples.jsonl", rows, root)
    # Naming every file here makes `curate` stale when one is replaced, appears or goes.
    missing = sorted(within(file, root) for file in media_files(rows) if not is_file(file))
    videos = {within(video, root): content for video, content in contents.ids.items()}
    write_json(
        context.out / "split.json",
        {
            "format": 1,
            "test": sorted(test),
            "validation": sorted(validation),
            "videos": dict(sorted(videos.items())),
            "missing": missing,
            "weights": weights,
        },
    )
    logger.info(
        "Read %d questions about %d videos, and held out %d of the videos.%s",
        len(rows),
        len(set(videos.values())),
        len(test),
        f" Files not found: {len(missing)}, such as {missing[0]}." if missing else "",
    )


def _sample_set(context: StageContext, seed: int) -> list[Row]:
    from reelseek.components.synthetic import puzzle_set, sample_set, scene_set

    settings, folder = context.settings.data.sample_set, context.out / "videos"
    if walked := {"puzzles": puzzle_set, "scenes": scene_set}.get(settings.task):
        samples, solutions = zip(*walked.generate(folder, settings, seed), strict=True)
        write_records(context.out / SOLUTIONS, solutions)
    else:
        samples = tuple(sample_set.generate(folder, settings, seed))
    return [Row(sample, f"sample set, {sample.id}", source="sample set") for sample in samples]
