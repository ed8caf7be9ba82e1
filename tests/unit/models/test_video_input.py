"""The preview as a native video, against transformers' own processor and model."""

import io
from dataclasses import replace

import numpy as np
import pytest
import torch
from PIL import Image

from reelseek.components.config import params
from reelseek.components.methods.method import (
    baseline_choice,
    build_agent,
    switch_method,
)
from reelseek.components.methods.purposes import for_evaluation
from reelseek.components.models.logprobs import token_logprobs
from reelseek.components.models.sampling import TokenGenerator
from reelseek.components.models.vlm import load_encoder, load_vlm, weights_of
from reelseek.components.pipeline.defaults import params_text
from reelseek.components.training.tokens import worst_case
from reelseek.components.types import Clip, Episode, Frame, Message, Question
from reelseek.components.video.library import VideoLibrary
from tests.scenes import answer, play, scene, search, settings
from tests.vlms import build, sharpen

SETTINGS = settings(method={"preview_as": "video", "preview_frames": 6, "prompt_style": "full"})
AGENT, QUESTION = build_agent(SETTINGS.method), Question("q", "", "What?")


@pytest.fixture(scope="module")
def library():
    return VideoLibrary(SETTINGS)


@pytest.fixture(scope="module", params=["qwen2_5_vl", "qwen3_vl"])
def vlm(request, library, tmp_path_factory):
    folder = build(request.param, tmp_path_factory.mktemp(request.param))
    return load_vlm(sharpen(folder), SETTINGS, library)


@pytest.fixture(scope="module")
def talk(library, tmp_path_factory):
    """A video preview, a search that returns images, and an answer."""
    sample = scene(tmp_path_factory.mktemp("scene"), duration_s=11)
    turns = search(start_time=4, end_time=5), answer("red")
    episode = play(sample, *turns, library=library, agent=AGENT)
    return AGENT.conversation(sample.without_target(), episode)


def clip_of(conversation):
    (clip,) = (part for part in conversation[1].parts if isinstance(part, Clip))
    return clip


def with_clip(conversation, **changes):
    system, opening, *rest = conversation
    parts = (replace(p, **changes) if isinstance(p, Clip) else p for p in opening.parts)
    return system, replace(opening, parts=tuple(parts)), *rest


def plain_inputs(vlm, conversation, library):
    """From the video's own rate and frame numbers, as a user of transformers would give them."""
    clip, encoded = clip_of(conversation), vlm.encoder.encode(conversation)
    kinds = {Frame: "image", Clip: "video", str: "text"}
    messages = [
        {"role": m.role, "content": [{"type": kinds[type(p)], "text": p} for p in m.parts]}
        for m in conversation
    ]
    text = vlm.processor.apply_chat_template(messages, tokenize=False).removesuffix("\n")
    grid = encoded.videos[0].patches[0].grid
    video = np.stack([vlm.family.resize(library.image(frame), grid) for frame in clip.frames])
    indices = [frame.index for frame in clip.frames]
    return vlm.processor(
        text=[text],
        images=[vlm.encoder.image(p) for p in encoded.pictures.values() if not p.second],
        videos=[video],
        video_metadata=[{"fps": 4, "total_num_frames": 44, "frames_indices": indices}],
        do_resize=False,
        do_sample_frames=False,
        return_tensors="pt",
    )


def loss_logprobs(vlm, *conversations):
    scores = token_logprobs(vlm, vlm.model, list(map(vlm.encoder.encode, conversations)))
    return [logprobs for logprobs, _ in scores]


@pytest.mark.parametrize("frames", [6, 5])
def test_tokens_grids_positions_and_the_loss_are_those_of_transformers(vlm, talk, library, frames):
    talk = with_clip(talk, frames=clip_of(talk).frames[:frames])
    encoded, inputs = vlm.encoder.encode(talk), plain_inputs(vlm, talk, library)
    (video,) = encoded.videos
    assert encoded.ids == inputs["input_ids"][0].tolist()
    assert inputs["video_grid_thw"].tolist() == [[3, *(2 * n for n in video.patches[0].grid)]]

    positions = vlm.model.model.get_rope_index(**inputs)[0]
    after = video.tokens.stop - 1
    if vlm.model.config.model_type == "qwen2_5_vl":
        assert positions[0, 0, after - 1] - positions[0, 0, video.tokens.start + 1] > 20
        # Qwen's text follows the video's last time position, which transformers 5 overlooks.
        positions[..., after:] += positions[..., :after].max() + 1 - positions[0, 0, after]
    assert torch.equal(encoded.positions, positions[:, 0])

    logits = vlm.model(**inputs, position_ids=positions).logits[0, :-1].clone()
    logits[:, vlm.family.placeholders] = -torch.inf
    plain = logits.log_softmax(-1).gather(1, inputs["input_ids"][0, 1:, None])[:, 0]
    (ours,) = loss_logprobs(vlm, talk)
    torch.testing.assert_close(ours, plain[torch.tensor(encoded.loss_mask[1:])], atol=1e-4, rtol=0)


def test_the_videos_pixels_and_its_rate_each_change_the_loss(vlm, talk, library, tmp_path):
    clip, blue = clip_of(talk), library.open(scene(tmp_path, "b", (0, 0, 255), duration_s=11).video)
    repainted = with_clip(talk, frames=tuple(replace(f, video_id=blue.id) for f in clip.frames))
    late = tuple(replace(frame, time_s=0.5 * frame.time_s) for frame in clip.frames)
    quicker = with_clip(talk, frames=late, duration_s=0.5 * clip.duration_s)
    assert vlm.encoder.encode(repainted).ids == vlm.encoder.encode(talk).ids
    together = loss_logprobs(vlm, talk, repainted, quicker)
    for changed, shared in zip((repainted, quicker), together[1:], strict=True):
        assert (shared - together[0]).abs().max() > 1e-3
        torch.testing.assert_close(shared, loss_logprobs(vlm, changed)[0], atol=1e-4, rtol=0)


def test_sampling_sees_the_video_that_the_loss_sees(vlm, talk):
    prompts = [talk[:2], with_clip(talk, duration_s=30.0)[:2]]
    replies = TokenGenerator(vlm, 1.0, 0).sample(list(map(vlm.encoder.encode, prompts)), 4)
    for prompt, reply in zip(prompts, replies, strict=True):
        (scored,) = loss_logprobs(vlm, (*prompt, Message("assistant", ("",), tuple(reply.ids))))
        assert scored.tolist() == pytest.approx(reply.logprobs, abs=1e-4)


class Blank:
    def __init__(self, size):
        Image.new("RGB", size).save(file := io.BytesIO(), "JPEG")
        self.jpeg = lambda frame: file.getvalue()


def an_hour(agent, question=QUESTION, held=False):
    count = agent.preview.count(3600)
    times_s = np.linspace(0, 3599, count).tolist()
    frames = tuple(Frame("v", n, t, until_s=t + 2 if held else None) for n, t in enumerate(times_s))
    return agent.conversation(question, Episode("q", "turn_limit", 3600.0, frames))


def paper(method="timesearch-r"):
    return params.validate(params.parse(params_text("paper", method), "paper"), "paper")


@pytest.mark.parametrize("size", [(1280, 720), (588, 336)], ids=["native", "cached"])
def test_an_hour_of_720p_gets_the_papers_tokens(size):
    timesearch, longvt = paper(), paper("longvt")
    evaluation = for_evaluation(timesearch).method
    for choice, model, patches, grid in [
        (timesearch.method, timesearch.model, 384, (3, 6)),  # 6,912 tokens
        (evaluation, timesearch.model, 384, (5, 10)),  # 19,200 tokens
        (longvt.method, longvt.model, 256, (6, 10)),
        (baseline_choice(longvt.method), longvt.model, 512, (6, 10)),
    ]:
        encoder = load_encoder(weights_of("tiny")[0], model.frame_tokens, Blank(size))
        encoded = encoder.encode(an_hour(agent := build_agent(choice)))
        assert [picture.grid for picture in encoded.pictures.values()] == [grid] * patches
        assert len(encoded.ids) <= worst_case(agent, encoder, QUESTION).prompt


def test_the_worst_case_counts_timestamps(vlm, talk):
    worst = worst_case(AGENT, vlm.encoder, replace(QUESTION, text="What colour is the square?"))
    assert vlm.encoder.encode(talk).loss_mask.index(True) <= worst.prompt


def test_what_cannot_be_a_video_is_shown_as_labelled_images_within_the_budget():
    agent = build_agent(paper().method)
    native = an_hour(agent)[1]
    assert "follows its time" not in native.parts[-1]
    assert sum(isinstance(part, Frame) for part in native.still_parts) == 445
    assert native.frame_tokens == (12, 13) and native.still_parts[0] == "0.0s"
    assert not build_agent(switch_method(paper().method, "framethinker")).preview.as_video
    windowed = an_hour(agent, replace(QUESTION, window_s=(60.0, 90.0)))[1]
    for opening in (windowed, an_hour(agent, held=True)[1]):
        assert sum(isinstance(part, Frame) for part in opening.parts) == 445
        assert "follows its time" in opening.parts[-1]
