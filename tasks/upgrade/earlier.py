"""What `reelseek init` wrote in format 1, from which a user's own changes are told apart."""

from pathlib import Path

_FOLDER = Path(__file__).with_name("format-1")
GRAPH = (_FOLDER / "graph.yaml").read_text("utf-8")
"""Its dvc.yaml, under a name that DVC does not collect."""
DEFAULTS = (_FOLDER / "defaults.yaml").read_text("utf-8")
"""Its params.yaml for the `cpu` profile: every setting, with its default and description."""
