"""Filter 1: drops the questions that the base model answers from a few evenly spaced frames."""

from functools import partial

from reelseek.components.data.balance import spared
from reelseek.components.data.samples import read_samples
from reelseek.components.inference.loading import load_agent
from reelseek.components.methods.method import guessing_agent
from reelseek.components.pipeline.context import StageContext
from reelseek.components.pipeline.filtering import NO_VERDICT, filtering
from reelseek.components.rewards.judge import load_judge
from reelseek.components.rewards.terms import accuracy
from reelseek.components.types import Dropped

_REMEDIES = {
    "guessable": "the base model needs no search for them. "
    "Set filter.guess_frames=0 to keep them all the same."
}


def run(context: StageContext) -> None:
    settings = context.settings
    samples = read_samples(context.outputs_of("index") / "train.jsonl")
    dropped = []
    with filtering(context, _REMEDIES) as step:
        # A few frames cannot show that an event never happens, nor every time that it does.
        asked = [sample for sample in samples if sample.events_s is None]
        if asked and (frames := settings.filter.guess_frames):
            base, label = settings.model.name, f"Guessing from {frames} frames"
            load = partial(load_agent, base, settings, guessing_agent(frames))
            episodes = step.attempt(label, "guesses", base, load, asked, load_judge(settings))
            for sample, episode in zip(asked, episodes, strict=True):
                if failure := episode.failure:
                    dropped.append(Dropped(sample.id, context.name, NO_VERDICT, failure.cause))
                elif accuracy(sample, episode):
                    detail = f"The base model answered {episode.answer!r} from {frames} frames."
                    dropped.append(Dropped(sample.id, context.name, "guessable", detail))
        kept = spared(asked, {drop.id for drop in dropped if drop.reason == "guessable"})
        step.keep(samples, [drop for drop in dropped if drop.id not in kept])
