"""Tools that other packages add. They are declared as ours are, and their results are checked."""

import math
import threading
from dataclasses import replace
from functools import wraps
from typing import Any

from pydantic import TypeAdapter, ValidationError

from reelseek.components.agent.tool import Tool, ToolFunction, as_observation, declare_tool
from reelseek.components.errors import ReelseekError, VideoError
from reelseek.components.runtime import plugins
from reelseek.components.runtime.files import first_fault
from reelseek.components.types import Observation
from reelseek.components.video.library import EmptyWindow, Video

MAX_TEXT_CHARACTERS = 4000
_OBSERVATION = TypeAdapter(Observation)
_MUST_RETURN = (
    "must return text, or frames of its video, or an Observation of these whose window is a start "
    "and then an end."
)
_ONE_AT_A_TIME = threading.Lock()
"""Episodes run in several threads, which a package's tools need not be written for."""


def added_tool(name: str) -> Tool:
    function = plugins.load(plugins.TOOLS, name)
    try:
        return declare_tool(_guarded(function, name), name)
    except (NameError, RuntimeError, TypeError, ValueError) as error:
        raise ReelseekError(
            f"The tool {name} must be a function of (video, max_frames) and then arguments that "
            f"JSON can hold: {str(error).splitlines()[0]}"
        ) from error


def _guarded(function: ToolFunction, name: str) -> ToolFunction:
    """A `ValueError` becomes the model's mistake, and any other failure names the tool."""

    @wraps(function)
    def run(video: Video, max_frames: int, /, **values: Any) -> Observation:
        try:
            with _ONE_AT_A_TIME:
                seen = as_observation(function(video, max_frames, **values))
        except (ValueError, EmptyWindow) as error:
            return Observation(error=str(error)[:MAX_TEXT_CHARACTERS] or "That call is not valid.")
        except VideoError:
            raise
        except Exception as error:
            raise ReelseekError(
                f"The tool {name} failed on {video.path} with {values}: {type(error).__name__}: "
                f"{error}. Repair it. To tell the model of a mistake, raise ValueError."
            ) from error
        return _checked(seen, name, video, max_frames)

    return run


def _checked(seen: Observation, name: str, video: Video, max_frames: int) -> Observation:
    """The observation in plain types, which can be stored, and within the limits."""
    try:
        seen = _OBSERVATION.validate_python(vars(seen))
    except ValidationError as fault:
        raise ReelseekError(f"The tool {name} {_MUST_RETURN} ({first_fault(fault)})") from None
    start_s, end_s = seen.window_s or (0, 0)
    if any(frame.video_id != video.id for frame in seen.frames) or not start_s <= end_s < math.inf:
        raise ReelseekError(f"The tool {name} {_MUST_RETURN}")
    error = seen.error and seen.error[:MAX_TEXT_CHARACTERS]
    text = seen.text[:MAX_TEXT_CHARACTERS]
    return replace(seen, frames=seen.frames[:max_frames], text=text, error=error)
