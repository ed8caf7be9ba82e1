"""One episode for each of many questions, saved as they come."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from pathlib import Path

from reelseek.components.agent.rollout import run_episodes
from reelseek.components.config.settings import Compute
from reelseek.components.inference.loading import LoadedAgent
from reelseek.components.runtime.batching import run_journalled
from reelseek.components.runtime.journal import Journal
from reelseek.components.types import Episode, Question, Sample


def bundles(samples: Sequence[Sample], size: int) -> list[list[Sample]]:
    """Whole videos' questions, packed up to `size`. One video may exceed it alone.

    Padding changes a model's rounding, and so now and then a greedy answer. Batches and shards are
    both cut from these, so a question has the same neighbours however a run is divided.
    """
    by_video = defaultdict(list)
    for sample in samples:
        by_video[sample.video].append(sample)
    packed: list[list[Sample]] = []
    for group in by_video.values():
        if packed and len(packed[-1]) + len(group) <= size:
            packed[-1] += group
        else:
            packed.append(group)
    return packed


def _ask(searcher: LoadedAgent, questions: Sequence[Question]) -> list[Episode]:
    episodes = run_episodes(questions, searcher.agent, searcher.new_policy(), searcher.library)
    return [episode.without_tokens() for episode in episodes]


def run_batched(
    label: str,
    load: Callable[[], LoadedAgent],
    samples: Sequence[Sample],
    journal: Path,
    batch_size: int,
    compute: Compute | None = None,
) -> list[Episode]:
    """An episode for each sample, in order. What `journal` holds is not run again."""
    groups = [{s.id: s.without_target() for s in bundle} for bundle in bundles(samples, batch_size)]
    episodes = run_journalled(
        label, groups, Journal(journal, Episode), load, _ask, batch_size=batch_size, compute=compute
    )
    return [episodes[sample.id] for sample in samples]
