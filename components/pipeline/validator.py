"""Scores a model in training on the validation split, for `keep_best`."""

from statistics import fmean

from reelseek.components.agent.agent import Agent
from reelseek.components.agent.rollout import run_episodes
from reelseek.components.data.samples import read_samples
from reelseek.components.errors import ReelseekError
from reelseek.components.models.sampling import TokenGenerator
from reelseek.components.models.vlm import Vlm
from reelseek.components.pipeline.context import StageContext
from reelseek.components.policies.local import LocalPolicy
from reelseek.components.rewards.terms import accuracy
from reelseek.components.training.validation import Validate
from reelseek.components.types import Episode
from reelseek.components.video.library import VideoLibrary


def validator(context: StageContext, vlm: Vlm, agent: Agent, library: VideoLibrary) -> Validate:
    """A function that returns the model's accuracy in greedy episodes, scored by rule."""
    file, size = context.outputs_of("index") / "validation.jsonl", context.settings.model.batch_size
    samples = read_samples(file)
    if not samples:
        raise ReelseekError(
            f"{context.name}.keep_best needs validation questions, and there are none. "
            "Raise data.validation_fraction, or turn it off."
        )
    questions = [sample.without_target() for sample in samples]

    def validate() -> float:
        episodes: list[Episode] = []
        for start in range(0, len(questions), size):
            policy = LocalPolicy(context.name, vlm.encoder, TokenGenerator(vlm, 0.0, 0))
            episodes += run_episodes(questions[start : start + size], agent, policy, library)
        if failed := next((episode for episode in episodes if episode.error), None):
            raise ReelseekError(
                f"Validation sample {failed.id}: {failed.error}\n"
                "Training resumes from its last checkpoint when you run again."
            )
        return fmean(map(accuracy, samples, episodes))

    return validate
