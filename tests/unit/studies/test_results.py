import json
from dataclasses import replace
from pathlib import Path
from statistics import fmean

import pytest
from PIL import Image

from reelseek.components.config.settings import Settings
from reelseek.components.evaluation.questions import prepare
from reelseek.components.evaluation.runner import Result
from reelseek.components.metrics import uncertainty
from reelseek.components.metrics.scores import score_episodes
from reelseek.components.runtime.files import write_json
from reelseek.components.studies import plots
from reelseek.components.studies.design import Arm, Study
from reelseek.components.studies.plan import Build, Run
from reelseek.components.studies.results import FIGURES, Failure, Outcome, finished, summarise
from reelseek.components.studies.tables import markdown
from reelseek.components.studies.trials import MARKS, Mark, marks
from reelseek.components.types import Episode
from reelseek.tasks.study.builds import cause_of
from tests import scenes

ROOT = Path("/workspace")
ARMS = {name: Arm(name, name, name, Settings(), Settings()) for name in ("rl", "sft")}
STUDY = Study("trial", (0, 1), "test", tuple(ARMS.values()), (("rl", "sft"),))


@pytest.fixture(autouse=True)
def few_resamples(monkeypatch):
    monkeypatch.setattr(uncertainty, "_RESAMPLES", 40)


def outcome(arm, seed, verdicts, kinds=("near", "near", "far", "far")):
    """Each verdict is 1, 0, or ? for a question left unscored. Each question has its own video."""
    build = Build(ROOT / f"{arm}-{seed}", Settings(), (), ())
    run = Run(ARMS[arm], seed, build, Settings(), build)
    if isinstance(verdicts, Failure):
        return Outcome(run, verdicts)
    own = [
        Mark(
            f"q{n}",
            f"v{n}",
            (("kind", kind),),
            {} if right == "?" else {"accuracy": int(right), "frames": 2.0 + n},
        )
        for n, (right, kind) in enumerate(zip(verdicts, kinds, strict=True))
    ]
    return Outcome(run, None, ROOT / "scores", own)


def row(page, start):
    line = next(line for line in page.splitlines() if line.startswith(f"| {start} "))
    return [cell.strip() for cell in line.split(" | ")[1:-1]] + [line.split(" | ")[-1].strip(" |")]


def test_means_breakdowns_and_differences_are_paired_by_seed_and_question():
    rl = [outcome("rl", 1, "1111"), outcome("rl", 0, "1110")]
    first, second = outcome("sft", 0, "1000"), outcome("sft", 1, "1110")
    results = summarise(STUDY, [*rl, first, replace(second, marks=second.marks[::-1])], ROOT)
    arm, (pair,) = results["arms"]["rl"], results["comparisons"]
    assert (arm["accuracy"]["mean"], arm["accuracy"]["seeds"]) == (0.875, [0.75, 1])
    assert (arm["frames"]["mean"], arm["consistency"], arm["total"]) == (3.5, None, 4)
    far = arm["by"]["kind"]["far"]
    assert (far["total"], far["accuracy"]["mean"], far["frames"]) == (2, 0.75, 4.5)
    assert (pair["difference"]["mean"], pair["difference"]["seeds"]) == (0.375, [0.5, 0.25])
    assert results["runs"][0]["model"] == "rl-0/outputs/rl"
    page = markdown(json.loads(json.dumps(results, allow_nan=False)), {})
    assert row(page, "rl")[0].startswith("87.5 (")
    assert row(page, "rl")[-2:] == ["-", "75.0, 100.0"]
    assert row(page, "rl minus sft")[::3] == ["+37.5", "+50.0, +25.0"]
    assert "What is missing" not in page


def test_a_failed_run_and_an_unscored_question_are_named_and_never_count_as_wrong():
    failed = outcome("rl", 0, Failure("rl", "The loss is not finite.", ROOT / "rl.log"))
    others = [outcome("rl", 1, "1111"), outcome("sft", 0, "0000"), outcome("sft", 1, "11?0")]
    results = summarise(STUDY, [failed, *others], ROOT)
    assert results["arms"]["rl"]["accuracy"]["mean"] == 1
    assert results["arms"]["sft"]["accuracy"]["seeds"] == pytest.approx([0, 2 / 3])
    (pair,) = results["comparisons"]
    assert (pair["seeds"], pair["total"], pair["left_out"]) == ([1], 3, 1)
    assert pair["difference"]["mean"] == pytest.approx(1 / 3)
    page = markdown(results, {})
    assert row(page, "rl")[-1] == "-, 100.0"
    assert "- rl, seed 0 failed in rl: The loss is not finite." in page
    assert "- rl has one seed, so its interval is over videos only." in page
    assert "- Questions left out of sft, as some run lacks a score: 1." in page


def test_a_study_with_no_result_has_no_figure_and_no_plot(tmp_path):
    (tmp_path / "curves.png").touch()
    results = summarise(STUDY, [outcome("rl", 0, Failure("sft", "No traces."))], ROOT)
    assert plots.draw(tmp_path, results, {"rl": [()]}) == {}
    assert not any(tmp_path.iterdir())
    page = markdown(results, {})
    assert row(page, "sft") == ["-"] * 5 + ["-, -"]
    assert "3 of 4 runs have not ended" in page


def test_users_text_stays_text():
    kinds = ("a|b\nc", "<img src=x>", "![](http://x)\x1b[2J", "two_hop")
    page = markdown(summarise(STUDY, [outcome("rl", 0, "1010", kinds)], ROOT), {})
    for cell in (r"a\|b c", r"\<img src=x\>", r"!\[\](http\://x) \[2J", "two_hop"):
        assert f" {cell} (1) |" in page


def test_curves_average_steps_within_each_seed_and_then_span_the_seeds(tmp_path):
    seeds = [[0, 2, 4, 4, 9], [2, 4, 4, 8, float("nan")]]
    histories = [[{"step": n + 1, "reward": y} for n, y in enumerate(ys)] for ys in seeds]
    assert plots.across_seeds(histories, "reward", 2) == [
        (1.5, 2, 1, 3),
        (3.5, 5, 4, 6),
        (5, 9, 9, 9),
    ]
    assert plots.across_seeds(histories, "consistency", 2) == []
    results = summarise(STUDY, [outcome("rl", 0, "1110")], ROOT)
    drawn = plots.draw(tmp_path, results, {"rl": histories, "sft": [[{"step": 1, "loss": 2}]]})
    assert list(drawn) == ["accuracy.png", "frames.png", "curves.png"]
    for name in drawn:
        with Image.open(tmp_path / name) as image:
            assert (0, 0x72, 0xB2) in {
                colour for _, colour in image.convert("RGB").getcolors(10**6)
            }
        assert f"]({name})" in markdown(results, drawn)


def test_marks_average_to_the_evaluations_own_figures(tmp_path):
    first = scenes.scene(tmp_path)
    samples = [replace(first, id=name) for name in "abcd"]
    found = scenes.play(samples[0], scenes.search(), scenes.AGENT.dialect.write("Red.", "red"))
    episodes = [
        replace(found, reanswer="red"),
        scenes.play(samples[1], scenes.answer("red")),
        scenes.play(samples[2], scenes.answer("blue")),
        Episode("d", "error", error="The server is down."),
    ]
    metrics = score_episodes(samples, episodes)
    *scored, unscored = marks(prepare(samples, "test", 4), Result(episodes, metrics, {}, []))
    assert unscored.figures == {}
    assert [list(mark.figures.values()) for mark in scored[:2]] == [
        [1, 1, 4, 1, 1],
        [1, 0, 2, 0, 0],
    ]
    for name in FIGURES:
        assert fmean(mark.figures[name] for mark in scored) == pytest.approx(metrics[name])
    assert len({mark.question for mark in scored}) == 3
    assert len({mark.video for mark in scored}) == 1


@pytest.mark.parametrize(
    ("output", "status", "cause"),
    [
        ("Training\nerror: No traces.\nAdd some.\n", 1, "No traces. Add some."),
        (
            'Traceback (most recent call last):\n  File "a"\n    f()\nKeyError: 1\n',
            1,
            "KeyError: 1",
        ),
        ("Training\n", 3, "It ended with status 3 and no message."),
        ("Training\n", -9, "It was killed by signal 9. If memory ran out, lower model.batch_size."),
    ],
)
def test_a_failures_cause_is_read_from_its_output(output, status, cause):
    assert cause_of(output, status) == cause


@pytest.mark.parametrize(("stage", "shown"), [("sft", 1), ("rl", 2), ("rft", 2)])
def test_an_arm_that_ends_in_rft_keeps_its_rl_curves(tmp_path, stage, shown):
    for step, name in enumerate(("sft", "rl", "rft"), start=1):
        write_json(tmp_path / "outputs" / name / "training.json", {"history": [{"step": step}]})
    (tmp_path / MARKS).touch()
    arm = Arm(stage, stage, stage, Settings(), Settings())
    build = Build(tmp_path, Settings(), (), ())
    run = Run(arm, 0, build, Settings(), build)
    assert finished(run, tmp_path).history == [{"step": shown}]
