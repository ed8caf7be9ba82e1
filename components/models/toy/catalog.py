"""The names under which settings refer to the toy models."""

from reelseek.components.errors import ReelseekError

TINY = "tiny-2"
TINY_REVISIONS = {"tiny": 1, TINY: 2}
STUDY_MODELS = ("study", "study-scenes")


def toy_folder(name: str) -> str | None:
    """The checkpoint of the toy model of that name, or None if there is no such toy model.

    A tiny one is untrained, and takes a moment to write. A study model must be pretrained first.
    """
    if name in TINY_REVISIONS:
        from reelseek.components.models.toy.tiny import tiny_model_folder

        return str(tiny_model_folder(TINY_REVISIONS[name]))
    if name not in STUDY_MODELS:
        return None
    from reelseek.components.models.toy.recipe import study_model_folder

    if not (folder := study_model_folder(name)).exists():
        raise ReelseekError(
            f"The model {name} has not been pretrained on this machine. `reelseek run` pretrains "
            f"it, once, in a workspace whose model.name is {name}."
        )
    return str(folder)


def pretrain_if_needed(name: str) -> None:
    """Does nothing for any but a study model that the cache lacks."""
    if name in STUDY_MODELS:
        from reelseek.components.models.toy.recipe import pretrain_study_model

        pretrain_study_model(name)
