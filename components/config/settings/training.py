"""Settings for the filters, the specifications and each phase of training."""

from typing import Annotated, Literal

from pydantic import Field

from reelseek.components.config.settings.section import HOSTED, RESOURCE, Fidelity, Section


class Filter(Section):
    guess_frames: int = Field(
        default=4,
        ge=0,
        description="Filter 1 drops what the base model answers from this many frames. "
        "0 turns it off.",
    )
    teacher: str | None = Field(
        default="template",
        description="Filter 2's solver: `template`, or a model reference. null turns the filter "
        "off, and leaves no traces for SFT.",
    )
    rl_teacher: str | None = Field(
        default=None, description="If set, the solver that chooses RL's questions instead."
    )
    min_samples: int = Field(default=1, ge=1, description="Stop if a filter leaves fewer samples.")


class Specs(Section):
    model: str | None = Field(
        default=None,
        pattern=HOSTED,
        description="`openai:MODEL` writes a specification for each question that has none.",
    )
    judge: str | None = Field(
        default=None, pattern=HOSTED, description="Scores and revises them. Default: `model`."
    )
    rounds: int = Field(default=3, ge=1, le=10, description="Most attempts for one question.")
    min_score: int = Field(default=6, ge=0, le=6, description="A score that ends the attempts.")
    threshold: float | None = Field(
        default=None,
        ge=-1,
        le=1,
        description="The cosine above which a clip shows a proposition. Default: calibrated for "
        "the encoder, on the training questions.",
    )


class FineTuning(Section):
    epochs: float = Field(default=1.0, gt=0, description="Passes over the examples.")
    min_steps: int = Field(
        default=60,
        ge=1,
        description="A small set is repeated up to this many updates, which a small model needs "
        "to learn the format.",
    )
    learning_rate: float = Field(default=1e-3, gt=0, le=1, description="Peak learning rate.")
    batch_size: int = Field(default=1, ge=1, description="Examples per update, over all processes.")
    examples_per_pass: Annotated[int, RESOURCE] = Field(
        default=1, ge=1, description="Most examples in one forward pass. More suit a small model."
    )
    checkpoint_steps: Annotated[int, RESOURCE] = Field(
        default=50, ge=1, description="Updates between checkpoints."
    )
    keep_best: bool = Field(
        default=False,
        description="Keep the checkpoint that answers most validation questions, not the last.",
    )


class Sft(FineTuning):
    train: bool = Field(default=True, description="If false, RL starts from the base model.")
    merged_lora_rank: int | None = Field(
        default=None,
        ge=1,
        description="If set, SFT trains an adapter of this rank and merges it into the weights.",
    )
    direct_answers: bool = Field(
        default=True,
        description="Also train on answering from each trace's searched frames alone, which "
        "small models otherwise forget.",
    )
    rehearsal: int = Field(
        default=0,
        ge=0,
        le=100_000,
        description="General questions about the training videos, which the base model answers "
        "and SFT then trains on too. They keep a small model useful on other footage.",
    )
    max_traces: int | None = Field(
        default=None, ge=1, description="If set, train on this many traces, drawn by `seed`."
    )


class Baseline(FineTuning):
    train: bool = Field(
        default=True,
        description="Fine-tune `uniform` and `retrieve`. If false, they are the base model.",
    )


class Rl(Section):
    algorithm: Literal["grpo", "rloo", "gspo", "rejection"] = Field(
        default="grpo",
        description="The policy gradient. `rejection` only fine-tunes on the right rollouts.",
    )
    steps: int = Field(default=4, ge=1, le=1_000_000, description="Batches of rollouts.")
    epochs: float | None = Field(
        default=None,
        gt=0,
        le=10_000,
        description="If set, passes over the questions, in place of `steps`.",
    )
    questions_per_step: int = Field(
        default=2, ge=1, le=4096, description="Questions in one batch, over all processes."
    )
    group_size: int = Field(default=4, ge=2, le=1024, description="Rollouts of each question.")
    drop_agreed: bool | None = Field(
        default=None,
        description="First drop the questions whose rollouts are all right or all wrong. "
        "Default: the method's choice, which is true for `longvt`.",
    )
    revisit: bool = Field(
        default=False,
        description="Draw questions by their pass rate, so that few rollouts go to settled ones.",
    )
    frame_cost: float = Field(
        default=0.0,
        ge=0,
        description="The reward that a right answer loses for each searched frame, to the right "
        "answers of its group that searched fewer. A guess gains nothing.",
    )
    updates_per_step: int = Field(
        default=1,
        ge=1,
        description="Updates from one batch. With 1, `clip` is inactive and GSPO is GRPO.",
    )
    rollouts_per_generation: int | None = Field(
        default=None,
        ge=1,
        description="If set, the most rollouts that a process samples together, which bounds the "
        "memory of their attention states. vLLM bounds its own.",
    )
    rollouts_per_pass: Annotated[int, RESOURCE] = Field(
        default=4, ge=1, description="Most rollouts in one forward pass. Lower it to save memory."
    )
    learning_rate: float = Field(default=2e-5, gt=0, le=1, description="Learning rate.")
    schedule: Literal["constant", "cosine"] = Field(
        default="constant", description="`cosine` warms the rate up and lowers it to 0, as in SFT."
    )
    warmup_steps: int | None = Field(
        default=None, ge=0, description="If set, the updates over which the rate rises from 0."
    )
    temperature: float = Field(default=1.0, gt=0, description="Sampling temperature.")
    kl_beta: float = Field(
        default=0.005, ge=0, description="Weight of the KL penalty to the SFT model."
    )
    clip: float = Field(
        default=0.2, gt=0, description="How far the probability ratio may move from 1."
    )
    clip_high: float | None = Field(
        default=None, gt=0, description="If set, replaces `clip` for ratios above 1."
    )
    entropy_weight: float = Field(default=0.0, ge=0, description="Weight of an entropy bonus.")
    scale_advantages: bool = Field(
        default=False, description="Divide advantages by their group's standard deviation."
    )
    reward_weights: Literal["code", "paper"] = Field(
        default="code",
        description="`paper` takes the paper's weights, where they differ.",
    )
    rewards: dict[str, float] = Field(default={}, description="Reward weights to replace, by name.")
    gate_completeness: bool = Field(
        default=True,
        description="Completeness is earned only if the episode's own answer is right.",
    )
    fidelity: Fidelity = Field(
        default="exact", description="`method.fidelity`, for rollouts and their rewards."
    )
    replay: Literal["none", "uniform", "weighted"] = Field(
        default="none",
        description="How an earlier rollout is drawn to replace one with no advantage.",
    )
    replay_size: int = Field(
        default=16, ge=1, description="Rollouts that each process keeps for replay."
    )
    max_episode_tokens: int = Field(
        default=8192,
        ge=1,
        description="An episode ends unanswered if its next turn could pass this.",
    )
    checkpoint_steps: Annotated[int, RESOURCE] = Field(
        default=1, ge=1, description="Steps between checkpoints."
    )
    keep_best: bool = Field(
        default=False,
        description="Keep the checkpoint that answers most validation questions, not the last.",
    )


class Rft(FineTuning):
    min_steps: int = Field(default=1, ge=1, description="The fewest updates.")
    learning_rate: float = Field(default=1e-4, gt=0, le=1, description="Peak learning rate.")
    min_iou: float = Field(
        default=0.3,
        ge=0,
        le=1,
        description="A right rollout is kept if its last window overlaps the evidence this much.",
    )
    max_traces: int | None = Field(
        default=None, ge=1, description="If set, train on this many, the earliest in RL."
    )
