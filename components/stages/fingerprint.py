"""Writes one fingerprint per stage. It always runs, and an unchanged file triggers nothing."""

from reelseek.components.config.settings import Settings
from reelseek.components.errors import ReelseekError
from reelseek.components.methods.method import check_method
from reelseek.components.pipeline.context import StageContext
from reelseek.components.pipeline.fingerprint import fingerprints
from reelseek.components.runtime.files import write_json


def _check_judge(settings: Settings) -> None:
    """Refuses a run that could not be scored. Naming a judge after training would retrain."""
    entries = (*settings.data.sources, *settings.evaluation.sets)
    if not settings.judge.model and (found := [e for e in entries if e.format == "videosiah"]):
        raise ReelseekError(
            f"{found[0].path} has open-ended answers that rules cannot score. Name a judge: "
            "reelseek run --set judge.model=openai:MODEL"
        )


def run(context: StageContext) -> None:
    # `dvc repro` comes here first, without the checks of `reelseek run`.
    check_method(context.settings)
    _check_judge(context.settings)
    if context.settings.compute.engine == "vllm":
        from reelseek.components.models.vllm_engine import check_model

        check_model(context.settings)
    for path, fingerprint in fingerprints(context.settings, context.root).items():
        write_json(path, fingerprint)
