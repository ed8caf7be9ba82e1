"""The settings that only trade memory for time. Changing one loses no finished work."""

from typing import TypeVar

from reelseek.components.config.settings import RESOURCE, Section, Settings

S = TypeVar("S", bound=Section)


def resource_names(section: type[Section]) -> list[str]:
    return [name for name, field in section.model_fields.items() if RESOURCE in field.metadata]


def with_resources_of(section: S, other: S) -> S:
    """`section`, as it would run on the machine that `other` was set for."""
    return section.model_copy(update={n: getattr(other, n) for n in resource_names(type(section))})


def is_out_of_memory(error: BaseException) -> bool:
    """Python's error, torch's on a GPU, or the plain `RuntimeError` that torch gives on a CPU."""
    on_cpu = isinstance(error, RuntimeError) and "DefaultCPUAllocator" in str(error)
    return on_cpu or isinstance(error, MemoryError) or type(error).__name__ == "OutOfMemoryError"


def memory_advice(stage: str | None = None) -> str:
    """What to change after running out of memory, in a stage or in any other command."""
    section = getattr(Settings(), stage or "", None)
    names = resource_names(type(section)) if isinstance(section, Section) else []
    if passes := [f"{stage}.{name}" for name in names if name.endswith("_per_pass")]:
        return (
            f"Lower {passes[0]}, or set compute.activation_checkpointing. Training then resumes "
            "from its last checkpoint."
        )
    return "Lower model.batch_size or encoder.batch_size. Finished work is kept."
