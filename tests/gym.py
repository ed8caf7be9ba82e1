"""Real training of an untrained model, whose random tokens a dialect reads as actions."""

from dataclasses import dataclass, field, replace
from pathlib import Path

from reelseek.components.methods.method import build_agent
from reelseek.components.methods.rewarding import reward_weights
from reelseek.components.models.vlm import load_vlm
from reelseek.components.rewards.judge import load_judge
from reelseek.components.training.grpo import SearchTrainer
from reelseek.components.training.loop import Job, train
from reelseek.components.training.rollouts import RolloutCollector
from reelseek.components.training.sft import fine_tune
from reelseek.components.training.weights import make_trainable
from reelseek.components.types import ToolCall, Turn
from reelseek.components.video.library import VideoLibrary
from tests.scenes import answer, conversation_of, scene, search, settings

COLOURS = {"red": (255, 0, 0), "green": (0, 255, 0), "blue": (0, 0, 255)}


def scenes(folder):
    return [scene(Path(folder), name, colour, name) for name, colour in COLOURS.items()]


@dataclass
class Dice:
    search_odds: float = 0.5

    def parse(self, completion):
        first, last = completion.token_ids[0], completion.token_ids[-1]
        if first % 10 < 10 * self.search_odds:
            call = ToolCall("seek_video_frames", {"start_time": last % 8, "end_time": last % 8 + 1})
            return Turn(completion, calls=(call,), well_formed=True)
        return Turn(completion, answer=list(COLOURS)[last % 3], well_formed=True)


@dataclass
class TrainingHarness:
    samples: list
    folder: Path
    sections: dict = field(default_factory=dict)
    dialect: Dice = field(default_factory=Dice)

    def __post_init__(self):
        defaults = {
            "method": {"max_turn_tokens": 4},
            "rl": {"steps": 2, "learning_rate": 1e-2, "temperature": 0.8},
            "sft": {"learning_rate": 1e-2, "min_steps": 1},
        }
        names = defaults | self.sections
        self.settings = settings(
            **{n: defaults.get(n, {}) | self.sections.get(n, {}) for n in names}
        )
        self.library = VideoLibrary(self.settings)
        self.vlm = load_vlm(self.settings.model.name, self.settings, self.library)
        make_trainable(self.vlm, self.settings)
        self.logs, self.asked, self.saved, self.stop_at = {}, [], None, None

    def weights(self):
        named = self.vlm.model.named_parameters()
        return {name: w.detach().clone() for name, w in named if w.requires_grad}

    def job(self, name):
        def log(values, step):
            if step == self.stop_at:
                raise KeyboardInterrupt
            self.logs[step] = self.logs.get(step, {}) | values

        def save(history):
            self.saved = self.weights()

        return Job(name, self.folder, 0, self.settings.compute, log, save)

    def rl_trainer(self, kind=SearchTrainer, **more):
        gym, agent = self, replace(build_agent(self.settings.method), dialect=self.dialect)

        class Watched(RolloutCollector):
            def roll_out(self, samples, policy, encoder):
                gym.asked.append([sample.id for sample in samples])
                gym.rollouts = super().roll_out(samples, policy, encoder)
                return gym.rollouts

        self.environment = Watched(
            agent, self.library, reward_weights(self.settings), load_judge(self.settings)
        )
        job = self.job("rl")
        return kind(self.vlm, self.samples, self.environment, self.settings.rl, job, **more)

    def reinforce(self, kind=SearchTrainer, **more):
        train(self.rl_trainer(kind, **more), self.vlm, self.job("rl"), "reward")
        return self

    def conversations(self):
        find = search(start_time=4, end_time=5)
        return [
            conversation_of(sample, *[find] * n, answer(sample.answer), library=self.library)
            for n, sample in enumerate(self.samples)
        ]

    def fine_tune(self, validate=None):
        def example(number, conversation):
            return lambda: self.asked.append(number) or conversation

        examples = [example(*pair) for pair in enumerate(self.conversations())]
        fine_tune(self.vlm, examples, self.settings.sft, self.job("sft"), validate)
        return self
