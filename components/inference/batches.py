"""One episode for each of many questions, saved as they come."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from pathlib import Path

from reelseek.components.agent.rollout import run_episodes
from reelseek.components.config.settings import Compute
from reelseek.components.inference.loading import LoadedAgent
from reelseek.components.rewards.background import in_background
from reelseek.components.rewards.judge import Judge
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


def _ask(loaded: LoadedAgent, questions: Sequence[Question]) -> list[Episode]:
    episodes = run_episodes(questions, loaded.agent, loaded.new_policy(), loaded.library)
    return [episode.without_tokens() for episode in episodes]


def run_batched(
    label: str,
    load: Callable[[], LoadedAgent],
    samples: Sequence[Sample],
    journal: Path,
    batch_size: int,
    compute: Compute | None = None,
    threads: int | None = None,
    judge: Judge | None = None,
) -> list[Episode]:
    """An episode for each sample, in order. What `journal` holds is not run again.

    `compute` and `threads` are as for `run_journalled`. A `judge` gives each episode its verdict on
    the answer, and starts on it while the others run.
    """
    groups = [{s.id: s.without_target() for s in bundle} for bundle in bundles(samples, batch_size)]
    by_id = {sample.id: sample for sample in samples}
    with in_background(judge) as background:

        def start_judging(_: object, episodes: Sequence[Episode]) -> Sequence[Episode]:
            if background:
                background.start([by_id[each.id] for each in episodes], episodes, consistency=False)
            return episodes

        done = run_journalled(
            label,
            groups,
            Journal(journal, Episode),
            load,
            _ask,
            batch_size=batch_size,
            compute=compute,
            threads=threads,
            finish=start_judging,
        )
        episodes = [done[sample.id] for sample in samples]
        return background.review(samples, episodes, consistency=False) if background else episodes
