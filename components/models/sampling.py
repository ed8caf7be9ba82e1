"""Batched sampling that computes no token twice.

Keys and values are kept from one call to the next, so a later turn pays only for its new
observation, and a prefix that several prompts share is prefilled once. Equal prompts
share a row of the batch for as long as their replies agree.
"""

from collections.abc import Iterator, Sequence
from itertools import chain, takewhile

import torch
from transformers.cache_utils import Cache, DynamicLayer

from reelseek.components.errors import ReelseekError
from reelseek.components.models.encoding import Encoded, Sampled
from reelseek.components.models.logprobs import policy_logprobs
from reelseek.components.models.vlm import Vlm

Keys = tuple[int | str, ...]
MIN_SHARED_TOKENS = 24
"""A shorter common prefix is not worth a forward pass of its own."""
PREFILL_TOKENS = 1024


class _Layer(DynamicLayer):
    """Writes into room that is already there, where the stock layer copies itself each step."""

    def __init__(self, room: torch.Tensor, used: int) -> None:
        super().__init__()
        self._room = room
        self.keys, self.values = room[..., :used, :]
        self.is_initialized = True

    def update(
        self, keys: torch.Tensor, values: torch.Tensor, *args: object, **kwargs: object
    ) -> tuple[torch.Tensor, torch.Tensor]:
        start = self.keys.shape[-2]
        end = start + keys.shape[-2]
        self._room[0, ..., start:end, :] = keys
        self._room[1, ..., start:end, :] = values
        self.keys, self.values = self._room[..., :end, :]
        return self.keys, self.values


def _common(one: Keys, other: Keys) -> int:
    return sum(1 for _ in takewhile(lambda pair: pair[0] == pair[1], zip(one, other, strict=False)))


class _States:
    """The states of computed sequences, found by their longest common prefix with another."""

    def __init__(self, empty: torch.Tensor) -> None:
        # A prefix tree. Node 0 is the root, and each holds a sequence's states that run through it.
        self._edges: dict[tuple[int, int | str], int] = {}
        self._nodes = [empty]

    def add(self, keys: Keys, states: torch.Tensor) -> None:
        node = 0
        for key in keys:
            node = self._edges.setdefault((node, key), len(self._nodes))
            if node == len(self._nodes):
                self._nodes.append(states)

    def longest(self, keys: Keys) -> torch.Tensor:
        node = length = 0
        for key in keys:
            if not (child := self._edges.get((node, key))):
                break
            node, length = child, length + 1
        return self._nodes[node][..., :length, :]


class TokenGenerator:
    """Valid for one set of weights: make another after an update."""

    def __init__(self, vlm: Vlm, temperature: float, seed: int) -> None:
        """A temperature of 0 is greedy."""
        self._vlm = vlm
        self._temperature = temperature
        self._device = vlm.model.device
        self._random = torch.Generator(self._device).manual_seed(seed)
        text = vlm.model.config.get_text_config()
        width = getattr(text, "head_dim", None) or text.hidden_size // text.num_attention_heads
        # States are shaped (layers, keys or values, heads, tokens, width).
        shape = (text.num_hidden_layers, 2, text.num_key_value_heads, 0, width)
        self._empty = torch.empty(shape, dtype=vlm.model.dtype, device=self._device)
        self._states = _States(self._empty)

    @torch.no_grad()
    def sample(self, prompts: Sequence[Encoded], max_tokens: int) -> list[Sampled]:
        keys = [tuple(prompt.keys) for prompt in prompts]
        distinct = dict(zip(keys, prompts, strict=True))
        self._vlm.features.load(
            picture for prompt in distinct.values() for picture in prompt.pictures.values()
        )
        while shared := self._shared_prefixes(distinct):
            self._prefill(shared)
        logits = self._prefill(distinct)
        states = [self._states.longest(key) for key in distinct]
        self._states = _States(self._empty)
        alike: dict[Keys, list[int]] = {key: [] for key in distinct}
        for number, key in enumerate(keys):
            alike[key].append(number)
        first = torch.stack([logits[key] for key in distinct])
        return self._decode(prompts, list(alike.values()), states, first, max_tokens)

    def _known(self, keys: Keys) -> torch.Tensor:
        """States for the longest prefix that has been computed, short of the last token."""
        return self._states.longest(keys[:-1])

    def _shared_prefixes(self, prompts: dict[Keys, Encoded]) -> dict[Keys, Encoded]:
        """Prefixes, not yet computed, that two or more prompts start with."""
        alike: dict[Keys, list[Keys]] = {}
        for keys in prompts:
            length = self._known(keys).shape[-2] + MIN_SHARED_TOKENS
            if length < len(keys):
                alike.setdefault(keys[:length], []).append(keys)
        return {
            first[: min(_common(first, other) for other in others)]: prompts[first]
            for first, *others in alike.values()
            if others
        }

    def _prefill(self, prompts: dict[Keys, Encoded]) -> dict[Keys, torch.Tensor]:
        """Stores the states of each prompt's `keys`, and returns the logits that follow."""
        known = {keys: self._known(keys) for keys in prompts}
        new = {keys: len(keys) - states.shape[-2] for keys, states in known.items()}
        logits = {}
        for batch in _similar_lengths(new):
            width = max(new[keys] for keys in batch)
            room, visible, used = self._stack([known[keys] for keys in batch], width, len(batch))
            ids = torch.zeros(len(batch), width, dtype=torch.long)
            positions = ids.repeat(len(prompts[batch[0]].positions), 1, 1)
            pictures = []
            for row, keys in enumerate(batch):
                prompt, start, padding = prompts[keys], len(keys) - new[keys], width - new[keys]
                ids[row, padding:] = torch.tensor(prompt.ids[start : len(keys)])
                positions[:, row, padding:] = prompt.positions[:, start : len(keys)]
                visible[row, used : used + padding] = False
                pictures += [p for at, p in prompt.pictures.items() if start <= at < len(keys)]
            last = self._vlm.logits(
                ids,
                positions,
                pictures,
                mask=visible,
                cache=Cache(layers=[_Layer(layer, used) for layer in room]),
            )[:, -1]
            for row, keys in enumerate(batch):
                self._states.add(keys, room[:, :, row][..., visible[row], :])
                logits[keys] = last[row]
        return logits

    def _stack(
        self, states: list[torch.Tensor], extra: int, rows: int
    ) -> tuple[torch.Tensor, torch.Tensor, int]:
        """Left-pads states into `rows` rows with room for `extra` more tokens; also the mask."""
        used = max(cached.shape[-2] for cached in states)
        layers, _, heads, _, width = self._empty.shape
        room = self._empty.new_empty(layers, 2, rows, heads, used + extra, width)
        visible = torch.ones(rows, used + extra, dtype=torch.bool, device=self._device)
        for row, cached in enumerate(states):
            padding = used - cached.shape[-2]
            room[:, :, row, :, :padding] = 0
            room[:, :, row, :, padding:used] = cached
            visible[row, :padding] = False
        return room, visible, used

    @torch.inference_mode()
    def _decode(
        self,
        prompts: Sequence[Encoded],
        alike: list[list[int]],
        states: list[torch.Tensor],
        logits: torch.Tensor,
        max_tokens: int,
    ) -> list[Sampled]:
        """Each row of the batch serves the prompts in `alike[row]`, until their replies differ."""
        room, visible, used = self._stack(states, max_tokens, len(prompts))
        states.clear()
        replies = [Sampled([], []) for _ in prompts]
        ends = torch.stack([prompt.positions[:, -1:] for prompt in prompts], 1)

        def copy(source: int, target: int) -> None:
            if source != target:
                room[:, :, target, :, :used] = room[:, :, source, :, :used]
                visible[target] = visible[source]

        for step in range(max_tokens):
            rows = [row for row, numbers in enumerate(alike) for _ in numbers]
            allowed = [prompts[n].allowed_after(replies[n].ids) for n in chain(*alike)]
            drawn = self._draw(logits, rows, allowed)
            for number, (token, logprob) in zip(chain(*alike), drawn, strict=True):
                replies[number].ids.append(token)
                replies[number].logprobs.append(logprob)
            for row in reversed(range(len(alike))):
                branches: dict[int, list[int]] = {}
                for number in alike[row]:
                    branches.setdefault(replies[number].ids[-1], []).append(number)
                if step == max_tokens - 1:
                    branches = {self._vlm.encoder.end_of_turn: alike[row]}
                if done := branches.pop(self._vlm.encoder.end_of_turn, None):
                    finished = room[:, :, row, :, :used][..., visible[row, :used], :]
                    self._states.add((*prompts[done[0]].keys, *replies[done[0]].ids[:-1]), finished)
                if branches:
                    alike[row], *others = branches.values()
                    for branch in others:
                        copy(row, len(alike))
                        alike.append(branch)
                else:  # The last row takes this one's place, so the batch shrinks in place.
                    copy(len(alike) - 1, row)
                    alike[row] = alike[-1]
                    alike.pop()
            if not (active := [numbers[0] for numbers in alike]):
                break
            logits = self._vlm.logits(
                torch.tensor([replies[i].ids[-1:] for i in active]),
                ends[:, active] + step + 1,
                mask=visible[: len(active), : used + 1],
                cache=Cache(layers=[_Layer(layer[:, : len(active)], used) for layer in room]),
            )[:, -1]
            used += 1
        return replies

    def _draw(
        self, logits: torch.Tensor, rows: list[int], allowed: list[list[int]]
    ) -> list[tuple[int, float]]:
        """A token and its log-probability for each of `rows`. A repeated row draws afresh.

        Each is drawn from its list in `allowed`, unless that is empty.
        """
        if any(allowed):
            logits, rows = logits[rows].float(), list(range(len(rows)))
            for row, ids in enumerate(allowed):
                if ids:
                    kept = logits[row, ids]
                    logits[row] = -torch.inf
                    logits[row, ids] = kept
        logprobs = policy_logprobs(self._vlm, logits, self._temperature or 1.0)
        if logprobs[:, 0].isnan().any():
            raise ReelseekError(
                "The model's outputs are not finite. If it was being trained, lower the "
                "learning rate; otherwise download its weights again."
            )
        if self._temperature:
            # By the inverse distribution function: one random number, not one for each token.
            below = logprobs.exp().cumsum(-1, dtype=torch.float64)[rows]
            shares = below.new_empty(len(rows), 1).uniform_(generator=self._random)
            tokens = torch.searchsorted(below, shares * below[:, -1:], right=True)[:, 0]
        else:
            tokens = logprobs.argmax(-1)[rows]
        return list(zip(tokens.tolist(), logprobs[rows, tokens].tolist(), strict=True))


def _similar_lengths(lengths: dict[Keys, int]) -> Iterator[list[Keys]]:
    """Batches that waste little on padding and stay within `PREFILL_TOKENS`."""
    batch: list[Keys] = []
    for keys in sorted(lengths, key=lengths.__getitem__):
        padded = (len(batch) + 1) * lengths[keys]
        padding = padded - lengths[keys] - sum(lengths[other] for other in batch)
        if batch and (padded > PREFILL_TOKENS or padding > 2 * MIN_SHARED_TOKENS):
            yield batch
            batch = []
        batch.append(keys)
    yield batch
