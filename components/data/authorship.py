"""The tags that say which model wrote a question, and whether a person has verified it."""

from dataclasses import replace

from reelseek.components.types import Sample

WRITER_TAG = "generated_by"
VERIFIED_TAG = "verified"
NEEDS_TAG = "needs"


def is_written(sample: Sample) -> bool:
    return WRITER_TAG in sample.tags


def is_unverified(sample: Sample) -> bool:
    """Whether a model wrote it, and no reviewer has confirmed it."""
    return is_written(sample) and sample.tags.get(VERIFIED_TAG) != "yes"


def needs_speech(sample: Sample) -> bool:
    return is_written(sample) and sample.tags.get(NEEDS_TAG) == "speech"


def as_verified(sample: Sample) -> Sample:
    if not is_written(sample):
        return sample
    return replace(sample, tags={**sample.tags, VERIFIED_TAG: "yes"})
