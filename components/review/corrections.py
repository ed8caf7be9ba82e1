"""Right answers that users send from the deployed page. Each is a label that awaits review."""

import json
import logging
import os
from dataclasses import replace
from pathlib import Path

from filelock import FileLock

from reelseek.components.config.settings import Data, Source
from reelseek.components.config.workspace import LOCAL_FOLDER
from reelseek.components.data.identity import identify
from reelseek.components.data.importers.annotations import located
from reelseek.components.data.rows import Row
from reelseek.components.data.samples import SAMPLES_FORMAT, stored_row
from reelseek.components.data.sources import read_sources
from reelseek.components.errors import ReelseekError
from reelseek.components.review.outcomes import apply_reviews, as_label, content_hash
from reelseek.components.runtime.hashing import content_id
from reelseek.components.types import Sample

CORRECTIONS = Source(path="reviews/corrections.jsonl", review=True)
MAX_FILE_BYTES = 50 * 10**6
logger = logging.getLogger(__name__)


class InvalidCorrection(ReelseekError):
    retryable = False


def add_correction(root: Path, sample: Sample, model: str | None, wrong_answer: str | None) -> str:
    """Appends the sample to the workspace's corrections, unless it is there. Returns its id."""
    if (sample.answer is None) == (sample.events_s is None):
        raise InvalidCorrection("Give either the right `answer`, or the event's `events_s`.")
    if sample.answer is not None:
        if not (label := as_label(sample.answer, sample)):
            raise InvalidCorrection("The answer must be one of the options, by letter or by text.")
        sample = replace(sample, answer=label)
    path, video = root / CORRECTIONS.path, Path(sample.video)
    name = f"correction-{content_hash(sample, content_id(video))[:12]}"
    values = {
        "format": SAMPLES_FORMAT,
        "id": name,
        "video": os.path.relpath(video, path.parent) if video.is_relative_to(root) else str(video),
        "question": sample.question,
        "options": list(sample.options),
        "answer": sample.answer,
        "evidence_s": list(map(list, sample.evidence_s)),
        **({} if sample.events_s is None else {"events_s": list(map(list, sample.events_s))}),
        "corrects": {"model": model, "answer": wrong_answer},
    }
    if problems := stored_row(values, "The correction", path.parent).problems:
        raise InvalidCorrection(f"The correction cannot be used: {problems[0].detail}.")
    path.parent.mkdir(exist_ok=True)
    with FileLock(root / LOCAL_FOLDER / "corrections.lock"), path.open("a+b") as file:
        file.seek(0)
        if len(earlier := file.read()) > MAX_FILE_BYTES:
            raise ReelseekError(
                f"{CORRECTIONS.path} is full. Move it, and list it in data.sources."
            )
        if f'"{name}"'.encode() not in earlier:
            start = "\n" if earlier and not earlier.endswith(b"\n") else ""
            file.write(f"{start}{json.dumps(values, ensure_ascii=False)}\n".encode())
    return name


def with_corrections(data: Data, root: Path) -> tuple[Source, ...]:
    """`data.sources`, and after them the corrections, if there are any that it does not list."""
    path = root / CORRECTIONS.path
    listed = any(located(source.path, root).resolve() == path.resolve() for source in data.sources)
    return data.sources if listed or not path.is_file() else (*data.sources, CORRECTIONS)


def confirmed_corrections(data: Data, root: Path) -> list[Row]:
    """The corrections that join `data.sources` unlisted: those that a reviewer has kept.

    The others are left out here, so that a user's click neither pauses a run nor retrains a model.
    """
    if with_corrections(data, root) == data.sources:
        return []
    rows = read_sources([CORRECTIONS], root)
    contents = identify(row.sample.video for row in rows)
    for cause in contents.errors.values():
        logger.warning("A correction in %s is left out: %s", CORRECTIONS.path, cause)
    rows = [row for row in rows if row.sample.video in contents.ids]
    kept = {row.sample.id for row in apply_reviews(rows, contents.ids, root).kept}
    if kept and not (data.sources and all(source.weight is None for source in data.sources)):
        logger.warning(
            "Reviewed corrections are not mixed with the sample set or with weighted sources. To "
            "use them, add {path: %s, review: true} to data.sources.",
            CORRECTIONS.path,
        )
        return []
    return [row for row in rows if row.sample.id in kept]
