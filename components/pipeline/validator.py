"""Scores a model in training on the validation split, for `keep_best`."""

from functools import partial
from statistics import fmean

from reelseek.components.agent.agent import Agent
from reelseek.components.agent.rollout import RETRY_TEMPERATURE, run_with_retries
from reelseek.components.data.samples import read_samples
from reelseek.components.errors import ReelseekError
from reelseek.components.models.sampling import TokenGenerator
from reelseek.components.models.vlm import Vlm
from reelseek.components.pipeline.context import StageContext
from reelseek.components.policies.local import LocalPolicy
from reelseek.components.rewards.terms import accuracy
from reelseek.components.training.validation import Validate
from reelseek.components.types import Episode, Policy
from reelseek.components.video.library import VideoLibrary


def validator(context: StageContext, vlm: Vlm, agent: Agent, library: VideoLibrary) -> Validate:
    """A function that scores the model by rule, with `eval`'s retries and re-answers."""
    file, size = context.outputs_of("index") / "validation.jsonl", context.settings.model.batch_size
    samples = read_samples(file)
    if not samples:
        raise ReelseekError(
            f"{context.name}.keep_best needs validation questions, and there are none. "
            "Raise data.validation_fraction or mark some as validation, or turn it off."
        )
    questions = [sample.without_target() for sample in samples]

    def policy(temperature: float, seed: int) -> Policy:
        return LocalPolicy(context.name, vlm.encoder, TokenGenerator(vlm, temperature, seed))

    def validate() -> float:
        retrying = partial(policy, RETRY_TEMPERATURE)
        episodes: list[Episode] = []
        for start in range(0, len(questions), size):
            asked = questions[start : start + size]
            episodes += run_with_retries(asked, agent, policy(0.0, 0), retrying, library)
        if failed := next((episode for episode in episodes if episode.error), None):
            raise ReelseekError(
                f"Validation sample {failed.id}: {failed.error}\n"
                "Training resumes from its last checkpoint when you run again."
            )
        return fmean(map(accuracy, samples, episodes))

    return validate
