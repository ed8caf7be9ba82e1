"""`eval`, `score` and `compare` as their commands run them, on generated videos."""

import argparse
import json
from dataclasses import dataclass, field, replace

import pytest

from reelseek.components.data.samples import write_samples
from reelseek.components.evaluation import answering
from reelseek.components.policies.scripted import ScriptedPolicy
from reelseek.flows.commands import evaluate, score
from tests.scenes import answer, scene, search

FIND = search(start_time=4, end_time=5)
SMALL = ("--set", "model.batch_size=2", "--set", "encoder.name=tiny")


@pytest.fixture
def reelseek(tmp_path, monkeypatch, capsys, caplog):
    monkeypatch.chdir(tmp_path)
    caplog.set_level("INFO", "reelseek")
    parser = argparse.ArgumentParser()
    commands = parser.add_subparsers()
    evaluate.register(commands)
    score.register(commands)

    def run(*arguments, text=False):
        args = parser.parse_args([*arguments, *([] if text else ["--json"])])
        assert args.handler(args) == 0
        out = capsys.readouterr().out
        return " ".join(out.split()) if text else json.loads(out)

    return run


@pytest.fixture
def run(reelseek):
    def run(out, *more, model="script", **how):
        return reelseek("eval", "s.jsonl", "--model", model, "--out", out, *SMALL, *more, **how)

    return run


@pytest.fixture(scope="module")
def scenes(tmp_path_factory):
    folder = tmp_path_factory.mktemp("scenes")
    colours = {"red": (255, 0, 0), "green": (0, 255, 0), "blue": (0, 0, 255)}
    return [scene(folder, name, colour, name) for name, colour in colours.items()]


@pytest.fixture
def samples(scenes, tmp_path):
    """Two questions about each video, which are not next to each other in the file."""
    samples = [
        replace(one, id=f"{one.id}{n}", question=f"{one.question} ({n})")
        for n in (1, 2)
        for one in scenes
    ]
    write_samples(tmp_path / "s.jsonl", samples)
    return samples


@dataclass
class Model:
    """Searches once, then says `reply`."""

    reply: str = "red"
    stop_at: str | None = None
    loads: int = 0
    asked: list = field(default_factory=list)
    prompts: dict = field(default_factory=dict)

    def load(self, *_):
        self.loads += 1
        return lambda temperature, seed: ScriptedPolicy("script", self.script)

    def script(self, request):
        if request.question_id == self.stop_at:
            raise KeyboardInterrupt
        text = "".join(p for m in request.conversation for p in m.parts if isinstance(p, str))
        roles = [message.role for message in request.conversation]
        self.prompts[request.question_id, roles[-1] if "system" in roles else "reanswer"] = text
        if roles == ["system", "user"]:
            self.asked.append(request.question_id)
            return FIND
        return answer(self.reply)


@pytest.fixture
def model(monkeypatch):
    monkeypatch.setattr(answering, "load_policies", (model := Model()).load)
    return model
