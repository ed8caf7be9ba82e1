"""One episode for each of many questions, saved as they come."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path

from reelseek.components.agent.rollout import run_episodes
from reelseek.components.config.settings import Compute
from reelseek.components.inference.loading import LoadedAgent
from reelseek.components.policies.api import LASTING
from reelseek.components.runtime.journal import Journal
from reelseek.components.runtime.parallel import map_unordered
from reelseek.components.runtime.progress import progress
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
    for own in by_video.values():
        if packed and len(packed[-1]) + len(own) <= size:
            packed[-1] += own
        else:
            packed.append(own)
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
    """In the samples' order. What `journal` holds is not run again, and failures are retried."""
    finished, failed = Journal(journal, Episode), {}
    batches = []
    for bundle in bundles(samples, batch_size):
        left = [sample.without_target() for sample in bundle if sample.id not in finished.done]
        batches += [left[at : at + batch_size] for at in range(0, len(left), batch_size)]
    with progress(label, len(samples), "questions", len(samples) - sum(map(len, batches))) as bar:
        for _, episodes in map_unordered(
            load, _ask, batches, compute, lambda batch: batch[0].video
        ):
            for episode in episodes:
                if episode.error:
                    failed[episode.id] = episode
                else:
                    finished.add(episode.id, episode)
            bar.update(len(episodes))
            # An outage or a spending cap would meet every later batch too.
            if all(e.error and not e.error.endswith(LASTING) for e in episodes):
                for sample in samples:
                    failed.setdefault(sample.id, replace(episodes[0], id=sample.id))
                break
    return [finished.done.get(sample.id) or failed[sample.id] for sample in samples]
