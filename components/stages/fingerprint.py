"""Writes one fingerprint per stage. It always runs, and an unchanged file triggers nothing."""

from reelseek.components.methods.method import check_method
from reelseek.components.pipeline.context import StageContext
from reelseek.components.pipeline.fingerprint import fingerprints
from reelseek.components.pipeline.graph import check_graph
from reelseek.components.runtime.files import write_json


def run(context: StageContext) -> None:
    # `dvc repro` comes here first, without the checks of `reelseek run`.
    check_method(context.settings)
    check_graph(context.settings, context.root)
    for path, fingerprint in fingerprints(context.settings, context.root).items():
        write_json(path, fingerprint)
