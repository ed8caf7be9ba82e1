"""A variant of any generated task, in which the wording gives some training answers away."""

import random
from collections import defaultdict
from collections.abc import Container, Sequence
from dataclasses import replace

from reelseek.components.synthetic.solutions import Solution
from reelseek.components.types import Sample

_TAKEN = 0.5
"""How often the teacher takes a suggestion. A model that never guesses gives RL none to reward."""


def with_shortcuts(
    samples: Sequence[Sample], training_videos: Container[str], share: float, seed: int
) -> tuple[list[Sample], list[Solution]]:
    """The questions, of which a `share` end in a suggestion, and the solutions that just take one.

    A suggestion, such as "Maybe red.", is the answer in training. Elsewhere it is the answer to a
    random question of the same kind, so a model that leans on it scores no better than a guess.
    """
    answers = defaultdict(list)
    for sample in samples:
        answers[sample.tags["kind"]].append(sample.answer_text)
    reworded, guesses = [], []
    for sample in samples:
        rng = random.Random(f"shortcut/{seed}/{sample.id}")
        question, suggests = sample.question, rng.random() < share
        if suggests and sample.video in training_videos:
            suggestion = f"Maybe {sample.answer_text}."
            question += f" {suggestion}"
            if rng.random() < _TAKEN:
                guesses.append(Solution(sample.id, (), suggestion))
        elif suggests:
            question += f" Maybe {rng.choice(answers[sample.tags['kind']])}."
        tags = {**sample.tags, "suggestion": "yes" if suggests else "no"}
        reworded.append(replace(sample, question=question, tags=tags))
    return reworded, guesses
