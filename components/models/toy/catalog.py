"""The names under which settings refer to the toy models."""

import re

from reelseek.components.errors import ReelseekError

TINY = "tiny-2"
TINY_REVISIONS = {"tiny": 1, TINY: 3}
_STUDY_MODEL = re.compile(r"(study|study-scenes|study-scenes-2)(?:-seed-([1-9]\d{0,9}))?")
"""A recipe, and the seed of its pretraining if that is not 0."""


def for_seed(name: str, seed: int) -> str:
    """The base model of one of a study's seeds. Only ours can be pretrained again for each."""
    match = _STUDY_MODEL.fullmatch(name)
    return f"{name}-seed-{seed}" if match and seed and not match[2] else name


def toy_folder(name: str) -> str | None:
    """The checkpoint of the toy model of that name, or None if there is no such toy model.

    A tiny one is untrained, and takes a moment to write. A study model must be pretrained first.
    """
    if name in TINY_REVISIONS:
        from reelseek.components.models.toy.tiny import tiny_model_folder

        return str(tiny_model_folder(TINY_REVISIONS[name]))
    if not (match := _STUDY_MODEL.fullmatch(name)):
        return None
    from reelseek.components.models.toy.recipe import study_model_folder

    if not (folder := study_model_folder(match[1], int(match[2] or 0))).exists():
        raise ReelseekError(
            f"The model {name} has not been pretrained on this machine. `reelseek run` pretrains "
            f"it, once, in a workspace whose model.name is {name}."
        )
    return str(folder)


def pretrain_if_needed(name: str) -> None:
    """Does nothing for any but a study model that the cache lacks."""
    if match := _STUDY_MODEL.fullmatch(name):
        from reelseek.components.models.toy.recipe import pretrain_study_model

        pretrain_study_model(match[1], int(match[2] or 0))
