"""One try at one request to the server that the environment names."""

import asyncio
import json
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from typing import Any

from reelseek.components.policies.adaptations import Arguments
from reelseek.components.policies.diagnosis import Reach, diagnose
from reelseek.components.policies.replies import Reply, read_reply

_CHECK_ADDRESS = "Check that the server is up, and OPENAI_BASE_URL, which usually ends in /v1."
_SHORTEST_SECRET = 8
"""A shorter key is a placeholder, and may be an ordinary word."""


class NoReply(Exception):
    """One try at a request gave no reply."""

    def __init__(self, cause: str, reach: Reach, remedy: str, wait_s: float | None = None) -> None:
        self.cause, self.reach, self.remedy, self.wait_s = cause, reach, remedy, wait_s
        self.retryable = reach in ("moment", "address")


class Server:
    def __init__(self, timeout_s: float) -> None:
        import openai

        # The library's time-out is for each read, and its retries miss failures sent as a 200.
        self._client = openai.AsyncOpenAI(max_retries=0, timeout=None)
        self._timeout_s = timeout_s
        self.url = str(self._client.base_url)

    async def send(self, arguments: Arguments, estimated_input: int) -> tuple[Reply, float | None]:
        """The reply, and the wait that it asks of a retry. Raises `NoReply` or `TimeoutError`."""
        with self._diagnosed():
            async with asyncio.timeout(self._timeout_s):
                response = await self._client.chat.completions.with_raw_response.create(**arguments)
        wait_s = _retry_after_s(response.headers)
        try:
            match body := json.loads(response.content):
                case {"error": fault} if fault and not body.get("choices"):
                    code = str(fault.get("code")) if isinstance(fault, dict) else ""
                    status = int(code) if len(code) == 3 and code.isdecimal() else 500
                    raise self._rejection(status, fault, response.headers)
            return read_reply(body, estimated_input), wait_s
        except (ValueError, RecursionError):
            reach: Reach = "address" if response.content.lstrip().startswith(b"<") else "moment"
            cause = "sent something other than a chat completion."
            raise NoReply(cause, reach, _CHECK_ADDRESS, wait_s) from None

    async def transcribe(self, arguments: Arguments, retries: int) -> bytes:
        """The body of the reply to a request for a transcription. Raises `NoReply`."""
        audio = self._client.with_options(max_retries=retries, timeout=self._timeout_s).audio
        with self._diagnosed():
            response = await audio.transcriptions.with_raw_response.create(**arguments)
        return bytes(response.content)

    @contextmanager
    def _diagnosed(self) -> Iterator[None]:
        import openai

        try:
            yield
        except openai.APIStatusError as error:
            raise self._rejection(error.status_code, error.body, error.response.headers) from None
        except openai.OpenAIError as error:
            cause = f"cannot be reached: {self._line(str(error.__cause__ or '') or str(error))}."
            raise NoReply(cause, "address", _CHECK_ADDRESS) from None

    def _rejection(self, status: int, body: Any, headers: Mapping[str, str]) -> NoReply:
        message = body.get("message") if isinstance(body, dict) else None
        details = [body.get(name) for name in ("param", "code")] if message else []
        named = "".join(f" ({each})" for each in details if isinstance(each, str))
        said = self._line(f"{message or body}{named}")
        reach, remedy = diagnose(status, said)
        verb = "failed" if reach == "moment" else "rejected the request"
        cause = f"{verb} with status {status}: {said}."
        return NoReply(cause, reach, remedy, _retry_after_s(headers))

    def _line(self, text: str) -> str:
        """What a server said, fit to be shown and stored: printable, and without the key."""
        if len(key := str(self._client.api_key)) >= _SHORTEST_SECRET:
            text = text.replace(key, "[key]")
        return "".join(filter(str.isprintable, " ".join(text[:4000].split()))).rstrip(".")


def _retry_after_s(headers: Mapping[str, str]) -> float | None:
    for name, unit_s in (("retry-after-ms", 0.001), ("retry-after", 1)):
        with suppress(KeyError, ValueError):
            if (value := float(headers[name])) > 0:
                return value * unit_s
    return None
