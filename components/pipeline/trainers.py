"""What the training stages share. Each has a `train`, which runs here or once in every rank.

Run as a module, this is one rank.
"""

import importlib
import logging
import sys
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path

from reelseek.components.config.settings import Settings
from reelseek.components.data.mixing import shares
from reelseek.components.errors import ReelseekError
from reelseek.components.methods.method import build_agent
from reelseek.components.models.vlm import Vlm, load_vlm, weights_of
from reelseek.components.pipeline.context import StageContext, track
from reelseek.components.runtime.files import read_records, write_records
from reelseek.components.runtime.logs import set_up_logs
from reelseek.components.runtime.process import tune_process
from reelseek.components.tracking.training_videos import record_training_videos
from reelseek.components.training import ranks
from reelseek.components.training.loop import Job, Log
from reelseek.components.training.tokens import WorstCase, longest_question, worst_case
from reelseek.components.training.weights import make_trainable, save_trained
from reelseek.components.training.zero import world_size
from reelseek.components.types import Sample
from reelseek.components.video.library import VideoLibrary

logger = logging.getLogger(__name__)


def run_training(context: StageContext, train: Callable[[StageContext, Log], None]) -> None:
    compute = context.settings.compute
    if compute.deepspeed == "none" and (started := ranks.rank_count(compute)) > 1:
        raise ReelseekError(
            f"The launcher started {started} processes, and compute.deepspeed is none. "
            "Set it to zero2 or zero3."
        )
    with track(context) as run, run.curves() as log:
        if compute.deepspeed == "none":
            train(context, log)
        else:
            _launch_ranks(context, log)
    record_training_videos(context.out, context.settings.model.name)


def _launch_ranks(context: StageContext, log: Callable[..., None]) -> None:
    compute = context.settings.compute
    logger.info("Training in %d processes under %s.", ranks.rank_count(compute), compute.deepspeed)
    weights_of(context.settings.model.name)  # Only a lone process can build the tiny model.
    write_records(job := context.progress / "job.jsonl", [context])
    program = [sys.executable, "-P", "-m", __name__, str(job)]
    ranks.launch(program, compute, context.progress / "ranks", lambda entry: log(**entry))


def prepare(
    context: StageContext,
    settings: Settings,
    start: str,
    library: VideoLibrary,
    log: Log,
    ids: Sequence[str],
    merged_rank: int | None = None,
) -> tuple[Vlm, Job]:
    """The model `start`, ready to train, and a job that saves it as the stage's output.

    `ids` names the sample behind each example.
    """
    vlm = load_vlm(start, settings, library)
    make_trainable(vlm, settings, merged_rank)
    # ZeRO's checkpoints open only with as many processes as wrote them.
    checkpoints = context.progress / f"checkpoints-{world_size()}"
    save = partial(save_trained, vlm, settings, context.out)
    mix = shares(ids, context.root / "outputs")
    return vlm, Job(context.name, checkpoints, settings.seed, settings.compute, log, save, mix)


def report_tokens(vlm: Vlm, settings: Settings, samples: Sequence[Sample]) -> WorstCase:
    worst = worst_case(build_agent(settings.method), vlm.encoder, longest_question(samples))
    logger.info(
        "Worst case: %s tokens a sample, of which %s are the prompt.",
        *(f"{tokens:,}" for tokens in (worst.episode, worst.prompt)),
    )
    return worst


def _rank(job: Path, report: ranks.Report) -> None:
    (context,) = read_records(job, StageContext)
    stage = importlib.import_module(f"reelseek.components.stages.{context.name}")
    stage.train(context, lambda values, step: report({"values": values, "step": step}))


if __name__ == "__main__":
    set_up_logs()
    tune_process()
    ranks.serve(partial(_rank, Path(sys.argv[1])))
