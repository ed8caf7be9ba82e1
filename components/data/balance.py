"""Questions of whether something happens, and the balance of their two classes.

Where events are rare, "no" is nearly always right. So a right "no" says little about a question,
and a training set that loses its negatives, or is swamped by them, teaches one constant answer.
"""

from collections import Counter
from collections.abc import Collection, Sequence
from itertools import filterfalse

from reelseek.components.rewards.wording import key_words
from reelseek.components.runtime.hashing import digest
from reelseek.components.types import Sample

_DENIALS = {"no", "none", "never", "nothing", "nobody", "no 1"}


def is_negative(sample: Sample) -> bool:
    """Whether its answer is that nothing happens, for which there is no evidence to point to."""
    if sample.events_s is not None:
        return not sample.events_s
    pointed = sample.evidence_s or sample.key_times_s
    return not pointed and _opening(sample) in _DENIALS


def is_positive(sample: Sample) -> bool:
    return bool(sample.events_s) or _opening(sample) == "yes"


def _opening(sample: Sample) -> str:
    """The answer up to any comma, as in "No, nobody falls"."""
    return " ".join(key_words((sample.answer_text or "").partition(",")[0]))


def drawn(samples: Sequence[Sample], count: int, last: Collection[str] = ()) -> list[Sample]:
    """`count` of the samples, in an order that their ids decide, with those in `last` last."""
    return sorted(samples, key=lambda sample: (sample.id in last, digest(sample.id)))[:count]


def spared(samples: Sequence[Sample], guessed: Collection[str]) -> set[str]:
    """The guessed questions to keep all the same, so that each class loses the same share.

    A model that always says no, or always yes, then costs neither class a question.
    """
    classes = [list(filter(belongs, samples)) for belongs in (is_negative, is_positive)]
    if not classes[0]:
        return set()
    right = [[sample for sample in members if sample.id in guessed] for members in classes]
    share = min(len(r) / max(len(members), 1) for r, members in zip(right, classes, strict=True))
    return {
        sample.id
        for some, members in zip(right, classes, strict=True)
        for sample in drawn(some, len(some) - round(share * len(members)))
    }


def kept_negatives(samples: Sequence[Sample], lost: Collection[str]) -> set[str]:
    """As large a share of the negatives as is left of the positives, those not `lost` first."""
    negatives, others = list(filter(is_negative, samples)), list(filterfalse(is_negative, samples))
    positives = list(filter(is_positive, samples)) or others
    share = sum(s.id not in lost for s in positives) / len(positives) if positives else 1.0
    count = max(round(share * len(negatives)), share > 0)
    return {sample.id for sample in drawn(negatives, count, last=lost)}


def class_weights(samples: Sequence[Sample]) -> list[float]:
    """How often to draw each sample, so that half the event questions drawn are empty."""
    sizes = Counter(bool(s.events_s) for s in samples if s.events_s is not None)
    return [
        1.0 if s.events_s is None else sizes.total() / len(sizes) / sizes[bool(s.events_s)]
        for s in samples
    ]
