import base64
import io

import pytest
from PIL import Image

from reelseek.components.methods.method import build_agent
from reelseek.components.policies.pricing import image_tokens, input_tokens
from reelseek.components.training.forecast import forecast, teacher_tokens
from reelseek.components.types import Question
from tests.scenes import settings


@pytest.mark.parametrize(
    ("model", "size", "low", "tokens"),
    [
        ("gpt-4o", (4096, 8192), True, 85),
        ("gpt-4o", (1024, 1024), False, 85 + 4 * 170),
        ("gpt-4o-2024-11-20", (2048, 4096), False, 85 + 6 * 170),
        ("gpt-4o-mini", (128, 64), False, 2833 + 5667),
        ("openai/gpt-5.1", (588, 336), False, 70 + 2 * 140),
        ("gpt-5.2", (1024, 1024), True, 1229),
        ("gpt-4.1-mini", (128, 64), False, 13),
        ("someone/else", (588, 336), False, 85 + 2 * 170),
    ],
)
def test_an_image_costs_what_its_model_charges(model, size, low, tokens):
    assert image_tokens(model, *size, low) == tokens


def test_a_request_is_priced_by_its_pixels_and_not_by_its_bytes():
    Image.effect_noise((600, 300), 99).save(jpeg := io.BytesIO(), "JPEG")
    image = {"url": f"data:image/jpeg;base64,{base64.b64encode(jpeg.getvalue()).decode()}"}
    parts = [{"type": "text", "text": "abc"}, {"type": "image_url", "image_url": image}]
    assert input_tokens("gpt-4o", [{"role": "user", "content": parts}]) == 1 + 425


def test_a_teacher_pays_for_its_frames_again_at_every_turn():
    chosen = settings(method={"preview_frames": 100, "preview_tokens": 3000})
    agent, question = build_agent(chosen.method), Question("", "", "What?")
    dear, cheap = (teacher_tokens(m, agent, chosen, question, 2) for m in ("gpt-4o", "gpt-5"))
    # Three turns hold the low-detail preview, and 0, 2 and 4 searched frames of two tiles.
    assert dear - cheap == 3 * 100 * (85 - 70) + 6 * (425 - 350)
    lines = forecast(settings(filter={"teacher": "openai:gpt-4o"}), [])
    assert sum("a question" in line and "$" in line for line in lines) == 2
