"""The one way to declare a tool: a function of a video, a frame limit and the model's arguments.

Its docstring and signature are what the model is told. It returns frames, text, or an
`Observation`, which can also hold a window or a frame number.
"""

import inspect
import math
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Annotated, Any

from pydantic import BaseModel, ValidationError, WrapValidator, create_model

from reelseek.components.types import Argument, Frame, Observation
from reelseek.components.video.library import Video

Arguments = Mapping[str, Any]
ToolFunction = Callable[..., Observation | str | Iterable[Frame]]


@dataclass(frozen=True)
class Tool:
    name: str
    description: str
    parameters: Mapping[str, Mapping[str, Any]]
    """Each argument's JSON schema. In a description, `$most` is the most frames from one call."""
    required: tuple[str, ...]
    run: Callable[[Arguments, Video, int], Observation]
    """Takes the model's arguments, the video and the most frames that it may return.

    A model's mistake is an observation with an error. Any other failure raises.
    """

    def schema(self, max_frames: int) -> dict[str, Any]:
        properties = {name: dict(schema) for name, schema in self.parameters.items()}
        for schema in properties.values():
            if "description" in schema:
                schema["description"] = schema["description"].replace("$most", str(max_frames))
        return {
            "name": self.name,
            "description": self.description,
            "parameters": {
                "type": "object",
                "properties": properties,
                "required": list(self.required),
            },
        }


def declare_tool(function: ToolFunction, name: str = "") -> Tool:
    _, _, *parameters = inspect.signature(function, eval_str=True).parameters.values()
    model = create_model("Arguments", **{each.name: _field(each) for each in parameters})
    schema, properties, required = model.model_json_schema(), {}, []
    described = {each.name: _argument_of(each) for each in parameters}
    for key, generated in schema["properties"].items():
        properties[key] = _shown(generated, argument := described.get(key))
        if key in schema.get("required", ()) or (argument and argument.required):
            required.append(key)
    run = partial(_run, function, model)
    description = inspect.getdoc(function) or ""
    return Tool(name or function.__name__, description, properties, tuple(required), run)


def as_observation(result: Observation | str | Iterable[Frame]) -> Observation:
    if isinstance(result, Observation):
        return result
    return Observation(text=result) if isinstance(result, str) else Observation(tuple(result))


def _argument_of(parameter: inspect.Parameter) -> Argument | None:
    metadata = getattr(parameter.annotation, "__metadata__", ())
    return next((each for each in metadata if isinstance(each, Argument)), None)


def _shown(schema: dict[str, Any], argument: Argument | None) -> dict[str, Any]:
    """Pydantic's schema of an argument, or for one with an `Argument`, its type and description."""
    schema.pop("title", None)
    if not argument:
        return schema
    schema.pop("default", None)
    kind = {"type": argument.type} if argument.type else schema
    return kind | {"description": argument.description}


def _field(parameter: inspect.Parameter) -> Any:
    """The parameter's type and default, as pydantic takes them."""
    kind = str if parameter.annotation is parameter.empty else parameter.annotation
    if parameter.default is parameter.empty:
        return kind, ...

    def or_default(value: Any, validate: Callable[[Any], Any]) -> Any:
        try:
            valid = validate(value)
        except ValidationError:
            return parameter.default
        return parameter.default if isinstance(valid, float) and not math.isfinite(valid) else valid

    lenient = Annotated[kind, WrapValidator(or_default)]  # type: ignore[valid-type]
    return lenient if _argument_of(parameter) else kind, parameter.default


def _run(
    function: ToolFunction,
    model: type[BaseModel],
    arguments: Arguments,
    video: Video,
    max_frames: int,
) -> Observation:
    try:
        values = dict(model.model_validate(arguments))
    except ValidationError as error:
        first = error.errors()[0]
        return Observation(error=f"{first['loc'][0]}: {first['msg']}.")
    return as_observation(function(video, max_frames, **values))
