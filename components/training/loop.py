"""What SFT and RL share: trainer arguments, checkpoints and a guard on the loss."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import torch
from transformers import PrinterCallback, TrainerCallback, TrainingArguments

from reelseek.components.config.resources import memory_advice
from reelseek.components.config.settings import Compute
from reelseek.components.errors import ReelseekError
from reelseek.components.models.vlm import Vlm, dtype_of
from reelseek.components.runtime.devices import has_gpu
from reelseek.components.runtime.progress import progress
from reelseek.components.training import zero
from reelseek.components.training.plan import schedule
from reelseek.components.training.weights import widen_trained

Log = Callable[[dict[str, float], int], None]
"""Receives the metrics of each update, and an empty set when all so far must be written."""
_COMPLETE = "complete"
_CHECKPOINTING = (
    "activation_checkpointing"
    if hasattr(TrainingArguments, "activation_checkpointing")
    else "gradient_checkpointing"  # Its name before transformers 5.23.
)


@dataclass(frozen=True)
class Job:
    name: str
    """The stage, which is also the name of its settings' section."""
    checkpoints: Path
    seed: int
    compute: Compute
    log: Log
    save: Callable[[list[dict[str, float]]], None]
    """Called with each update's metrics, in one process, while the model's weights are whole."""
    shares: Sequence[float] = ()
    """How often each example is drawn, against the others. By default, equally."""

    def order(self, examples: int, length: int) -> list[int]:
        return schedule(self.shares or [1] * examples, length, self.seed)


def trainer_arguments(job: Job, checkpoint_steps: int) -> dict[str, Any]:
    return {
        "output_dir": str(job.checkpoints),
        "seed": job.seed,
        "use_cpu": not has_gpu(),
        "bf16": dtype_of(job.compute) == torch.bfloat16,
        _CHECKPOINTING: job.compute.activation_checkpointing,
        "deepspeed": zero.config(job.compute),
        "dataloader_pin_memory": False,
        "remove_unused_columns": False,
        "logging_steps": 1,
        "logging_nan_inf_filter": False,
        "report_to": "none",
        "disable_tqdm": True,
        "save_steps": checkpoint_steps,
        "save_total_limit": 2,
    }


def last_checkpoint(job: Job) -> Path | None:
    whole = [marker.parent for marker in job.checkpoints.glob(f"checkpoint-*/{_COMPLETE}")]
    return max(whole, key=lambda folder: int(folder.name.split("-")[-1]), default=None)


def train(trainer: Any, vlm: Vlm, job: Job, shown: str) -> None:
    """Trains from the last whole checkpoint, with the metric `shown` beside the progress."""
    if trainer.args.n_gpu > 1:
        raise ReelseekError(
            f"{trainer.args.n_gpu} GPUs are visible. Set compute.deepspeed to train on them all, "
            "or choose one with CUDA_VISIBLE_DEVICES=0."
        )
    # transformers saves Qwen's weights under older names, which its Trainer skips on resuming.
    base = vlm.features.model
    base.save_pretrained = partial(base.save_pretrained, save_original_format=False)
    widen_trained(vlm, job.compute)  # TRL narrows the adapter of a 4-bit model.
    last = last_checkpoint(job)
    trainer.remove_callback(PrinterCallback)
    trainer.add_callback(_Watcher(job, shown, trainer.accelerator.wait_for_everyone))
    try:
        with zero.tower_left_whole(vlm, job.compute):
            trainer.train(resume_from_checkpoint=str(last) if last else None)
    except torch.OutOfMemoryError as error:
        advice = memory_advice(job.name)
        raise ReelseekError(f"{job.name} ran out of GPU memory. {advice}") from error
    finally:
        del base.save_pretrained
    with zero.gathered(vlm, job.compute):
        if trainer.is_world_process_zero():
            job.save([step for step in trainer.state.log_history if "loss" in step])


class _Watcher(TrainerCallback):
    def __init__(self, job: Job, shown: str, barrier: Callable[[], None]) -> None:
        self._job = job
        self._shown = shown
        self._barrier = barrier

    def on_train_begin(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        state.compute_steps(args, state.max_steps)  # A checkpoint brings its own checkpoint_steps.
        label = f"{'Resuming' if state.global_step else 'Training'} {self._job.name}"
        self._bar = progress(label, state.max_steps, "steps", state.global_step)

    def on_log(self, args: Any, state: Any, control: Any, logs: dict[str, Any], **_: Any) -> None:
        if "loss" not in logs:  # The closing summary.
            return
        # A step is logged before it is saved, so bad weights never reach a checkpoint.
        if not math.isfinite(logs["loss"] + (logs.get("grad_norm") or 0.0)):
            last = last_checkpoint(self._job)
            raise ReelseekError(
                f"The loss or its gradient is not finite at step {state.global_step} of "
                f"{self._job.name}. Lower {self._job.name}.learning_rate. "
                + (f"The last good checkpoint is {last}." if last else "No step was saved yet.")
            )
        if state.is_world_process_zero:
            self._job.log({k: v for k, v in logs.items() if v is not None}, state.global_step)
            if control.should_save:  # A run that resumes from it will not log these steps again.
                self._job.log({}, state.global_step)
        if logs.get(self._shown) is not None:
            self._bar.set_postfix_str(f"{self._shown} {logs[self._shown]:.3f}", refresh=False)
        self._bar.update()

    def on_evaluate(
        self, args: Any, state: Any, control: Any, metrics: dict[str, float], **_: Any
    ) -> None:
        if state.is_world_process_zero:
            self._job.log(metrics, state.global_step)

    def on_save(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        self._barrier()
        if state.is_world_process_zero:
            (self._job.checkpoints / f"checkpoint-{state.global_step}" / _COMPLETE).touch()

    def on_train_end(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        self._bar.close()
