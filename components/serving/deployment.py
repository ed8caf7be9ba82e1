"""The model that is served, which follows its alias in the registry."""

import gc
import logging
import time
import weakref
from collections.abc import Sequence
from pathlib import Path

from reelseek.components.data.fields import within
from reelseek.components.inference.configuration import resolve
from reelseek.components.inference.finders import Finder
from reelseek.components.inference.loading import load_agent
from reelseek.components.inference.sharing import SharedModel
from reelseek.components.tracking.registry import numbered_reference

POLL_S = 2.0
_RETRY_S = 60.0
logger = logging.getLogger(__name__)


class Deployment:
    """A request keeps the version that was `current` when it began, until it ends."""

    def __init__(
        self,
        reference: str | None,
        method: str | None,
        overrides: Sequence[str],
        videos: Sequence[str],
        find_reference: str | None = None,
    ) -> None:
        """`videos` are some of those served, which decide the default model as in `ask`."""
        self._reference, self._method, self._overrides = reference, method, overrides
        self._videos = videos or None
        self._failed, self._retry_at = "", 0.0
        self._retired: weakref.ref[SharedModel] | None = None
        self._finder: Finder | None = None
        if not (find_reference and find_reference == reference):
            self._finder = Finder(find_reference and numbered_reference(find_reference), overrides)
        self.current = self._load(reference and numbered_reference(reference))
        """Its name is such as `models:/reelseek/3`, and never holds an alias."""
        if find_reference:
            self.finder()  # A mistake in its name shows now, and not in the first request.

    def finder(self) -> SharedModel:
        """The model that checks frames for `find`."""
        return self._finder.beside(self.current) if self._finder else self.current

    def _load(self, wanted: str | None) -> SharedModel:
        reference, settings = resolve(wanted, self._method, self._overrides, self._videos)
        return SharedModel(load_agent(reference, settings), wanted or within(reference, Path.cwd()))

    def follow(self) -> None:
        """Loads and switches to the alias's version, if it has moved. No failure stops serving."""
        if not self._reference:
            return
        if self._retired and self._retired() is None:
            self._retired = None
            gc.collect()  # Its last request has ended, and a model's modules refer to each other.
        wanted = ""
        try:
            wanted = numbered_reference(self._reference)
            if wanted == self.current.name or self._failed_lately(wanted):
                return
            self._retired, self.current = weakref.ref(self.current), self._load(wanted)
        except Exception as error:
            if not self._failed_lately(wanted):
                self._failed, self._retry_at = wanted, time.monotonic() + _RETRY_S
                logger.warning("Still serving %s: %s", self.current.name, error)
        else:
            logger.info("Now serving %s.", wanted)

    def _failed_lately(self, wanted: str) -> bool:
        return wanted == self._failed and time.monotonic() < self._retry_at
