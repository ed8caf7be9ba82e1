"""Settings for where questions come from: the user's files, the sample set and the writer."""

from typing import Literal

from pydantic import Field

from reelseek.components.config.settings.section import Section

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
    shortcut_share: float = Field(
        default=0.0,
        ge=0,
        le=1,
        description="The share of questions that suggest an answer: the right one in training, and "
        "a random one elsewhere. The template teacher takes half of them without a search.",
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
