"""Extra losses that make the study model tie words to frames, whatever its seed.

From replies alone, a model this small learns each look-up suddenly, at a step that chance decides,
and sometimes never. These losses have no such plateau. They use only what a lesson shows.
"""

from collections.abc import Sequence
from typing import Any

import torch
from torch.nn import functional

from reelseek.components.models.toy.scene_examples import DURATION_S
from reelseek.components.models.toy.vocabulary import USER
from reelseek.components.synthetic.scenes import WORDS

Looks = Sequence[tuple[str, str]]
"""Each thing that a frame may show, in each colour."""
_LABEL, _CAPTION = -3, 2
"""Where a frame's number and its caption stand, from its own token."""


class Guidance(torch.nn.Module):
    """Says what the lower half of the model must gather, and where its upper half must look.

    In each method, `ids` are a batch of lessons, and `shown` is the look of each frame in them.
    """

    def __init__(self, config: Any, tokenizer: Any, looks: Looks) -> None:
        super().__init__()
        self._image, width = config.image_token_id, config.text_config.hidden_size
        self._user = tokenizer.convert_tokens_to_ids(USER)
        things = sorted({thing for thing, _ in looks})
        self._things = torch.tensor([things.index(thing) for thing, _ in looks])
        self._names = torch.tensor(tokenizer([" ".join(look) for look in looks])["input_ids"])
        self._words, numbers = (
            torch.tensor(tokenizer(list(map(str, each)))["input_ids"]).flatten()
            for each in (WORDS, range(DURATION_S))
        )
        self._keys = torch.cat([self._names.flatten(), self._words, numbers])
        self.frame, self.before = (torch.nn.Linear(width, len(each)) for each in (looks, things))

    def gathering(
        self, states: torch.Tensor, embeddings: torch.Tensor, ids: torch.Tensor, shown: torch.Tensor
    ) -> torch.Tensor:
        """Probes a frame for its label and the frame before it, and a caption for its frame.

        A label is read with the words' own embeddings, so that a later layer can copy it.
        """
        rows, at = (ids == self._image).nonzero(as_tuple=True)
        states = functional.layer_norm(states, states.shape[-1:])
        follows = (rows == rows.roll(1)) & (at > at.roll(1))
        guesses = (
            (states[rows, at] @ embeddings.T, ids[rows, (at + _LABEL).clamp(min=0)]),
            (self.frame(states[rows, at + _CAPTION]), shown),
            (self.before(states[rows, at][follows]), self._things[shown.roll(1)][follows]),
        )
        losses = (functional.cross_entropy(guess, true, reduction="sum") for guess, true in guesses)
        return torch.stack(list(losses)).sum() / max(1, len(rows))

    def looking(
        self, attentions: Sequence[torch.Tensor], ids: torch.Tensor, shown: torch.Tensor
    ) -> torch.Tensor:
        """One head of each layer must attend to the frames last named, and one to the next."""
        losses = []
        for head, wanted in enumerate(self.targets(ids, shown)):
            asks = wanted.any(-1)
            shares = [(weights[:, head][asks] * wanted[asks]).sum(-1) for weights in attentions]
            losses.append(-(torch.cat(shares) + 1e-6).log().sum() / max(1, int(asks.sum())))
        return torch.stack(losses).sum() / len(attentions)

    def targets(self, ids: torch.Tensor, shown: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        """For each token, masks of the frames that were last named, and of those after them.

        A frame is named by its thing, colour, number or caption, within one question and its reply.
        """
        rows, at = (ids == self._image).nonzero(as_tuple=True)
        offsets, (things, colours) = torch.arange(ids.shape[1]), self._names[shown].T

        def latest(mask: torch.Tensor) -> torch.Tensor:
            return (offsets * mask).cummax(1).values

        def placed(tokens: torch.Tensor, shift: int = 0) -> torch.Tensor:
            return torch.full_like(ids, -1).index_put((rows, at + shift), tokens)[:, None]

        frames_end = (offsets * (ids == self._image)).amax(1, keepdim=True) + _CAPTION
        said = latest(torch.isin(ids, self._keys) & (offsets > frames_end))
        counts = (said > latest(ids == self._user)) & (ids != 0)  # 0 pads a row.
        key = ids.gather(1, said).where(counts, -2)[..., None]
        number, caption = ids[rows, (at + _LABEL).clamp(min=0)], ids[rows, at + _CAPTION]
        caption = caption.where(torch.isin(caption, self._words), -1)
        named = (key == placed(things)) | (key == placed(colours)) | (key == placed(number))
        named |= key == placed(caption, _CAPTION)
        changes = (rows == rows.roll(1)) & (at > at.roll(1)) & (things != things.roll(1))
        return named, key == placed(things.roll(1).where(changes, -1))
