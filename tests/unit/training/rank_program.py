"""What each rank does in test_deepspeed.py. Arguments: a folder, and ZeRO stages."""

import gc
import os
import sys
from pathlib import Path

import torch
from accelerate.state import AcceleratorState
from transformers import AutoModel
from transformers.integrations.deepspeed import unset_hf_deepspeed_config

from reelseek.components.models import logprobs
from reelseek.components.models.toy.tiny import tiny_model_folder
from reelseek.components.runtime.process import tune_process
from reelseek.components.training import ranks
from reelseek.components.types import Sample
from tests.gym import COLOURS, Dice, TrainingHarness


class LoadingDice(Dice):
    """Loads a model during a rollout, as the first search of captions does."""

    helper = None

    def parse(self, completion):
        self.helper = self.helper or AutoModel.from_pretrained(tiny_model_folder(1))
        assert all(weight.numel() for weight in self.helper.parameters()), "ZeRO sharded it"
        return super().parse(completion)


def work(report):
    gc.freeze()  # DeepSpeed collects garbage many times a run, and would scan every import.
    logprobs.LOGITS_PER_CHUNK = 1000  # Three tokens, so the ranks have unequal numbers of chunks.
    for stage in sys.argv[2:]:
        train_under(stage, Path(sys.argv[1]), report)


def train_under(stage, folder, report):
    rank = int(os.environ["RANK"])
    question = "What colour is the square?"
    samples = [Sample(name, str(folder / f"{name}.mp4"), question, (), name) for name in COLOURS]
    compute = {"deepspeed": stage, "activation_checkpointing": True}

    def gym(name, dice=0.5, **sections):
        unset_hf_deepspeed_config()  # Each run loads its model as a fresh process would.
        return TrainingHarness(
            samples, folder / stage / name, {"compute": compute, **sections}, LoadingDice(dice)
        )

    def finish(name, run):
        episodes = [rollout.episode for rollout in getattr(run, "rollouts", [])]
        searches = sorted({episode.search_turns for episode in episodes})
        # As accelerate saw it, so that no stage can pass on an earlier one's configuration.
        seen = f"zero{AcceleratorState().deepspeed_plugin.zero_stage}"
        report({"stage": seen, "name": name, "rank": rank, "logs": run.logs, "searches": searches})
        if run.saved:
            torch.save(run.saved, folder / stage / f"{name}.pt")

    finish(
        "sft", gym("sft", model={"lora_rank": 0}, sft={"batch_size": 2, "epochs": 2}).fine_tune()
    )
    # One rank never searches, and the other does so three times, for frames that it must encode.
    model, method = {"lora_rank": 0, "cache_features": False}, {"max_searches": 3}
    rl = {"questions_per_step": 1}
    finish("uneven", gym("uneven", rank, model=model, method=method, rl=rl).reinforce())

    rl = {"steps": 4, "group_size": 2, "kl_beta": 0.0, "replay": "uniform"}
    finish("unbroken", gym("unbroken", rl=rl).reinforce())
    gym("resumed", rl=rl | {"steps": 2}).reinforce()
    finish("resumed", gym("resumed", rl=rl).reinforce())


if __name__ == "__main__":
    tune_process()
    ranks.serve(work)
