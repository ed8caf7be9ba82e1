"""The schema of params.yaml. Defaults are the `cpu` profile.

Each description is a row of docs/reference/settings.md. A change that an existing params.yaml
would not follow needs a step in `reelseek.tasks.upgrade`.
"""

import re
from typing import Annotated, Any, Literal
from zoneinfo import available_timezones

from pydantic import BaseModel, ConfigDict, Field, field_validator

WORKSPACE_FORMAT = 2
_HOSTED = r"^openai:\S+$"
Fidelity = Literal["exact", "loose"]
RESOURCE = "resource"
"""Marks a setting that trades memory for time and leaves results alone. dvc.yaml omits those."""


class Section(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)


Format = Literal[
    "table",
    "videomme",
    "longvideobench",
    "haystack-lvbench",
    "haystack-ego4d",
    "mlvu",
    "lvbench",
    "nextqa",
    "nextgqa",
    "cgbench",
    "video-holmes",
    "videosiah",
    "qvhighlights",
    "events",
]


class Annotations(Section):
    format: Format = Field(default="table", description="The annotation format.")
    path: str = Field(
        description="The annotation file or folder, absolute or relative to the workspace."
    )
    videos: str | None = Field(
        default=None, description="The videos' folder. Default: the file's folder."
    )
    columns: dict[str, str] = Field(
        default={}, description="Your names for our columns, such as `{question: prompt}`."
    )
    stretch_s: float = Field(
        default=600.0,
        ge=1,
        description="In the `events` format, a longer video is asked about in stretches this long.",
    )


class Source(Annotations):
    format: Format | Literal["videos"] = Field(  # type: ignore[assignment]
        default="table",
        description="The annotation format, or `videos` for a folder of unlabelled videos, about "
        "which questions are written.",
    )
    review: bool | None = Field(
        default=None,
        description="Keep only samples that a reviewer has confirmed. Default: true for questions "
        "that a model wrote.",
    )
    weight: float | None = Field(
        default=None,
        gt=0,
        description="Its share of training, against the other sources'. Set it on all or none.",
    )


class EvaluationSet(Annotations):
    name: str = Field(pattern=r"^[A-Za-z0-9][\w-]{0,63}$", description="Names its results.")
    subtitles: bool = Field(default=False, description="Show the model the subtitles.")


class SampleSet(Section):
    videos: int = Field(default=16, ge=2, le=10_000, description="Videos to generate.")
    duration_s: int = Field(default=150, ge=20, le=10_800, description="Length of each video.")
    questions_per_video: int = Field(
        default=7, ge=1, le=100, description="Questions about each video, as far as it has them."
    )
    task: Literal["borders", "puzzles", "scenes"] = Field(
        default="borders",
        description="`borders` has up to 10 questions a video, of one search each. `puzzles` "
        "adds some that take two searches, and some that can be guessed. `scenes` has "
        "subtitles, and questions for every method's tools.",
    )


class Data(Section):
    sources: tuple[Source, ...] = Field(
        default=(), description="Your annotation files. When empty, the sample set is generated."
    )
    test_fraction: float = Field(default=0.25, gt=0, lt=1, description="Share of videos held out.")
    verified_only: bool = Field(
        default=False, description="With reviews outstanding, go on without those samples."
    )
    allow_overlap: bool = Field(
        default=False, description="Go on though training and evaluation share a video."
    )
    validation_fraction: float = Field(
        default=0.0, ge=0, lt=1, description="Share of videos kept apart to tune on."
    )
    seed: int = Field(default=0, ge=0, lt=2**32, description="Seeds the sample set and the split.")
    sample_set: SampleSet = SampleSet()


class Generate(Section):
    model: str = Field(
        default="auto",
        description="Writes and checks questions about unlabelled videos: a Hugging Face name, a "
        "folder or `openai:MODEL`. `auto` is SmolVLM2-500M on a CPU, and a Qwen3-VL that fits on "
        "a GPU.",
    )
    style: Literal["auto", "guided", "whole"] = Field(
        default="auto",
        description="`guided` builds questions from a small model's short replies, and `whole` "
        "asks for whole questions. `auto` is `guided` for a model with SmolVLM in its name.",
    )
    moments: int = Field(
        default=40,
        ge=1,
        le=2000,
        description="Most moments of one video to write about. Each gives a few questions.",
    )
    speech: bool = Field(
        default=True,
        description="Also write questions that need the speech, from subtitles or a transcript.",
    )
    encoder: str = Field(
        default="google/siglip-base-patch16-224",
        description="Compares moments with each other and with words. As `encoder.name`.",
    )
    min_similarity: float = Field(
        default=0.1,
        ge=-1,
        le=1,
        description="Under `guided`, a caption whose cosine with its frame is lower is taken to be "
        "invented. The default suits SigLIP.",
    )


class Video(Section):
    decoder: Literal["pyav", "decord"] = Field(
        default="pyav", description="The library that decodes."
    )
    fps: float = Field(default=2.0, gt=0, le=120, description="Rate of the search grid.")
    max_frames: int | None = Field(
        default=None,
        ge=2,
        le=1_000_000,
        description="Cap on the grid, past which a video is thinned evenly and brief events can "
        "be missed. Default: the full rate at any length.",
    )
    max_pixels: int = Field(
        default=200_704,
        ge=784,
        description="Largest area of a cached frame. 720p becomes 588 x 336.",
    )
    timeout_s: Annotated[float, RESOURCE] = Field(
        default=60.0, gt=0, description="A decoder that makes no progress for this long is stopped."
    )


class Encoder(Section):
    name: str = Field(
        default="google/siglip-base-patch16-224",
        description="A SigLIP checkpoint (Hugging Face name or folder), an open_clip model, or "
        "`tiny`, a small untrained encoder for tests.",
    )
    batch_size: Annotated[int, RESOURCE] = Field(
        default=16, ge=1, description="Frames embedded at a time."
    )
    reuse_duplicates: bool = Field(
        default=True,
        description="Near-identical frames share an embedding. `false` embeds every frame.",
    )
    coarse_to_fine: bool = Field(
        default=True,
        description="Embed each sudden change and a frame in every 2 s of motion, and the rest "
        "only when a narrow window is searched. `false` embeds every change at once.",
    )
    quantize: bool = Field(
        default=True,
        description="On a CPU, run a SigLIP encoder in 8 bits, which is over twice as fast.",
    )
    clip_encoder: str | None = Field(
        default=None,
        description="An installed video encoder for 8 s clips. Default: a clip's embedding is "
        "the mean of its frames'.",
    )


EXHAUSTIVE_SEARCH: dict[str, Any] = {"coarse_to_fine": False, "quantize": False}
"""The encoder's settings in a workspace, model or evaluation from before these two existed."""
PUBLISHED_ENCODER, PUBLISHED_CAP = "google/siglip-so400m-patch14-384", 2048
"""The `paper` profile's. That cap was once every profile's default, and only `paper` keeps it."""


class Search(Section):
    selector: Literal["dpp", "topk", "uniform", "random"] = Field(
        default="dpp",
        description="How a search picks frames from its window. `uniform` and `random` ignore "
        "the query, and serve as controls.",
    )


class Speech(Section):
    transcribe: bool = Field(
        default=False,
        description="A video without subtitles gets its transcript, in the pipeline, `ask` and "
        "`eval`.",
    )
    model: str = Field(
        default="openai/whisper-small",
        description="A Whisper checkpoint (Hugging Face name or folder), or `openai:MODEL` at a "
        "transcription endpoint.",
    )
    language: str | None = Field(
        default=None,
        pattern=r"^[a-z]{2,3}$",
        description="The spoken language's code, such as `en`. Default: detected for each video.",
    )


class Captions(Section):
    enabled: bool = Field(
        default=False,
        description="The `index` stage captions every video, over Ray if that is set. Otherwise a "
        "video is captioned when a tool first needs it.",
    )
    model: str = Field(
        default="HuggingFaceTB/SmolVLM2-500M-Video-Instruct",
        description="What describes the shots: a Hugging Face name, a folder or `openai:MODEL`.",
    )
    prompt: str = Field(
        default="Describe the scene in one sentence: the place, the people and objects with their "
        "colours, and what is happening.",
        min_length=1,
        description="What it is asked, after a shot's frames.",
    )
    frames: int = Field(default=1, ge=1, le=64, description="Frames that it sees of each shot.")
    frame_tokens: int = Field(
        default=64, ge=1, description="Most tokens that one of them takes in a local model."
    )
    sentence_encoder: str = Field(
        default="sentence-transformers/all-MiniLM-L6-v2",
        description="Compares a query with captions and, in `search`, with the lines of speech.",
    )
    max_shot_s: float = Field(
        default=10.0, ge=1, description="A longer shot is divided, unless its picture is still."
    )


class Model(Section):
    name: str = Field(
        default="HuggingFaceTB/SmolVLM2-256M-Video-Instruct",
        description="The base model: a Hugging Face name, a folder, `tiny-2` or the older `tiny` "
        "(a small untrained Qwen2.5-VL for tests), or `study` or `study-scenes` (small ones that "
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
        default=0.5, gt=0, le=1, description="The least probability of yes that shows the event."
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
        pattern=_HOSTED,
        description="`openai:MODEL` writes a specification for each question that has none.",
    )
    judge: str | None = Field(
        default=None, pattern=_HOSTED, description="Scores and revises them. Default: `model`."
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
    algorithm: Literal["grpo", "rloo", "gspo"] = Field(
        default="grpo", description="The policy gradient."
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
        pattern=_HOSTED,
        description="`openai:MODEL` judges open-ended answers and consistency. Default: rules.",
    )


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
        default="auto", description="`auto` is bfloat16 on a GPU and float32 on a CPU."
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


class Settings(Section):
    format: Literal[2] = Field(default=2, description="Version of the workspace's layout.")
    seed: int = Field(
        default=0, ge=0, lt=2**32, description="Seeds training. `data.seed` seeds the data."
    )
    data: Data = Data()
    generate: Generate = Generate()
    video: Video = Video()
    encoder: Encoder = Encoder()
    search: Search = Search()
    speech: Speech = Speech()
    captions: Captions = Captions()
    model: Model = Model()
    method: MethodConfig = MethodConfig()
    untrained: Untrained = Untrained()
    find: Find = Find()
    filter: Filter = Filter()
    specs: Specs = Specs()
    baseline: Baseline = Baseline()
    sft: Sft = Sft()
    rl: Rl = Rl()
    rft: Rft = Rft()
    evaluation: Evaluation = Evaluation()
    judge: Judge = Judge()
    api: Api = Api()
    compute: Compute = Compute()
    promotion: Promotion = Promotion()
    reevaluation: Reevaluation = Reevaluation()
    tracking: Tracking = Tracking()
