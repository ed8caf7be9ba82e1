"""Finds the files that hold one video: identical, remuxed, re-encoded or rescaled.

Only videos as long as another are decoded, and only those whose signatures hash alike are compared.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from functools import cache

import numpy as np
from numpy.typing import NDArray

from reelseek.components.data.identity import identify
from reelseek.components.data.signature import (
    CELLS,
    LENGTH_TOLERANCE_S,
    MOMENTS,
    Signature,
    duration_s,
    signature,
)
from reelseek.components.runtime.progress import counted

# Random-hyperplane hashing (Charikar, 2002). Two signatures share a band with a probability of
# 99.8% if their changes correlate at 0.9, and of 0.04% if they are unrelated.
_BANDS, _BITS = 100, 18


def describe_videos(videos: Iterable[str]) -> dict[str, str]:
    """By content hash, each readable file's signature: 12 KB of text to store for `find_known`."""
    paths = _by_content(identify(videos).ids)
    found = _signatures(paths)
    return {content: found[content].to_text() if content in found else "" for content in paths}


def find_known(videos: Iterable[str], known: Mapping[str, str]) -> dict[str, str]:
    """For each path that holds one of the described videos, that video's content hash.

    An entry of `known` whose signature is empty is matched by its bytes alone.
    """
    ids = identify(videos).ids
    stored = {content: s for content, text in known.items() if (s := Signature.from_text(text))}
    paths = {content: path for content, path in _by_content(ids).items() if content not in known}
    lengths_s = _lengths_s(paths) if stored else {}
    alike = _as_long_as(lengths_s, [found.duration_s for found in stored.values()])
    twins = _twins(_signatures({content: paths[content] for content in alike}), stored)
    twins |= {content: content for content in known}
    return {path: twins[content] for path, content in ids.items() if content in twins}


def copies_between(ours: Mapping[str, str], theirs: Mapping[str, str]) -> dict[str, str]:
    """For each of our paths, one of theirs with the same video. Each maps paths to hashes."""
    others = _by_content(theirs)
    paths = {content: path for content, path in _by_content(ours).items() if content not in others}
    twins = {content: content for content in others}
    if paths and others:
        lengths_s, other_lengths_s = _lengths_s(paths), _lengths_s(others)
        twins |= _twins(
            _signatures({c: paths[c] for c in _as_long_as(lengths_s, other_lengths_s.values())}),
            _signatures({c: others[c] for c in _as_long_as(other_lengths_s, lengths_s.values())}),
        )
    return {path: others[twins[content]] for path, content in ours.items() if content in twins}


def copies_among(content_ids: Mapping[str, str]) -> list[tuple[str, str]]:
    """Pairs of content hashes that link all the files of one video."""
    paths = _by_content(content_ids)
    lengths_s = _lengths_s(paths) if len(paths) > 1 else {}
    alike = _as_long_as(lengths_s, lengths_s.values(), at_least=2)
    index, pairs = _Index(), []
    for content, found in _signatures({content: paths[content] for content in alike}).items():
        pairs += [(content, twin) for twin in index.matches(found)]
        index.add(content, found)
    return pairs


class _Index:
    """Signatures by their hashes, so that a look-up takes about as long however many there are."""

    def __init__(self) -> None:
        self._signatures: dict[str, Signature] = {}
        self._buckets: defaultdict[int | str, list[str]] = defaultdict(list)

    def add(self, content: str, found: Signature) -> None:
        self._signatures[content] = found
        for key in _keys(found):
            self._buckets[key].append(content)

    def matches(self, found: Signature) -> Iterator[str]:
        near = {content for key in _keys(found) for content in self._buckets.get(key, ())}
        return (content for content in sorted(near) if found.matches(self._signatures[content]))


@cache
def _planes() -> NDArray[np.float32]:
    return np.random.default_rng(0).standard_normal((MOMENTS * CELLS, _BANDS * _BITS), np.float32)


def _keys(found: Signature) -> list[int | str]:
    if not (changes := found.changes.ravel()).any():
        return [found.exact]
    bits = (changes @ _planes() > 0).reshape(_BANDS, _BITS)
    bands = bits @ (1 << np.arange(_BITS)) + (np.arange(_BANDS) << _BITS)
    return [found.exact, *bands.tolist()]


def _twins(ours: Mapping[str, Signature], theirs: Mapping[str, Signature]) -> dict[str, str]:
    index = _Index()
    lengths_s = {content: found.duration_s for content, found in theirs.items()}
    for content in _as_long_as(lengths_s, [found.duration_s for found in ours.values()]):
        index.add(content, theirs[content])
    twins = {content: next(index.matches(found), "") for content, found in ours.items()}
    return {content: twin for content, twin in twins.items() if twin}


def _by_content(content_ids: Mapping[str, str]) -> dict[str, str]:
    return dict(sorted((content, path) for path, content in content_ids.items()))


def _as_long_as(
    lengths_s: Mapping[str, float], others_s: Iterable[float], at_least: int = 1
) -> list[str]:
    """The videos that are about as long as `at_least` of the others."""
    ranked, wanted = np.sort(list(others_s)), np.array(list(lengths_s.values()))
    counts = np.searchsorted(ranked, wanted + LENGTH_TOLERANCE_S, side="right")
    counts -= np.searchsorted(ranked, wanted - LENGTH_TOLERANCE_S)
    return [content for content, count in zip(lengths_s, counts, strict=True) if count >= at_least]


def _lengths_s(paths: Mapping[str, str]) -> dict[str, float]:
    videos = counted("Measuring videos", paths.items(), "videos")
    found = ((content, duration_s(path, content)) for content, path in videos)
    return {content: length_s for content, length_s in found if length_s is not None}


def _signatures(paths: Mapping[str, str]) -> dict[str, Signature]:
    videos = counted("Comparing videos", paths.items(), "videos")
    found = ((content, signature(path, content)) for content, path in videos)
    return {content: described for content, described in found if described}
