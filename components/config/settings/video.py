"""Settings for what is derived from a video: frames, embeddings, transcripts and captions."""

from typing import Annotated, Any, Literal

from pydantic import Field

from reelseek.components.config.settings.section import RESOURCE, Section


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
