import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from transformers import AutoModelForImageTextToText

from reelseek.components.agent.preview import Preview, frame_overhead
from reelseek.components.config import params
from reelseek.components.config.overrides import overridden
from reelseek.components.errors import ReelseekError
from reelseek.components.methods.method import build_agent, check_method
from reelseek.components.methods.purposes import for_evaluation
from reelseek.components.models.published import SHAPES, paper_config
from reelseek.components.models.vlm import load_encoder, weights_of
from reelseek.components.pipeline.defaults import params_text
from reelseek.components.training.forecast import forecast
from reelseek.components.training.memory import estimate_bytes
from reelseek.components.training.plan import rollouts_per_rank
from reelseek.components.training.tokens import check_room, worst_case
from reelseek.components.types import Question, Sample
from reelseek.components.video.library import VideoLibrary
from tests.clips import write_clip
from tests.scenes import answer, play, search, settings

PAPER = params.validate(params.parse(params_text("paper"), "paper"), "paper")
LONG_QUESTION = Question("q", "", "why " * 100, ("because " * 20,) * 5)


def byte_encoder(settings, library=None):
    """Qwen2.5-VL's template with a token for each byte, which no real tokenizer exceeds."""
    return load_encoder(weights_of("tiny")[0], settings.model.frame_tokens, library)


def worst_for(choice):
    return worst_case(build_agent(choice), byte_encoder(PAPER), LONG_QUESTION)


def test_the_paper_profile_holds_the_published_settings():
    check_method(PAPER)
    rl, method = PAPER.rl, PAPER.method
    assert (rl.learning_rate, rl.kl_beta, rl.clip, rl.temperature) == (1e-6, 0.005, 0.2, 1)
    assert (rl.group_size, rl.questions_per_step, rl.epochs) == (8, 8, 2)
    assert (rl.scale_advantages, rl.replay, rl.replay_size) == (False, "uniform", 16)
    assert (method.max_searches, method.frames_per_search, method.max_turn_tokens) == (8, 8, 256)
    assert rollouts_per_rank(rl, 32) == 2


def test_the_paper_profiles_worst_case_fits_the_published_limits_and_the_model():
    worst = worst_for(PAPER.method)
    assert 10_240 < worst.prompt <= 18_000
    assert worst.prompt + 64 * 256 + 9 * 256 < worst.episode <= PAPER.rl.max_episode_tokens
    check_room(worst, PAPER)
    evaluation = worst_for(for_evaluation(PAPER).method)
    assert evaluation.prompt > 24_000
    assert evaluation.episode < paper_config().text_config.max_position_embeddings


def test_the_paper_profile_is_estimated_to_fit_eight_80_gb_gpus_beside_vllm():
    worst = worst_for(PAPER.method)
    uses = estimate_bytes(paper_config(), PAPER, worst, worst, ranks=8)["rl update"]
    # Of Qwen2.5-VL-7B's 8.29 billion parameters, 7.62 billion are the language model's.
    assert uses["optimizer"] == pytest.approx(7.62e9 * 16 / 8, rel=0.002)
    assert uses["KL reference"] == pytest.approx(8.29e9 * 2 / 8, rel=0.002)
    assert sum(uses.values()) < 80e9 * (1 - PAPER.compute.vllm_memory_fraction)


@pytest.mark.parametrize(
    ("method", "changes"),
    [
        *((method, {}) for method in ("timesearch-r", "vseek", "framethinker", "longvt")),
        (None, {"model.name": "Qwen/Qwen3-VL-4B-Instruct", "model.quantization": "nf4"}),
    ],
)
def test_the_gpu_profile_is_estimated_to_fit_24_gb(method, changes):
    profile = params.validate(params.parse(params_text("gpu", method), "gpu"), "gpu")
    lines = forecast(overridden(profile, list(changes.items())), [])
    (totals,) = (line.split()[1:] for line in lines if line.startswith("  total"))
    assert len(totals) == 4 and all(5 < float(total) < 24 for total in totals)


@pytest.mark.parametrize(("size", "count"), [("2B", 2_127_532_032), ("4B", 4_437_815_808)])
def test_the_shapes_have_the_published_numbers_of_parameters(size, count):
    with torch.device("meta"):
        model = AutoModelForImageTextToText.from_config(SHAPES[f"Qwen/Qwen3-VL-{size}-Instruct"]())
    assert model.num_parameters() == count


def test_a_prompt_that_cannot_fit_is_refused_before_training():
    with pytest.raises(ReelseekError, match=r"rl.max_episode_tokens is 8,192"):
        check_room(worst_for(PAPER.method), settings())


@pytest.mark.parametrize(
    ("duration_s", "count", "most"), [(1, 4, 2553), (60.7, 120, 77), (3600, 445, 13)]
)
def test_the_papers_preview_as_images(duration_s, count, most):
    preview = build_agent(PAPER.method.model_copy(update={"preview_as": "images"})).preview
    assert preview.count(duration_s) == count
    assert preview.frame_tokens(duration_s, count) == (12, most)


@given(st.floats(0.1, 86_400), st.integers(1, 2048), st.integers(64, 30_000), st.integers(1, 99))
def test_a_preview_and_its_labels_fit_the_budget(duration_s, frames, tokens, fewest):
    preview = Preview(frames, 2, tokens, fewest)
    count = preview.count(duration_s)
    low, high = preview.frame_tokens(duration_s, count)
    assert 1 <= low <= high and count * (high + frame_overhead(duration_s)) <= tokens
    video = Preview(frames, 2, tokens, fewest, as_video=True)
    count = video.count(duration_s)
    low, high = video.pair_tokens(count)
    assert 1 <= low <= high and (count + 1) // 2 * int(high) <= tokens
    assert count <= frames and (count % 2 == 0 or count == 1)


@pytest.mark.parametrize("budget", [None, 150])
def test_the_worst_case_bounds_a_real_episode_closely(tmp_path, budget):
    method = {"preview_frames": 8, "preview_tokens": budget, "max_turn_tokens": 100}
    own = settings(method=method, model={"frame_tokens": 16})
    agent, library = build_agent(own.method), VideoLibrary(own)
    sample = Sample("s", str(write_clip(tmp_path / "a.mp4", 20, size=(224, 224))), "What?")
    episode = play(sample, search(), search(), answer("x"), library=library, agent=agent)
    encoder = byte_encoder(own, library)
    real = encoder.encode(agent.conversation(sample.without_target(), episode))
    worst = worst_case(agent, encoder, sample.without_target())
    assert 0.8 * worst.prompt < real.loss_mask.index(True) <= worst.prompt
    seen = worst.episode - worst.written
    assert 0.8 * seen < real.loss_mask.count(False) <= seen
