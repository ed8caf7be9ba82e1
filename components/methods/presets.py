"""Reads a preset, ours or a user's. Imports nothing heavy."""

from collections.abc import Mapping
from functools import cache
from importlib.resources import files
from pathlib import Path
from typing import Any, Literal

from pydantic import Field, ValidationError, field_validator
from ruamel.yaml import YAML

from reelseek.components.config import params
from reelseek.components.config.settings import MethodConfig, Section, Settings
from reelseek.components.config.workspace import find_workspace
from reelseek.components.errors import ReelseekError
from reelseek.components.runtime import plugins

UNIFORM = "uniform"
BASELINES = {UNIFORM: "baseline", "retrieve": "retrieve"}
"""The rivals that every run trains and evaluates, and the stage that makes each."""
_FOLDER = files("reelseek.components.methods")
Style = Literal["brief", "full"]
_STYLES: tuple[Style, ...] = ("brief", "full")
_TOOL_BOUND = ("dialect", "prompts", "preview", "observation_role")
"""What is written for particular tools, and so is not inherited along with others."""
_FILE_SETTINGS = ("method.", "video.", "encoder.", "search.", "model.frame_tokens")
"""Those that shape what a model is shown, which are all that a method's file may set."""


class Preset(Section):
    """docs/methods/your-own.md describes each key."""

    format: Literal[1] = 1
    extends: str | None = None
    tools: tuple[str, ...] = Field(max_length=32)
    rewards: dict[str, float]
    paper_rewards: dict[str, float] | None = None
    dialect: Literal["tagged", "search_tags", "actions", "plain"] = "tagged"
    phases: tuple[Literal["sft", "rl", "rft"], ...] = ("sft", "rl")
    preview: bool | Literal["retrieved", "located"] = True
    captions: bool = False
    checks: bool = False
    attempts: int = Field(default=1, ge=1, le=8)
    drop_agreed: bool = False
    observation_role: Literal["tool", "user"] = "tool"
    prompts: dict[Style, dict[str, str]] = Field(default={})
    authors_prompts: bool = False
    settings: dict[str, Any] = Field(default={}, exclude=True)

    @field_validator("tools", "phases", mode="before")
    @classmethod
    def _listed(cls, given: Any) -> Any:
        return given.replace(",", " ").split() if isinstance(given, str) else given

    @field_validator("settings")
    @classmethod
    def _by_dotted_name(cls, given: dict[str, Any]) -> dict[str, Any]:
        values = params.flatten(given)
        for name in values:
            if not name.startswith(_FILE_SETTINGS) or name in ("method.name", "method.definition"):
                raise ValueError(
                    f"A method cannot set {name}, only model.frame_tokens and the budgets under "
                    "method, video, encoder and search"
                )
        return values

    @field_validator("prompts", mode="before")
    @classmethod
    def _by_style(cls, given: Any) -> Any:
        for_both = isinstance(given, Mapping) and not given.keys() & _STYLES
        return dict.fromkeys(_STYLES, given) if for_both else given

    @property
    def retrieves(self) -> bool:
        """Whether it opens with a search for the question, and not with evenly spaced frames."""
        return isinstance(self.preview, str)

    def prompts_in(self, style: Style) -> dict[str, str]:
        """The method's prompts by name, over the general ones, which suit any tools."""
        general = _read("general/prompts")[style] if self.tools else {}
        if self.authors_prompts:  # The re-answer is asked apart, and cannot change an answer.
            general = {name: text for name, text in general.items() if name == "reanswer"}
        return general | self.prompts.get(style, {})


def method_names() -> list[str]:
    names = (file.name for file in _FOLDER.iterdir())
    return sorted(name.removesuffix(".yaml") for name in names if name.endswith(".yaml"))


def is_file_name(name: str) -> bool:
    return name.lower().endswith((".yaml", ".yml"))


@cache
def _read(name: str) -> dict[str, Any]:
    document: dict[str, Any] = YAML(typ="safe").load((_FOLDER / f"{name}.yaml").read_text("utf-8"))
    return document


@cache
def _built_in(name: str, setting: str) -> Preset:
    if name not in method_names():
        hint = params.suggestion(name, method_names())
        raise ReelseekError(f"{setting}: {name!r} is not one of our methods. {hint}")
    return Preset.model_validate(_read(name))


def pinned(choice: MethodConfig, root: Path | None = None) -> MethodConfig:
    """The method with the content of its file, if it names one, so that it no longer needs it."""
    if choice.definition is not None or not is_file_name(choice.name):
        return choice
    preset = _read_file(choice.name, root)
    # Left out unless it is set, so that a stored definition still equals that of its file.
    unset = None if preset.authors_prompts else {"authors_prompts"}
    return choice.model_copy(update={"definition": preset.model_dump(mode="json", exclude=unset)})


def file_settings(name: str) -> dict[str, Any]:
    """By dotted name, the settings that a method's file brings. Empty for one of our methods."""
    return _read_file(name).settings if is_file_name(name) else {}


def _read_file(name: str, root: Path | None = None) -> Preset:
    path = Path(name).expanduser()
    if root or (not path.exists() and (root := find_workspace())):
        path = root / path
    if not path.is_file():
        raise ReelseekError(f"method.name: there is no file {path}. Check the path.")
    with path.open("rb") as file:
        document = params.parse(file.read(params.MAX_BYTES + 1), str(path))
    if not isinstance(document, Mapping):
        raise ReelseekError(f"{path} should hold `tools:` and `rewards:` lines, or `extends:`.")
    return _validated(document, name)


def preset_of(choice: MethodConfig) -> Preset:
    if (definition := pinned(choice).definition) is None:
        return _built_in(choice.name, "method.name")
    if Preset.model_fields.keys() - definition.keys() <= {"authors_prompts", "settings"}:
        return Preset.model_validate(definition)  # It has inherited all that it will.
    return _validated(definition, choice.name)


def _validated(document: Mapping[str, Any], origin: str) -> Preset:
    inherited: dict[str, Any] = {}
    if parent := document.get("extends"):
        inherited = _built_in(str(parent), f"{origin}, extends").model_dump(mode="json")
    try:
        preset = Preset.model_validate(inherited | dict(document))
    except ValidationError as error:
        first = min(error.errors(), key=lambda problem: problem["type"] != "extra_forbidden")
        key, problem = ".".join(map(str, first["loc"])), f"{first['msg']}.".replace("Input", "It")
        problem = problem.removeprefix("Value error, ")
        if first["type"] == "extra_forbidden":
            problem = f"A method has no such key. {params.suggestion(key, [*Preset.model_fields])}"
        raise ReelseekError(f"{origin}, {key}: {problem}") from error
    if not parent:
        return preset
    differs = {*preset.tools} != {*inherited["tools"]} or preset.dialect != inherited["dialect"]
    dropped = [*_TOOL_BOUND] if differs else []
    dropped += ["paper_rewards"] if "rewards" in document else []
    dropped += ["prompts"] if preset.authors_prompts else []
    values = preset.model_dump(exclude={key for key in dropped if key not in document})
    if "prompts" not in dropped:
        values["prompts"] = {
            s: inherited["prompts"][s] | preset.prompts.get(s, {}) for s in _STYLES
        }
    return Preset.model_validate(values | {"settings": preset.settings})


def ingredients(choice: MethodConfig) -> dict[str, Any]:
    """What a user's file and other packages' tools put into the agent. Empty for our own."""
    if (definition := pinned(choice).definition) is None:
        return {}
    added = plugins.installed(plugins.TOOLS).keys() & preset_of(choice).tools
    return {"": definition, **{name: plugins.identity(plugins.TOOLS, name) for name in added}}


def phases_of(settings: Settings) -> list[str]:
    wanted = preset_of(settings.method).phases
    phases = [phase for phase in ("sft", "rl", "rft") if phase in wanted]
    return [phase for phase in phases if phase != "sft" or settings.sft.train]


def is_blind(choice: MethodConfig) -> bool:
    """Whether it never sees a frame. Such a method is trained in `uniform`'s place."""
    return not (preset_of(choice).tools or preset_of(choice).preview)


def evaluated_models(settings: Settings) -> dict[str, str]:
    """Each model that a run evaluates, and the stage that makes it. The last is the result."""
    if phases := phases_of(settings):
        return BASELINES | {phase: phase for phase in phases}
    if is_blind(settings.method):
        return {"retrieve": BASELINES["retrieve"], "blind": BASELINES[UNIFORM]}
    last = settings.method.name if settings.method.name in BASELINES else UNIFORM
    return dict(sorted(BASELINES.items(), key=lambda baseline: baseline[0] == last))
