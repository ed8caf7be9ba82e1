"""Reads or writes the sources' questions, or the sample set, and chooses the held-out videos."""

import logging
from dataclasses import replace

from reelseek.components.data.copies import copies_among
from reelseek.components.data.fields import is_file, portable, within
from reelseek.components.data.funnel import DROPPED
from reelseek.components.data.identity import identify
from reelseek.components.data.rows import Row
from reelseek.components.data.samples import write_rows
from reelseek.components.data.sources import (
    footage_of,
    is_unlabelled,
    media_files,
    read_sources,
    source_weights,
)
from reelseek.components.data.split import assign_sides, refuse_contradictions, units
from reelseek.components.data.split_lock import split_lock
from reelseek.components.data.written import WrittenStore, by_key
from reelseek.components.errors import ReelseekError
from reelseek.components.pipeline.context import StageContext
from reelseek.components.review.corrections import confirmed_corrections
from reelseek.components.runtime.files import write_json, write_records
from reelseek.components.synthetic.shortcuts import with_shortcuts
from reelseek.components.synthetic.solutions import SOLUTIONS, read_solutions

logger = logging.getLogger(__name__)


def run(context: StageContext) -> None:
    data, root = context.settings.data, context.root
    weights = source_weights(data.sources)
    if any(map(is_unlabelled, data.sources)):
        _write_questions(context)
    rows = (
        read_sources(data.sources, root, context.settings) if data.sources else _sample_set(context)
    )
    rows += confirmed_corrections(data, root)
    contents = identify(row.sample.video for row in rows)
    # Generated videos all differ, so they need not be decoded.
    found = units(rows, contents.ids, copies_among(contents.ids) if data.sources else ())
    refuse_contradictions(found)
    if len(found) == 1 and not contents.errors:
        raise ReelseekError(
            f"Every question is about one video, {within(min(contents.ids), root)} (copies, clips "
            "of one recording and the videos of one group count as one). Whole videos are held "
            "out for evaluation, so add questions about another video to data.sources."
        )
    videos = {within(video, root): content for video, content in contents.ids.items()}
    with split_lock(root) as lock:
        lock.follow_replacements(videos if data.sources else {})
        sides = assign_sides(found, data, lock)
    test = {content for content in contents.ids.values() if sides[content] == "test"}
    validation = {content for content in contents.ids.values() if sides[content] == "validation"}
    if not data.sources and data.sample_set.shortcut_share:
        trained = {video for video, content in contents.ids.items() if sides[content] == "train"}
        rows = _add_shortcuts(context, rows, trained)
    write_rows(context.out / "samples.jsonl", rows, root)
    # Naming every file here makes `curate` stale when one is replaced, appears or goes.
    missing = sorted(within(file, root) for file in media_files(rows) if not is_file(file))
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


def _write_questions(context: StageContext) -> None:
    """Fills the store for the videos that it lacks, and accounts for every video and draft."""
    from reelseek.components.generation.writer import funnel_text, write_questions

    settings, root, store = context.settings, context.root, WrittenStore(context.root)
    kept, dropped = 0, []
    for source in filter(is_unlabelled, settings.data.sources):
        footage, lost = by_key(footage_of(source, root), settings)
        new = {key: each for key, each in footage.items() if store.get(key) is None}
        logger.info("%s: %d of %d videos need questions.", source.path, len(new), len(footage))
        lost += write_questions(new, settings, store.put)
        for key, each in footage.items():
            if written := store.get(key):
                kept += len(written.samples)
                lost += written.losses(each)
        dropped += [
            replace(each, detail=portable(each.detail, root), source=source.path) for each in lost
        ]
    write_records(context.out / DROPPED, dropped)
    logger.info(
        "%s\nEach loss and its cause: outputs/ingest/%s", funnel_text(kept, dropped), DROPPED
    )
    if not kept and all(map(is_unlabelled, settings.data.sources)):
        raise ReelseekError(
            "No written question passed its checks. Add videos in which more happens, or name a "
            "better writer in generate.model."
        )


def _sample_set(context: StageContext) -> list[Row]:
    from reelseek.components.synthetic import puzzle_set, sample_set, scene_set

    settings, folder = context.settings.data.sample_set, context.out / "videos"
    seed = context.settings.data.seed
    if walked := {"puzzles": puzzle_set, "scenes": scene_set}.get(settings.task):
        samples, solutions = zip(*walked.generate(folder, settings, seed), strict=True)
        write_records(context.out / SOLUTIONS, solutions)
    else:
        samples = tuple(sample_set.generate(folder, settings, seed))
    return [Row(sample, f"sample set, {sample.id}", source="sample set") for sample in samples]


def _add_shortcuts(context: StageContext, rows: list[Row], training_videos: set[str]) -> list[Row]:
    data, samples = context.settings.data, [row.sample for row in rows]
    share = data.sample_set.shortcut_share
    reworded, guesses = with_shortcuts(samples, training_videos, share, data.seed)
    solutions = {each.id: each for each in (*read_solutions(context.out), *guesses)}
    write_records(context.out / SOLUTIONS, solutions.values())
    return [replace(row, sample=sample) for row, sample in zip(rows, reworded, strict=True)]
