"""The object that `reelseek.load` returns."""

import logging
from collections.abc import Iterable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

from reelseek.components.errors import ReelseekError
from reelseek.components.inference.asking import (
    Answer,
    answer_of,
    choose_video,
    question_about,
    run_one,
)
from reelseek.components.inference.finders import Finder
from reelseek.components.inference.finding import FindResult, find_events
from reelseek.components.inference.loading import LoadedAgent
from reelseek.components.inference.sharing import Caller, SharedModel
from reelseek.components.runtime.progress import progress
from reelseek.components.types import Sample

ROW_KEYS = ("video", "question", "options", "subtitles", "start_s", "end_s")
logger = logging.getLogger(__name__)


class VideoAgent:
    """A model that is loaded once, and then answers any number of questions, from any thread."""

    def __init__(self, loaded: LoadedAgent, model: str, overrides: Sequence[str] = ()) -> None:
        self._shared, self._finder = SharedModel(loaded, model), Finder(None, overrides)
        self._loaded = self._shared.agent_for(Caller())
        self.model, self.method = model, loaded.settings.method.name

    def __repr__(self) -> str:
        return f"VideoAgent(model={self.model!r}, method={self.method!r})"

    def ask(
        self,
        video: str | Path,
        question: str,
        options: Sequence[str] = (),
        *,
        start_s: float = 0.0,
        end_s: float | None = None,
        subtitles: str | Path | None = None,
    ) -> Answer:
        """Answers from what the video shows between `start_s` and `end_s`."""
        return self._answer(question_about(video, question, options, subtitles, start_s, end_s))

    def ask_many(self, questions: Iterable[Sample | Mapping[str, Any]]) -> list[Answer]:
        """One answer for each sample, or each mapping of `ask`'s arguments, in order.

        A malformed row raises before any is answered. One that cannot be answered, as when its
        video is unreadable, has an `error`, and costs no other row its answer.
        """
        samples = [_sample_of(row, number) for number, row in enumerate(questions, start=1)]
        threads, answers = ThreadPoolExecutor(self._shared.batch_size), []
        try:
            with progress("Answering", len(samples), "questions") as bar:
                for answer in threads.map(self._answer_or_error, samples):
                    answers.append(answer)
                    bar.update()
        finally:
            threads.shutdown(wait=False, cancel_futures=True)
        return answers

    def find(
        self, video: str | Path, event: str, *, start_s: float = 0.0, end_s: float | None = None
    ) -> FindResult:
        """Every occurrence of the event in a video, or in the videos under a folder."""
        finder = self._finder.beside(self._shared).agent_for(Caller())
        return find_events(finder, video, event, start_s, end_s)

    def _answer(self, sample: Sample) -> Answer:
        sample = choose_video(self._loaded, sample)
        return answer_of(run_one(self._loaded, sample), sample.video)

    def _answer_or_error(self, sample: Sample) -> Answer:
        try:
            return self._answer(sample)
        except ReelseekError as error:
            logger.warning("%r was not answered: %s", sample.question, error)
            return Answer(None, "error", [], [], [], sample.video, str(error))


def _sample_of(row: Sample | Mapping[str, Any], number: int) -> Sample:
    if isinstance(row, Sample):
        return row
    if not (isinstance(row, Mapping) and {"video", "question"} <= row.keys() <= set(ROW_KEYS)):
        raise ReelseekError(
            f"Row {number} must be a sample, or a mapping with `video`, `question` and any of "
            f"{', '.join(ROW_KEYS[2:])}."
        )
    try:
        return question_about(**{key: value for key, value in row.items() if value is not None})
    except (ReelseekError, TypeError) as error:
        raise ReelseekError(f"Row {number}: {error}") from None
