"""Times `reelseek score` on 5,000 generated replies: python benchmarks/score.py"""

import random
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from reelseek.components.runtime.files import write_jsonl

REPLIES = 5000


def main() -> None:
    rng = random.Random(0)
    vocabulary = ["".join(rng.choices("bcdeghiklmou", k=6)) for _ in range(3000)]

    def phrase(length: int) -> str:
        return " ".join(rng.choices(vocabulary, k=length))

    samples, replies = [], []
    for number in range(REPLIES):
        options = [phrase(6) for _ in range(4)] if number % 2 else []
        answer = "B" if options else phrase(2)
        said = rng.choice([answer, f"The answer is {answer}.", *options[:1]])
        samples.append(
            {
                "id": str(number),
                "video": f"{number // 3}.mp4",
                "question": f"What is the {phrase(15)}?",
                "options": options,
                "answer": answer,
                "evidence_s": [[30, 40]],
            }
        )
        replies.append(
            {
                "id": str(number),
                "response": f"<think>{phrase(100)}</think><answer>{said}</answer>",
                "searched_s": rng.sample(range(600), 8),
                "grounded_s": [sorted(rng.sample(range(100), 2))],
            }
        )
    with tempfile.TemporaryDirectory() as folder:
        paths = Path(folder, "samples.jsonl"), Path(folder, "predictions.jsonl")
        write_jsonl(paths[0], samples)
        write_jsonl(paths[1], replies)
        started = time.perf_counter()
        subprocess.run([Path(sys.executable).with_name("reelseek"), "score", *paths], check=True)
        print(f"{REPLIES} replies in {time.perf_counter() - started:.1f} s")


if __name__ == "__main__":
    main()
