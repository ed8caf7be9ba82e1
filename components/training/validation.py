"""Lets a trainer end on the checkpoint that answers most validation questions."""

from collections.abc import Callable
from typing import Any

from trl.models import unwrap_model_for_generation

from reelseek.components.training.zero import others_left_whole

VALIDATION_ACCURACY = "validation_accuracy"
Validate = Callable[[], float]
"""The accuracy of the weights as they are now."""


def validation_arguments(validate: Validate | None, checkpoint_steps: int) -> dict[str, Any]:
    return {
        "eval_strategy": "steps" if validate else "no",
        "eval_steps": checkpoint_steps,
        "load_best_model_at_end": bool(validate),
        "metric_for_best_model": "accuracy" if validate else None,
    }


def evaluate(trainer: Any, validate: Validate | None) -> dict[str, float]:
    """Stands in for `Trainer.evaluate`, which would score the loss on `eval_dataset`."""
    assert validate
    with unwrap_model_for_generation(trainer.model_wrapped, trainer.accelerator):
        trainer.model.eval()
        with others_left_whole(trainer.args):
            accuracy = validate()
        trainer.model.train()
    trainer.state.log_history[-1][VALIDATION_ACCURACY] = accuracy
    metrics = {VALIDATION_ACCURACY: accuracy}
    trainer.callback_handler.on_evaluate(trainer.args, trainer.state, trainer.control, metrics)
    return {"eval_accuracy": accuracy}
