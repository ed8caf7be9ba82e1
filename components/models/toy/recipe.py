"""The study models' recipes, and the cache folders that are named for them."""

import logging
import random
import tempfile
from collections.abc import Callable, Iterator, Sequence
from dataclasses import asdict, dataclass, replace
from functools import cache, partial
from itertools import islice, product
from pathlib import Path
from typing import Any

import torch
import transformers
from filelock import FileLock

from reelseek.components.models.toy import puzzle_examples, scene_examples
from reelseek.components.models.toy.pretraining import (
    Phase,
    initialise,
    train_language,
    train_tower,
)
from reelseek.components.models.toy.puzzle_examples import Exchange
from reelseek.components.models.toy.vocabulary import (
    CALL,
    CHAT_TEMPLATE,
    COMMON_WORDS,
    MORE_CALLS,
    MORE_WORDS,
    learn_tokenizer,
    written,
)
from reelseek.components.runtime.cache import cache_key, cache_root, writing
from reelseek.components.synthetic.pictures import COLOURS, PLAIN
from reelseek.components.synthetic.shots import PHOTOS, SHAPES

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Recipe:
    revision: int
    """Raise it when the drawings, the tokenizer or the training loops change. If the weights then
    differ, give the recipe a new name too, as stored adapters name their base."""
    width: int
    layers: int
    heads: int
    most_frames: int
    takes: int
    """Drawings of each thing in each colour. None is in a video that is trained or scored on."""
    tower: Phase
    language: Phase
    lesson: Callable[[Sequence[str], int, random.Random], list[Exchange]]
    looks: tuple[tuple[str, str], ...]
    words: str
    calls: tuple[str, ...]


_PUZZLES = Recipe(
    revision=1,
    width=72,
    layers=4,
    heads=3,
    most_frames=9,
    takes=24,
    tower=Phase(steps=500, batch_size=48, matrix_rate=0.01, other_rate=1e-3),
    language=Phase(steps=1800, batch_size=12, matrix_rate=0.01, other_rate=3e-3, decay=0.1),
    lesson=puzzle_examples.lesson,
    looks=tuple(product([*PHOTOS, *SHAPES], COLOURS)),
    words=COMMON_WORDS,
    calls=CALL,
)
_SCENES = replace(
    _PUZZLES,
    most_frames=16,
    language=replace(_PUZZLES.language, neighbours=0.5, looking=0.5),
    lesson=scene_examples.lesson,
    looks=tuple(product(PHOTOS, [*COLOURS, PLAIN])),
    words=f"{COMMON_WORDS} {MORE_WORDS}",
    calls=CALL + MORE_CALLS,
)
RECIPES = {
    "study": _PUZZLES,
    "study-scenes-2": _SCENES,
    # What it learns depends on luck, but stored adapters fit no other base.
    "study-scenes": replace(
        _SCENES,
        language=replace(_SCENES.language, steps=3600, looking=None),
        lesson=partial(scene_examples.lesson, sentences=False),
    ),
}


def study_model_folder(name: str, seed: int = 0) -> Path:
    return cache_root() / "models" / f"{name}-{_key(RECIPES[name])}{f'-{seed}' if seed else ''}"


def pretrain_study_model(name: str, seed: int) -> None:
    """Takes minutes, unless the cache has the model."""
    if (folder := study_model_folder(name, seed)).exists():
        return
    with writing(cache_root()):
        folder.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(f"{folder}.lock"):
            if not folder.exists():
                logger.info("Pretraining the study model, once. It is kept in %s.", folder)
                with tempfile.TemporaryDirectory(dir=folder.parent) as scratch:
                    _build(built := Path(scratch, "model"), RECIPES[name], seed)
                    built.rename(folder)


@cache
def _key(recipe: Recipe) -> str:
    """The first lessons are part of it, so that a new kind of question makes a new model."""
    first = map(written, islice(_lessons(recipe.words.split(), recipe), 200))
    given = asdict(recipe, dict_factory=lambda pairs: {k: v for k, v in pairs if v is not None})
    return cache_key(given | {"lesson": list(first)}, CHAT_TEMPLATE)[:16]


def _lessons(words: Sequence[str], recipe: Recipe, seed: int = 0) -> Iterator[list[Exchange]]:
    rng = random.Random(f"pretraining lessons{seed or ''}")
    while True:
        yield recipe.lesson(words, recipe.most_frames, rng)


def _build(folder: Path, recipe: Recipe, seed: int) -> None:
    """Every seed has the same tokenizer, and its own first weights and examples."""
    turns = [t for each in islice(_lessons(recipe.words.split(), recipe), 500) for t in each]
    texts = [part for turn in turns for part in (*turn.asked, turn.reply) if isinstance(part, str)]
    tokenizer = learn_tokenizer([*texts, recipe.words, *map(str, range(201))], recipe.calls)
    words = sorted({word for text in texts for word in text.split() if word.isalpha()})
    processor = transformers.Qwen2_5_VLProcessor(
        image_processor=transformers.Qwen2VLImageProcessor(),
        video_processor=transformers.Qwen2VLVideoProcessor(),
        tokenizer=tokenizer,
        chat_template=CHAT_TEMPLATE,
    )
    with torch.random.fork_rng(devices=[]), torch.enable_grad():
        torch.manual_seed(seed)
        model = transformers.AutoModelForImageTextToText.from_config(_config(tokenizer, recipe))
        initialise(model.model.language_model)
        features = train_tower(model, processor, recipe.looks, recipe.takes, recipe.tower)
        taught = _lessons(words, recipe, seed)
        train_language(model, tokenizer, recipe.looks, features, taught, recipe.language)
    model.save_pretrained(folder)
    processor.save_pretrained(folder)


def _config(tokenizer: Any, recipe: Recipe) -> Any:
    token, pairs = tokenizer.convert_tokens_to_ids, recipe.width // recipe.heads // 2
    return transformers.Qwen2_5_VLConfig(
        text_config={
            "vocab_size": len(tokenizer),
            "hidden_size": recipe.width,
            "intermediate_size": 2 * recipe.width,
            "num_hidden_layers": recipe.layers,
            "num_attention_heads": recipe.heads,
            "num_key_value_heads": recipe.heads,
            "rope_parameters": {
                "rope_type": "default",
                "rope_theta": 1e6,
                "mrope_section": [pairs - 4, 2, 2],
            },
            "bos_token_id": None,
            "eos_token_id": tokenizer.eos_token_id,
        },
        vision_config={
            "depth": 1,
            "hidden_size": 64,
            "intermediate_size": 128,
            "num_heads": 2,
            "out_hidden_size": recipe.width,
            "fullatt_block_indexes": [0],
        },
        tie_word_embeddings=True,
        vision_start_token_id=token("<|vision_start|>"),
        vision_end_token_id=token("<|vision_end|>"),
        image_token_id=token("<|image_pad|>"),
        video_token_id=token("<|video_pad|>"),
    )
