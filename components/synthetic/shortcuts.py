"""A variant of any generated task, in which the wording gives some training answers away."""

import random
from collections import defaultdict
from collections.abc import Container, Sequence
from dataclasses import replace

from reelseek.components.types import Sample


def with_shortcuts(
    samples: Sequence[Sample], training_videos: Container[str], share: float, seed: int
) -> list[Sample]:
    """A `share` of the questions end in a suggestion, such as "Maybe red."

    In training it is the answer. Elsewhere it is the answer to a random question of the same kind,
    so a model that leans on it scores no better than a guess.
    """
    answers = defaultdict(list)
    for sample in samples:
        answers[sample.tags["kind"]].append(sample.answer_text)
    reworded = []
    for sample in samples:
        rng = random.Random(f"shortcut/{seed}/{sample.id}")
        question, suggests = sample.question, rng.random() < share
        if suggests and sample.video in training_videos:
            question += f" Maybe {sample.answer_text}."
        elif suggests:
            question += f" Maybe {rng.choice(answers[sample.tags['kind']])}."
        tags = {**sample.tags, "suggestion": "yes" if suggests else "no"}
        reworded.append(replace(sample, question=question, tags=tags))
    return reworded
