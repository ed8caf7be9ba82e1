"""The short script that reelseek's untrained default has to beat. It uses nothing of reelseek.

    python benchmarks/script.py SAMPLES > predictions.jsonl && reelseek score SAMPLES predictions.jsonl

SigLIP's two best frames for the question, at 512 pixels, go to SmolVLM2-500M, and the answer is the
likeliest letter.
"""

import json
import sys
from functools import cache
from itertools import groupby
from pathlib import Path

import av
import torch
from PIL import Image
from transformers import AutoModel, AutoModelForImageTextToText, AutoProcessor

ENCODER, READER = "google/siglip-base-patch16-224", "HuggingFaceTB/SmolVLM2-500M-Video-Instruct"
FPS, FRAMES = 2, 2

torch.set_grad_enabled(False)
encoder, encode = AutoModel.from_pretrained(ENCODER), AutoProcessor.from_pretrained(ENCODER)
reader = AutoModelForImageTextToText.from_pretrained(READER, dtype=torch.float32)
prepare = AutoProcessor.from_pretrained(READER)


@cache
def index(video: Path) -> tuple[list[float], list[Image.Image], torch.Tensor]:
    times_s, images, vectors = [], [], []
    with av.open(str(video)) as container:
        for _, frames in groupby(container.decode(video=0), lambda frame: int(frame.time * FPS)):
            times_s.append((frame := next(frames)).time)
            images.append(frame.to_image())
    for at in range(0, len(images), 16):
        pixels = encode(images=images[at : at + 16], return_tensors="pt")
        vectors.append(encoder.get_image_features(**pixels).pooler_output)
    return times_s, images, torch.nn.functional.normalize(torch.cat(vectors))


def answer(video: Path, question: str, options: list[str]) -> dict[str, object]:
    times_s, images, vectors = index(video)
    text = encode(text=[question], padding="max_length", max_length=64, return_tensors="pt")
    scores = vectors @ encoder.get_text_features(**text).pooler_output[0]
    best, letters = sorted(scores.topk(FRAMES).indices.tolist()), "ABCDEFGH"[: len(options)]
    lines = [question, *map("{}. {}".format, letters, options), "Answer with the letter."]
    content = [*[{"type": "image"}] * FRAMES, {"type": "text", "text": "\n".join(lines)}]
    prompt = prepare.apply_chat_template([{"role": "user", "content": content}], add_generation_prompt=True)
    size, shown = {"longest_edge": 512}, [[images[at] for at in best]]
    inputs = prepare(text=prompt + " Answer:", images=shown, size=size, do_image_splitting=False, return_tensors="pt")
    ids = [prepare.tokenizer.encode(f" {letter}", add_special_tokens=False)[0] for letter in letters]
    choice = int(reader(**inputs, logits_to_keep=1).logits[0, -1, ids].argmax())
    return {"response": letters[choice], "searched_s": [times_s[at] for at in best]}


if __name__ == "__main__":
    samples = Path(sys.argv[1])
    for row in map(json.loads, samples.read_text("utf-8").splitlines()):
        reply = answer(samples.parent / row["video"], row["question"], row["options"])
        print(json.dumps({"id": row["id"], **reply}), flush=True)
