"""What a stage is given. Each stage module has one function, `run(context)`."""

from contextlib import AbstractContextManager
from dataclasses import dataclass
from pathlib import Path

from reelseek.components.config.settings import Settings
from reelseek.components.tracking.runs import Run, tracked


@dataclass(frozen=True)
class StageContext:
    name: str
    settings: Settings
    root: Path
    """The workspace, as an absolute path."""
    progress: Path
    """Holds journals and checkpoints. It survives a failure, is tied to the stage's settings,
    code and inputs, and is cleared when the stage succeeds."""

    def outputs_of(self, stage: str) -> Path:
        return self.root / "outputs" / stage

    @property
    def out(self) -> Path:
        """This stage's own output folder, which exists and is empty when `run` is called."""
        return self.outputs_of(self.name)


def track(context: StageContext) -> AbstractContextManager[Run]:
    return tracked(context.root, context.settings, context.name, context.progress)
