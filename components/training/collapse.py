"""Notices when a policy stops searching, or stops writing calls that can be read."""

from collections.abc import Mapping, Sequence
from statistics import fmean

_WINDOW = 5


def collapse_warnings(history: Sequence[Mapping[str, float]]) -> dict[str, str]:
    """What is wrong with the latest steps' metrics, by the name of the metric."""
    steps = [step for step in history if "search_rate" in step]
    if not steps:
        return {}
    first, recent = (
        {name: fmean(step[name] for step in window) for name in ("search_rate", "malformed_rate")}
        for window in (steps[:_WINDOW], steps[-_WINDOW:])
    )
    found = {}
    if recent["search_rate"] < max(0.1, first["search_rate"] / 2):
        found["search_rate"] = (
            f"The policy seldom searches: {recent['search_rate']:.0%} of recent rollouts "
            f"search, against {first['search_rate']:.0%} at first. Raise rl.kl_beta or a "
            "reward that needs a search, or train SFT for longer."
        )
    if recent["malformed_rate"] > 0.5:
        found["malformed_rate"] = (
            f"{recent['malformed_rate']:.0%} of recent rollouts hold a malformed turn or call. "
            "Lower rl.temperature or rl.learning_rate, or train SFT for longer."
        )
    return found
