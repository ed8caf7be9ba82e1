"""settings.json: everything that a score depends on, so that two runs can be told apart."""

from importlib.metadata import version
from pathlib import Path
from typing import Any, Literal

from pydantic import BaseModel, ValidationError

from reelseek.components.config import params
from reelseek.components.config.settings import EXHAUSTIVE_SEARCH, Encoder, Settings
from reelseek.components.errors import ReelseekError
from reelseek.components.runtime.files import write_json

SETTINGS = "settings.json"


class Provenance(BaseModel):
    format: Literal[1] = 1
    answering: dict[str, Any]
    """What decides a greedy answer. Saved answers are reused only if this is the same."""
    other: dict[str, Any]
    release: str = version("reelseek")
    data: str | None = None
    """Follows the questions, their labels and their videos' content."""

    revision: str | None = None
    """The hub's commit behind the model's name. None if there is none, or it was not recorded."""

    def write(self, folder: Path) -> None:
        write_json(folder / SETTINGS, self.model_dump(mode="json"))

    def flat(self) -> dict[str, Any]:
        return self.answering | self.other | {"release": self.release}


def read_provenance(folder: Path) -> Provenance:
    try:
        return Provenance.model_validate_json((folder / SETTINGS).read_bytes())
    except OSError as error:
        raise ReelseekError(
            f"Cannot read {folder / SETTINGS}: {error.strerror}. Name a folder that `reelseek "
            "eval` wrote, or one model's folder of a pipeline run, such as outputs/evaluate/rl."
        ) from error
    except ValidationError as error:
        raise ReelseekError(
            f"{folder / SETTINGS} is not an evaluation's settings: {error.errors()[0]['msg']}. "
            "If a newer reelseek wrote it, upgrade."
        ) from error


def differences(one: dict[str, Any], other: dict[str, Any]) -> dict[str, list[Any]]:
    """Both values of each setting that differs. One that a record omits is off, or default."""
    one, other = params.flatten(one), params.flatten(other)
    defaults = params.flatten(
        Settings(encoder=Encoder(**EXHAUSTIVE_SEARCH)).model_dump(mode="json")
    )
    pairs = {n: [side.get(n, defaults.get(n)) for side in (one, other)] for n in one | other}
    return {name: pair for name, pair in pairs.items() if pair[0] != pair[1]}
