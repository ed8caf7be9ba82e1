"""Settings for the agent: its model, its method and budgets, and how it finds events."""

from typing import Annotated, Any, Literal

from pydantic import Field

from reelseek.components.config.settings.section import RESOURCE, Fidelity, Section


class Model(Section):
    name: str = Field(
        default="HuggingFaceTB/SmolVLM2-256M-Video-Instruct",
        description="The base model: a Hugging Face name, a folder, `tiny-2` or the older `tiny` "
        "(a small untrained Qwen2.5-VL for tests), or `study` or `study-scenes-2` (small ones that "
        "are pretrained here, once, for the `puzzles` and `scenes` tasks).",
    )
    frame_tokens: int = Field(default=16, ge=1, description="Most tokens that one frame may take.")
    lora_rank: int = Field(
        default=8, ge=0, description="Rank of the LoRA adapter. 0 trains the whole language model."
    )
    quantization: Literal["none", "nf4"] = Field(
        default="none",
        description="`nf4` holds the language model's frozen weights in 4 bits, as in QLoRA. It "
        "needs the `quantization` extra.",
    )
    cache_features: Annotated[bool, RESOURCE] = Field(
        default=True,
        description="Keep the frozen vision tower's outputs on disk, for later stages.",
    )
    batch_size: Annotated[int, RESOURCE] = Field(
        default=16, ge=1, description="Episodes generated together."
    )


class MethodConfig(Section):
    name: str = Field(
        default="timesearch-r",
        description="`timesearch-r`, `vseek`, `framethinker`, `longvt`, a baseline such as "
        "`uniform`, or the path of your own method's `.yaml` file.",
    )
    definition: dict[str, Any] | None = Field(
        default=None,
        description="If set, the content of that file. A model keeps it here, to run without it.",
    )
    prompt_style: Literal["brief", "full"] = Field(
        default="brief",
        description="`brief` suits small models that learn the protocol by fine-tuning.",
    )
    prompts: dict[str, str] = Field(default={}, description="Prompts to replace, by name.")
    preview_frames: int = Field(
        default=4, ge=0, le=2048, description="Evenly spaced frames shown at the start."
    )
    preview_as: Literal["images", "video"] = Field(
        default="images",
        description="`video` gives Qwen-VL the preview as one video at its true rate, in which two "
        "frames share their tokens. Other models, and frames that need a caption, a number or a "
        "range of times, get labelled images.",
    )
    preview_fps: float | None = Field(
        default=None,
        gt=0,
        description="If set, a short video gets a shorter preview, at this rate.",
    )
    preview_tokens: int | None = Field(
        default=None,
        ge=64,
        description="If set, the preview's frames shrink, then thin out, to fit this many tokens. "
        "Images' time labels count too.",
    )
    preview_min_tokens: int = Field(
        default=1,
        ge=1,
        description="Under `preview_tokens`, the fewest tokens that a frame shrinks to.",
    )
    max_searches: int = Field(
        default=2, ge=1, le=64, description="Tool calls before it must answer."
    )
    frames_per_search: int = Field(
        default=2, ge=1, le=512, description="Most frames from one call."
    )
    max_turn_tokens: int = Field(default=96, ge=1, description="Most tokens in one assistant turn.")
    captions: bool | None = Field(
        default=None,
        description="Show each frame with its subtitle, and let tools search the subtitles. "
        "Default: the method's choice, which is true for `vseek`.",
    )
    answer_from_frames: bool = Field(
        default=False,
        description="Outside training, the final answer is given afresh from the searched frames "
        "alone, and is one of the options. A small model reads frames better that way.",
    )
    fidelity: Fidelity = Field(
        default="loose",
        description="Under FrameThinker's checks, outside training: `exact` wants a thought to "
        "end on the frames that it chooses, and `loose` only not to contradict them.",
    )
    long_video_s: float | None = Field(
        default=None,
        gt=0,
        description="If set, a longer video has `long_video_frames` in its preview and from "
        "each call.",
    )
    long_video_frames: int = Field(default=12, ge=1, le=512, description="See `long_video_s`.")
    long_video_frame_tokens: int = Field(
        default=144, ge=1, description="Most tokens for each of those frames."
    )


class Untrained(Section):
    model: str | None = Field(
        default="auto",
        description="What `ask` and `eval` use until a model is trained on your videos. `auto` is "
        "SmolVLM2-500M on a CPU, and a Qwen3-VL that fits on a GPU. null is `model.name`.",
    )
    frame_tokens: int | None = Field(
        default=256,
        ge=1,
        description="There, `model.frame_tokens` for any model that was not trained here. SmolVLM2 "
        "takes 64 at most. null leaves it as it is.",
    )
    frames: int | None = Field(
        default=None,
        ge=1,
        le=512,
        description="The frames that such a model gets from `retrieve` and `locate`. Default: 2 on "
        "a CPU, and 8 on a GPU.",
    )


class Find(Section):
    threshold: float = Field(
        default=0.6, gt=0, le=1, description="The least probability of yes that shows the event."
    )
    patience: int = Field(
        default=60,
        ge=1,
        description="The scan of an hour ends once the model has rejected this many candidates in "
        "a row. A quarter of the length gets half as many.",
    )
    max_checks: int | None = Field(
        default=None,
        ge=1,
        description="If set, no new candidate of a video is taken up after this many checks, and "
        "the result says what was left.",
    )
    merge_s: float = Field(
        default=0.5, ge=0, description="Occurrences this close together count as one."
    )
    frames: int = Field(
        default=1,
        ge=1,
        le=16,
        description="Frames in one check: the candidate, and those a second apart before it. More "
        "let a larger model see movement.",
    )
