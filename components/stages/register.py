"""Adds the workspace's model to MLflow's registry, with its lineage and its evaluation."""

import io
import logging
from contextlib import redirect_stderr

from reelseek.components.operations import lineage, records
from reelseek.components.operations.kept_split import keep_split
from reelseek.components.pipeline.context import StageContext, track
from reelseek.components.tracking.registry import current_model, log_model
from reelseek.components.tracking.runs import Run, remember_page
from reelseek.components.tracking.store import use_store
from reelseek.components.tracking.versions import Registered, Version, registered

_DIGEST = "evaluation.digest"
logger = logging.getLogger(__name__)


def run(context: StageContext) -> None:
    root, settings = context.root, context.settings
    stages = lineage.locked_stages(root, but=context.name)
    hashes, record = lineage.identity(root, settings), records.workspace_record(root, settings)
    keep_split(root)
    with registered(root, settings) as model:
        if version := model.tagged(hashes):
            logger.info("Already registered as %s.", version)
            _add_record(context, version, record)
        else:
            version = _register(context, model, hashes, stages, record)
            logger.info("Registered %s.", version)
    remember_page(root, "version", version.page)


def _register(
    context: StageContext,
    model: Registered,
    hashes: dict[str, str],
    stages: dict[str, object],
    record: records.EvaluationRecord,
) -> Version:
    root, settings = context.root, context.settings
    use_store(root)
    import mlflow

    with track(context) as tracked:
        tracked.log_params(hashes)
        tags = hashes | {"method": settings.method.name} | records.reference_tags(record)
        tags |= lineage.log_lineage(root, stages, tracked) | _log_record(record, tracked)
        logged = log_model(current_model(root, settings), settings, tracked, context.progress)
    with redirect_stderr(io.StringIO()):  # MLflow would announce it twice more.
        number = mlflow.register_model(logged.model_uri, model.name, tags=tags).version
    lineage.link_runs(root, stages, version := model.get(str(number)))
    return version


def _log_record(record: records.EvaluationRecord, tracked: Run) -> dict[str, str]:
    return records.log_record(record, tracked) | {
        records.WITH_BASELINES: tracked.id,
        _DIGEST: record.digest,
    }


def _add_record(context: StageContext, version: Version, record: records.EvaluationRecord) -> None:
    """The same model may have been evaluated since on other sets, or beside other baselines."""
    if version.tags.get(_DIGEST) != record.digest:
        with track(context) as tracked:
            version.tag(_log_record(record, tracked))
    elif version.tags[records.NEWEST] != version.tags[record.tag]:
        version.tag({records.NEWEST: version.tags[record.tag]})
