"""Which model checks the frames for `find`, where another is already loaded to answer questions."""

import threading
from collections.abc import Sequence
from pathlib import Path

from reelseek.components.inference.finding import load_finder
from reelseek.components.inference.sharing import SharedModel
from reelseek.components.models.manifest import read_manifest


class Finder:
    """A second model is loaded when it is first needed, and then kept."""

    def __init__(self, reference: str | None, overrides: Sequence[str]) -> None:
        self._reference = reference
        self._overrides = [each for each in overrides if not each.startswith("method.")]
        self._loading = threading.Lock()
        self._model: SharedModel | None = None

    def beside(self, answering: SharedModel) -> SharedModel:
        """Unless one was named, a pretrained or hosted model serves for both.

        A model that was trained here has learned to search, and not to say whether a frame shows
        an event, so `reelseek find`'s default checks for it.
        """
        if not (self._reference or read_manifest(Path(answering.loaded.new_policy().name))):
            return answering
        with self._loading:
            if self._model is None:
                loaded = load_finder(self._reference, self._overrides)
                self._model = SharedModel(loaded, self._reference or loaded.new_policy().name)
            return self._model
