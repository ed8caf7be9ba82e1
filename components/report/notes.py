"""The sentences that end a run and head its report. Each is computed from the run's results."""

from collections.abc import Mapping, Sequence, Sized
from itertools import pairwise

from reelseek.components.data.authorship import WRITER_TAG, is_unverified, is_written
from reelseek.components.methods.presets import BASELINES
from reelseek.components.metrics.paired import PairedResults
from reelseek.components.metrics.text import percent, points, points_interval
from reelseek.components.teacher.template import TEMPLATE
from reelseek.components.types import Episode, Sample

_LOPSIDED = 0.2


def run_notes(
    held_out: PairedResults,
    sets: Mapping[str, PairedResults],
    curves: Mapping[str, Sized],
    traces: Sequence[Episode],
) -> list[str]:
    """The notes on a run. `curves` holds each model's training steps, and `traces` SFT's data."""
    notes = _comparisons(held_out)
    notes += [f"On {name}, {note}" for name, set_ in sets.items() for note in _comparisons(set_)]
    notes += _majority_notes(held_out)
    if "rft" in curves and not curves["rft"]:
        notes.append("No rollout of RL qualified for RFT, so rft is the same model as rl.")
    templated = sum(trace.policy == TEMPLATE for trace in traces)
    if templated and held_out.metrics.get("sft", {}).get("consistency") is not None:
        notes.append(
            f"SFT learned from {templated:,} template traces, which name the answer in their "
            "last thought, so copying them is enough to count as consistent."
        )
    return notes


def verification_notes(held_out: Sequence[Sample]) -> list[str]:
    """Where a model wrote held-out questions, how many of them a person has verified."""
    if not (written := list(filter(is_written, held_out))):
        return []
    verified = len(written) - sum(map(is_unverified, written))
    writers = ", ".join(sorted({sample.tags[WRITER_TAG] for sample in written}))
    doubt = " Scores on the rest measure agreement with the writer." * (verified < len(written))
    return [
        f"{len(written):,} of the {len(held_out):,} held-out questions were written by {writers}, "
        f"and a person has verified {verified:,} of those.{doubt}"
    ]


def _majority_notes(results: PairedResults) -> list[str]:
    """A note if one answer is far commoner than chance, and the model does no better than it."""
    model, scores = list(results.metrics.items())[-1]
    majority = scores.get("majority") or 0
    if majority <= (scores.get("chance") or 0) + _LOPSIDED or scores["accuracy"] > majority:
        return []
    return [
        f"{model} scores {percent(scores['accuracy'])}, which is no more than the "
        f"{percent(majority)} of always giving the commonest answer."
    ]


def _comparisons(results: PairedResults) -> list[str]:
    """The last model against each baseline, then each trained model against the one before."""
    trained = [model for model in results.metrics if model not in BASELINES]
    *earlier, last = results.metrics
    pairs = [(model, last) for model in earlier if model in BASELINES]
    return [_comparison(results, model, against) for against, model in (*pairs, *pairwise(trained))]


def _comparison(results: PairedResults, model: str, against: str) -> str:
    if not (found := results.difference(model, against)):
        return f"{model} and {against} have no scored question in common."
    size = f"{100 * abs(found.share):.1f}"
    claim = {
        1: f"{model} beats {against} by {size} points",
        -1: f"{model} loses to {against} by {size} points",
        0: f"{model} against {against} is too uncertain to call: {points(found.share)} points",
    }[found.sign]
    return (
        f"{claim} (95% interval {points_interval(found.interval)}; "
        f"won {found.won:,}, lost {found.lost:,} of {found.total:,})."
    )
