"""A model whose weights are on this machine, run with transformers or vLLM."""

from collections.abc import Sequence
from typing import Protocol

from reelseek.components.errors import ContextFull, PolicyError
from reelseek.components.models.encoding import ChatEncoder, Encoded, Sampled
from reelseek.components.types import Completion, Request


class Sampler(Protocol):
    def sample(self, prompts: Sequence[Encoded], max_tokens: int) -> list[Sampled]: ...


class LocalPolicy:
    def __init__(
        self, name: str, encoder: ChatEncoder, sampler: Sampler, context: int | None = None
    ) -> None:
        """`context` is the most tokens in a conversation, if less than the model holds."""
        self.name = name
        self._encoder = encoder
        self._sampler = sampler
        held = encoder.config.get_text_config().max_position_embeddings
        self._context = min(held, context or held)

    def reply(self, requests: Sequence[Request], max_tokens: int) -> list[Completion | PolicyError]:
        prompts = [
            self._encoder.encode(request.conversation, request.choices) for request in requests
        ]
        fitting = [prompt for prompt in prompts if len(prompt.ids) + max_tokens <= self._context]
        replies = self._sampler.sample(fitting, max_tokens) if fitting else []
        completions = {
            prompt: Completion(
                text=self._encoder.decode(reply.ids),
                truncated=reply.ids[-1] != self._encoder.end_of_turn,
                token_ids=tuple(reply.ids),
                logprobs=tuple(reply.logprobs),
                prompt_tokens=len(prompt.ids),
                reply_tokens=len(reply.ids),
            )
            for prompt, reply in zip(fitting, replies, strict=True)
        }
        return [
            completions.get(prompt)
            or ContextFull(
                f"The conversation takes {len(prompt.ids)} tokens and its reply up to "
                f"{max_tokens}, but the limit is {self._context}. "
                "Lower method.preview_frames or model.frame_tokens."
            )
            for prompt in prompts
        ]
