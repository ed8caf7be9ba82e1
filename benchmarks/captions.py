"""What shot captions add to retrieval: how often the best frame lies in a question's evidence.

    python benchmarks/captions.py SAMPLES... [--set KEY=VALUE]...

SAMPLES are files that footage.py wrote. The query is the question's keywords, alone or joined to
each option in turn, as in the method `retrieve`. Videos are captioned first, unless that is cached.
"""

import argparse
from collections import defaultdict

import numpy as np
from scipy.stats import binomtest

from reelseek.components.agent.queries import descriptions
from reelseek.components.config.workspace import current_settings
from reelseek.components.data.samples import read_samples
from reelseek.components.tracks.search import captions_of, matching_shots, text_cosines
from reelseek.components.video.library import VideoLibrary


def best_times_s(video, queries):
    scores, cues = video.scores(queries), captions_of(video)
    best = cues[np.argmax(text_cosines(video, cues, queries))]
    return {
        "frames": scores.times_s[scores.cosines.argmax()],
        "captions": (best.start_s + best.end_s) / 2,
        "both": matching_shots([video], queries, 1)[0].frame.time_s,
    }


def report(label, samples, library, with_options):
    hits = defaultdict(list)
    for sample in samples:
        queries = descriptions(sample.question, sample.options if with_options else ())
        for name, time_s in best_times_s(library.open(sample.video), queries).items():
            hits[name].append(any(start <= time_s <= end for start, end in sample.evidence_s))
    change = np.array(hits["both"], int) - np.array(hits["frames"], int)
    won, lost = int((change > 0).sum()), int((change < 0).sum())
    p_value = binomtest(won, won + lost).pvalue if won + lost else 1
    counts = ", ".join(f"{name} {sum(found)}" for name, found in hits.items())
    print(f"  {label}: {counts}; both wins {won} and loses {lost} (sign test p = {p_value:.2f})")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("samples", nargs="+")
    parser.add_argument("--set", action="append", default=[])
    args = parser.parse_args()
    library = VideoLibrary(current_settings(args.set))
    for path in args.samples:
        samples = read_samples(path)
        shots = sum(len(captions_of(library.open(v))) for v in {s.video for s in samples})
        print(f"{path}: {len(samples)} questions, {shots} shots", flush=True)
        report("question alone", samples, library, with_options=False)
        report("with options", samples, library, with_options=True)
