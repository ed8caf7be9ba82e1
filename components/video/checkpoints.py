"""What an encoder's name refers to. Imports no torch, so that a warm search stays light."""

import errno
import json
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from reelseek.components.errors import ReelseekError
from reelseek.components.runtime.cache import cache_key
from reelseek.components.runtime.hashing import content_id

NAMES = (
    "Set encoder.name to a SigLIP checkpoint (a Hugging Face name or a folder), "
    "open_clip:ARCH/PRETRAINED, hf-hub:ORG/REPO, local-dir:FOLDER or tiny."
)
_SIGLIP_FILES = ["*.json", "*.safetensors", "*.model"]


@dataclass(frozen=True)
class Checkpoint:
    name: str
    kind: Literal["tiny", "siglip", "open_clip"]
    key: str
    """Names its cached embeddings. It follows the weights wherever their files are known."""
    model: str = ""
    """A SigLIP folder, or a model name that open_clip understands."""
    pretrained: str | None = None


def locate(name: str) -> Checkpoint:
    if name == "tiny":
        return Checkpoint(name, "tiny", cache_key(name))
    scheme, _, rest = name.partition(":")
    if scheme == "hf-hub":
        return Checkpoint(name, "open_clip", cache_key(name, hub_revision(name)), name)
    if scheme == "local-dir":
        return Checkpoint(name, "open_clip", _content_key(Path(rest), ["*"]), name)
    if scheme == "open_clip":
        architecture, _, pretrained = rest.partition("/")
        if not pretrained:
            raise ReelseekError(f"The encoder {name} names no weights. {NAMES}")
        weights = content_id(pretrained) if Path(pretrained).is_file() else pretrained
        key = cache_key(architecture, weights)
        return Checkpoint(name, "open_clip", key, architecture, pretrained)
    folder = Path(name).expanduser()
    folder = folder if folder.is_dir() else _download(name)
    _check_siglip(name, folder / "config.json")
    return Checkpoint(name, "siglip", _content_key(folder, _SIGLIP_FILES), str(folder))


@contextmanager
def loading(checkpoint: Checkpoint) -> Iterator[None]:
    """Turns whatever a library raises about a checkpoint's files into a message."""
    try:
        yield
    except Exception as error:
        if getattr(error, "errno", None) == errno.ENOSPC:  # No fault of the checkpoint's.
            raise
        cause = str(error).strip().partition("\n")[0][:300] or type(error).__name__
        raise ReelseekError(
            f"The encoder {checkpoint.name} did not load: {cause}\n{NAMES}"
        ) from error


def checked_units(checkpoint: Checkpoint, vectors: NDArray[np.float32]) -> NDArray[np.float32]:
    """The encoder's normalised outputs, unless they show that its weights are damaged."""
    if not (np.abs(np.linalg.norm(vectors, axis=1) - 1) < 1e-3).all():
        raise ReelseekError(
            f"The encoder {checkpoint.name} gave vectors that are zero or not finite. "
            "Download its weights again, or choose another encoder.name."
        )
    return vectors


def local_files(name: str, root: Path = Path()) -> str | None:
    """The end of `name` that is a path on this machine, from `root`, if there is one."""
    scheme, _, rest = name.partition(":")
    path = {"local-dir": rest, "open_clip": rest.partition("/")[2]}.get(scheme, name)
    return path if path and name != "tiny" and (root / Path(path).expanduser()).exists() else None


@cache
def hub_revision(name: str) -> str | None:
    """The commit that a Hugging Face name leads to; offline, that of the copy on this machine.

    None if `name` is not such a name, or cannot be found. Loading it then says why.
    """
    repository = name.removeprefix("hf-hub:")
    if not re.fullmatch(r"\w[\w.-]*/[\w.-]+", repository):
        return None
    from huggingface_hub import hf_hub_download

    with suppress(OSError, ValueError):
        config = "config.json" if repository == name else "open_clip_config.json"
        return Path(hf_hub_download(repository, config)).parent.name
    return None


def _content_key(folder: Path, patterns: list[str]) -> str:
    paths = sorted(path for pattern in patterns for path in folder.glob(pattern) if path.is_file())
    return cache_key([(path.name, content_id(path)) for path in paths])


def _check_siglip(name: str, config: Path) -> None:
    with suppress(OSError, ValueError, AttributeError):
        if json.loads(config.read_bytes()).get("model_type") == "siglip":
            return
    raise ReelseekError(f'The encoder {name} has no config.json of model_type "siglip". {NAMES}')


def _download(name: str) -> Path:
    """A copy that is already here is used as it is, without asking the hub for a newer one."""
    from huggingface_hub import hf_hub_download, snapshot_download

    with suppress(OSError, ValueError):
        folder = Path(snapshot_download(name, allow_patterns=_SIGLIP_FILES, local_files_only=True))
        if any(folder.glob("*.safetensors")) and (folder / "tokenizer_config.json").exists():
            return folder
    try:
        _check_siglip(name, Path(hf_hub_download(name, "config.json")))
        return Path(snapshot_download(name, allow_patterns=_SIGLIP_FILES))
    except ReelseekError:
        raise
    except Exception as error:
        raise ReelseekError(
            f"The encoder {name} is not a folder and could not be downloaded "
            f"({type(error).__name__}). Check the name and the network.\n{NAMES}"
        ) from error
