"""The teacher's traces that training may see."""

import random

from reelseek.components.pipeline.context import StageContext
from reelseek.components.runtime.files import read_records
from reelseek.components.types import Episode


def allowed_traces(context: StageContext) -> list[Episode]:
    """SFT and RL get the same ones, so that RL has no more of the teacher than SFT had."""
    settings = context.settings
    traces = read_records(context.outputs_of("filter_solvable") / "traces.jsonl", Episode)
    if (limit := settings.sft.max_traces) and limit < len(traces):
        return random.Random(settings.seed).sample(traces, limit)
    return traces
