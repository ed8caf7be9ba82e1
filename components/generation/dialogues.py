"""Many short exchanges with one model, asked in shared batches. Every reply is journalled.

A dialogue is a generator: it yields prompts, is sent their replies, and returns its result.
"""

from collections.abc import Callable, Generator, Sequence
from dataclasses import dataclass
from itertools import accumulate, takewhile
from pathlib import Path
from typing import TypeVar

from reelseek.components.errors import PolicyError
from reelseek.components.runtime.hashing import digest
from reelseek.components.runtime.journal import Journal
from reelseek.components.runtime.progress import progress
from reelseek.components.types import Completion, Frame, Message, Policy, Request

T = TypeVar("T")


@dataclass(frozen=True)
class Prompt:
    frames: tuple[Frame, ...]
    text: str
    choices: tuple[str, ...] = ()

    def key(self, max_tokens: int) -> str:
        return digest([[f.index for f in self.frames], self.text, self.choices, max_tokens])

    def request(self) -> Request:
        # The frames come first, so that prompts about the same ones share a prefix.
        return Request("", (Message("user", (*self.frames, self.text)),), choices=self.choices)


Dialogue = Generator[list[Prompt], list[str], T]


class Interviewer:
    """Runs dialogues about one video. The model is loaded only for a reply that is not saved."""

    def __init__(
        self, policy: Callable[[], Policy], journal: Path, batch_size: int, min_tokens: int = 0
    ) -> None:
        """`min_tokens` is for a hosted model, whose reply is lost if it meets the limit."""
        self._policy, self._batch_size, self._min_tokens = policy, batch_size, min_tokens
        self._journal = Journal(journal, Completion)

    def run(
        self, label: str, unit: str, dialogues: Sequence[Dialogue[T]], max_tokens: int
    ) -> list[T | PolicyError]:
        """Each one's result, or the refusal that ended it. A failure that may pass is raised."""
        max_tokens = max(max_tokens, self._min_tokens)
        results: dict[int, T | PolicyError] = {}
        waiting: dict[int, list[Prompt]] = {}
        with progress(label, len(dialogues), unit) as bar:

            def finish(number: int, result: T | PolicyError) -> None:
                results[number] = result
                waiting.pop(number, None)
                bar.update()

            def advance(number: int, replies: list[str] | None) -> None:
                try:
                    dialogue = dialogues[number]
                    waiting[number] = next(dialogue) if replies is None else dialogue.send(replies)
                except StopIteration as ended:
                    finish(number, ended.value)

            for number in range(len(dialogues)):
                advance(number, None)
            while waiting:
                # The earliest go on until they end, while the model still holds their frames.
                before = accumulate(map(len, waiting.values()), initial=0)
                fitting = takewhile(lambda count: count < self._batch_size, before)
                served = {n: waiting[n] for n, _ in zip(waiting, fitting, strict=False)}
                refused = self._ask([p for each in served.values() for p in each], max_tokens)
                for number, prompts in served.items():
                    if errors := [refused[prompt] for prompt in prompts if prompt in refused]:
                        finish(number, errors[0])
                    else:
                        saved = (self._journal.done[prompt.key(max_tokens)] for prompt in prompts)
                        advance(number, [reply.text for reply in saved])
        return [results[number] for number in range(len(dialogues))]

    def _ask(self, prompts: Sequence[Prompt], max_tokens: int) -> dict[Prompt, PolicyError]:
        """Saves a reply to each prompt that lacks one, and returns the refusals."""
        new = [p for p in dict.fromkeys(prompts) if p.key(max_tokens) not in self._journal.done]
        replies = self._policy().reply([p.request() for p in new], max_tokens) if new else []
        errors = {}
        for prompt, reply in zip(new, replies, strict=True):
            if isinstance(reply, PolicyError):
                errors[prompt] = reply
            else:
                self._journal.add(prompt.key(max_tokens), Completion(reply.text))
        if passing := [error for error in errors.values() if error.retryable]:
            raise PolicyError(f"{passing[0]}\nReplies so far are saved. Run again to go on.")
        return errors
