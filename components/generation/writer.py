"""From videos to checked questions, one video at a time."""

import logging
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import cached_property, partial

from reelseek.components.config.settings import Captions, Encoder, Settings, Video
from reelseek.components.data.authorship import NEEDS_TAG, VERIFIED_TAG, WRITER_TAG
from reelseek.components.data.written import STAGE, Footage, Written
from reelseek.components.errors import PolicyError, ReelseekError, VideoError
from reelseek.components.generation import checks, guided, whole
from reelseek.components.generation.dialogues import Interviewer
from reelseek.components.generation.drafts import Draft, Subject
from reelseek.components.generation.moments import MAX_EVIDENCE_S, chosen, passages, scenes
from reelseek.components.inference.configuration import model_for_this_machine
from reelseek.components.policies.references import HOSTED, cluster_for, load_policies
from reelseek.components.runtime.cache import cache_key
from reelseek.components.runtime.hashing import digest
from reelseek.components.runtime.parallel import map_unordered
from reelseek.components.runtime.progress import progress
from reelseek.components.tracking.registry import local_reference
from reelseek.components.tracks.speech import Transcriber, webvtt
from reelseek.components.tracks.store import model_key
from reelseek.components.types import Dropped, Policy, Sample
from reelseek.components.video.library import VideoLibrary

_FRAME_TOKENS = 256
_HOSTED_TOKENS = 2048
_LOST_VIDEOS = ("unreadable_video", "refused_video", "duplicate_video", "nothing_to_ask")
logger = logging.getLogger(__name__)


def write_questions(
    footage: Mapping[str, Footage], settings: Settings, keep: Callable[[str, Written], None]
) -> list[Dropped]:
    """Calls `keep` with each video's key and questions, and returns the videos that failed."""
    cluster, failed = cluster_for(settings.generate.model, settings), {}
    results = map_unordered(
        partial(Writer, settings),
        _work,
        list(footage.items()),
        cluster,
        lambda job: str(job[1].video),
    )
    with progress("Writing questions", len(footage), "videos") as bar:
        for (key, _), result in results:
            if isinstance(result, Written):
                keep(key, result)
            else:
                logger.warning("Set aside: %s", result.detail)
                failed[key] = result
            bar.update()
    return [failed[key] for key in footage if key in failed]


def _work(writer: "Writer", job: tuple[str, Footage]) -> Written | Dropped:
    """The video's questions, or a failure, which is not kept, so that the next run tries again."""
    _, footage = job
    try:
        written = writer.write(footage)
    except VideoError as error:
        return footage.lost("unreadable_video", str(error))
    except PolicyError as error:
        raise ReelseekError(f"Cannot write about {footage.video}: {error}") from error
    if not written.samples and all(each.reason == "no_reply" for each in written.dropped):
        detail = f"The writer gave no reply about {footage.video}. {written.dropped[0].detail}"
        return footage.lost("refused_video", detail)
    return written


def funnel_text(kept: int, dropped: Sequence[Dropped]) -> str:
    counts = Counter(each.reason for each in dropped)
    videos = [(reason, counts.pop(reason)) for reason in _LOST_VIDEOS if reason in counts]
    lines = [f"{kept + counts.total():>6}  drafted"]
    lines += [f"{-count:>6}  {reason}" for reason, count in counts.most_common()]
    lines += [f"{kept:>6}  kept"]
    if videos:
        lines += [f"Videos set aside: {', '.join(f'{n} {reason}' for reason, n in videos)}."]
    return "\n".join(lines)


def _for_writing(settings: Settings) -> Settings:
    """Without the settings that are tuned for training, which must not alter the questions."""
    fixed = {
        "video": Video(timeout_s=settings.video.timeout_s),
        "captions": Captions(),
        "encoder": Encoder(name=settings.generate.encoder, batch_size=settings.encoder.batch_size),
        "model": settings.model.model_copy(
            update={"frame_tokens": _FRAME_TOKENS, "quantization": "none"}
        ),
    }
    return settings.model_copy(update=fixed)


class Writer:
    """A video's questions depend on no other video. Each model loads when it is first needed."""

    def __init__(self, settings: Settings) -> None:
        self._settings, choice = _for_writing(settings), settings.generate
        self._library, self._transcriber = VideoLibrary(self._settings), Transcriber(settings)
        self._name = model_for_this_machine() if choice.model == "auto" else choice.model
        self._reference = local_reference(self._name)
        small = "smolvlm" in self._name.lower()
        self._is_guided = choice.style == "guided" or (choice.style == "auto" and small)

    @cached_property
    def _policy(self) -> Policy:
        logger.info("Writing with %s.", self._name)
        return load_policies(self._reference, self._settings, self._library)(0.0, 0)

    def write(self, footage: Footage) -> Written:
        choice = self._settings.generate
        video = self._library.open(footage.video, footage.subtitles if choice.speech else None)
        heard = self._transcriber.transcript(video.path) if choice.speech and not video.cues else ()
        folder = self._library.grid(video.id).folder / "questions"
        moments = [*scenes(video, folder), *passages(video.cues or heard, video.duration_s)]
        interviewer = Interviewer(
            lambda: self._policy,
            folder / f"{cache_key(model_key(self._reference))}.jsonl",
            self._settings.model.batch_size,
            _HOSTED_TOKENS if self._reference.startswith(HOSTED) else 0,
        )
        subject = Subject(video, moments, interviewer, self._is_guided)
        if not (drafts := self._checked(subject)):
            detail = (
                f"It has no clear scene or speech that lasts from 1 to {MAX_EVIDENCE_S:.0f} s, or "
                "the writer found nothing to ask about them."
            )
            return Written(dropped=[Dropped("all", STAGE, "nothing_to_ask", detail)])
        samples = [self._sample(draft, video.id) for draft in drafts if not draft.problem]
        return Written(samples, _losses(drafts), webvtt(heard) if heard and samples else "")

    def _checked(self, subject: Subject) -> list[Draft]:
        moments, drafts = chosen(subject.moments, self._settings.generate.moments), list[Draft]()
        write = guided.write if self._is_guided else whole.write
        for moment, result in zip(moments, write(subject, moments), strict=True):
            if isinstance(result, PolicyError):
                drafts.append(Draft(moment, "", "").lost("no_reply", str(result)))
            else:
                drafts += result
        label = f"Checking the questions about {subject.video.path.name}"
        dialogues = [checks.check(draft, subject) for draft in drafts]
        results = subject.interviewer.run(label, "questions", dialogues, checks.REPLY_TOKENS)
        return checks.without_duplicates(
            [
                result if isinstance(result, Draft) else draft.lost("no_reply", str(result))
                for draft, result in zip(drafts, results, strict=True)
            ]
        )

    def _sample(self, draft: Draft, video_id: str) -> Sample:
        sample = draft.sample()
        tags = {
            WRITER_TAG: self._name,
            VERIFIED_TAG: "no",
            NEEDS_TAG: "speech" if draft.moment.speech else "frames",
            "kind": draft.kind,
        }
        content = digest([video_id, sample.question, sample.options, sample.answer])
        return replace(sample, id=content[:8], tags=tags)


def _losses(drafts: Sequence[Draft]) -> list[Dropped]:
    return [
        Dropped(
            f"draft-{number}",
            STAGE,
            problem.reason,
            f"At {draft.moment.start_s:.0f} s"
            + (f", {draft.question[:400]!r} ({draft.answer[:100]})" if draft.question else "")
            + f": {problem.detail.removesuffix('.')}.",
        )
        for number, draft in enumerate(drafts, start=1)
        if (problem := draft.problem)
    ]
