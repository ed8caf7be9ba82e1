"""How often each training question is drawn, where sources are mixed by weight."""

import json
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from reelseek.components.data.funnel import sources_by_id


def shares(ids: Sequence[str], outputs: Path) -> list[float]:
    """One for each id. A source's add up to its weight, however many the filters left."""
    weights = json.loads((outputs / "ingest" / "split.json").read_bytes())["weights"]
    if not weights:
        return [1.0] * len(ids)
    sources = sources_by_id(outputs)
    sizes = Counter(sources[name] for name in ids)
    return [weights[sources[name]] / sizes[sources[name]] for name in ids]
