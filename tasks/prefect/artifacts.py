"""A run's results, attached to it in Prefect's UI."""

import textwrap
from collections.abc import Sequence
from pathlib import Path

from prefect.artifacts import create_link_artifact, create_markdown_artifact

from reelseek.components.tracking import runs as tracking
from reelseek.tasks.summary import results


def attach_text(key: str, text: str, about: str) -> None:
    # Indented, it is a code block: aligned, and never read as markup.
    create_markdown_artifact(textwrap.indent(text, "    "), key=key, description=about)


def attach_mlflow(root: Path, names: Sequence[str], since_s: float = 0) -> None:
    """Links to the MLflow runs of these names, where a server shows the store."""
    if not (ui := tracking.ui_url()):
        return
    files = filter(Path.exists, (tracking.page_file(root, name) for name in names))
    pages = {f.name: f.read_text("utf-8") for f in files if f.stat().st_mtime >= since_s}
    runs = next((page.rpartition("/")[0] for page in pages.values()), "/#/experiments")
    links = pages | {"All runs": runs, "Registered models": "/#/models"}
    lines = (f"- [{name}]({ui}{page})" for name, page in links.items())
    create_markdown_artifact("\n".join(lines), key="mlflow", description="Links to MLflow.")


def attach_results(root: Path) -> None:
    create_link_artifact(
        (root.resolve() / "outputs" / "report.html").as_uri(),
        link_text="report.html",
        key="report",
        description="On the machine that ran it. MLflow's `evaluate` run shows a copy.",
    )
    attach_text("results", results(root), "Each model's scores.")
