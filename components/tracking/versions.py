"""A registered model's versions, and the aliases and tags on them."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from urllib.parse import quote

from reelseek.components.config.settings import Settings
from reelseek.components.errors import ReelseekError
from reelseek.components.tracking.store import client, store_errors


@dataclass(frozen=True)
class Version:
    store: Any
    name: str
    number: str
    run_id: str
    """The run that registered it, which holds its parameters and lineage."""
    tags: dict[str, str]

    def __str__(self) -> str:
        return f"models:/{self.name}/{self.number}"

    @property
    def page(self) -> str:
        """Its address in MLflow's UI, less the server."""
        return f"/#/models/{quote(self.name, safe='')}/versions/{self.number}"

    def params(self, present: Settings, *sections: str) -> dict[str, Any]:
        """The settings that made it, but for `sections`, which are taken from `present`."""
        run = unless_missing(self.store.get_run, self.run_id) if self.run_id else None
        logged = run.data.params.items() if run else ()
        kept = {key: value for key, value in logged if key.partition(".")[0] not in sections}
        return kept | present.model_dump(mode="json", include=set(sections))

    def tag(self, values: Mapping[str, str]) -> None:
        for key, value in values.items():
            self.store.set_model_version_tag(self.name, self.number, key, value)
        self.tags.update(values)


@dataclass(frozen=True)
class Registered:
    store: Any
    name: str

    def _version(self, found: Any) -> Version:
        return Version(self.store, self.name, str(found.version), found.run_id, dict(found.tags))

    def _model(self) -> Any:
        return unless_missing(self.store.get_registered_model, self.name)

    @property
    def tags(self) -> dict[str, str]:
        return dict(model.tags) if (model := self._model()) else {}

    def find(self, wanted: str) -> Version | None:
        """The version with this number or alias, if there is one."""
        model = self._model()
        number = str(model.aliases.get(wanted, wanted)) if model else ""
        if not (number.isascii() and number.isdecimal() and 0 < int(number) < 2**31):
            return None
        found = unless_missing(self.store.get_model_version, self.name, str(int(number)))
        return self._version(found) if found else None

    def short(self, wanted: str) -> str:
        """The number or alias in what `register` prints, or in what `--model` takes."""
        return wanted.removeprefix(f"models:/{self.name}").lstrip("/@")

    def get(self, wanted: str) -> Version:
        short = self.short(wanted)
        if version := self.find(short):
            return version
        raise ReelseekError(
            f"The model {self.name} has no version or alias {short!r}. "
            f"Its newest is {self.newest()}."
        )

    def newest(self) -> str:
        if not (model := self._model()) or not model.latest_versions:
            raise ReelseekError(f"No model named {self.name} is registered. Run `reelseek run`.")
        return str(max(int(version.version) for version in model.latest_versions))

    def tagged(self, hashes: Mapping[str, str]) -> Version | None:
        query = " AND ".join(f"tags.{tag} = '{value}'" for tag, value in hashes.items())
        known = [v for v in self.store.search_model_versions(query) if v.name == self.name]
        return self.find(str(known[0].version)) if known else None


def unless_missing(read: Any, *arguments: str) -> Any:
    from mlflow.exceptions import MlflowException

    try:
        return read(*arguments)
    except MlflowException as error:
        if error.error_code == "RESOURCE_DOES_NOT_EXIST":
            return None
        raise


@contextmanager
def registered(root: Path, settings: Settings) -> Iterator[Registered]:
    """Yields the workspace's registered model, and turns the store's failures into messages."""
    with store_errors():
        yield Registered(client(root), settings.tracking.model_name)
