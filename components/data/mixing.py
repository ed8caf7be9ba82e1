"""How often each training question is drawn, by its source's weight and by its class."""

import json
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

from reelseek.components.data.balance import class_weights
from reelseek.components.data.funnel import sources_by_id
from reelseek.components.data.samples import read_samples


def shares(ids: Sequence[str], outputs: Path) -> list[float]:
    """A sampling weight for each id. A source's add up to its weight, however many are left."""
    weights = json.loads((outputs / "ingest" / "split.json").read_bytes())["weights"]
    samples = {
        sample.id: sample for sample in read_samples(outputs / "filter_solvable/train.jsonl")
    }
    balanced = class_weights([samples[name] for name in ids])
    if not weights:
        return balanced
    sources = sources_by_id(outputs)
    sizes: defaultdict[str, float] = defaultdict(float)
    for name, share in zip(ids, balanced, strict=True):
        sizes[sources[name]] += share
    return [
        share * weights[sources[name]] / sizes[sources[name]]
        for name, share in zip(ids, balanced, strict=True)
    ]
