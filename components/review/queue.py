"""Hands questions to reviewers and records their decisions. It alone says what the page sees."""

import hmac
import secrets
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from reelseek.components.config.workspace import LOCAL_FOLDER
from reelseek.components.data import cells
from reelseek.components.data.rows import Problem
from reelseek.components.review.agreement import report
from reelseek.components.review.decisions import DecisionLog, Verdict, person
from reelseek.components.review.holds import Holds
from reelseek.components.review.outcomes import DECISIONS, corrections, matched_label, outcome
from reelseek.components.review.questions import ReviewItem, load_questions
from reelseek.components.review.rules import Refused, make_decision
from reelseek.components.runtime.files import write_text
from reelseek.components.types import LETTERS

View = dict[str, Any]


class Changed(Refused):
    """The question on the page is no longer in the data set."""


class ReviewQueue:
    def __init__(self, root: Path) -> None:
        self._root, self._turn = root, threading.Lock()
        self._log = DecisionLog(root / DECISIONS)
        self._holds = Holds(root / LOCAL_FOLDER / "review-holds.json")
        # Kept, so that pages left open still work after a restart.
        secret = root / LOCAL_FOLDER / "review.secret"
        if not secret.exists():
            write_text(secret, secrets.token_hex())
        self._secret = secret.read_bytes()
        self._load()

    def _key(self, content: str) -> str:
        """What the page gets in place of a content hash, from which the label could be guessed."""
        return hmac.digest(self._secret, content.encode(), "sha256").hex()[:32]

    def _load(self) -> None:
        self.questions = load_questions(self._root)
        items = self.questions.items
        self._contents = set(items)
        self._by_key = {self._key(content): item for content, item in items.items()}
        videos = {item.video_id: item for item in items.values()}
        self._videos = {self._key(video_id): item for video_id, item in videos.items()}

    @contextmanager
    def _current(self) -> Iterator[None]:
        with self._turn:
            if self.questions.edited():
                self._load()
            self._log.refresh()
            yield

    def _find(self, key: str | None) -> ReviewItem | None:
        if (item := self._by_key.get(key or "")) and item.video_changed():
            self._load()
        return self._by_key.get(key or "")

    def media(self, key: str) -> ReviewItem | None:
        """The item behind a media URL. It takes no lock, so a video plays while tables reload."""
        return self._videos.get(key) or self._by_key.get(key)

    def report(self) -> View:
        with self._current():
            return report(self.questions, self._log)

    def open(self, reviewer: str, second: bool, key: str | None, after: str | None) -> View:
        """The question `key` if it still exists, or else the next one that is free."""
        with self._current():
            item = self._find(key) or self._next(reviewer, second, self._by_key.get(after or ""))
            if item and item.video_changed():
                self._load()
                item = self._next(reviewer, second, None)
            return self._view(reviewer, item)

    def decide(self, reviewer: str, key: str, verdict: Verdict, given: str | int) -> View:
        """Records a verdict. `given` is an answer or a correction: text, or an option's place."""
        with self._current():
            if (item := self._find(key)) is None:
                raise Changed("that question was edited or removed, so nothing was recorded")
            if isinstance(given, int):
                if not 0 <= given < len(item.sample.options):
                    raise Refused("there is no such option")
                given = item.sample.options[given] or LETTERS[given]
            answer, correction = ("", given) if verdict == "corrected" else (given, "")
            with self._log.appending() as add:
                history = self._log.history(item.content_hash, reviewer)
                if verdict in ("equivalent", "corrected") and not history.first_answer:
                    raise Refused("give your own answer first")
                add(make_decision(item, history, reviewer, verdict, answer, correction))
            return self._view(reviewer, item)

    def undo(self, reviewer: str) -> View:
        """Withdraws the reviewer's latest decision, and returns to its question."""
        who = person(reviewer)
        with self._current():
            with self._log.appending() as add:
                lines = {
                    history.in_force[-1][0]: (item, history)
                    for content, item in self.questions.items.items()
                    if (history := self._log.about(content).get(who)) and history.in_force
                }
                if not lines:
                    raise Refused("there is nothing to undo")
                item, history = lines[max(lines)]
                add(make_decision(item, history, reviewer, "undo"))
            return self._view(reviewer, item)

    def _decided(self) -> set[str]:
        return set[str]().union(*self._log.decided.values()) & self._contents

    def _next(self, reviewer: str, second: bool, after: ReviewItem | None) -> ReviewItem | None:
        me, items = person(reviewer), self.questions.items
        held = self._holds.of_others(me) & self._contents
        decided = self._decided()
        free = decided - self._log.decided.get(me, set()) if second else self._contents - decided
        free -= held
        # Long videos take long to learn, so each reviewer keeps to their own where possible.
        busy = {items[content].video_id for content in held} - {after and after.video_id}
        order = list(items)
        start = order.index(after.content_hash) + 1 if after else 0
        ranked: dict[tuple[bool, bool, bool], ReviewItem] = {}
        for content in filter(free.__contains__, order[start:] + order[:start]):
            item = items[content]
            compared = sum(content in theirs for theirs in self._log.decided.values()) > 1
            drawbacks = item is after, compared, item.video_id in busy
            if not any(drawbacks):
                return item
            ranked.setdefault(drawbacks, item)
        return ranked[min(ranked)] if ranked else None

    def _view(self, reviewer: str, item: ReviewItem | None) -> View:
        me = person(reviewer)
        self._holds.take(me, item.content_hash if item else None)
        progress = {
            "total": len(self.questions.items),
            "decided": len(self._decided()),
            "yours": len(self._log.decided.get(me, set()) & self._contents),
        }
        return {"progress": progress, "question": item and self._question(reviewer, item)}

    def _question(self, reviewer: str, item: ReviewItem) -> View:
        sample, history = item.sample, self._log.history(item.content_hash, reviewer)
        # No id, file name or tag: any of them can spell out the answer.
        view: View = {
            "key": self._key(item.content_hash),
            "media": self._key(item.video_id),
            "origin": item.origin,
            "text": sample.question,
            "options": sample.options,
            "evidence_s": sorted([*sample.evidence_s, *((t, t) for t in sample.key_times_s)]),
            "key_frames": sample.key_frames if not sample.key_times_s else (),
            "subtitles": bool(sample.subtitles),
            "verdict": history.standing and history.standing.verdict,
        }
        if sample.events_s is not None:
            # Spans cannot be guessed, and finding them again would take a whole viewing.
            correction = history.standing and history.standing.corrected_answer
            spans = cells.event_spans(correction) if correction else sample.events_s
            result = outcome(sample, self._log.about(item.content_hash).values())
            view["evidence_s"] = sorted(sample.events_s)
            view["events"] = {
                "spans_s": sorted(spans),
                "window_s": sample.window_s,
                "removed": isinstance(result, Problem),
            }
        elif first := history.first_answer:
            histories = self._log.about(item.content_hash).values()
            others = [other for other in histories if other is not history]
            matched = matched_label(first.answer, sample, corrections(sample, others))
            view["revealed"] = {
                "answer": first.answer,
                "label": sample.answer_text,
                "agrees": matched is not None,
                "with_correction": matched not in (None, sample.answer),
                "correction": history.standing and history.standing.corrected_answer,
                "removed": isinstance(outcome(sample, histories), Problem),
            }
        return view
