"""What the two filters share: a failure is never a verdict, and every drop is accounted for."""

import logging
import time
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field

from reelseek.components.data.funnel import COST
from reelseek.components.data.samples import write_samples
from reelseek.components.errors import ReelseekError
from reelseek.components.inference.batches import run_batched
from reelseek.components.inference.loading import LoadedAgent
from reelseek.components.pipeline.context import StageContext, track
from reelseek.components.policies.api import usage
from reelseek.components.policies.references import cluster_for, threads_for
from reelseek.components.rewards.judge import Judge
from reelseek.components.runtime.batching import stop_on_failures
from reelseek.components.runtime.files import write_json, write_records
from reelseek.components.tracking.runs import Run
from reelseek.components.types import Dropped, Episode, Sample

logger = logging.getLogger(__name__)

_FEW = 20
NO_VERDICT = "no_verdict"
_NO_VERDICT_REMEDY = "a model refused, or was cut off. Each record gives the remedy."


@dataclass
class FilterRun:
    """One execution of a filtering stage, with its MLflow run and the tokens that it spent."""

    context: StageContext
    run: Run
    remedies: Mapping[str, str]
    """Advice for each reason to drop a question."""
    tokens: list[int] = field(default_factory=list)

    def attempt(
        self,
        label: str,
        name: str,
        reference: str,
        load: Callable[[], LoadedAgent],
        samples: Sequence[Sample],
        judge: Judge | None,
    ) -> list[Episode]:
        """An episode for each sample. Any failure among them is one that no rerun would mend."""
        settings, journal = self.context.settings, self.context.progress / name
        size, compute = settings.model.batch_size, cluster_for(reference, settings)
        threads = threads_for(reference, settings)
        episodes = run_batched(label, load, samples, journal, size, compute, threads, judge)
        stop_on_failures(episodes)
        replies = (turn.completion for episode in episodes for turn in episode.turns)
        self.tokens += (reply.prompt_tokens + reply.reply_tokens for reply in replies)
        return episodes

    def keep(
        self, samples: Sequence[Sample], dropped: Sequence[Dropped], purpose: str = ""
    ) -> None:
        """Writes train.jsonl and dropped.jsonl, or PURPOSE.jsonl and dropped-PURPOSE.jsonl."""
        context, gone = self.context, {drop.id for drop in dropped}
        kept = [sample for sample in samples if sample.id not in gone]
        reasons = Counter(drop.reason for drop in dropped)
        record = f"dropped-{purpose}.jsonl" if purpose else "dropped.jsonl"
        write_records(context.out / record, dropped)
        counts = {"kept": len(kept), **{f"dropped/{name}": n for name, n in reasons.items()}}
        prefix = purpose and f"{purpose}/"
        self.run.log_metrics({"samples": len(samples)} | {prefix + k: n for k, n in counts.items()})
        summary = f"{context.name} kept {len(kept)} of {len(samples)} training questions"
        summary += purpose and f" for {purpose}"
        remedies = {NO_VERDICT: _NO_VERDICT_REMEDY, **self.remedies}
        if len(kept) < (needed := context.settings.filter.min_samples):
            lines = [
                f"{summary}, which is too few: filter.min_samples is {needed}.",
                *(f"  {count} {reason}: {remedies[reason]}" for reason, count in reasons.items()),
                f"Or add questions. Each drop is in outputs/{context.name}/{record}.",
            ]
            raise ReelseekError("\n".join(lines))
        logger.info("%s%s.", summary, "".join(f"; {n} {reason}" for reason, n in reasons.items()))
        if dropped and len(kept) < _FEW:
            advice = "".join(f"\n  {n} {why}: {remedies[why]}" for why, n in reasons.items())
            logger.warning("So few questions teach the format at best. Add more.%s", advice)
        if failed := next((drop for drop in dropped if drop.reason == NO_VERDICT), None):
            logger.warning("No verdict on %s, for one: %s", failed.id, failed.detail)
        write_samples(context.out / f"{purpose or 'train'}.jsonl", kept, root=context.root)


@contextmanager
def filtering(context: StageContext, remedies: Mapping[str, str]) -> Iterator[FilterRun]:
    started_s = time.monotonic()
    with track(context) as run:
        try:
            yield (step := FilterRun(context, run, remedies))
        finally:
            # A stage that resumes adds to what its earlier attempts cost.
            costs = usage() | {"seconds": time.monotonic() - started_s}
            earlier = run.store.get_run(run.id).data.metrics
            run.log_metrics({name: earlier.get(name, 0) + cost for name, cost in costs.items()})
        run.log_metrics({"tokens": sum(step.tokens)})
    write_json(context.out / COST, {"format": 1, "tokens": sum(step.tokens)})
