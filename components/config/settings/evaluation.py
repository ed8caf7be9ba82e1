"""Settings for evaluating a model, registering it, and making it the champion."""

import re
from zoneinfo import available_timezones

from pydantic import Field, field_validator

from reelseek.components.config.settings.data import Annotations
from reelseek.components.config.settings.section import HOSTED, Section


class EvaluationSet(Annotations):
    name: str = Field(pattern=r"^[A-Za-z0-9][\w-]{0,63}$", description="Names its results.")
    subtitles: bool = Field(default=False, description="Show the model the subtitles.")


class Evaluation(Section):
    sets: tuple[EvaluationSet, ...] = Field(
        default=(), description="Benchmarks to evaluate on, beside the held-out videos."
    )
    attempts: int = Field(
        default=1, ge=1, le=256, description="Above 1, also sample this many, for pass@k."
    )
    temperature: float = Field(default=1.0, gt=0, description="For those sampled attempts.")
    event_iou: float = Field(
        default=0.3,
        gt=0,
        le=1,
        description="The overlap (IoU) at which a found span matches a true one, for the "
        "precision, recall and false alarms of event questions.",
    )
    subtitle_characters: int = Field(
        default=4000, ge=1, description="Most subtitle text that is shown with one question."
    )
    preview_tokens: int | None = Field(
        default=None, ge=64, description="If set, replaces `method`'s."
    )
    preview_min_tokens: int | None = Field(
        default=None, ge=1, description="If set, replaces `method`'s."
    )
    max_turn_tokens: int | None = Field(
        default=None, ge=1, description="If set, replaces `method`'s."
    )


class Judge(Section):
    model: str | None = Field(
        default=None,
        pattern=HOSTED,
        description="`openai:MODEL` judges open-ended answers and consistency. Default: rules.",
    )


class Promotion(Section):
    min_search_rate: float = Field(
        default=0.5, ge=0, le=1, description="Least share of held-out questions with a search."
    )
    min_completeness: float = Field(
        default=0.3,
        ge=0,
        le=1,
        description="Least share of them that the searched frames alone answer.",
    )
    min_event_recall: float = Field(
        default=0.5,
        ge=0,
        le=1,
        description="Least share of the true events found, on every set that has some. A "
        "re-evaluation holds the champion to it too.",
    )
    max_loss: float = Field(
        default=0.0,
        ge=0,
        le=1,
        description="Measured accuracy that a candidate may lose to the champion or, if there is "
        "none, to its baselines, on the same questions.",
    )
    margin: float | None = Field(
        default=0.05,
        ge=0,
        le=1,
        description="The 95% interval of that difference must rule out losing this much more. "
        "null, which is for tests, checks neither the interval nor the baselines.",
    )
    allow_unverified: bool = Field(
        default=False,
        description="Also count the written questions that no reviewer has confirmed.",
    )
    alias: str | None = Field(
        default=None,
        pattern=r"^champion[A-Za-z0-9_-]{0,100}$",
        description="Workspaces with the same alias here, such as champion or champion-team, share "
        "a champion. By default each has its own.",
    )


class Reevaluation(Section):
    cron: str | None = Field(
        default="0 3 * * *",
        description="When `reelseek serve` evaluates the champion again. null is never.",
    )
    timezone: str = Field(default="UTC", description="Of that schedule, such as Europe/Paris.")
    max_drop: float = Field(
        default=0.05,
        ge=0,
        le=1,
        description="A larger fall in accuracy, coverage or event recall since promotion fails "
        "the run.",
    )

    @field_validator("cron")
    @classmethod
    def _can_fire(cls, cron: str | None) -> str | None:
        if cron is not None and cron != cls.model_fields["cron"].default:
            from croniter import croniter

            # Prefect lacks croniter's random (R) and hashed (H) fields.
            if not croniter.is_valid(cron, strict=True) or re.search(r"(?i)\b[rh]\b", cron):
                raise ValueError('write five fields, such as "0 3 * * *", or null')
        return cron

    @field_validator("timezone")
    @classmethod
    def _is_known(cls, name: str) -> str:
        if name != "UTC" and name not in available_timezones():
            raise ValueError("write a name such as Europe/Paris or UTC")
        return name


class Tracking(Section):
    experiment: str = Field(default="reelseek", min_length=1, description="The MLflow experiment.")
    model_name: str = Field(
        default="reelseek", min_length=1, description="The registered model's name."
    )
