"""Text files in whichever encoding their program saved them."""

import logging
from functools import lru_cache

import chardet

from reelseek.components.errors import ReelseekError

logger = logging.getLogger(__name__)


def decode_text(content: bytes, name: object) -> str:
    """A file's text, without a byte-order mark and with its own line ends. `name` is for messages.

    Only encodings in present use are considered, because short files resemble many extinct ones.
    """
    encoding = chardet.detect(
        content,
        max_bytes=len(content) + 1,
        encoding_era=chardet.EncodingEra.MODERN_WEB,
        prefer_superset=True,
    )["encoding"]
    remedy = 'Save it as UTF-8 (in Excel, "CSV UTF-8").'
    if encoding is None:
        raise ReelseekError(f"{name} is not a text file. {remedy}")
    try:
        text = content.decode(encoding)
    except UnicodeDecodeError as error:
        raise ReelseekError(f"{name} is damaged at byte {error.start}. {remedy}") from error
    if not (encoding.lower().startswith("utf") or text.isascii()):
        _note_encoding(str(name), encoding)
    return text


@lru_cache(maxsize=1024)
def _note_encoding(name: str, encoding: str) -> None:
    """Warns of a file's encoding once, however often it is read."""
    logger.warning("%s is read as %s. If letters look wrong, save it as UTF-8.", name, encoding)
