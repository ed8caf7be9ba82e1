"""Speech recognition by OpenAI's transcription API, or any server that speaks it."""

import io
import wave
from collections.abc import Sequence
from typing import Any

from pydantic import BaseModel, FiniteFloat, ValidationError

from reelseek.components.config.settings import Settings
from reelseek.components.errors import ReelseekError
from reelseek.components.policies import spending
from reelseek.components.policies.api import require_key, together
from reelseek.components.policies.references import HOSTED
from reelseek.components.policies.server import NoReply, Server
from reelseek.components.tracks.voice import Samples
from reelseek.components.video.subtitles import Cue
from reelseek.components.video.timeline import AUDIO_RATE


class _Segment(BaseModel):
    start: FiniteFloat
    end: FiniteFloat
    text: str


class _Transcription(BaseModel):
    text: str
    segments: list[_Segment] | None = None


class HostedRecognizer:
    def __init__(self, settings: Settings) -> None:
        require_key(settings.speech.model)
        self._speech, self._api = settings.speech, settings.api
        self._server, self._format = Server(settings.api.timeout_s), "verbose_json"
        self.batch_size = settings.api.concurrency

    def language_of(self, clip: Samples) -> str | None:
        """The setting's. Without one, the server detects each passage's language."""
        return self._speech.language

    def recognize(self, clips: Sequence[Samples], language: str | None) -> list[list[Cue]]:
        name, api = self._speech.model, self._api
        usd = sum(map(len, clips)) / AUDIO_RATE / 60 * api.usd_per_audio_minute
        if usd and not spending.charge(usd, api.max_usd):
            raise ReelseekError(
                f"{name} was not asked, because this run has spent api.max_usd, "
                f"${api.max_usd:g}. Raise it, or run again: the transcript so far is saved."
            )
        try:
            return together(self._recognize(clip, language) for clip in clips)
        except NoReply as failed:
            cause = f"{failed.cause[:400]} {failed.remedy}".strip()
        except ValidationError:
            cause = "sent something other than a transcription. Check OPENAI_BASE_URL."
        raise ReelseekError(f"{name} {cause}\nThe transcript so far is saved.")

    async def _recognize(self, clip: Samples, language: str | None) -> list[Cue]:
        arguments: dict[str, Any] = {
            "model": self._speech.model.removeprefix(HOSTED),
            "file": ("speech.wav", _wav(clip)),
            "response_format": self._format,
            **({"language": language} if language else {}),
        }
        try:
            body = await self._server.transcribe(arguments, self._api.retries)
        except NoReply as failed:
            # Some models, such as gpt-4o-transcribe, give text without times.
            if arguments["response_format"] == "json" or "format" not in failed.cause:
                raise
            self._format = "json"
            return await self._recognize(clip, language)
        heard = _Transcription.model_validate_json(body)
        timed = [Cue(each.start, each.end, each.text) for each in heard.segments or ()]
        return timed or [Cue(0, len(clip) / AUDIO_RATE, heard.text)]


def _wav(clip: Samples) -> bytes:
    with wave.open(data := io.BytesIO(), "wb") as file:
        file.setparams((1, 2, AUDIO_RATE, 0, "NONE", ""))
        file.writeframes(clip.tobytes())
    return data.getvalue()
