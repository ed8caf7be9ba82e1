"""Rollouts and a GRPO step, against one episode at a time with `generate` and TRL's stock loss.

Both sides run the same loop, searches, model and matrix kernels, and really sample every token.
So that they do the same work, each turn has a fixed length and is then read as a scripted action.
The sampled tokens differ from one rollout to the next, so only the prompt is ever shared.
"""

import argparse
import os
import random
import tempfile
from dataclasses import replace
from pathlib import Path

import torch
from harness import film, panned, photograph, print_hardware, side_by_side, verdict
from trl import GRPOTrainer

from reelseek.components.config.settings import Settings
from reelseek.components.methods.method import build_agent
from reelseek.components.methods.rewarding import reward_weights
from reelseek.components.models.encoding import Sampled
from reelseek.components.models.features import VisionFeatures
from reelseek.components.models.published import PAPER_MODEL, paper_config
from reelseek.components.models.sampling import TokenGenerator
from reelseek.components.models.toy.tiny import build_tiny_qwen
from reelseek.components.models.vlm import load_vlm
from reelseek.components.policies.local import LocalPolicy
from reelseek.components.runtime.process import tune_process
from reelseek.components.training.grpo import SearchTrainer
from reelseek.components.training.loop import Job
from reelseek.components.training.rollouts import RolloutCollector
from reelseek.components.training.weights import make_trainable
from reelseek.components.types import Sample, ToolCall
from reelseek.components.video.library import VideoLibrary

GROUP, SECONDS = 8, 24
# About what the trained cpu model writes for a call, an answer and a re-answer.
CALL_TOKENS, ANSWER_TOKENS, REANSWER_TOKENS = 42, 20, 3
QUERIES = ("a rocket", "rocket on a launch pad", "launch tower", "a cup of coffee")


def footage():
    """The camera always moves, so no two frames share their features."""
    photos = [photograph(name) for name in ("coffee", "astronaut", "rocket", "chelsea")]
    steps = SECONDS * 4 // len(photos)
    pictures = (panned(photo, (640, 360), n / steps) for photo in photos for n in range(steps))
    return film("training", pictures, fps=4)


class Scripted:
    """Keeps a policy's tokens, and replaces their text with two searches and an answer."""

    name = "scripted"

    def __init__(self, policy, dialect):
        self.policy, self.dialect, self.turn = policy, dialect, 0

    def reply(self, requests, max_tokens):
        turn, self.turn = self.turn, self.turn + 1
        tokens = (CALL_TOKENS, CALL_TOKENS, ANSWER_TOKENS, REANSWER_TOKENS)[turn]
        replies = self.policy.reply(requests, tokens)
        return [replace(reply, text=self.text(turn, n)) for n, reply in enumerate(replies)]

    def text(self, turn, number):
        rng = random.Random(number * 10 + turn)
        if turn < 2:
            start_s = rng.randrange(SECONDS - 8)
            window = {"start_time": start_s, "end_time": start_s + 8} if turn else {}
            call = ToolCall("seek_video_frames", {"query": rng.choice(QUERIES), **window})
            return self.dialect.write("", call)
        colour = "white" if number % 2 else "red"
        return self.dialect.write("", colour) if turn == 2 else colour


def pixel_inputs(vlm, sequences):
    pictures = [picture for encoded in sequences for picture in encoded.pictures.values()]
    inputs = vlm.family.pixels(list(map(vlm.encoder.image, pictures)))
    if "image_grid_thw" not in inputs:
        inputs["pixel_values"] = inputs["pixel_values"].unflatten(0, (len(sequences), -1))[:, :, 0]
    return {name: values.to(vlm.model.device) for name, values in inputs.items()}


def token_kinds(vlm, ids):
    qwen = hasattr(vlm.model.config, "vision_start_token_id")
    return {"mm_token_type_ids": (ids == vlm.family.placeholders[0]).long()} if qwen else {}


class PlainSampler:
    def __init__(self, vlm):
        self.vlm = vlm

    def sample(self, prompts, max_tokens):
        replies = []
        for prompt in prompts:
            ids = torch.tensor([prompt.ids], device=self.vlm.model.device)
            output = self.vlm.model.generate(
                input_ids=ids,
                **pixel_inputs(self.vlm, [prompt]),
                **token_kinds(self.vlm, ids),
                do_sample=True,
                top_k=0,
                use_cache=True,
                max_new_tokens=max_tokens,
                min_new_tokens=max_tokens,
                suppress_tokens=self.vlm.family.placeholders,
            )
            replies.append(Sampled(output[0, len(prompt.ids) :].tolist(), [0.0] * max_tokens))
        return replies


class Ours(SearchTrainer):
    def sampler(self, seed):
        return TokenGenerator(self._vlm, 1.0, seed)

    def _sample(self, samples, seed):
        encoder, environment = self._vlm.encoder, self._collector
        policy = LocalPolicy("benchmark", encoder, self.sampler(seed))
        self.model.eval()
        rollouts = environment.roll_out(
            samples, Scripted(policy, environment.agent.dialect), encoder
        )
        self.model.train()
        return rollouts

    def step(self):
        """Rollouts, the reference pass, the loss, its backward pass and the update."""
        passes = self.current_gradient_accumulation_steps = self.args.gradient_accumulation_steps
        self.create_optimizer()
        for _ in range(passes):
            self.training_step(self.model, [{"prompt": "0"} for _ in range(GROUP)], None)
        self.optimizer.step()
        self.model.zero_grad()


class Plain(Ours):
    def sampler(self, seed):
        return PlainSampler(self._vlm)

    def _get_per_token_logps_and_entropies(self, model, ids, mask, keep, batch_size=None, **given):
        sequences = [rollout.encoded for rollout in self._rollouts]
        given |= pixel_inputs(self._vlm, sequences) | token_kinds(self._vlm, ids)
        given["num_images"] = [len(encoded.pictures) for encoded in sequences]
        stock = GRPOTrainer._get_per_token_logps_and_entropies
        return stock(self, model, ids, mask, keep, batch_size=batch_size, **given)


def main(cache):
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--repeats", type=int, default=1)
    parser.add_argument(
        "--paper-shape", action="store_true", help=f"{PAPER_MODEL} with random weights, for a GPU"
    )
    args = parser.parse_args()
    print_hardware()
    model = {"cache_features": False}
    if args.paper_shape:
        build_tiny_qwen(cache / "model", shape=paper_config())
        model |= {"name": str(cache / "model"), "frame_tokens": 256}
    settings = Settings(model=model, rl={"questions_per_step": 1, "group_size": GROUP})
    library = VideoLibrary(settings)
    sample = Sample("q", str(footage()), "What colour is the rocket?", (), "white")
    for query in QUERIES:
        library.open(sample.video).search(query)
    environment = RolloutCollector(build_agent(settings.method), library, reward_weights(settings))
    job = Job("rl", cache / "checkpoints", 0, settings.compute, print, print)

    def trainer(kind):
        vlm = load_vlm(settings.model.name, settings, library)
        make_trainable(vlm, settings)
        vlm.family.placeholders.append(vlm.encoder.end_of_turn)  # No turn ends early.
        return kind(vlm, [sample], environment, settings.rl, job)

    plain, ours = trainer(Plain), trainer(Ours)

    def cold(work):
        def job():
            vlm = ours._vlm
            vlm.features = VisionFeatures(vlm.features.model, vlm.encoder, None)
            work()

        return job

    def roll_out(trainer):
        return trainer._sample([sample] * GROUP, 0)

    rollouts = roll_out(ours)  # Also compiles the kernels, which both sides share.
    shown = [frame for r in rollouts for frame in (*r.episode.preview, *r.episode.searched)]
    searched = [frame for rollout in rollouts for frame in rollout.episode.searched]
    assert {rollout.episode.search_turns for rollout in rollouts} == {2}
    print(
        f"{GROUP} rollouts of {len(rollouts[0].encoded.ids)} tokens. Distinct frames: "
        f"{len(set(shown))} of {len(shown)} shown, "
        f"{len(set(searched))} of {len(searched)} searched."
    )
    walls = side_by_side(
        {
            "rollouts, plain": lambda: roll_out(plain),
            "rollouts, cold": cold(lambda: roll_out(ours)),
            "rollouts, warm": lambda: roll_out(ours),
            "step, plain": plain.step,
            "step, cold": cold(ours.step),
        },
        args.repeats,
    )
    baseline = walls["rollouts, plain"]
    verdict("Rollout speed-up, cold", baseline / walls["rollouts, cold"], at_least=5)
    print(f"Rollout speed-up, warm: {baseline / walls['rollouts, warm']:.3f}")
    verdict("Step speed-up, cold", walls["step, plain"] / walls["step, cold"], at_least=3)


if __name__ == "__main__":
    tune_process()
    with tempfile.TemporaryDirectory() as folder:
        os.environ["REELSEEK_CACHE"] = folder
        main(Path(folder))
