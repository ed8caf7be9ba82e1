"""A workspace's champion. Workspaces that share a registry each have their own alias for it."""

import json
import secrets
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from filelock import FileLock

from reelseek.components.config.workspace import LOCAL_FOLDER
from reelseek.components.runtime.files import write_json
from reelseek.components.tracking.store import is_local_store, lasting_root
from reelseek.components.tracking.versions import Registered, Version, unless_missing

CHAMPION = "champion"
_OWNER = "champion.workspace"
"""The registered model's tag that names the workspace whose alias is the plain `champion`."""
_INHERITED = "champion.inherited"
"""Its tag for the champion that all workspaces shared until the alias got an owner."""
_STORES_OWNER = "local"
_ID = Path(LOCAL_FOLDER, "workspace.json")
_FORMER_KEPT = 500


def workspace_id(root: Path) -> str:
    """An id that stays with a workspace that is moved. A copy, like a clone, gets a new one."""
    root = lasting_root(root)
    with FileLock((root / _ID).with_suffix(".lock")):
        known = _read_id(root)
        first = Path(known.get("path", root))
        if not known or (_read_id(first) == known and not first.samefile(root)):
            known = {"id": secrets.token_hex(4)}
        if known.get("path") != str(root):
            write_json(root / _ID, {"id": known["id"], "path": str(root)})
    return known["id"]


def _read_id(root: Path) -> dict[str, str]:
    with suppress(OSError):
        return dict(json.loads((root / _ID).read_bytes()))
    return {}


def _first_release_ran(name: str, model: Registered, root: Path) -> bool:
    """Whether that release, which had one champion per store, left a run of this name in it."""
    page = lasting_root(root) / LOCAL_FOLDER / "mlflow" / name
    run_id = page.read_text("utf-8").strip().rpartition("/")[2] if page.is_file() else ""
    return bool(run_id and unless_missing(model.store.get_run, run_id))


@dataclass(frozen=True)
class Champion:
    model: Registered
    alias: str
    workspace: str
    inherits: bool = False
    """Until it promotes a version, its champion is the one that it used to share."""

    def current(self) -> Version | None:
        if (version := self.model.find(self.alias)) or not self.inherits:
            return version
        return self.model.find(self.model.tags.get(_INHERITED, CHAMPION))

    def resolve(self, wanted: str) -> Version:
        """As `Registered.get`, with `champion` meaning this workspace's if it has one."""
        current = self.current() if self.model.short(wanted) == CHAMPION else None
        return current or self.model.get(wanted)

    @property
    def _former_tag(self) -> str:
        return "former_champions" + ("" if self.alias == CHAMPION else f".{self.alias}")

    def former(self) -> list[str]:
        """The numbers of the earlier champions, oldest first."""
        return self.model.tags.get(self._former_tag, "").split()

    def move(self, number: str, former: list[str]) -> None:
        store, name = self.model.store, self.model.name
        if self.alias == CHAMPION and _OWNER not in self.model.tags:
            shared = self.model.find(CHAMPION)
            store.set_registered_model_tag(name, _INHERITED, shared.number if shared else "0")
            store.set_registered_model_tag(name, _OWNER, self.workspace)
        store.set_registered_model_alias(name, self.alias, number)
        store.set_registered_model_tag(name, self._former_tag, " ".join(former[-_FORMER_KEPT:]))


def champion_of(model: Registered, root: Path, chosen: str | None) -> Champion:
    """The alias under which this workspace keeps its champion.

    `chosen` is promotion.alias. Without it, the first workspace to promote gets `champion`.
    """
    local = is_local_store(root)
    workspace = _STORES_OWNER if local else workspace_id(root)
    private, owner = f"{CHAMPION}-{workspace}", model.tags.get(_OWNER)
    if chosen or owner == workspace:
        return Champion(model, chosen or CHAMPION, workspace)
    promoted = _first_release_ran("promote", model, root)
    unowned = owner is None and not model.find(private)
    if unowned and (local or promoted or not model.find(CHAMPION)):
        return Champion(model, CHAMPION, workspace)
    inherits = promoted or _first_release_ran("register", model, root)
    return Champion(model, private, workspace, inherits)
