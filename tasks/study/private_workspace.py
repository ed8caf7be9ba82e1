"""Run as a module, brings one of a study's private workspaces up to date.

They all use the DVC cache and run cache of the user's workspace, so DVC restores any stage that
one of them, or the user, has already run.
"""

import logging
import os
import sys
from pathlib import Path

from filelock import FileLock

from reelseek.components.config import params
from reelseek.components.config.workspace import LOCAL_FOLDER, usage_file
from reelseek.components.data.sources import is_unlabelled
from reelseek.components.data.split_lock import SPLIT_LOCK
from reelseek.components.data.written import STORE
from reelseek.components.errors import ReelseekError
from reelseek.components.runtime.files import read_records, write_text
from reelseek.components.runtime.logs import set_up_logs
from reelseek.components.studies.plan import (
    FINGERPRINT_STAGE,
    HOME,
    STAGES_SUFFIX,
    Build,
    refuse_changed_code,
)
from reelseek.tasks.dvc.execution import execute
from reelseek.tasks.dvc.repository import repository, reproduce_here

logger = logging.getLogger("reelseek.study")


def _link(link: Path, target: Path) -> None:
    link.parent.mkdir(parents=True, exist_ok=True)
    link.unlink(missing_ok=True)
    link.symlink_to(target)


def _prepare_workspace(build: Build, root: Path) -> None:
    folder, settings = build.folder, build.settings.model_dump(mode="json")
    settings["tracking"]["experiment"] += STAGES_SUFFIX
    write_text(folder / "params.yaml", params.dump(settings))
    graph, wanted = params.read(root / "dvc.yaml"), [step.stage for step in build.steps]
    graph["stages"] = {name: graph["stages"][name] for name in (FINGERPRINT_STAGE, *wanted)}
    for step in build.steps:
        if listed := (stage := graph["stages"][step.stage]).get("params"):
            stage["params"] = [e for e in listed if not isinstance(e, str) or e in step.settings]
    write_text(folder / "dvc.yaml", params.dump(graph))
    write_text(folder / ".dvcignore", "/.*/\n/mlruns\n")
    if any(map(is_unlabelled, build.settings.data.sources)):
        (root / STORE).mkdir(parents=True, exist_ok=True)
        _link(folder / STORE, root / STORE)
    for path in (*build.borrowed, "mlruns", SPLIT_LOCK):
        # A path that leaves the workspace would be a link outside the private one.
        if not Path(path).is_absolute() and ".." not in Path(path).parts:
            _link(folder / path, root / path)

    with repository(root) as repo:
        cache = repo.cache.local_cache_dir
    write_text(folder / ".dvc" / "config", "[core]\nno_scm = true\n")
    (folder / ".dvc" / "tmp" / "rwlock").unlink(missing_ok=True)  # Left by a run that was killed.
    with repository(folder) as repo, repo.config.edit() as config:
        config["core"].update(analytics=False, check_update=False)
        config["cache"].update(dir=cache, type="reflink,hardlink,copy")


def _advance(build: Build, root: Path) -> int:
    pending = build.pending()
    for step in pending:
        refuse_changed_code(step.stage, step.code)
    _prepare_workspace(build, root)
    os.chdir(build.folder)
    execute(build.folder, FINGERPRINT_STAGE)
    for step in pending:
        with FileLock(root / HOME / "locks" / step.key):  # Whoever waits here finds it cached.
            if reproduce_here(step.stage):
                return 1
        if usage_file(build.folder, step.stage).exists():
            logger.info("%s: ran", step.stage)
        write_text(build.marker(step), "")
    return 0


def _main(job: Path) -> int:
    (build,), root = read_records(job, Build), Path.cwd()
    try:
        with FileLock(build.folder / LOCAL_FOLDER / "run.lock"):
            return _advance(build, root)
    except ReelseekError as error:
        logger.error("%s", error)
        return 1


if __name__ == "__main__":
    set_up_logs()
    sys.exit(_main(Path(sys.argv[1])))
