"""Tools that other packages add: plain functions of a video, a frame limit and typed arguments."""

import inspect
from collections.abc import Callable
from functools import partial
from typing import Any

from pydantic import BaseModel, ValidationError, create_model

from reelseek.components.agent.tools import Arguments, Tool
from reelseek.components.errors import ReelseekError, VideoError
from reelseek.components.runtime import plugins
from reelseek.components.types import Frame, Observation
from reelseek.components.video.library import EmptyWindow, Video

MAX_TEXT_CHARACTERS = 4000


def added_tool(name: str) -> Tool:
    """Its docstring and signature are what the model is told."""
    function = plugins.load(plugins.TOOLS, name)
    try:
        _, _, *own = inspect.signature(function, eval_str=True).parameters.values()
        fields: dict[str, Any] = {
            p.name: (
                str if p.annotation is p.empty else p.annotation,
                ... if p.default is p.empty else p.default,
            )
            for p in own
        }
        model = create_model("Arguments", **fields)
        schema = model.model_json_schema()
    except (NameError, RuntimeError, TypeError, ValueError) as error:
        raise ReelseekError(
            f"The tool {name} must be a function of (video, max_frames) and then arguments that "
            f"JSON can hold: {str(error).splitlines()[0]}"
        ) from error
    parameters = {
        argument: {key: value for key, value in own.items() if key != "title"}
        for argument, own in schema["properties"].items()
    }
    description, required = inspect.getdoc(function) or "", tuple(schema.get("required", ()))
    return Tool(name, description, parameters, required, partial(_run, name, function, model))


def _run(
    name: str,
    function: Callable[..., Any],
    model: type[BaseModel],
    arguments: Arguments,
    video: Video,
    most: int,
) -> Observation:
    try:
        values = dict(model.model_validate(arguments))
    except ValidationError as error:
        first = error.errors()[0]
        return Observation(error=f"{first['loc'][0]}: {first['msg']}.")
    try:
        result = function(video, most, **values)
        found = result if isinstance(result, str) else tuple(result)
    except (ValueError, EmptyWindow) as error:
        return Observation(error=str(error)[:MAX_TEXT_CHARACTERS] or "That call is not valid.")
    except VideoError:
        raise
    except Exception as error:
        raise ReelseekError(
            f"The tool {name} failed on {video.path} with {values}: {type(error).__name__}: "
            f"{error}. Repair it. To tell the model of a mistake, raise ValueError."
        ) from error
    if isinstance(found, str):
        return Observation(text=found[:MAX_TEXT_CHARACTERS])
    if not all(isinstance(frame, Frame) and frame.video_id == video.id for frame in found):
        raise ReelseekError(f"The tool {name} must return text, or frames of its video.")
    return Observation(found[:most])
