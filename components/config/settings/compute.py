"""Settings for what does the work: local devices, a cluster and hosted models."""

from typing import Annotated, Literal

from pydantic import Field

from reelseek.components.config.settings.section import RESOURCE, Section


class Api(Section):
    concurrency: int = Field(default=8, ge=1, le=256, description="Requests in flight.")
    retries: int = Field(
        default=3, ge=0, le=20, description="After a 429, a server's failure or a time-out."
    )
    timeout_s: float = Field(default=120.0, gt=0, description="For one request, to its last byte.")
    max_usd: float = Field(
        default=20.0,
        ge=0,
        description="Spending cap for a whole run, study or command, over all its processes.",
    )
    usd_per_million_input: float = Field(default=2.5, ge=0, description="The price of tokens.")
    usd_per_million_output: float = Field(default=10.0, ge=0, description="The price of tokens.")
    usd_per_audio_minute: float = Field(
        default=0.006, ge=0, description="The price of transcription."
    )


class Compute(Section):
    precision: Literal["auto", "float32", "bfloat16"] = Field(
        default="auto",
        description="`auto` is bfloat16 on a GPU that has it, and float32 on any other device.",
    )
    activation_checkpointing: Annotated[bool, RESOURCE] = Field(
        default=False, description="Recompute activations in the backward pass, to save memory."
    )
    engine: Literal["transformers", "vllm"] = Field(
        default="transformers",
        description="What generates a local model's replies. vLLM needs a GPU, or its CPU build.",
    )
    vllm_memory_fraction: Annotated[float, RESOURCE] = Field(
        default=0.4, gt=0, lt=1, description="Share of each GPU that vLLM takes during RL."
    )
    deepspeed: Literal["none", "zero2", "zero3"] = Field(
        default="none", description="Train in several processes, under this ZeRO stage."
    )
    processes: int | None = Field(
        default=None,
        ge=1,
        le=4096,
        description="Under DeepSpeed, how many processes train, unless torchrun or srun started "
        "them. Default: one for each GPU, or two without any.",
    )
    ray: str | None = Field(
        default=None,
        pattern=r"^(auto|\w[\w.-]*:\d{1,5})$",
        description="`auto` or HOST:PORT of a Ray cluster that indexes, filters and evaluates.",
    )
    ray_workers: int | None = Field(
        default=None,
        ge=1,
        le=4096,
        description="Default: one for each GPU of that cluster, or without any, for each node.",
    )
