"""A real GRPO step on a published model's shape, with random weights and scripted actions.

Every token is really sampled. A turn has a fixed length, and is then read as the next action of a
script, so that each step does the same work. No two rollouts get the same frame or sample the same
reply, so only the prompt is shared: a trained policy's rollouts have more in common than these.
"""

import copy
from dataclasses import dataclass, replace

import torch
from harness import film, panned, photograph

from reelseek.components.methods.method import build_agent
from reelseek.components.models.features import VisionFeatures
from reelseek.components.models.published import SHAPES
from reelseek.components.models.toy.tiny import build_tiny_qwen
from reelseek.components.models.vlm import load_vlm
from reelseek.components.runtime.devices import has_gpu
from reelseek.components.training.grpo import SearchTrainer
from reelseek.components.training.loop import Job
from reelseek.components.training.rollouts import RolloutCollector
from reelseek.components.training.weights import make_trainable
from reelseek.components.types import Sample, ToolCall, Turn
from reelseek.components.video.library import VideoLibrary

SECONDS, WINDOW_S = 120, 3


def add_model_options(parser):
    parser.add_argument("--shape", choices=SHAPES, default="Qwen/Qwen3-VL-2B-Instruct")
    parser.add_argument(
        "--full-size",
        action="store_true",
        default=has_gpu(),
        help="the default on a GPU; without it, an eighth of the width and a seventh of the depth",
    )


def build_model(folder, args):
    """Returns its configuration. The tower and the head keep their shares of the arithmetic."""
    config = copy.deepcopy(SHAPES[args.shape]())
    if not args.full_size:
        text, tower = config.text_config, config.vision_config
        for name in ("hidden_size", "intermediate_size", "num_attention_heads"):
            setattr(text, name, getattr(text, name) // 8)
        for name in ("hidden_size", "intermediate_size", "num_heads", "out_hidden_size"):
            setattr(tower, name, getattr(tower, name) // 8)
        text.num_key_value_heads //= 8
        text.num_hidden_layers //= 7
        text.vocab_size //= 8 * 7
        tower.depth = 2  # Its first and last layers count for more in so shallow a tower.
        tower.deepstack_visual_indexes = [1]
        if getattr(text, "layer_types", None):
            text.layer_types = text.layer_types[: text.num_hidden_layers]
    build_tiny_qwen(folder, config.model_type, config)
    return config


def sample(size):
    """The camera always moves, so no two frames are alike."""
    photos = [photograph(name) for name in ("coffee", "astronaut", "rocket", "chelsea")]
    steps = SECONDS * 2 // len(photos)
    pictures = (panned(photo, size, n / steps) for photo in photos for n in range(steps))
    video = film(f"grpo-{size[0]}x{size[1]}", pictures, fps=2)
    return Sample("q", str(video), "What colour is the rocket?", (), "white")


@dataclass
class Script:
    """A dialect. Each of `batch` rollouts searches another window at each turn, then answers."""

    batch: int
    searches: int
    turns: int = 0

    def next_action(self):
        """A search's arguments, or the answer."""
        self.turns += 1
        number = (self.turns - 1) % (self.batch * (self.searches + 1))
        if number >= self.batch * self.searches:
            return "white" if number % 2 else "red"
        start_s = number * WINDOW_S % SECONDS
        return {"start_time": start_s, "end_time": start_s + WINDOW_S - 0.5}

    def parse(self, completion):
        if isinstance(action := self.next_action(), str):
            return Turn(completion, answer=action, well_formed=True)
        return Turn(completion, calls=(ToolCall("seek_video_frames", action),), well_formed=True)


def our_trainer(settings, question, script, folder):
    library = VideoLibrary(settings)
    library.open(question.video)
    vlm = load_vlm(settings.model.name, settings, library)
    make_trainable(vlm, settings)
    vlm.family.placeholders.append(vlm.encoder.end_of_turn)  # Never sampled, so no turn ends early.
    agent = replace(build_agent(settings.method), dialect=script)
    collector = RolloutCollector(agent, library, {"accuracy": 1.0})
    job = Job("rl", folder / "checkpoints", 0, settings.compute, print, print)
    return SearchTrainer(vlm, [question], collector, settings.rl, job)


def ready(trainer):
    """What `Trainer.train` does before its first step."""
    trainer.current_gradient_accumulation_steps = trainer.args.gradient_accumulation_steps
    if trainer.args.gradient_checkpointing:
        trainer.model.gradient_checkpointing_enable({"use_reentrant": False})
    trainer.accelerator.prepare_model(trainer.model)  # In bfloat16, this turns autocast on.
    trainer.create_optimizer()
    return trainer


def step(trainer, rows):
    """Rollouts, the reference pass, the loss, its backward pass and the update."""
    if vlm := getattr(trainer, "_vlm", None):  # Each step of a real run brings new frames.
        vlm.features = VisionFeatures(vlm.features.model, vlm.encoder, None)
    if trainer.use_vllm:  # And new weights.
        trainer.vllm_generation.llm.reset_mm_cache()
        trainer.vllm_generation.llm.llm_engine.reset_encoder_cache()
        trainer._last_loaded_step = -1
    for _ in range(trainer.args.gradient_accumulation_steps):
        trainer.training_step(trainer.model, copy.deepcopy(rows), None)
    trainer.optimizer.step()
    trainer.model.zero_grad()
    if has_gpu():
        torch.cuda.synchronize()
