"""Answers "when does this happen?" and "did anyone do that?" by a scan, which can say never.

Shown the best frames of any video and asked when someone fell, a model names a time.
"""

import re
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Literal

from reelseek.components.agent.queries import named_time_s
from reelseek.components.errors import ReelseekError, VideoError
from reelseek.components.inference.finding import Progress, VideoScan, described, scan_video
from reelseek.components.inference.loading import LoadedAgent
from reelseek.components.types import LETTERS, Completion, Episode, Question, Turn, write_spans
from reelseek.components.video.library import EmptyWindow

Kind = Literal["when", "whether", "count", "spans"]
_AUXILIARY = r"(?P<auxiliary>did|does|do|is|was|are|were|has|have|had)"
_WHEN = r"(?:when|(?:at )?(?:what|which) (?:time|moment|point|second)s?)"
_PERSON = r"(?:any|some) ?(?:one|body)"
_THEN_WHEN = re.compile(rf"(?:[,;?.]? (?:and |if (?:so|yes),? )+|[,;?] ?){_WHEN}\b.*", re.I)
_FORMS: dict[Kind, re.Pattern[str]] = {
    "when": re.compile(rf"{_WHEN}(?: exactly|,? if ever,?)? {_AUXILIARY} (?P<rest>.+)", re.I),
    "count": re.compile(rf"how (?:many times|often) {_AUXILIARY} (?P<rest>.+)", re.I),
    "whether": re.compile(rf"{_AUXILIARY} (?P<rest>.+)", re.I),
}
_INDEFINITE = re.compile(rf"(?:there )?(?:ever )?(?:{_PERSON}|an?|any)\b|.*\bever\b", re.I)
_FILLER = re.compile(
    r"^there |\b(?:ever|at any (?:time|point|moment)|at all|take place|happen|occur"
    r"|(?:in|during) (?:the|this|these) (?:video|clip|recording|footage)s?)\b",
    re.I,
)
_NOT_ONE_PICTURE = re.compile(
    r"\b(?:what|which|who|where|why|how|when|while|before|after|or|not|never|n't|say|says|said"
    r"|saying|mention\w*|speak\w*|heard?|video|clip|footage|recording|film\w*)\b",
    re.I,
)
"""Words that ask for more than a time, or about something other than what a frame shows."""
_FRAMES_KEPT = 16


@dataclass(frozen=True)
class Asked:
    kind: Kind
    event: str


def event_in(question: Question) -> Asked | None:
    """The event that a question asks for, if finding its occurrences would answer it."""
    if question.asks_when:
        return Asked("spans", question.text)
    text = " ".join(question.text.split())[:300]
    text, wants_time = _THEN_WHEN.subn("", text)
    forms = ((kind, form.fullmatch(text.rstrip("?.! "))) for kind, form in _FORMS.items())
    kind, match = next(((kind, match) for kind, match in forms if match), (None, None))
    if not (kind and match) or named_time_s(text) is not None:
        return None
    if kind == "whether" and not (wants_time or _INDEFINITE.match(match["rest"])):
        return None
    if question.options and (kind != "whether" or sorted(_words(question)) != ["no", "yes"]):
        return None
    rest = " ".join(_FILLER.sub("", match["rest"]).split())
    rest = re.sub(r" (?:for the )?(?:first|last)(?: time)?$", "", rest)
    if not rest or _NOT_ONE_PICTURE.search(rest):
        return None
    return Asked(kind, _statement(match["auxiliary"].lower(), rest))


def _words(question: Question) -> list[str]:
    return [option.lower().strip(" .") for option in question.options]


def _statement(auxiliary: str, rest: str) -> str:
    """From "did" and "anyone fall" to "a person falls". Other subjects keep the bare verb."""
    if not (match := re.fullmatch(rf"(?:{_PERSON}|(?:a|any|the) person) (\w+)(.*)", rest, re.I)):
        return re.sub(rf"(?i)^{_PERSON}$", "a person", re.sub(r"(?i)^any ", "", rest))
    verb, more = match.groups()
    if not auxiliary.startswith("d"):
        return f"a person {'has' if auxiliary.startswith('h') else 'is'} {verb}{more}"
    stem = re.sub(r"(?<=[^aeiou])y$", "ie", re.sub(r"(s|sh|ch|x|z|o)$", r"\1e", verb))
    return f"a person {'has' if verb == 'have' else stem + 's'}{more}"


def episode_by_finding(
    loaded: LoadedAgent,
    question: Question,
    asked: Asked,
    on_progress: Callable[[Progress], None] = lambda _: None,
) -> Episode:
    """An episode of one turn. Its frames are the checked ones that looked most like the event."""
    episode = Episode(question.id, "answered", policy=loaded.new_policy().name)

    def report(checked: list[tuple[float, float]]) -> None:
        on_progress(Progress(question.video, 0, 1, checked))

    try:
        video = loaded.library.open(question.video).within(*question.window_s or (0, None))
        scan = scan_video(loaded, video, described(asked.event), question.video, report)
    except (VideoError, EmptyWindow) as error:
        return episode.failed(error)
    if scan.failures:
        return episode.failed(scan.failures[0])
    if scan.unverified:
        unfinished = ReelseekError(f"{scan.unverified[0].reason} Raise it, or set it to null.")
        return episode.failed(unfinished)
    text = _answer(scan, asked, question)
    best_s = {each.best_s for each in scan.events}
    frames = sorted(scan.checked, key=lambda f: (f.time_s not in best_s, -scan.checked[f]))
    events = sorted(scan.events, key=lambda each: -each.confidence)
    return replace(
        episode,
        duration_s=video.duration_s,
        frame_count=video.frame_count,
        retrieved=tuple(sorted(frames[:_FRAMES_KEPT], key=lambda frame: frame.index)),
        turns=(Turn(Completion(text), answer=text, well_formed=True),),
        events_s=tuple((each.start_s, each.end_s, each.confidence) for each in events),
    )


def _answer(scan: VideoScan, asked: Asked, question: Question) -> str:
    spans = write_spans((each.start_s, each.end_s) for each in scan.events)
    if question.options:
        return LETTERS[_words(question).index("yes" if scan.events else "no")]
    seen, unseen = {
        "spans": (spans, spans),
        "when": (spans, "Never: it was not seen."),
        "whether": (f"Yes, at {spans}.", "No, it was not seen."),
        "count": (f"{len(scan.events)}, at {spans}.", "0: it was not seen."),
    }[asked.kind]
    return seen if scan.events else unseen
