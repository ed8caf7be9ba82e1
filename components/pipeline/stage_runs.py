"""Which MLflow run made a stage's present outputs, even if DVC has restored them since."""

from pathlib import Path

from reelseek.components.pipeline.context import StageContext
from reelseek.components.pipeline.fingerprint import content
from reelseek.components.runtime.files import write_text
from reelseek.components.tracking.runs import RUN_PAGE, pages_folder


def _file(root: Path, stage: str) -> Path:
    return pages_folder(root) / "outputs" / f"{stage}-{content(root / 'outputs' / stage)}"


def remember_run(context: StageContext) -> None:
    """Ties the stage's MLflow run to its finished outputs. Call it before progress is cleared."""
    if (page := context.progress / RUN_PAGE).exists() and context.out.exists():
        write_text(_file(context.root, context.name), page.read_text("utf-8"))


def page_of(root: Path, stage: str) -> str | None:
    """The run's page in MLflow's UI, which ends in its id. None if no run here made the outputs."""
    if not any((pages_folder(root) / "outputs").glob(f"{stage}-*")):
        return None
    file = _file(root, stage)
    return file.read_text("utf-8") if file.exists() else None
