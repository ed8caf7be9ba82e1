"""What a server's error means: how far it reaches, and what the user can do about it."""

import re
from typing import Literal

Reach = Literal["moment", "address", "content", "request", "run"]
"""What is at fault.

moment    the server, for now, so a retry may work
address   likewise, unless the server has never replied, and so is the wrong one
content   what this request shows or says
request   something else in it, which other requests may share
run       something that every request shares
"""

CHECK_SERVER = "Check that the server at OPENAI_BASE_URL is up, and run again."
_CHECK_KEY = "Check OPENAI_API_KEY, and that it may use this model."
_CHECK_MODEL = "Check the model's name, and OPENAI_BASE_URL, which usually ends in /v1."
_ADD_CREDIT = "The account is out of credit. Add some, and run again."
_FEWER_FRAMES = "Lower method.preview_frames, method.max_searches or method.frames_per_search."
_IMAGES = r"(?:image|vision|multi-?modal)"

_RULES: tuple[tuple[str, Reach, str], ...] = (
    (r"^4.*(?:insufficient.(?:quota|balance|credit)|credit balance)|^402", "run", _ADD_CREDIT),
    (r"^429", "moment", "That is a rate limit. Lower api.concurrency, or raise api.retries."),
    (r"^(?:5|408|409)", "moment", CHECK_SERVER),
    (r"^401|api.?key", "run", _CHECK_KEY),
    (
        r"content.?(?:policy|filter|management)|moderat|safety|inappropriate",
        "content",
        "Try another model.",
    ),
    (r"^403", "run", _CHECK_KEY),
    (r"^(?:3|404|405)|(?:invalid|unknown) model|model.not.(?:found|exist)", "run", _CHECK_MODEL),
    (
        rf"(?:only|at most|up to|more than|maximum of|too many) (?:\w+ )?{_IMAGES}"
        r"(?:s|\(s\)| is| per| in| may| can)|number of images",
        "run",
        f"{_FEWER_FRAMES} Or raise the server's limit on images.",
    ),
    (
        rf"(?:not|n't) (?:support|an?) {_IMAGES}(?! (?:format|type|file))"
        rf"|{_IMAGES}(?:s|_url| inputs?)? (?:is|are) (?:not|only) supported",
        "run",
        "Choose a model that takes images.",
    ),
    (
        r"max_(?:completion_)?tokens\W* is too large(?!.*context)",
        "run",
        "Lower method.max_turn_tokens.",
    ),
    (r"^413|context|too (?:long|large)", "request", _FEWER_FRAMES),
)


def diagnose(status: int, message: str) -> tuple[Reach, str]:
    """The error's reach and its remedy."""
    for pattern, reach, remedy in _RULES:
        if re.search(pattern, f"{status} {message}", re.IGNORECASE):
            return reach, remedy
    return "request", ""
