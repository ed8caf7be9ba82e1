"""A registered model's signature, and its input example with the clip that the example names."""

from pathlib import Path
from typing import Any

from PIL import Image

from reelseek.components.models.manifest import OWN_FOLDER
from reelseek.components.synthetic.montage import write_video

_CLIP = "example.mp4"
EXAMPLE = {
    "video": f"{OWN_FOLDER}/{_CLIP}",
    "question": "What colour is the picture?",
    "options": ["Red", "Blue"],
}


def example_video(model_folder: Path) -> Path:
    return model_folder / _CLIP


def write_example_video(model_folder: Path) -> None:
    """A second of red. It travels with the model, so that the example works on any machine."""
    write_video(example_video(model_folder), [Image.new("RGB", (112, 112), "red")] * 2, fps=2)


def signature() -> Any:
    from mlflow.models import ModelSignature
    from mlflow.types.schema import AnyType, Array, ColSpec, DataType, Schema

    inputs = [
        ColSpec("string", "video"),
        ColSpec("string", "question"),
        # With their true types, MLflow would refuse a table in which only some rows have options,
        # a column of subtitles that is all empty, and whole numbers of seconds.
        ColSpec(AnyType(), "options", required=False),
        ColSpec(AnyType(), "subtitles", required=False),
        ColSpec(AnyType(), "start_s", required=False),
        ColSpec(AnyType(), "end_s", required=False),
    ]
    outputs = [
        ColSpec("string", "answer", required=False),
        ColSpec("string", "stop_reason"),
        ColSpec(Array(DataType.double), "searched_s"),
        ColSpec(Array(DataType.double), "preview_s"),
        ColSpec(Array(AnyType()), "turns"),
        ColSpec("string", "video"),
        ColSpec("string", "error", required=False),
        ColSpec(AnyType(), "events_s", required=False),
        ColSpec("string", "recorded_at", required=False),
    ]
    return ModelSignature(Schema(inputs), Schema(outputs))
