"""A first use, from an empty cache, against transformers' float32 SigLIP on the whole 2 fps grid.

    python benchmarks/first_search.py OUT/validation.jsonl OUT/test.jsonl

Each file holds questions with evidence about one video, as benchmarks/footage.py writes them.
Our cost is that of a new process, which converts the encoder, decodes, embeds and makes 40
searches. The baseline's is only its image tower's, timed on a sample of frames and multiplied.
Evidence is compared with the exhaustive float32 search, whose vectors stay in your own cache.
A few dozen questions are a noisy measure, so each is also searched for in two other wordings.
"""

import argparse
import os
import sys
import tempfile
import time
from itertools import islice
from pathlib import Path
from unittest.mock import patch

import numpy as np
from harness import measure, print_hardware, verdict

from reelseek.components.agent.queries import keywords
from reelseek.components.config.settings import EXHAUSTIVE_SEARCH, Settings
from reelseek.components.data.samples import read_samples
from reelseek.components.runtime.process import tune_process
from reelseek.components.video.checkpoints import locate
from reelseek.components.video.library import VideoLibrary

SEARCHES = 40
FIRST_USE = """
import sys, reelseek
from reelseek.components.runtime.process import tune_process
tune_process()  # As the `reelseek` command does, and the baseline's process.
for query in sys.argv[2:]:
    reelseek.search(sys.argv[1], query)
"""
WORDINGS = {
    "the question": lambda sample: sample.question,
    "the question and its answer": lambda sample: f"{sample.question} {sample.answer_text}",
    "its keywords": lambda sample: keywords(sample.question),
}


def baseline_s_a_frame(video, count):
    import torch
    from transformers import AutoImageProcessor, SiglipVisionModel, logging

    logging.set_verbosity_error()  # It would list the text tower's weights as unused.
    folder = locate(Settings().encoder.name).model
    tower = SiglipVisionModel.from_pretrained(folder).eval()
    pictures = [video.image(frame) for frame in video.uniform(count)]
    pixels = AutoImageProcessor.from_pretrained(folder)(pictures, return_tensors="pt").pixel_values
    with torch.inference_mode():
        tower(pixel_values=pixels[:1])
        start = time.process_time()
        for batch in pixels.split(16):
            tower(pixel_values=batch)
    return (time.process_time() - start) / count


def hits(samples, video, wording):
    """For how many questions any of the 8 frames, and the best of them, lies in the evidence."""
    counts = np.zeros(2, int)
    for sample in samples:
        frames = sorted(video.search(wording(sample)), key=lambda frame: -frame.score)
        shown = [any(a <= f.time_s <= b for a, b in sample.evidence_s) for f in frames]
        counts += any(shown), shown[0]
    return counts


def compare_vectors(samples, fast, exact):
    ours, theirs = (video.library.embeddings(video.id) for video in (fast, exact))
    print(f"  Embedded {len(ours.vectors)} of {len(ours.rows)} grid frames")
    _, one, other = np.intersect1d(ours.positions, theirs.positions, return_indices=True)
    texts = [[v.library.embedder.query(s.question) for s in samples] for v in (fast, exact)]
    pairs = {"frames": (ours.vectors[one], theirs.vectors[other]), "queries": texts}
    for kind, pair in pairs.items():
        cosines = np.multiply(*pair).sum(axis=1)
        label = f"  Least cosine with float32, of {len(cosines)} {kind} (mean {cosines.mean():.4f})"
        verdict(label, cosines.min(), at_least=0.99)


def compare(samples, exact, frame_s):
    """In each wording, how many more questions' evidence the exhaustive search finds."""
    texts = (wording(sample) for wording in WORDINGS.values() for sample in samples)
    queries, lost = list(islice(texts, SEARCHES)), []
    print(f"{exact.path.name}: {exact.duration_s:.0f} s, {len(queries)} searches", flush=True)
    with tempfile.TemporaryDirectory() as cache:
        command = [sys.executable, "-c", FIRST_USE, exact.path, *queries]
        cpu_s = measure("First use", command, cache=cache)["cpu"]
        baseline_s = frame_s * len(exact.library.grid(exact.id).indices)
        verdict("  Share of the baseline's time", cpu_s / baseline_s, at_most=0.2)
        with patch.dict(os.environ, REELSEEK_CACHE=cache):
            fast = VideoLibrary(Settings()).open(exact.path)
        compare_vectors(samples, fast, exact)
        for name, wording in WORDINGS.items():
            ours, theirs = hits(samples, fast, wording), hits(samples, exact, wording)
            print(
                f"  By {name}, evidence in 8 frames: {ours[0]} of {len(samples)} (float32: "
                f"{theirs[0]}); in the best frame: {ours[1]} ({theirs[1]})"
            )
            lost.append(theirs[0] - ours[0])
    return lost


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("samples", type=Path, nargs="+")
    parser.add_argument("--baseline-frames", type=int, default=32)
    args = parser.parse_args()
    print_hardware()
    library = VideoLibrary(Settings(encoder=EXHAUSTIVE_SEARCH))
    sets = [
        (samples := read_samples(path), library.open(samples[0].video)) for path in args.samples
    ]
    frame_s = baseline_s_a_frame(sets[0][1], args.baseline_frames)
    print(f"Baseline: {frame_s:.3f} processor seconds a frame, over {args.baseline_frames} frames")
    lost = np.sum([compare(samples, video, frame_s) for samples, video in sets], axis=0)
    lost = lost / sum(len(samples) for samples, _ in sets)
    verdict("Share of questions whose evidence is lost", lost[0], at_most=0.05)
    verdict("The same over all three wordings", lost.mean(), at_most=0.05)


if __name__ == "__main__":
    tune_process()
    main()
