"""From a model reference, as users write it, to a policy."""

from collections.abc import Callable
from functools import partial

from reelseek.components.config.settings import Compute, Settings
from reelseek.components.types import FrameSource, Policy

HOSTED = "openai:"
Policies = Callable[[float, int], Policy]
"""One loaded model's policy for a temperature and a seed. A temperature of 0 is greedy."""


def cluster_for(reference: str, settings: Settings) -> Compute | None:
    """A hosted model is asked from one process, which alone needs the key."""
    return None if reference.startswith(HOSTED) else settings.compute


def threads_for(reference: str, settings: Settings) -> int | None:
    """How many episodes run independently against a hosted model. A local one takes batches.

    There are more than requests in flight, so that the server is busy while some run their tools.
    """
    return 2 * settings.api.concurrency if reference.startswith(HOSTED) else None


def load_policies(
    reference: str, settings: Settings, frames: FrameSource, name: str = ""
) -> Policies:
    if reference.startswith(HOSTED):
        from reelseek.components.policies.api import Client
        from reelseek.components.policies.hosted import HostedPolicy

        return partial(HostedPolicy, Client(reference.removeprefix(HOSTED), settings.api), frames)

    from reelseek.components.models.sampling import TokenGenerator
    from reelseek.components.models.vllm_engine import start_vllm
    from reelseek.components.models.vllm_sampling import VllmSampler
    from reelseek.components.models.vlm import load_vlm
    from reelseek.components.policies.local import LocalPolicy

    name = name or reference
    if settings.compute.engine == "vllm":
        greedy = start_vllm(reference, settings, frames)
        sampler = partial(VllmSampler, greedy.engine, greedy.encoder)
        return lambda *how: LocalPolicy(name, greedy.encoder, sampler(*how), greedy.context)
    vlm = load_vlm(reference, settings, frames)
    vlm.merge_adapter()
    return lambda *how: LocalPolicy(name, vlm.encoder, TokenGenerator(vlm, *how))
