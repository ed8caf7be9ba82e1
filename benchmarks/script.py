"""The short script that reelseek's untrained default has to beat.

    python benchmarks/script.py SAMPLES > replies.jsonl && reelseek score SAMPLES replies.jsonl

SigLIP's two best frames for the question go to SmolVLM2-500M at 512 pixels, through plain
transformers, and the answer is the likeliest letter. Of reelseek it uses only the cache of frames
and their embeddings.
"""

import json
import sys
from pathlib import Path

import torch
from transformers import AutoModelForImageTextToText, AutoProcessor

from reelseek.components.config.settings import Search, Settings
from reelseek.components.video.library import VideoLibrary

READER, FRAMES = "HuggingFaceTB/SmolVLM2-500M-Video-Instruct", 2

torch.set_grad_enabled(False)
library = VideoLibrary(Settings(search=Search(selector="topk")))
reader = AutoModelForImageTextToText.from_pretrained(READER, dtype=torch.float32)
prepare = AutoProcessor.from_pretrained(READER)


def answer(video: Path, question: str, options: list[str]) -> dict[str, object]:
    best, letters = library.open(video).search(question, count=FRAMES), "ABCDEFGH"[: len(options)]
    lines = [question, *map("{}. {}".format, letters, options), "Answer with the letter."]
    content = [*[{"type": "image"}] * FRAMES, {"type": "text", "text": "\n".join(lines)}]
    prompt = prepare.apply_chat_template(
        [{"role": "user", "content": content}], add_generation_prompt=True
    )
    size, shown = {"longest_edge": 512}, [[library.image(frame) for frame in best]]
    inputs = prepare(
        text=prompt + " Answer:",
        images=shown,
        size=size,
        do_image_splitting=False,
        return_tensors="pt",
    )
    ids = [
        prepare.tokenizer.encode(f" {letter}", add_special_tokens=False)[0] for letter in letters
    ]
    choice = int(reader(**inputs, logits_to_keep=1).logits[0, -1, ids].argmax())
    return {"response": letters[choice], "searched_s": [frame.time_s for frame in best]}


if __name__ == "__main__":
    samples = Path(sys.argv[1])
    for row in map(json.loads, samples.read_text("utf-8").splitlines()):
        reply = answer(samples.parent / row["video"], row["question"], row["options"])
        print(json.dumps({"id": row["id"], **reply}), flush=True)
