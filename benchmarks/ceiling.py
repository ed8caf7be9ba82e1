"""Whether the study model answers each kind of question from the right frames.

That is the ceiling of any search. The videos are new to the model, and belong to no study's split.
The first run pretrains the model.
"""

import random
import tempfile
from collections import defaultdict
from pathlib import Path
from statistics import fmean

from harness import print_hardware, verdict

from reelseek.components.config import params
from reelseek.components.methods.method import build_agent
from reelseek.components.models.toy.catalog import pretrain_if_needed
from reelseek.components.pipeline.defaults import params_text
from reelseek.components.policies.references import load_policies
from reelseek.components.rewards.matcher import is_correct
from reelseek.components.synthetic.puzzle_set import generate
from reelseek.components.types import Completion, Episode, Observation, Request, Turn
from reelseek.components.video.library import VideoLibrary

VIDEOS, SEED = 8, 1000


def request(sample, agent, library, count, rng):
    """CSV's re-answer, from a frame of each clue and random others, up to `count` in all."""
    video = library.open(sample.video)
    times_s = [rng.uniform(*span) for span in sample.evidence_s]
    times_s += [rng.uniform(0, video.duration_s) for _ in range(count - len(times_s))]
    seen = Observation(video.frames_at(sorted(times_s)))
    episode = Episode(sample.id, "answered", turns=(Turn(Completion(""), observations=(seen,)),))
    return Request(sample.id, agent.reanswer_conversation(sample.without_target(), episode))


def main():
    print_hardware()
    settings = params.validate(params.parse(params_text("study"), "study"), "study")
    agent, library, rng = build_agent(settings.method), VideoLibrary(settings), random.Random(0)
    pretrain_if_needed(settings.model.name)
    policy = load_policies(settings.model.name, settings, library)(0.0, 0)
    with tempfile.TemporaryDirectory() as folder:
        few = settings.data.sample_set.model_copy(update={"videos": VIDEOS})
        samples = [sample for sample, _ in generate(Path(folder), few, SEED)]
        for count in (2, 6):
            requests = [request(sample, agent, library, count, rng) for sample in samples]
            right = defaultdict(list)
            for sample, reply in zip(samples, policy.reply(requests, 8), strict=True):
                right[sample.tags["kind"]].append(is_correct(sample, reply.text))
            for kind, marks in right.items():
                verdict(
                    f"{kind}, {len(marks)} questions, {count} frames", fmean(marks), at_least=0.9
                )


if __name__ == "__main__":
    main()
