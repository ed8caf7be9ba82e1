"""A model behind OpenAI's API, or any server that speaks it."""

import base64
import io
import json
import math
import zlib
from collections import Counter
from collections.abc import Sequence
from functools import partial
from typing import Any

from PIL import ImageOps

from reelseek.components.errors import PolicyError
from reelseek.components.policies.api import Client, together
from reelseek.components.policies.replies import Reply
from reelseek.components.types import Completion, Frame, FrameSource, Message, Request

_PIXELS_A_TOKEN = 28 * 28


class HostedPolicy:
    def __init__(
        self, client: Client, frames: FrameSource, temperature: float = 0.0, seed: int = 0
    ) -> None:
        self._client, self.name = client, client.name
        self._frames = frames
        self._temperature, self._seed = temperature, seed

    def reply(self, requests: Sequence[Request], max_tokens: int) -> list[Completion | PolicyError]:
        copies: Counter[Request] = Counter()
        bodies = []
        for request in requests:
            copies[request] += 1
            bodies.append(partial(self._body, request, max_tokens, copies[request]))
        replies = together(
            self._client.ask(body, "Raise method.max_turn_tokens.", _video_ids(request))
            for body, request in zip(bodies, requests, strict=True)
        )
        return [
            reply if isinstance(reply, PolicyError) else _completion(reply, request)
            for request, reply in zip(requests, replies, strict=True)
        ]

    def _body(self, request: Request, max_tokens: int, copy: int) -> dict[str, Any]:
        body = {
            "messages": list(map(self._message, request.conversation)),
            "max_completion_tokens": max_tokens,
            "temperature": self._temperature,
        }
        if self._temperature:  # Or every attempt would be the first one's cached reply.
            body["seed"] = zlib.crc32(ascii((self._seed, request.question_id, copy)).encode())
        return body

    def _message(self, message: Message) -> dict[str, Any]:
        # The API's own tool role takes no images, so observations come from the user.
        role = "user" if message.role == "tool" else message.role
        if role != "user":
            return {"role": role, "content": "".join(map(str, message.parts))}
        content = [
            {"type": "text", "text": part}
            if isinstance(part, str)
            else {"type": "image_url", "image_url": self._image(part, message)}
            for part in message.still_parts
        ]
        return {"role": role, "content": content}

    def _image(self, frame: Frame, message: Message) -> dict[str, str]:
        jpeg, detail = self._frames.jpeg(frame), {}
        if message.frame_tokens:
            image = self._frames.image(frame)
            if (scale := frame_scale(image.size, message)) < 1:
                ImageOps.scale(image, scale).save(small := io.BytesIO(), "JPEG")
                jpeg, detail = small.getvalue(), {"detail": "low"}
        return {"url": f"data:image/jpeg;base64,{base64.b64encode(jpeg).decode()}", **detail}


def _video_ids(request: Request) -> set[str]:
    parts = (part for message in request.conversation for part in message.still_parts)
    return {part.video_id for part in parts if isinstance(part, Frame)}


def frame_scale(size: tuple[int, int], message: Message) -> float:
    """How far the message's budget shrinks a frame. A shrunken one is sent at low detail."""
    pixels = message.frame_tokens[1] * _PIXELS_A_TOKEN if message.frame_tokens else math.inf
    return min(1.0, math.sqrt(pixels / math.prod(size)))


def _completion(reply: Reply, request: Request) -> Completion:
    """Puts back the tags that a server turned into fields, and drops thoughts not asked for."""
    prompts = (part for m in request.conversation if m.role != "assistant" for part in m.parts)
    text, thought = reply.text, reply.reasoning
    if not any(isinstance(part, str) and "<think>" in part for part in prompts):
        text = text.rpartition("</think>")[2].strip()
    elif "</think>" not in text:
        if reply.calls and "<" not in text:
            text, thought = "", text or thought
        text = f"<think>{thought}</think>{text}" if thought else text
    for call in reply.calls if "<tool_call>" not in text else ():
        text += f"<tool_call>{json.dumps(call, ensure_ascii=False)}</tool_call>"
    return Completion(text, prompt_tokens=reply.tokens[0], reply_tokens=reply.tokens[1])
