"""Requests to OpenAI or any compatible server: bounded, cached, counted and capped."""

import json
import os
import threading
from collections import defaultdict
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from typing import Any

from reelseek.components.config.settings import Api
from reelseek.components.errors import PolicyError, ReelseekError
from reelseek.components.runtime.cache import cache_key, cache_root, writing
from reelseek.components.runtime.files import write_json
from reelseek.components.types import Completion

Body = Callable[[], dict[str, Any]]
"""Makes a request's arguments when its turn comes, since they may hold hundreds of frames."""

USAGE = ("api/requests", "api/cached_requests", "api/input_tokens", "api/output_tokens", "api/usd")
_FAILURES_BEFORE_GIVING_UP = 16
_spent: dict[str, float] = defaultdict(float)
_counting = threading.Lock()


def usage() -> dict[str, float]:
    """What this process has asked of hosted models, under MLflow's names. Empty if nothing."""
    with _counting:
        return {f"api/{name}": value for name, value in _spent.items()}


def _count(**amounts: float) -> None:
    with _counting:
        for name, amount in amounts.items():
            _spent[name] += amount


class Client:
    def __init__(self, model: str, settings: Api) -> None:
        import openai

        self.name = f"openai:{model}"
        if not os.environ.get("OPENAI_API_KEY"):
            raise ReelseekError(
                f"{self.name} needs OPENAI_API_KEY. For a server of your own, set it to any text "
                "and put the server's address in OPENAI_BASE_URL."
            )
        self._model, self._settings = model, settings
        self._client = openai.OpenAI(max_retries=settings.retries, timeout=settings.timeout_s)
        self._failures: list[PolicyError] = []  # Since the last reply.

    def complete(self, bodies: Sequence[Body], if_cut_off: str) -> list[Completion | PolicyError]:
        """One result for each body. Equal requests are paid for once, in this run or any other."""
        turns: dict[str, threading.Lock] = {}

        def one(body: Body) -> Completion | PolicyError:
            arguments = {"model": self._model, **body()}
            key = cache_key(str(self._client.base_url), arguments)
            with turns.setdefault(key, threading.Lock()):
                try:
                    return self._read(self._reply(key, arguments), if_cut_off)
                except PolicyError as error:
                    return error

        pool = ThreadPoolExecutor(self._settings.concurrency)
        try:
            return list(pool.map(one, bodies))
        finally:
            pool.shutdown(cancel_futures=True)

    def _reply(self, key: str, arguments: dict[str, Any]) -> dict[str, Any]:
        path = cache_root() / "replies" / key[:2] / f"{key}.json"
        with suppress(FileNotFoundError, ValueError):
            reply: dict[str, Any] = json.loads(path.read_bytes())
            _count(cached_requests=1)
            return reply
        if len(self._failures) >= _FAILURES_BEFORE_GIVING_UP:
            raise self._failures[-1]
        if (usd := usage().get("api/usd", 0.0)) >= self._settings.max_usd and self._priced:
            raise PolicyError(
                f"{self.name} has cost ${usd:.2f}, and api.max_usd is {self._settings.max_usd:g}. "
                "Raise it, or run again: replies so far are saved."
            )
        reply = self._send(arguments)
        self._failures.clear()
        with writing(cache_root()):
            write_json(path, reply)
        return reply

    @property
    def _priced(self) -> bool:
        return bool(self._settings.usd_per_million_input or self._settings.usd_per_million_output)

    def _send(self, arguments: dict[str, Any]) -> dict[str, Any]:
        import openai

        try:
            response = self._client.chat.completions.create(**arguments)
            choice, used = response.choices[0], response.usage
            text, refusal = choice.message.content or "", choice.message.refusal
        except openai.BadRequestError as error:
            cause = f"{self.name} rejected the request: {self._cause(error)}"
            raise PolicyError(cause, retryable=False) from None
        except openai.OpenAIError as error:
            raise self._failure(f"failed: {self._cause(error)}") from None
        except (AttributeError, IndexError, TypeError, ValueError):
            raise self._failure("sent something other than a chat completion.") from None
        # A server that reports no usage is charged generously, so that the cap still holds.
        read = used.prompt_tokens if used else len(json.dumps(arguments)) // 4
        written = used.completion_tokens if used else len(text)
        prices = self._settings
        usd = (read * prices.usd_per_million_input + written * prices.usd_per_million_output) / 1e6
        _count(requests=1, input_tokens=read, output_tokens=written, usd=usd)
        return {
            "format": 1,
            "text": text.encode(errors="replace").decode(),
            "finish": "content_filter" if refusal else choice.finish_reason,
            "tokens": [read, written],
        }

    def _cause(self, error: Exception) -> str:
        return " ".join(str(error).replace(str(self._client.api_key), "[key]").split())[:300]

    def _failure(self, what: str) -> PolicyError:
        _count(failed_requests=1)
        error = PolicyError(f"{self.name} {what} Check OPENAI_BASE_URL and OPENAI_API_KEY.")
        self._failures.append(error)
        return error

    def _read(self, reply: dict[str, Any], if_cut_off: str) -> Completion:
        if reply["finish"] == "length":
            raise PolicyError(f"{self.name} was cut off. {if_cut_off}", retryable=False)
        if reply["finish"] == "content_filter":
            raise PolicyError(f"{self.name} refused to reply. Try another model.", retryable=False)
        read, written = reply["tokens"]
        return Completion(reply["text"].strip(), prompt_tokens=read, reply_tokens=written)
