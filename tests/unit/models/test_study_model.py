import random
import re
from dataclasses import replace

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from reelseek.components.errors import ReelseekError
from reelseek.components.models.toy import recipe
from reelseek.components.models.toy.catalog import pretrain_if_needed
from reelseek.components.models.toy.guidance import Guidance
from reelseek.components.models.toy.muon import Muon
from reelseek.components.models.toy.pretraining import Phase
from reelseek.components.models.toy.puzzle_examples import Exchange, Still, lesson
from reelseek.components.models.toy.vocabulary import COMMON_WORDS, written
from reelseek.components.models.vlm import load_vlm
from reelseek.components.synthetic.pictures import COLOURS, PLAIN
from reelseek.components.synthetic.shots import SHAPES, Shot
from reelseek.components.types import Completion, Message, ToolCall
from reelseek.components.video.library import VideoLibrary
from tests.scenes import AGENT, scene, settings

BRIEF = Phase(steps=2, batch_size=2, matrix_rate=0.01, other_rate=0.01)
MINIATURE = replace(recipe.RECIPES["study"], layers=1, takes=1, tower=BRIEF, language=BRIEF)


@pytest.fixture(scope="module")
def loaded():
    own = settings(model={"name": "study", "frame_tokens": 1})
    library = VideoLibrary(own)
    with pytest.MonkeyPatch.context() as patch:
        patch.setitem(recipe.RECIPES, "study", MINIATURE)
        with pytest.raises(ReelseekError, match="study has not been pretrained"):
            load_vlm("study", own, library)
        pretrain_if_needed("study")
        return load_vlm("study", own, library), library


@given(st.integers(0, 2**32))
def test_a_lesson_states_only_what_its_frames_show_and_never_the_protocol(seed):
    turns, seen = lesson(COMMON_WORDS.split(), 9, random.Random(seed)), set()
    assert not re.search("think>|tool_call|answer>|seek_video|query", written(turns))
    for turn in turns:
        seen |= {(part.thing, part.colour) for part in turn.asked if isinstance(part, Shot)}
        borders = re.findall(rf"The (\w+) is ({'|'.join(COLOURS)})\.", turn.reply)
        shapes = re.findall(rf"The (\w+) shape is ({'|'.join(SHAPES)})\.", turn.reply)
        assert {*borders, *(pair[::-1] for pair in shapes)} <= seen


def test_pretraining_sees_the_tokens_and_positions_that_production_will(loaded, tmp_path):
    vlm, library = loaded
    (frame,) = library.open(scene(tmp_path).video).frames_at([3])
    question, reply = "Which shape is red?", "The red shape is star."
    encoded = vlm.encoder.encode(
        (Message("user", ("3.0s", frame, f"\n{question}")), Message("assistant", (reply,)))
    )
    text = written([Exchange((Shot("star", "red", 3, 4), question), reply)])
    assert encoded.ids == vlm.processor.tokenizer(text)["input_ids"]
    assert encoded.positions.tolist() == [list(range(len(encoded.ids)))] * 3


@pytest.mark.parametrize("window", [{}, {"start_time": 7, "end_time": 120}])
def test_a_call_takes_few_tokens_and_survives_them(loaded, window):
    encoder = loaded[0].encoder
    call = ToolCall("seek_video_frames", {"query": "red shape", **window})
    ids = encoder.text_ids(AGENT.dialect.write("I need the red shape.", call))
    turn = AGENT.dialect.parse(Completion(encoder.decode(ids)))
    assert len(ids) <= 18 and turn.well_formed
    assert turn.calls[0].arguments == call.arguments | {"query": " red shape"}


def test_the_model_is_built_once_for_each_recipe(loaded, monkeypatch):
    def refuse(*_):
        raise KeyboardInterrupt

    monkeypatch.setattr(recipe, "train_tower", refuse)
    monkeypatch.setitem(recipe.RECIPES, "study", MINIATURE)
    pretrain_if_needed("study")
    folder = recipe.study_model_folder("study")
    with pytest.raises(KeyboardInterrupt):
        pretrain_if_needed("study-seed-1")
    monkeypatch.setitem(recipe.RECIPES, "study", replace(MINIATURE, revision=0))
    with pytest.raises(KeyboardInterrupt):
        pretrain_if_needed("study")
    assert list(folder.parent.glob("study-*/")) == [folder]


def test_a_recipe_that_stored_adapters_name_keeps_its_cache_folder():
    folders = [recipe.study_model_folder(name).name for name in ("study", "study-scenes")]
    assert folders == ["study-36ab5b02c45f8c79", "study-scenes-1872ac647b2057c6"]


@pytest.fixture(scope="module")
def guided():
    """A lesson's tokens and frames, and the guidance for a briefly pretrained `scenes` model."""
    scenes = recipe.RECIPES["study-scenes-2"]
    language = replace(scenes.language, steps=2, batch_size=2)
    own = settings(model={"name": "study-scenes-2-seed-3", "frame_tokens": 1})
    with pytest.MonkeyPatch.context() as patch:
        small = replace(scenes, layers=2, takes=1, tower=BRIEF, language=language)
        patch.setitem(recipe.RECIPES, "study-scenes-2", small)
        pretrain_if_needed(own.model.name)
        vlm = load_vlm(own.model.name, own, VideoLibrary(own))
    frames = [
        Still("cat", "red", 3, 4, "3.0s", "hello"),
        Still("cat", PLAIN, 9, 10, "9.0s"),
        Still("horse", "blue", 20, 21, "20.0s", "sorry"),
    ]
    turns = [Exchange((*frames, "Find"), "cat at blue 9 sorry"), Exchange(("Describe",), "The")]
    tokenizer = vlm.processor.tokenizer
    ids = torch.tensor([tokenizer(written(turns))["input_ids"]])
    shown = torch.tensor([scenes.looks.index((frame.thing, frame.colour)) for frame in frames])
    tokens = [tokenizer.decode(token).strip() for token in ids[0]]
    return Guidance(vlm.model.config, tokenizer, scenes.looks), ids, shown, tokens


def test_guidance_points_from_the_last_name_to_its_frames_until_the_next_question(guided):
    guidance, ids, shown, tokens = guided
    first, second, third = (at for at, token in enumerate(tokens) if token == "<|image_pad|>")
    asked = tokens.index("Find")
    named, following = (
        {token: mask[0, at].nonzero()[:, 0].tolist() for at, token in enumerate(tokens)}
        for mask in guidance.targets(ids, shown)
    )
    assert named["cat"] == named["at"] == [first, second] and following["at"] == [third]
    assert (named["blue"], named["9"], named["sorry"]) == ([third], [second], [third + 2])
    assert not (following["blue"] or named["Describe"] or named["The"])
    assert not any(mask[0, : asked + 1].any() for mask in guidance.targets(ids, shown))


def test_guidance_costs_nothing_only_where_the_heads_look_at_those_frames(guided):
    guidance, ids, shown, _ = guided
    wanted = torch.stack(guidance.targets(ids, shown), 1).float()
    right = wanted / wanted.sum(-1, keepdim=True).clamp(min=1)
    assert guidance.looking([right], ids, shown).item() == pytest.approx(0, abs=1e-4)
    assert guidance.looking([right.flip(1)], ids, shown) > 10


@given(st.integers(2, 12), st.integers(2, 12), st.integers(0, 99))
def test_muon_steps_downhill_by_about_its_rate_in_every_direction(rows, columns, seed):
    noise = torch.randn(rows, columns, generator=torch.Generator().manual_seed(seed))
    left, _, right = torch.linalg.svd(noise, full_matrices=False)
    weight = torch.zeros(rows, columns, requires_grad=True)
    weight.grad = left * torch.logspace(0, 1.3, len(right)) @ right
    Muon([weight]).step(rate=0.1, decay=0.0)
    along = left.T @ weight.detach() @ right.T / (-0.1 * max(1, rows / columns) ** 0.5)
    assert torch.allclose(along, torch.eye(len(right)), atol=0.35)
