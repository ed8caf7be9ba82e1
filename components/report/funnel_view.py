"""The data funnel, laid out for the report."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any

from reelseek.components.data.funnel import FunnelStep

MOST_EXAMPLES = 5


def funnel_view(steps: Sequence[FunnelStep]) -> dict[str, Any]:
    sources = list(dict.fromkeys(name for step in steps for name in (*step.kept, *step.dropped)))
    widest = max((sum(step.kept.values()) for step in steps), default=0) or 1
    return {"sources": sources, "steps": [_step_view(step, sources, widest) for step in steps]}


def duration(seconds: float) -> str:
    if seconds < 100:
        return f"{seconds:.{0 if seconds >= 10 else 1}f} s"
    return f"{seconds / 60:.0f} min" if seconds < 6000 else f"{seconds / 3600:.1f} h"


def _step_view(step: FunnelStep, sources: Sequence[str], widest: int) -> dict[str, Any]:
    bars, kept = [], 0
    for source in sources:
        count = step.kept.get(source, 0)
        bars.append({"source": source, "count": count, "x": kept / widest, "width": count / widest})
        kept += count
    by_reason: defaultdict[str, dict[str, int]] = defaultdict(dict)
    for source, counts in step.dropped.items():
        for reason, count in counts.items():
            by_reason[reason][source] = count
    totals = {reason: sum(counts.values()) for reason, counts in by_reason.items()}
    reasons = [
        {
            "name": reason.replace("_", " "),
            "count": count,
            "sources": by_reason[reason],
            "examples": [d for d in step.examples if d.reason == reason][
                : min(count, MOST_EXAMPLES)
            ],
        }
        for reason, count in sorted(totals.items(), key=lambda pair: -pair[1])
    ]
    return {
        "step": step,
        "kept": kept,
        "share": kept / widest,
        "lost_share": sum(totals.values()) / widest,
        "bars": bars,
        "reasons": reasons,
    }
