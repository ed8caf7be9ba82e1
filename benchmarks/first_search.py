"""A first use, from an empty cache, against transformers' float32 SigLIP on the whole 2 fps grid.

    python benchmarks/first_search.py OUT/validation.jsonl OUT/test.jsonl

Each file holds questions with evidence about one video, as benchmarks/footage.py writes them.
Our cost is that of a new process, which converts the encoder, decodes, embeds and makes 40
searches. The baseline's is only its image tower's, timed on a sample of frames and multiplied.
Evidence is compared with the exhaustive float32 search, whose vectors stay in your own cache.
"""

import argparse
import json
import sys
import tempfile
import time
from itertools import cycle, islice
from pathlib import Path

import numpy as np
from harness import measure, print_hardware, verdict

from reelseek.components.config.settings import EXHAUSTIVE_SEARCH, Settings
from reelseek.components.data.samples import read_samples
from reelseek.components.runtime.process import tune_process
from reelseek.components.video.checkpoints import locate
from reelseek.components.video.library import VideoLibrary

SEARCHES = 40
FIRST_USE = """
import json, sys, numpy, reelseek
video, queries, out = sys.argv[1], json.loads(sys.argv[2]), sys.argv[3]
found = [[(f.time_s, f.score) for f in reelseek.search(video, query)] for query in queries]
library = (handle := reelseek.open_video(video)).library
frames, texts = library.embeddings(handle.id), list(map(library.embedder.query, queries))
numpy.savez(out, found=found, images=frames.vectors, positions=frames.positions, texts=texts)
"""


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


def hits(samples, results):
    """For how many questions any of the 8 frames, and the best of them, lies in the evidence."""

    def shows(sample, frames):
        return any(
            start <= time_s <= end for time_s, _ in frames for start, end in sample.evidence_s
        )

    pairs = list(zip(samples, results, strict=False))
    best = sum(shows(sample, [max(frames, key=lambda f: f[1])]) for sample, frames in pairs)
    return np.array([sum(shows(*pair) for pair in pairs), best])


def compare(samples, video, frame_s):
    questions, library = [sample.question for sample in samples], video.library
    extra = (f"{sample.question} {sample.answer_text}" for sample in cycle(samples))
    queries = [*questions, *islice(extra, max(SEARCHES - len(samples), 0))]
    exact = library.embeddings(video.id)
    print(f"{video.path.name}: {video.duration_s:.0f} s, {len(queries)} searches", flush=True)
    with tempfile.TemporaryDirectory() as folder:
        out = Path(folder, "results.npz")
        command = [sys.executable, "-c", FIRST_USE, video.path, json.dumps(queries), out]
        cpu_s, ours = measure("first use", command)["cpu"], dict(np.load(out))
    print(f"  embedded {len(ours['images'])} of {len(exact.rows)} grid frames")
    verdict("  Share of the baseline's time", cpu_s / (frame_s * len(exact.rows)), at_most=0.2)
    _, one, other = np.intersect1d(ours["positions"], exact.positions, return_indices=True)
    texts = np.stack([library.embedder.query(question) for question in questions])
    for kind, cosines in {
        "frames": (ours["images"][one] * exact.vectors[other]).sum(axis=1),
        "queries": (ours["texts"][: len(texts)] * texts).sum(axis=1),
    }.items():
        label = f"  Least cosine with float32, of {len(cosines)} {kind} (mean {cosines.mean():.4f})"
        verdict(label, cosines.min(), at_least=0.99)
    theirs = [[(f.time_s, f.score) for f in video.search(question)] for question in questions]
    counts = np.stack([hits(samples, ours["found"]), hits(samples, theirs)], axis=1)
    for label, (fast, exhaustive) in zip(("8 frames", "the best frame"), counts, strict=True):
        print(f"  Evidence in {label}: {fast} of {len(samples)}; exhaustive float32 {exhaustive}")
    return (counts[0, 1] - counts[0, 0]), len(samples)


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
    lost, asked = np.sum([compare(samples, video, frame_s) for samples, video in sets], axis=0)
    verdict("Share of questions whose evidence is lost", lost / asked, at_most=0.05)


if __name__ == "__main__":
    tune_process()
    main()
