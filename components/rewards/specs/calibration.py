"""The cosine above which a clip shows a proposition, which differs from encoder to encoder."""

import logging
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from reelseek.components.errors import ReelseekError
from reelseek.components.rewards.specs.evidence import cosines
from reelseek.components.rewards.specs.formula import Atom, atoms, parse
from reelseek.components.runtime.progress import progress
from reelseek.components.types import Sample
from reelseek.components.video.clip_index import clips_over
from reelseek.components.video.library import VideoLibrary
from reelseek.components.video.timeline import evenly

MAX_QUESTIONS = 2000
_ENOUGH_WITH_EVIDENCE = 20
_FAIR_BALANCED_ACCURACY = 0.7
Scores = NDArray[np.float64]
logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Calibration:
    threshold: float
    encoder: str
    chosen_by: Literal["calibration", "setting", "default"]
    positives: Literal["evidence", "best_clip", "none"]
    """Where each proposition was taken to be: in its evidence, or wherever it scores best."""
    questions: int = 0
    propositions: int = 0
    other_clips: int = 0
    detection_rate: float | None = None
    false_alarm_rate: float | None = None
    """For one clip."""


class PropositionScores(NamedTuple):
    """One proposition's cosine with the clip that should show it, and with clips elsewhere."""

    question: str
    best: float
    others: Scores


def calibrate(
    library: VideoLibrary, samples: Sequence[Sample], threshold: float | None = None
) -> Calibration:
    """Given a `threshold`, only measures it."""
    config = library.settings.encoder
    encoder = config.clip_encoder or config.name
    usable = sorted(filter(_visual, samples), key=lambda sample: (sample.video, sample.id))
    marked = [sample for sample in usable if _evidence_clips(sample)]
    labelled = len(marked) >= min(_ENOUGH_WITH_EVIDENCE, len(usable) / 2)
    if not (trials := list(_trials(library, marked if labelled else usable, labelled))):
        if threshold is not None:
            return Calibration(threshold, encoder, "setting", "none")
        return Calibration(1.0, encoder, "default", "none")
    cut = best_threshold(trials) if threshold is None else threshold
    detected, false_alarms = (float(rate[0]) for rate in _rates(trials, np.array([cut])))
    logger.info(
        "Above a cosine of %.3f, %s finds %.0f%% of %d propositions %s, and fires on %.0f%% of "
        "other clips.",
        *(cut, encoder, 100 * detected, len(trials)),
        "in their evidence" if labelled else "in their best clip (evidence_s gives a real test)",
        100 * false_alarms,
    )
    if (detected + 1 - false_alarms) / 2 < _FAIR_BALANCED_ACCURACY:
        logger.warning(
            "At that threshold %s separates the propositions badly, so rewards for evidence will "
            "be mostly noise. Change the encoder or specs.threshold, or name plainer things.",
            encoder,
        )
    return Calibration(
        cut,
        encoder,
        "calibration" if threshold is None else "setting",
        "evidence" if labelled else "best_clip",
        len({trial.question for trial in trials}),
        len(trials),
        sum(len(trial.others) for trial in trials),
        round(detected, 4),
        round(false_alarms, 4),
    )


def refuse_blind_threshold(found: Calibration, samples: Sequence[Sample]) -> None:
    """Stops a run whose reward could never be earned for what RL's `samples` must show."""
    if not any(map(_visual, samples)):
        return
    if found.chosen_by == "default":
        raise ReelseekError(
            "The threshold for finding propositions cannot be calibrated, because no training "
            "question has clips both with and without its evidence. Add videos, or set "
            "specs.threshold."
        )
    if found.detection_rate == 0 or found.threshold >= 1:
        remedy = (
            "Lower specs.threshold, or set it to null to have it calibrated."
            if found.chosen_by == "setting"
            else "Check the specifications and evidence_s, or change the encoder."
        )
        raise ReelseekError(
            f"Above a cosine of {found.threshold:.3f}, {found.encoder} finds none of the visual "
            f"propositions, so RL could never be rewarded for them. {remedy}"
        )


def best_threshold(trials: Sequence[PropositionScores]) -> float:
    """The middle of the gap with the best balanced accuracy; of equals, the highest.

    A proposition that is not in its evidence scores like the other clips, and one that stays on
    screen makes other clips score like it. Both lower the peak, but hardly move it.
    """
    scores = np.unique(np.concatenate([np.append(t.others, t.best) for t in trials]))
    middles = (scores + np.append(scores[1:], scores[-1]))[::-1] / 2
    detected, false_alarms = _rates(trials, middles)
    return float(middles[np.argmax(np.round(detected - false_alarms, 9))])


def _rates(trials: Sequence[PropositionScores], thresholds: Scores) -> tuple[Scores, Scores]:
    """Detection and false-alarm rates at each threshold. Each proposition weighs the same."""

    def above(groups: Sequence[Scores]) -> Scores:
        scores = np.concatenate(groups)
        weights = np.concatenate([np.full(len(group), 1 / len(group)) for group in groups])
        order = np.argsort(scores)
        tails = np.append(np.cumsum(weights[order][::-1])[::-1], 0) / len(groups)
        return np.asarray(tails[np.searchsorted(scores[order], thresholds, "right")])

    return above([np.array([t.best for t in trials])]), above([t.others for t in trials])


def _visual(sample: Sample) -> list[Atom]:
    named = atoms(parse(sample.specification), negated=False) if sample.specification else ()
    return [each for each in named if not each.spoken]


def _evidence_clips(sample: Sample) -> list[range]:
    spans = (*sample.evidence_s, *((time_s, time_s) for time_s in sample.key_times_s))
    return [clips_over(*span) for span in spans]


def _trials(
    library: VideoLibrary, samples: Sequence[Sample], labelled: bool
) -> Iterator[PropositionScores]:
    chosen = [samples[at] for at in evenly(len(samples), MAX_QUESTIONS)] if samples else []
    with progress("Calibrating", len(chosen), "questions") as bar:
        for sample in chosen:
            bar.update()
            index = library.clips(library.open(sample.video).id)
            inside = np.zeros(len(index.numbers), bool)
            for span in _evidence_clips(sample):
                inside |= (span.start <= index.numbers) & (index.numbers < span.stop)
            for proposition in _visual(sample):
                scores = cosines(library, proposition, index.vectors)
                shown = inside if labelled else np.arange(len(scores)) == scores.argmax()
                others = scores[~shown]
                if shown.all() and (foreign := _other_video(sample, chosen)):
                    vectors = library.clips(library.open(foreign).id).vectors
                    others = cosines(library, proposition, vectors)
                if shown.any() and len(others):
                    yield PropositionScores(sample.id, float(scores[shown].max()), others)


def _other_video(sample: Sample, samples: Sequence[Sample]) -> str | None:
    """Stands in for elsewhere when a video is evidence from end to end."""
    videos = list(dict.fromkeys(other.video for other in samples))
    return videos[videos.index(sample.video) - 1] if videos[1:] else None
