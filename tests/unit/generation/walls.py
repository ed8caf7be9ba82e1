"""Videos of a box on a coloured wall, and a stand-in for a hosted model that can see them."""

import base64
import io
import json
import re

import numpy as np
from PIL import Image

from tests.clips import Event, write_clip

RGB = {
    **{"red": (255, 0, 0), "green": (0, 255, 0), "blue": (0, 0, 255)},
    **{"yellow": (255, 255, 0), "white": (255, 255, 255), "black": (0, 0, 0)},
}
SCENE_S = 5
GENERATE = {"model": "openai:writer", "encoder": "tiny"}


def write_walls(path, *scenes):
    """Each scene is a wall's colour and a box's."""
    events = [
        Event(SCENE_S * at, SCENE_S * (at + 1), RGB[colour], box)
        for at, scene in enumerate(scenes)
        for colour, box in zip(scene.split(), ((0, 0, 1, 1), (0.4, 0.4, 0.6, 0.6)), strict=True)
    ]
    return write_clip(path, SCENE_S * len(scenes), events, fps=2)


def question(wall, answer, wrong=("pink", "brown", "grey"), asked="What colour is the box on"):
    moment = f"the {wall} wall"
    return {"moment": moment, "question": f"{asked} {moment}?", "answer": answer, "wrong": wrong}


def seen(part):
    image = Image.open(io.BytesIO(base64.b64decode(part["image_url"]["url"].partition(",")[2])))
    pixels = (image.getpixel(at) for at in ((2, 2), (image.width // 2, image.height // 2)))
    return [min(RGB, key=lambda name: np.abs(np.subtract(RGB[name], p)).sum()) for p in pixels]


def model(write=lambda wall, box, speech: [question(wall, box)]):
    """It writes what `write` returns, and answers every other prompt from what it is shown."""

    def script(request):
        *images, text = request["messages"][0]["content"]
        text, (wall, box) = text["text"], seen(images[0]) if images else ("", "")
        speech = said[1] if (said := re.search(r'says: "(.*)"', text)) else ""
        if "Reply with JSON" in text:
            return f"```json\n{json.dumps({'questions': write(wall, box, speech)})}\n```"
        if "Could this be a right answer" in text:
            return "Yes" if f"bright {box}" in text else "No"
        if "Answer yes or no" in text:
            names = (wall, "plain", *(["bold"] if wall in ("red", "blue") else []))
            return "Yes." if any(f"{name} wall" in text for name in names) else "No."
        answer = "square" if "What shape" in text else box
        answer = speech.split()[-1] if speech else "" if "password" in text else answer
        options = {
            option.lower(): letter for letter, option in re.findall(r"\n([A-D])\. (.*)", text)
        }
        return options.get(answer, "A") if options else answer or "I don't know"

    return script
