"""Workspaces as the first release left them, from files that it wrote."""

import shutil
from contextlib import chdir

from reelseek.tasks.dvc.repository import repository
from reelseek.tasks.upgrade import earlier
from tests.commands import CHECKOUT

FILES = CHECKOUT / "tests" / "unit" / "released"
PARAMS = (FILES / "tiny-params.yaml").read_text()
OWN_STAGE = """\
  # Sends the model to the robots.
  export:
    cmd: cp outputs/rl/reelseek.json exported.json  # No network needed.
    deps: [outputs/rl]
    outs: [exported.json]

"""
GRAPH = earlier.GRAPH.replace("\nplots:", f"\n{OWN_STAGE}plots:").replace(
    "      - outputs/sft\n    params:\n", "      - outputs/sft\n      - notes.txt\n    params:\n"
)
"""With a user's stage, and a user's dependency in `rl`."""


OWN_FILES = {
    "questions.csv": "video,question,answer\nclip.mp4,Who comes in?,Ada\n",
    "clip.mp4": "frames",
    "base/config.json": "{}",
    "mine.yaml": "extends: timesearch-r\nrewards: {accuracy: 1}\n",
}
OWN_PARAMS = (
    PARAMS.replace("sources: []", "sources: [{path: questions.csv}]")
    .replace("name: tiny\n  # Most", "name: base\n  # Most")
    .replace("name: timesearch-r", "name: mine.yaml")
)
"""With those files, the release wrote fingerprint-of-own-files.json for `sft`."""


def record_as_released(root, params=PARAMS, fingerprint="fingerprint.json"):
    """Has DVC record the outputs that are there under the release's graph and fingerprints."""
    (root / "params.yaml").write_text(params)
    (root / "dvc.yaml").write_text(GRAPH)
    for name in ("notes.txt", "exported.json"):
        (root / name).write_text("mine")
    for name in ("dvc.lock", "split.lock"):
        (root / name).unlink(missing_ok=True)
    for name in ("outputs/fingerprint", "outputs/retrieve", ".reelseek/written", ".dvc/cache/runs"):
        shutil.rmtree(root / name, ignore_errors=True)
    (prints := root / "outputs" / "fingerprint").mkdir(parents=True)
    with chdir(root), repository(root) as repo:
        for stage in repo.index.stages:
            shutil.copy(FILES / fingerprint, prints / f"{stage.name}.json")
        repo.commit(force=True)
