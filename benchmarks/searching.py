"""DPP against the full kernel, and a warm search against one pass of the image encoder."""

import argparse
import itertools
import os
import tempfile
from pathlib import Path

import numpy as np
from harness import film, looped, photograph, print_hardware, side_by_side, verdict
from threadpoolctl import threadpool_limits

from reelseek.components.config.settings import Settings
from reelseek.components.video.library import VideoLibrary
from reelseek.components.video.selection import greedy_dpp

K = 8


def unit(vectors):
    return (vectors / np.linalg.norm(vectors, axis=-1, keepdims=True)).astype(np.float32)


def shots(random, count, width):
    """Unit vectors with a cosine of 0.6 between shots of ten frames, and 0.95 within one.

    Independent vectors would flatter a selector that rules candidates out by their bounds.
    """
    common, scenes, noise = (unit(random.normal(size=(n, width))) for n in (1, count, count))
    return unit(0.6**0.5 * common + 0.35**0.5 * scenes[np.arange(count) // 10] + 0.05**0.5 * noise)


def full_kernel_dpp(vectors, query, dtype):
    vectors = vectors.astype(dtype, copy=False)
    scores = vectors @ query
    relevance = (scores - scores.min()) / (scores.max() - scores.min())
    kernel = relevance[:, None] * (vectors @ vectors.T) * relevance[None, :]
    gains, updates, chosen = kernel.diagonal().copy(), np.zeros((K, len(vectors)), dtype), []
    for step in range(K):
        chosen.append(best := int(gains.argmax()))
        updates[step] = (kernel[best] - updates[:step, best] @ updates[:step]) / gains[best] ** 0.5
        gains -= updates[step] ** 2
        gains[best] = -np.inf
    return chosen


def dpp(random, repeats):
    vectors, queries = shots(random, 2048, 1152), unit(random.normal(size=(repeats, 1152)))
    results = {name: [] for name in ("full kernel, float64", "full kernel, float32", "reelseek")}
    selectors = (
        lambda query: full_kernel_dpp(vectors, query, np.float64),
        lambda query: full_kernel_dpp(vectors, query, np.float32),
        lambda query: greedy_dpp(vectors, query, K),
    )
    jobs = {
        name: lambda picks=picks, select=select: picks.append(select(queries[len(picks)]))
        for (name, picks), select in zip(results.items(), selectors, strict=True)
    }
    print(f"DPP, 2,048 x 1,152, k = {K}, one thread")
    with threadpool_limits(1):
        walls = side_by_side(jobs, repeats)
    assert results["reelseek"] == results["full kernel, float64"], "the selections differ"
    for kind in ("float64", "float32"):
        ratio = walls[f"full kernel, {kind}"] / walls["reelseek"]
        verdict(f"Speed-up over the {kind} kernel", ratio, at_least=15)


def warm_search(random, count, repeats, cache):
    """A real `Video.search` over a real cache entry. Only the vectors in it are synthetic."""
    settings = Settings(encoder={"reuse_duplicates": False})
    library, photo = VideoLibrary(settings), photograph("coffee")
    encoder = library.embedder.encoder
    width = encoder.images([photo]).shape[1]
    queries = [f"a {thing}" for thing in ("red car", "dog", "cup of coffee", "rocket", "door")]
    for query in queries:
        library.embedder.query(query)

    class Synthetic:
        vectors = iter(shots(random, count, width))

        def images(self, pictures):
            return np.stack(list(itertools.islice(self.vectors, len(pictures))))

    library.embedder.encoder = Synthetic()
    clip = film("thumbnails", [photo.resize((32, 32))] * 200, fps=2)
    video = library.open(looped(clip, count // 2, cache))
    print(f"Warm search, {len(library.embeddings(video.id).vectors):,} x {width}, k = {K}")
    turns = itertools.cycle(queries)
    jobs = {
        "one image pass": lambda: encoder.images([photo]),
        "search": lambda: video.search(next(turns), count=K),
    }
    walls = side_by_side(jobs, repeats)
    verdict("Share of an image pass", walls["search"] / walls["one image pass"], at_most=0.2)


def main(cache):
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--hundreds", type=int, default=108, help="hundreds of seconds to search")
    parser.add_argument("--repeats", type=int, default=15)
    parser.add_argument("--no-search", action="store_true", help="measure DPP alone")
    args = parser.parse_args()
    print_hardware()
    random = np.random.default_rng(0)
    dpp(random, args.repeats)
    if not args.no_search:
        warm_search(random, args.hundreds * 200, args.repeats, cache)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        os.environ["REELSEEK_CACHE"] = folder
        main(Path(folder))
