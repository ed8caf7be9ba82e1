"""Adds the workspace's model to MLflow's registry, with its lineage and its evaluation."""

import io
import json
import logging
from contextlib import redirect_stderr

from reelseek.components.methods.presets import evaluated_models
from reelseek.components.operations import lineage, records
from reelseek.components.operations.kept_split import keep_split
from reelseek.components.operations.versions import Version, registered
from reelseek.components.pipeline.context import StageContext, track
from reelseek.components.tracking.registry import current_model, log_model
from reelseek.components.tracking.runs import use_store

logger = logging.getLogger(__name__)


def run(context: StageContext) -> None:
    root, settings, results = context.root, context.settings, context.outputs_of("evaluate")
    stages = lineage.locked_stages(root, but=context.name)
    hashes, name = lineage.identity(root, settings), settings.tracking.model_name
    sets = json.loads((results / "sets.json").read_bytes())
    record = records.record_in(results, list(evaluated_models(settings))[-1], sets)
    keep_split(root)
    with registered(root, settings) as model:
        if known := model.tagged(hashes):
            logger.info("Already registered as %s.", known)
            _add_record(context, known, record)
            return
        use_store(root)
        import mlflow

        with track(context) as tracked:
            tracked.log_params(hashes)
            tags = hashes | {"method": settings.method.name} | records.reference_tags(record)
            tags |= lineage.log_lineage(root, stages, tracked) | records.log_record(record, tracked)
            logged = log_model(current_model(root, settings), settings, tracked, context.progress)
        with redirect_stderr(io.StringIO()):  # MLflow would announce it twice more.
            version = mlflow.register_model(logged.model_uri, name, tags=tags)
    logger.info("Registered models:/%s/%s.", name, version.version)


def _add_record(context: StageContext, version: Version, record: records.Record) -> None:
    """The same model may have been evaluated on other sets since, or with another judge."""
    if record.tag not in version.tags:
        with track(context) as tracked:
            version.tag(records.log_record(record, tracked))
    elif version.tags[records.NEWEST] != version.tags[record.tag]:
        version.tag({records.NEWEST: version.tags[record.tag]})
