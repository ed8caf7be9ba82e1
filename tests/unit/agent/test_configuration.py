import shutil

import pytest

from reelseek.components.config.workspace import load_settings
from reelseek.components.errors import ReelseekError
from reelseek.components.inference.configuration import resolve
from reelseek.components.methods.method import frame_budget, manifest_for
from reelseek.components.pipeline.defaults import params_text
from reelseek.tasks.overrides import prepare
from tests.commands import CHECKOUT


@pytest.fixture
def root(tmp_path, monkeypatch):
    shutil.copy(CHECKOUT / "dvc.yaml", tmp_path)
    (tmp_path / "params.yaml").write_text(params_text())
    (videos := tmp_path / "outputs" / "ingest" / "videos").mkdir(parents=True)
    (videos / "slides.mp4").write_text("slides")
    (tmp_path / "copy.mp4").write_text("slides")
    (tmp_path / "mine.mp4").write_text("mine")
    monkeypatch.chdir(tmp_path)
    return tmp_path


def train(root):
    manifest_for(load_settings(root), "adapter").write(root / "outputs" / "rl")
    return str(root / "outputs" / "rl")


def test_without_a_trained_model_it_searches_with_full_sized_frames(root):
    reference, settings = resolve(None, None, ["untrained.frames=3"], ["mine.mp4"])
    assert "Instruct" in reference and settings.model.frame_tokens >= 64
    assert (settings.method.name, frame_budget(settings.method)) == ("locate", 3)
    assert settings.search.selector == "topk"
    assert frame_budget(resolve(None, "uniform", [], ["mine.mp4"])[1].method) == 8


def test_a_model_of_the_sample_set_answers_about_it_and_about_nothing_else_unasked(root, caplog):
    trained = train(root)
    assert resolve(None, None, [], ["copy.mp4"])[0] == trained and not caplog.messages
    # Until it is trained again, naming sources does not change what the model has learned.
    prepare(root, ["data.sources=[{path: q.csv}]"]).save()
    assert resolve(None, None, [], ["copy.mp4", "mine.mp4"])[0] != trained
    assert f"--model {trained}" in caplog.text
    assert resolve(trained, None, [], ["mine.mp4"])[0] == trained and "Expect little" in caplog.text
    assert resolve(None, None, [], ["mine.mp4"])[0] != train(root)
    assert resolve(None, None, [], ["mine.mp4"])[0] == trained


def test_the_command_line_wins_over_the_evaluations_budget_which_wins_over_the_models(root):
    trained = train(root)
    prepare(root, ["method.max_turn_tokens=5", "evaluation.max_turn_tokens=7"]).save()

    def tokens(*overrides, evaluating):
        return resolve(trained, None, overrides, [], evaluating=evaluating)[
            1
        ].method.max_turn_tokens

    assert (tokens(evaluating=False), tokens(evaluating=True)) == (96, 7)
    assert tokens("evaluation.max_turn_tokens=8", evaluating=True) == 8
    assert tokens("method.max_turn_tokens=9", evaluating=True) == 9
    with pytest.raises(ReelseekError, match="use --model x"):
        tokens("model.name=x", evaluating=True)
