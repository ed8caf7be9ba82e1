"""A run's results, attached to it in Prefect's UI."""

import shutil
import textwrap
from collections.abc import Mapping
from pathlib import Path

from prefect.artifacts import create_link_artifact, create_markdown_artifact

from reelseek.components.pipeline.stage_runs import page_of
from reelseek.components.runtime.files import atomic
from reelseek.components.runtime.hashing import content_id
from reelseek.components.runtime.served import same_server, served
from reelseek.components.tracking import store
from reelseek.tasks.prefect import prefect_server
from reelseek.tasks.summary import results


def attach_text(key: str, text: str, about: str) -> None:
    # Indented, it is a code block: aligned, and never read as markup.
    create_markdown_artifact(textwrap.indent(text, "    "), key=key, description=about)


def attach_mlflow(root: Path, pages: Mapping[str, str | None]) -> None:
    """Links to these pages of MLflow's UI by name, where a server shows the store."""
    if ui := store.ui_url(root):
        links = {**pages, "All runs": "/#/experiments", "Registered models": "/#/models"}
        lines = (f"- [{name}]({ui}{page})" for name, page in links.items() if page)
        create_markdown_artifact("\n".join(lines), key="mlflow", description="Links to MLflow.")


def _report_url(root: Path, report: Path) -> str | None:
    """Where a server shows this very report, also after a later run has replaced the file."""
    if same_server(prefect_server.external_url(), served(root).prefect):
        name = f"{prefect_server.REPORTS}/{content_id(report)}.html"
        with atomic(prefect_server.home(root) / name) as copy:
            shutil.copyfile(report, copy)
        return f"{prefect_server.ui_url()}/{name}"
    ui = store.ui_url(root)
    page = ui and page_of(root, "evaluate")
    return f"{ui}{page}/artifacts/{report.name}" if page else None


def attach_results(root: Path) -> None:
    report = root / "outputs" / "report.html"
    if report.exists() and (url := _report_url(root, report)):
        create_link_artifact(url, link_text=report.name, key="report", description="The report.")
    else:
        attach_text("report", str(report), "Open this file on the machine that ran it.")
    attach_text("results", results(root), "Each model's scores.")
