"""Applies reelseek's changes to a workspace's dvc.yaml, and keeps the user's."""

from typing import Any

from reelseek.components.config import params
from reelseek.components.errors import ReelseekError
from reelseek.tasks.scaffold import graph_text
from reelseek.tasks.upgrade import earlier


def upgraded_graph(text: str, origin: str) -> tuple[str, list[str]]:
    """The new text, and what changed in words."""
    theirs = params.parse(text, origin)
    old, new = (params.parse(each, "dvc.yaml") for each in (earlier.GRAPH, graph_text()))
    stages = theirs["stages"]
    added = [name for name in new["stages"] if name not in old["stages"]]
    for name in added:
        if name in stages and f"reelseek stage {name}" not in str(stages[name]):
            raise ReelseekError(
                f"{origin} has a stage of yours named {name}, and reelseek now has one too. Rename "
                "yours, there and in dvc.lock, and run `reelseek upgrade` again."
            )
    notes = [f"added the stage {name}" for name in added if name not in stages]
    notes += ["updated what reelseek's stages depend on"]
    notes += [f"kept your stage {name}" for name in stages if name not in new["stages"]]
    if text == earlier.GRAPH:
        return graph_text(), notes
    _merge(theirs, old, new)
    return params.dump(theirs, width=100).replace(", \n", ",\n"), notes


def _merge(theirs: Any, old: Any, new: Any) -> Any:
    """A three-way merge, in place to keep comments. Where both changed a value, theirs wins."""
    if all(isinstance(each, dict) for each in (theirs, old, new)):
        position = 0
        for key, value in new.items():
            if key in theirs:
                theirs[key] = _merge(theirs[key], old.get(key, type(value)()), value)
                position = list(theirs).index(key) + 1
            elif key not in old:
                theirs.insert(position, key, value)
                position += 1
        return theirs
    if all(isinstance(each, list) for each in (theirs, old, new)):
        for entry in [entry for entry in theirs if entry in old and entry not in new]:
            del theirs[theirs.index(entry)]
        missing = [entry for entry in new if entry not in old and entry not in theirs]
        for position, entry in enumerate(missing):
            theirs.insert(position, entry)  # What follows a list is attached to its last entry.
        return theirs
    return new if theirs == old else theirs
