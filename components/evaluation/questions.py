"""What an evaluation asks: its batches and shards, its videos, and the subtitles that it shows."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from reelseek.components.config.settings import Settings
from reelseek.components.data.fields import portable
from reelseek.components.errors import ReelseekError, VideoError, first_few
from reelseek.components.evaluation.screening import SetAside
from reelseek.components.inference.batches import bundles
from reelseek.components.methods.method import reads_shot_captions
from reelseek.components.metrics.scores import refuse_repeats
from reelseek.components.runtime.hashing import content_id, digest
from reelseek.components.runtime.progress import counted
from reelseek.components.tracks.preparing import cache_captions, with_transcripts
from reelseek.components.types import Sample
from reelseek.components.video.subtitles import read_subtitles

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Questions:
    samples: Sequence[Sample]
    """Each keeps its `subtitles` only if they are to be shown, whole or as captions."""
    bundles: Sequence[Sequence[Sample]]
    """The same samples, as they are asked together."""
    keys: dict[str, str]
    """By id, a hash of all that the model can see. A sample without its video has none."""
    missing: dict[str, str]
    """By path, why a video cannot be read."""
    contents: dict[str, str]
    """By path, the hash that each video and subtitle file had when `keys` were made."""
    subtitles: bool
    root: Path | None = None
    """The workspace, if results must not depend on where it is."""
    set_aside: Sequence[SetAside] = ()

    @property
    def scored(self) -> list[Sample]:
        """The samples, without the label of any that is set aside and still asked."""
        aside = {each.id for each in self.set_aside if each.asked}
        return [replace(s, answer=None) if s.id in aside else s for s in self.samples]

    @property
    def version(self) -> str:
        return digest({s.id: [self.keys.get(s.id), s.label] for s in self.samples})

    def portable(self, text: str) -> str:
        return portable(text, self.root) if self.root else text


def prepare(
    samples: Sequence[Sample],
    origin: str,
    batch_size: int,
    *,
    subtitles: bool = False,
    captions: bool = False,
    shard: tuple[int, int] = (1, 1),
    root: Path | None = None,
    set_aside: Sequence[SetAside] = (),
    settings: Settings | None = None,
) -> Questions:
    """Finds what is missing, and says so, before any model loads. `origin` names the samples.

    `subtitles` insists that some samples have them. `captions` keeps any that they happen to have.
    With `settings`, it also makes the transcripts and shot captions that those call for.
    """
    if not samples:
        raise ReelseekError(f"{origin} holds no samples.")
    refuse_repeats(f"samples of {origin}", (sample.id for sample in samples))
    packed = bundles(samples, batch_size)[shard[0] - 1 :: shard[1]]
    if not packed:
        logger.warning("This shard is empty: there are fewer batches of videos than shards.")
    in_shard = {sample.id for bundle in packed for sample in bundle}
    samples = [sample for sample in samples if sample.id in in_shard]
    ids, missing = _video_ids(samples, origin)
    usable = [s for s in samples if s.video in ids and (subtitles or captions)]
    if settings:
        cache_captions(ids if reads_shot_captions(settings) else (), settings)
        filled = {s.id: s for s in with_transcripts(usable, settings)}
        samples, usable = [filled.get(s.id, s) for s in samples], list(filled.values())
    needed = subtitles and not (settings and settings.speech.transcribe)
    files = _subtitle_ids(usable, origin, needed) if usable else {}
    by_id = {s.id: s if s.subtitles in files else replace(s, subtitles=None) for s in samples}
    keys = {}
    for s in by_id.values():
        if s.video in ids:
            shown = s.subtitles and (files[s.subtitles], s.subtitle_offset_s)
            event = [] if s.events_s is None else [s.window_s]
            keys[s.id] = digest([s.id, s.question, s.options, ids[s.video], shown, *event])
    packed = [[by_id[sample.id] for sample in bundle] for bundle in packed]
    aside = [each for each in set_aside if (each.id in in_shard if each.asked else shard[0] == 1)]
    return Questions(
        list(by_id.values()), packed, keys, missing, ids | files, subtitles, root, aside
    )


def _video_ids(samples: Sequence[Sample], origin: str) -> tuple[dict[str, str], dict[str, str]]:
    """By path, the content of each video that is there, and why each other one is not."""
    videos, ids, missing = dict.fromkeys(sample.video for sample in samples), {}, {}
    for video in counted("Finding videos", videos, "videos"):
        try:
            ids[video] = content_id(video)
        except VideoError as error:
            missing[video] = str(error)
    if missing:
        names = first_few(list(missing))
        listed = f"{origin}: {len(missing)} of {len(videos)} videos are missing: {names}."
        if not ids:
            raise ReelseekError(f"{listed}\nDownload them, or name their folder when you import.")
        lost = sum(sample.video in missing for sample in samples)
        logger.warning("%s Their %d questions are left unscored.", listed, lost)
    return ids, missing


def _subtitle_ids(samples: Sequence[Sample], origin: str, needed: bool) -> dict[str, str]:
    ids, causes = {}, []
    for path in dict.fromkeys(sample.subtitles for sample in samples if sample.subtitles):
        try:
            read_subtitles(path)
            ids[path] = content_id(path)
        except ReelseekError as error:
            causes.append(str(error))
    if causes:
        logger.warning("Going on without %d subtitle files: %s", len(causes), first_few(causes))
    if needed and not ids:
        raise ReelseekError(
            f'{origin}: subtitles were asked for, but no sample names a readable "subtitles" file. '
            "Download them and import again, or evaluate without subtitles."
        )
    count = sum(sample.subtitles in ids for sample in samples)
    logger.info("%s: %d of %d samples have subtitles.", origin, count, len(samples))
    return ids
