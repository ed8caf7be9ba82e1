"""What each request does. These methods run in the request's thread, and report their progress."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import asdict
from functools import partial
from pathlib import Path
from typing import Any

from reelseek.components.archive.searching import search_archive, update_index
from reelseek.components.errors import ReelseekError
from reelseek.components.inference.asking import answer_of, choose_video, question_about, run_one
from reelseek.components.inference.finding import Progress, described, find_events
from reelseek.components.inference.sharing import Caller
from reelseek.components.serving import schemas
from reelseek.components.serving.deployment import Deployment
from reelseek.components.serving.errors import HttpError
from reelseek.components.serving.folder import VideoFolder
from reelseek.components.serving.jobs import Event, Job
from reelseek.components.types import Episode, Sample
from reelseek.components.video.library import VideoLibrary
from reelseek.components.video.recording_time import recorded_at, time_of_day

Work = Callable[[Job], Event]


class Service:
    """Each public method refuses a bad request at once, and returns the work for a good one."""

    def __init__(self, deployment: Deployment, folder: VideoFolder) -> None:
        self.deployment, self.folder = deployment, folder

    def ask(self, body: schemas.Ask) -> Work:
        path = self._footage(body)
        subtitles = self.folder.subtitles(body.subtitles) if body.subtitles else None
        with self._checking():
            sample = question_about(
                path, body.question, body.options or (), subtitles, body.start_s, body.end_s
            )
        return partial(self._ask, sample)

    def find(self, body: schemas.Find) -> Work:
        with self._checking():
            described(body.event)
        return partial(self._find, self._footage(body), body)

    def search(self, body: schemas.Search) -> Work:
        return partial(self._search, self._footage(body), body)

    @contextmanager
    def _checking(self) -> Iterator[None]:
        try:
            yield
        except ReelseekError as error:
            raise HttpError(422, "invalid_request", self._relative(str(error))) from None

    def _footage(self, body: schemas.Footage) -> Path:
        if body.end_s is not None and body.end_s < body.start_s:
            raise HttpError(422, "invalid_request", "end_s comes before start_s.")
        return self.folder.video_or_folder(body.video)

    def _videos(self, folder: Path) -> list[Path]:
        if videos := self.folder.videos(folder):
            return videos
        raise HttpError(404, "not_found", f"There is no video under {self.folder.name(folder)!r}.")

    def _indexed(
        self, folder: Path, library: VideoLibrary, job: Job
    ) -> tuple[list[Path], list[dict[str, str]]]:
        """The folder's readable videos, and the others. The client can watch or leave."""
        videos = self._videos(folder)

        def on_new(done: int) -> None:
            place = {"videos_done": done, "videos": len(videos)}
            job.report({"type": "indexing", "video": self.folder.name(videos[done]), **place})

        ids, skipped = update_index(library, videos, on_new)
        return list(ids), self._named(skipped)

    def _relative(self, message: str) -> str:
        return message.replace(f"{self.folder.root}/", "")

    def _named(self, records: list[dict[str, Any]]) -> list[dict[str, Any]]:
        """The records, with videos named as the client names them."""
        return [
            record
            | {"video": self.folder.name(record["video"])}
            | ({"reason": self._relative(record["reason"])} if "reason" in record else {})
            for record in records
        ]

    def _checked(self, job: Job, progress: Progress) -> None:
        job.report({"type": "checked", **self._named([asdict(progress)])[0]})

    def _ask(self, sample: Sample, job: Job) -> Event:
        def on_turn(episode: Episode) -> None:
            job.report(_searches(episode))

        model, skipped = self.deployment.current, list[dict[str, str]]()
        loaded = model.agent_for(Caller(job.cancelled, on_turn))
        on_progress = partial(self._checked, job)
        if (path := Path(sample.video)).is_dir():
            videos, skipped = self._indexed(path, loaded.library, job)
            sample = choose_video(loaded, sample, videos, on_progress)
        # Here, a video's or a window's fault is not taken for the model's.
        loaded.library.open(sample.video).within(*sample.window_s or (0, None))
        named = {"video": self.folder.name(sample.video), "model": model.name}
        begins = time_of_day(recorded_at(Path(sample.video)), 0)
        job.report({"type": "video", **named, "recorded_at": begins})

        on_turn(episode := run_one(loaded, sample, on_progress))
        turns = [turn for attempt in (*episode.earlier, episode) for turn in attempt.turns]
        usage = {
            "prompt_tokens": sum(turn.completion.prompt_tokens for turn in turns),
            "completion_tokens": sum(turn.completion.reply_tokens for turn in turns),
        }
        job.report({"type": "usage", **usage, "total_tokens": sum(usage.values())})
        return asdict(answer_of(episode, sample.video)) | named | {"skipped": skipped}

    def _find(self, path: Path, body: schemas.Find, job: Job) -> Event:
        model, on_progress = self.deployment.finder(), partial(self._checked, job)
        agent = model.agent_for(Caller(job.cancelled))
        videos = self._videos(path) if path.is_dir() else path
        found = asdict(
            find_events(agent, videos, body.event, body.start_s, body.end_s, on_progress)
        )
        named = {key: self._named(found[key]) for key in ("events", "unverified", "skipped")}
        return found | named | {"model": model.name}

    def _search(self, path: Path, body: schemas.Search, job: Job) -> Event:
        model = self.deployment.current
        library = model.loaded.library
        if path.is_dir():
            videos, skipped = self._indexed(path, library, job)
        else:
            videos, skipped = [library.open(path).path], []
        found = search_archive(library, videos, body.query, body.count, body.start_s, body.end_s)
        frames = [
            {
                "video": hit.video,
                "time_s": hit.frame.time_s,
                "score": hit.score,
                "time_of_day": hit.time_of_day,
            }
            for hit in found.hits
        ]
        return {
            "frames": self._named(frames),
            "skipped": skipped + self._named(found.skipped),
            "model": model.name,
        }


def _searches(episode: Episode) -> Event:
    """Every search so far, with the times that it returned."""
    searches: list[dict[str, Any]] = []
    if episode.retrieved:
        searches.append({"times_s": [frame.time_s for frame in episode.retrieved]})
    for attempt in (*episode.earlier, episode):
        for turn in attempt.turns:
            searches += [
                {
                    "thought": turn.thought,
                    "query": query if isinstance(query := call.arguments.get("query"), str) else "",
                    "window_s": seen.window_s,
                    "times_s": [frame.time_s for frame in seen.frames],
                }
                for call, seen in zip(turn.calls, turn.observations, strict=False)
            ]
    return {
        "type": "searches",
        "duration_s": episode.duration_s,
        "preview_s": [frame.time_s for frame in episode.preview],
        "searches": searches,
    }
