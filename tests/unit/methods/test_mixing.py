import hashlib
import json
import tomllib
from dataclasses import replace

import pytest

from reelseek.components.agent.tools import TOOLS
from reelseek.components.errors import ReelseekError
from reelseek.components.methods.method import build_agent, check_method, manifest_for
from reelseek.components.methods.presets import preset_of
from reelseek.components.methods.rewarding import reward_weights, shown_weights
from reelseek.components.runtime import plugins
from reelseek.components.runtime.files import from_row, to_row
from reelseek.components.types import Episode, ToolCall
from tests.manual import example
from tests.packages import install
from tests.scenes import AGENT, answer, play, reward_of, settings_of, taught, text_of, times


def method(folder, text):
    (folder / "mine.yaml").write_text(text)
    return settings_of(str(folder / "mine.yaml"))


def call(name, **arguments):
    return AGENT.dialect.write("Look.", ToolCall(name, arguments))


def install_endings(folder, monkeypatch, source=None):
    declared = tomllib.loads(example("methods/your-own.md", "pyproject.toml"))["project"][
        "entry-points"
    ]
    source = source or example("methods/your-own.md", "endings.py")
    for group, points in declared.items():
        ((name, target),) = points.items()
        install(folder, monkeypatch, group, name, target, source, package=name)
    return method(folder, example("methods/your-own.md", "thrifty.yaml"))


def test_a_package_adds_a_tool_and_a_reward(sample, tmp_path, monkeypatch):
    chosen = install_endings(tmp_path, monkeypatch)
    agent = build_agent(chosen.method.model_copy(update={"prompt_style": "full"}))
    calls = [call("last_seconds", seconds=given) for given in ("soon", -1, "2")]
    episode = play(sample, *calls, answer("red"), agent=agent)
    assert times(episode.searched) == [98, 98.5, 99.5, 99.75]
    assert [(seen.error or "")[:12] for seen in episode.observations] == [
        *("seconds: Inp", "seconds must", "")
    ]
    assert reward_of(chosen.method.name, sample, episode) == pytest.approx(1 + 0.1 / 5)
    told = text_of(agent.conversation(sample.without_target(), episode)[0])
    assert '"last_seconds", "description": "Returns frames from the end of the video."' in told
    assert '"seconds": {"default": 10, "type": "number"}' in told
    assert shown_weights(chosen) == {}


def test_a_packages_tool_returns_a_window_a_frame_number_and_text_beside_frames(
    sample, tmp_path, monkeypatch
):
    install(
        tmp_path,
        monkeypatch,
        plugins.TOOLS,
        "zoom",
        "zoom:zoom",
        example("methods/your-own.md", "zoom.py"),
    )
    chosen = method(tmp_path, "tools: [zoom]\nrewards: {iou: 1}")
    agent = build_agent(chosen.method.model_copy(update={"prompt_style": "full"}))
    episode = play(sample, call("zoom", time=41, margin="wide"), answer("red"), agent=agent)
    (seen,) = from_row(Episode, to_row(episode)).observations
    assert (seen.window_s, seen.frame_number, len(seen.frames)) == ((39, 43), 164, 4)
    assert reward_of(chosen.method.name, replace(sample, evidence_s=((39, 41),)), episode) == 0.5
    system, _, _, shown, _ = map(text_of, agent.conversation(sample.without_target(), episode))
    assert '"time": {"type": "number", "description": "In seconds."}' in system
    assert "That is frame 164." in shown and shown.count("[frame]") == 4


def test_the_schemas_that_trained_models_know_are_unchanged():
    names = "seek_video_frames", "video_search", "choose_frames", "get_frame_number", "crop_video"
    shown = "\n".join(json.dumps(TOOLS[name].schema(8)) for name in names)
    assert hashlib.sha256(shown.encode()).hexdigest()[:16] == "884be772bdef33dc", shown


@pytest.mark.parametrize(
    ("tool", "reward", "message"),
    [
        ("1 / 0", "1", r"The tool last_seconds failed on .*long\.mp4.*ZeroDivisionError"),
        ("[3]", "1", "must return text, or frames"),
        ("__import__('reelseek').Observation(window_s=(2, 1))", "1", "a start and then an end"),
        ("'Nothing there.'", "float('nan')", "few_frames failed on sample q: .*nan"),
    ],
)
def test_a_broken_addition_is_named_and_never_scored(
    sample, tmp_path, monkeypatch, tool, reward, message
):
    source = f"last_seconds = lambda video, most: {tool}\nfew_frames = lambda s, e: {reward}"
    chosen = install_endings(tmp_path, monkeypatch, source)
    with pytest.raises(ReelseekError, match=message):
        episode = play(
            sample, call("last_seconds"), answer("red"), agent=build_agent(chosen.method)
        )
        reward_of(chosen.method.name, sample, episode)


def test_the_template_teacher_says_when_it_knows_no_tool(sample, tmp_path, monkeypatch):
    install_endings(tmp_path, monkeypatch)
    assert "last_seconds" in plugins.installed(plugins.TOOLS)
    chosen = method(tmp_path, "tools: [last_seconds]\nrewards: {accuracy: 1}")
    with pytest.raises(ReelseekError, match=r"cannot use last_seconds.*filter\.teacher"):
        taught(sample, build_agent(chosen.method))


def test_every_tool_works_in_one_episode(sample, tmp_path):
    tools = "seek_video_frames, video_search, get_frame_number, choose_frames, crop_video"
    chosen = method(tmp_path, f"extends: framethinker\ntools: {tools}\nchecks: false")
    agent = build_agent(chosen.method.model_copy(update={"max_searches": 5}))
    turns = [
        call("seek_video_frames", start_time=1, end_time=1),
        call("video_search", mode="summary"),
        call("get_frame_number", time="0:41"),
        call("choose_frames", start_frame="160", end_frame=165.0),
        call("crop_video", start_time=5, end_time=6),
    ]
    episode = play(sample, *turns, answer("red"), agent=agent)
    assert [len(seen.frames) for seen in episode.observations] == [1, 4, 0, 4, 2]
    assert reward_of(chosen.method.name, sample, episode) == pytest.approx(1.52)
    shown = text_of(agent.conversation(sample.without_target(), episode)[2])
    assert shown.startswith("frame 4 at 1.0s:[frame]")


def test_a_model_keeps_its_method_when_the_file_is_gone(tmp_path):
    chosen = method(
        tmp_path, example("methods/your-own.md", "crop-csv.yaml") + "prompts: {go_on: Again?}"
    )
    agent, stored = build_agent(chosen.method), manifest_for(chosen, "base").method
    assert reward_weights(chosen) == {"format": 1, "accuracy": 0.5, "completeness": 0.5}
    assert (agent.prompts["go_on"], agent.prompts["found_label"]) == ("Again?", "")
    preset = preset_of(chosen.method)
    (tmp_path / "mine.yaml").unlink()
    assert (build_agent(stored), preset_of(stored)) == (agent, preset)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "should hold `tools:`"),
        ("tools: [crop_video]", "rewards: Field required"),
        ("extends: longvt\ntool: [a]", "tool: A method has no such key. Did you mean tools?"),
        ("extends: LongVT", "extends: 'LongVT' is not one of our methods. Did you mean longvt?"),
        ("extends: longvt\ntools: [crop]", "'crop' is not a tool"),
        ("extends: longvt\nrewards: {IoU: 1}", "rewards.IoU is not a reward.*Did you mean iou?"),
        ("extends: longvt\nrewards: {iou: lots}", "rewards.iou: It should be a valid number"),
        ("extends: longvt\nrewards: {}", "no reward with a weight"),
        ("extends: longvt\ndialect: actions", "cannot call crop_video"),
        ("extends: longvt\nphases: [sft, rft]", "learns from the rollouts of rl"),
        ("extends: longvt\nprompts: {question: $question}", r"prompts.question must contain \$fr"),
        ("extends: longvt\nformat: 2", "format: It should be 1"),
        ("tools: []\nrewards: {accuracy: 1}", "no prompt `question`. Add it, or list some tools"),
        ("extends: uniform\nphases: [sft]", "has phases and no tools"),
    ],
)
def test_a_mistake_in_the_file_is_refused_by_name(tmp_path, text, message):
    with pytest.raises(ReelseekError, match=message) as refusal:
        check_method(method(tmp_path, text))
    assert "mine.yaml" in str(refusal.value)
