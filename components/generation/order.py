"""Questions about which scene follows which, made from the scenes' captions.

The wrong options describe other scenes of the same video, so only their order gives the answer.
"""

import random
import re
from collections.abc import Iterator, Mapping

from reelseek.components.generation.drafts import Draft, Subject
from reelseek.components.generation.moments import Moment

_OPTION_WORDS = range(5, 15)
_FURTHER_PHRASE = re.compile(r", wearing |(?<!ed) with | (?:while|in the|in front of) ")
_WRONG_MARGIN = 0.05
"""A wrong option's cosine with the scene is at least this far below the answer's."""
_MOST_WRONG = 6


def next_scenes(subject: Subject, captions: Mapping[Moment, str]) -> Iterator[Draft]:
    """One for each scene that is shown once and is followed by another setting."""
    options = {scene: text for scene, caption in captions.items() if (text := _shortened(caption))}
    starting = {start_s: scene for scene in options for start_s, _ in scene.spans}
    for scene, caption in captions.items():
        after = starting.get(scene.spans[-1][1])
        if after is None or len(scene.spans) > 1 or scene.resembles(after):
            continue
        ceiling = subject.cosine(options[after], after) - _WRONG_MARGIN
        unlike = [scene, after]
        for other in random.Random(caption).sample(list(options), len(options)):
            is_new = not any(
                other.resembles(each) or options[other] == options.get(each) for each in unlike
            )
            if is_new and subject.cosine(options[other], after) < ceiling:
                unlike.append(other)
        if len(wrong := tuple(options[other] for other in unlike[2:][:_MOST_WRONG])) > 1:
            question = f"{caption}. What is shown next?"
            yield Draft(scene, question, options[after], wrong, caption, "order", asks_next=True)


def _shortened(caption: str) -> str:
    """Its shortest beginning that can stand as an option, or nothing."""
    ends = (*(found.start() for found in _FURTHER_PHRASE.finditer(caption)), len(caption))
    return next((caption[:end] for end in ends if len(caption[:end].split()) in _OPTION_WORDS), "")
