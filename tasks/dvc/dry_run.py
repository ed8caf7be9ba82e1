"""`reelseek run --dry-run`: what would run, and what it would need. Nothing is saved."""

from pathlib import Path

from reelseek.components.data.samples import read_samples
from reelseek.components.pipeline.fingerprint import altered_stages
from reelseek.components.pipeline.graph import declarations
from reelseek.components.training.forecast import forecast
from reelseek.tasks.dvc.repository import repository
from reelseek.tasks.dvc.stages import state_of
from reelseek.tasks.overrides import Edit


def _outlook(root: Path, names: list[str], edit: Edit) -> dict[str, str]:
    declared, altered = declarations(root), altered_stages(edit.settings, root)
    outlook: dict[str, str] = {}
    with repository(root) as repo:
        for name in names:
            state = state_of(repo, name)
            edited = [key for key in edit.changes if name in declared and declared[name].reads(key)]
            above = [stage.addressing for stage in repo.index.graph[repo.stage.get_target(name)]]
            if state == "always":
                outlook[name] = "is checked on every run"
            elif state == "stale" or name in altered or edited:
                outlook[name] = "would run" + (f" ({', '.join(edited)})" if edited else "")
            elif moving := [other for other in above if "would" in outlook.get(other, "")]:
                outlook[name] = f"would run if the output of {' or '.join(moving)} changes"
            else:
                outlook[name] = "is up to date"
    return outlook


def dry_run(root: Path, names: list[str], edit: Edit) -> str:
    outlook = _outlook(root, names, edit)
    curated = root / "outputs" / "curate" / "train.jsonl"
    current = curated.is_file() and "would" not in outlook.get("curate", "would")
    width = max(map(len, names))
    return "\n".join(
        [
            *(f"{name:{width}}  {verdict}" for name, verdict in outlook.items()),
            "",
            *forecast(edit.settings, read_samples(curated) if current else []),
        ]
    )
