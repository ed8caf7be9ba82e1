"""What each request does. These methods run in the request's thread, and report their progress."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import asdict
from functools import partial
from pathlib import Path
from typing import Any

from reelseek.components.archive.searching import add_video, search_archive, shard_path
from reelseek.components.errors import ReelseekError, VideoError
from reelseek.components.inference.asking import answer_of, choose_video, question_about, run_one
from reelseek.components.inference.finding import Progress, described, find_events
from reelseek.components.inference.sharing import Caller
from reelseek.components.runtime.hashing import content_id
from reelseek.components.serving import schemas
from reelseek.components.serving.deployment import Deployment
from reelseek.components.serving.errors import HttpError
from reelseek.components.serving.folder import VideoFolder
from reelseek.components.serving.jobs import Event, Job
from reelseek.components.types import Episode, Sample
from reelseek.components.video.library import VideoLibrary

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

    def _indexed(self, folder: Path, library: VideoLibrary, job: Job) -> list[Path]:
        """The folder's videos. New ones are indexed here, where the client can watch or leave."""
        videos = self._videos(folder)
        for done, path in enumerate(videos):
            with suppress(VideoError):  # The search will name it, and skip it.
                if not shard_path(library, content_id(path)).exists():
                    place = {"videos_done": done, "videos": len(videos)}
                    job.report({"type": "indexing", "video": self.folder.name(path), **place})
                    add_video(library, path)
        return videos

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

    def _ask(self, sample: Sample, job: Job) -> Event:
        def on_turn(episode: Episode) -> None:
            job.report(_searches(episode))

        version = self.deployment.current
        loaded = version.model.agent_for(Caller(job.cancelled, on_turn))
        if (path := Path(sample.video)).is_dir():
            sample = choose_video(loaded, sample, self._indexed(path, loaded.library, job))
        # Here, a video's or a window's fault is not taken for the model's.
        loaded.library.open(sample.video).within(*sample.window_s or (0, None))
        name = self.folder.name(sample.video)
        job.report({"type": "video", "video": name, "model": version.name})

        on_turn(episode := run_one(loaded, sample))
        turns = [turn for attempt in (*episode.earlier, episode) for turn in attempt.turns]
        usage = {
            "prompt_tokens": sum(turn.completion.prompt_tokens for turn in turns),
            "completion_tokens": sum(turn.completion.reply_tokens for turn in turns),
        }
        job.report({"type": "usage", **usage, "total_tokens": sum(usage.values())})
        return asdict(answer_of(episode, name)) | {"model": version.name}

    def _find(self, path: Path, body: schemas.Find, job: Job) -> Event:
        def on_progress(progress: Progress) -> None:
            job.report({"type": "checked", **self._named([asdict(progress)])[0]})

        version = self.deployment.current
        agent = version.model.agent_for(Caller(job.cancelled))
        videos = self._videos(path) if path.is_dir() else path
        found = asdict(
            find_events(agent, videos, body.event, body.start_s, body.end_s, on_progress)
        )
        named = {key: self._named(found[key]) for key in ("events", "unverified", "skipped")}
        return found | named | {"model": version.name}

    def _search(self, path: Path, body: schemas.Search, job: Job) -> Event:
        version = self.deployment.current
        library = version.model.loaded.library
        videos = self._indexed(path, library, job) if path.is_dir() else [library.open(path).path]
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
            "skipped": self._named(found.skipped),
            "model": version.name,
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
