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
        prompts: dict[Encoded, Completion] = {}
        for request in requests:
            prompt = self._encoder.encode(request.conversation, request.choices)
            begun = request.begun or Completion("")
            prompts[prompt.continued(begun.token_ids)] = begun
        fitting = [prompt for prompt in prompts if len(prompt.ids) + max_tokens <= self._context]
        replies = self._sampler.sample(fitting, max_tokens) if fitting else []
        completions = {
            prompt: self._completion(prompt, prompts[prompt], reply)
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

    def _completion(self, prompt: Encoded, begun: Completion, rest: Sampled) -> Completion:
        ids = [*begun.token_ids, *rest.ids]
        return Completion(
            text=self._encoder.decode(ids),
            truncated=ids[-1] != self._encoder.end_of_turn,
            token_ids=tuple(ids),
            logprobs=(*begun.logprobs, *rest.logprobs),
            prompt_tokens=len(prompt.ids) - len(begun.token_ids),
            reply_tokens=len(ids),
        )
