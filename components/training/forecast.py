"""What a run would ask of the machine, in words, from its settings and the model's shape."""

from collections.abc import Sequence

from reelseek.components.config.settings import Settings
from reelseek.components.errors import ReelseekError
from reelseek.components.methods.method import build_agent, evaluation_choice
from reelseek.components.methods.presets import phases_of
from reelseek.components.models.published import PAPER_MODEL, paper_config
from reelseek.components.models.vlm import load_encoder, weights_of
from reelseek.components.training.memory import estimate_bytes
from reelseek.components.training.ranks import rank_count
from reelseek.components.training.tokens import check_room, longest_question, worst_case
from reelseek.components.types import Question, Sample
from reelseek.components.video.library import VideoLibrary

_ASSUMED_WORDS = 60


def forecast(settings: Settings, samples: Sequence[Sample]) -> list[str]:
    """Downloads no weights. Without samples, it assumes a long question."""
    name = settings.model.name
    # The tiny model has the paper's template, and spends a token on each byte: an upper bound.
    stand_in = name == PAPER_MODEL
    source = weights_of("tiny" if stand_in else name)[0]
    try:
        encoder = load_encoder(source, settings.model.frame_tokens, VideoLibrary(settings))
    except ReelseekError as error:
        return [f"There is no estimate of tokens or memory. {error}"]
    question = longest_question(samples) if samples else Question("", "", "word " * _ASSUMED_WORDS)
    training, evaluation = (
        worst_case(build_agent(choice), encoder, question)
        for choice in (settings.method, evaluation_choice(settings.method, settings.evaluation))
    )
    lines = [
        "Worst-case tokens per sample, for "
        + ("the longest question" if samples else f"a question of {_ASSUMED_WORDS} words")
        + (", at one token a byte of text:" if stand_in else ":"),
        f"  training    {training.episode:7,} (prompt {training.prompt:,})",
        f"  evaluation  {evaluation.episode:7,} (prompt {evaluation.prompt:,})",
    ]
    if "rl" not in phases_of(settings):
        return lines
    check_room(training, settings)
    if training.episode > (limit := settings.rl.max_episode_tokens):
        lines.append(f"  RL ends an episode early at rl.max_episode_tokens, {limit:,}.")
    compute, ranks = settings.compute, rank_count(settings.compute)
    uses = estimate_bytes(paper_config() if stand_in else encoder.config, settings, training, ranks)
    where = f" in each of {ranks} processes" if ranks > 1 else ""
    lines += ["", f"Memory estimate for RL{where}: {sum(uses.values()) / 1e9:.1f} GB"]
    lines += [f"  {use:15}{amount / 1e9:6.1f} GB" for use, amount in uses.items()]
    if compute.engine == "vllm":
        lines.append(f"  vLLM takes {compute.vllm_memory_fraction:.0%} of each GPU besides.")
    return lines
