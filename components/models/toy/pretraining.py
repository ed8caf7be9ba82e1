"""Trains the study model from nothing: first its vision tower, then its language model."""

import io
import random
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import torch
from PIL import Image
from torch.nn import functional
from torch.nn.utils.rnn import pad_sequence

from reelseek.components.models.families import QwenVl
from reelseek.components.models.toy.guidance import Guidance, Looks
from reelseek.components.models.toy.muon import Muon
from reelseek.components.models.toy.puzzle_examples import Exchange
from reelseek.components.models.toy.vocabulary import ASSISTANT, END, written
from reelseek.components.runtime.progress import progress
from reelseek.components.synthetic.shots import SHAPES, Shot, draw

_BATCHES_SORTED_TOGETHER = 8


@dataclass(frozen=True)
class Phase:
    steps: int
    batch_size: int
    matrix_rate: float
    """Muon's, for the weights inside the layers."""
    other_rate: float
    """Adam's, for embeddings, norms and biases."""
    decay: float = 0.0
    neighbours: float = 0.0
    """The weight of `Guidance.gathering`."""
    looking: float | None = None
    """The weight of `Guidance.looking`, if it is used."""


@torch.no_grad()
def initialise(language_model: Any) -> None:
    """Each head starts out copying from the tokens that are like its own.

    From the usual random start, a model this small seldom finds the frame that a word names.
    Embeddings are large, so that a token is still itself in the later layers.
    """
    language_model.embed_tokens.weight.normal_(std=0.4)
    language_model.norm.weight.fill_(0.4)
    for layer in language_model.layers:
        attention = layer.self_attn
        attention.k_proj.weight.copy_(torch.nn.init.orthogonal_(attention.q_proj.weight, 0.8))
        attention.o_proj.weight.copy_(0.3 * torch.nn.init.orthogonal_(attention.v_proj.weight).T)


def train_tower(model: Any, processor: Any, looks: Looks, takes: int, phase: Phase) -> torch.Tensor:
    """Teaches the tower to give a frame the summed embeddings of the words that caption it.

    Returns the features of `takes` drawings of each look, shaped (looks, takes, width).
    """
    family, rng = QwenVl(model.config, processor), random.Random("pretraining pictures")
    stills = []
    with progress("Drawing pictures for the study model", len(looks), "kinds") as bar:
        for look in looks:
            drawn = (_compressed(draw(Shot(*look), rng), rng) for _ in range(takes))
            stills += [family.resize(still, (1, 1)) for still in drawn]
            bar.update()
    inputs = family.pixels(stills)
    pixels, grid = inputs["pixel_values"].unflatten(0, (len(stills), -1)), inputs["image_grid_thw"]
    captions = [f"{a} {colour} {'shape' if a in SHAPES else 'border'}" for a, colour in looks]
    words = torch.tensor(processor.tokenizer(captions)["input_ids"])
    targets = model.get_input_embeddings()(words).detach().sum(1).repeat_interleave(takes, 0)
    spread: torch.Tensor = targets.var()

    def features(some: torch.Tensor) -> torch.Tensor:
        found = model.get_image_features(some.flatten(0, 1), grid[: len(some)], return_dict=True)
        return torch.cat(found.pooler_output)

    def loss() -> torch.Tensor:
        rows = torch.randint(len(pixels), (phase.batch_size,))
        noisy = pixels[rows] + 0.05 * torch.randn_like(pixels[rows])
        return functional.mse_loss(features(noisy), targets[rows]) / spread

    _optimise(model.model.visual, loss, phase, "Pretraining the study model's vision")
    with torch.no_grad():
        return torch.cat(list(map(features, pixels.split(64)))).view(len(looks), takes, -1)


def _compressed(still: Image.Image, rng: random.Random) -> Image.Image:
    still.save(data := io.BytesIO(), "JPEG", quality=rng.randint(60, 95))
    return Image.open(data).convert("RGB")


def train_language(
    model: Any,
    tokenizer: Any,
    looks: Looks,
    features: torch.Tensor,
    lessons: Iterator[Sequence[Exchange]],
    phase: Phase,
) -> None:
    """Next-token loss on the replies. A frame is one token, so positions simply count up."""
    assistant, end = tokenizer.convert_tokens_to_ids([ASSISTANT, END])
    batches = _batches(lessons, tokenizer, looks, phase.batch_size)

    language = model.model.language_model
    guidance = Guidance(model.config, tokenizer, looks) if phase.neighbours else None
    if phase.looking:
        model.set_attn_implementation("eager")  # The one that returns its weights.

    def loss() -> torch.Tensor:
        ids, shown = next(batches)
        embedded = model.get_input_embeddings()(ids)
        frames = features[shown, torch.randint(features.shape[1], shown.shape)]
        frames = frames + 0.1 * features.std() * torch.randn_like(frames)
        embedded = embedded.masked_scatter((ids == model.config.image_token_id)[..., None], frames)
        states = language(
            inputs_embeds=embedded,
            use_cache=False,
            output_hidden_states=bool(guidance),
            output_attentions=bool(phase.looking),
        )
        offsets = torch.arange(ids.shape[1])
        opened, closed = ((offsets * (ids == mark)).cummax(1).values for mark in (assistant, end))
        replying = (opened > closed)[:, :-1]
        # Adam would drive the tokens that no lesson holds together, until none could be learned.
        head = model.lm_head.weight
        present = ids.flatten().bincount(minlength=len(head))[:, None] > 0
        logits = states.last_hidden_state[:, :-1][replying] @ head.where(present, head.detach()).T
        value = functional.cross_entropy(logits, ids[:, 1:][replying])
        if guidance:
            half = len(language.layers) // 2
            gathered = guidance.gathering(states.hidden_states[half], head.detach(), ids, shown)
            value = value + phase.neighbours * gathered
            if phase.looking:
                looked = guidance.looking(states.attentions[half:], ids, shown)
                value = value + phase.looking * looked
        return value

    trained = torch.nn.ModuleList([language, *([guidance] if guidance else [])])
    _optimise(trained, loss, phase, "Pretraining the study model's language")


def _batches(
    lessons: Iterator[Sequence[Exchange]], tokenizer: Any, looks: Looks, size: int
) -> Iterator[tuple[torch.Tensor, torch.Tensor]]:
    """Padded ids of lessons of like length, and the look of each frame in them."""
    while True:
        drawn = [next(lessons) for _ in range(size * _BATCHES_SORTED_TOGETHER)]
        ids = tokenizer(list(map(written, drawn)))["input_ids"]
        # Mixed again afterwards, because a lesson's length tells much about its kind.
        order = sorted(range(len(drawn)), key=lambda n: len(ids[n]))
        for batch in torch.randperm(_BATCHES_SORTED_TOGETHER).tolist():
            rows = order[batch * size : (batch + 1) * size]
            parts = [part for n in rows for turn in drawn[n] for part in turn.asked]
            shown = [looks.index((p.thing, p.colour)) for p in parts if isinstance(p, Shot)]
            padded = pad_sequence([torch.tensor(ids[n]) for n in rows], batch_first=True)
            yield padded, torch.tensor(shown, dtype=torch.long)


def _optimise(
    module: torch.nn.Module, loss: Callable[[], torch.Tensor], phase: Phase, label: str
) -> None:
    weights = dict(module.named_parameters())
    inner = {name for name, w in weights.items() if w.ndim == 2 and "embed" not in name}
    muon = Muon(weight for name, weight in weights.items() if name in inner)
    others = [weight for name, weight in weights.items() if name not in inner]
    adam = torch.optim.Adam(others, betas=(0.9, 0.98), fused=True)
    running = 0.0
    with progress(label, phase.steps, "steps") as bar:
        for step in range(phase.steps):
            module.zero_grad()
            (value := loss()).backward()
            torch.nn.utils.clip_grad_norm_(weights.values(), 1.0, error_if_nonfinite=True)
            # A short warm-up, a level stretch, and a straight fall over the last half.
            scale = min((step + 1) / 30, 1.0, 2 * (1 - step / phase.steps))
            adam.param_groups[0]["lr"] = scale * phase.other_rate
            adam.step()
            muon.step(scale * phase.matrix_rate, phase.decay)
            running += (value.item() - running) / min(step + 1, 50)
            bar.set_postfix_str(f"loss {running:.4f}", refresh=False)
            bar.update()
