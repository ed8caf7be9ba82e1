"""The register stage, after a real evaluation of scripted models."""

import json

from reelseek.components.config import params
from reelseek.components.data.samples import read_samples, write_samples
from reelseek.components.evaluation import suites
from reelseek.components.methods.method import manifest_for
from reelseek.components.methods.presets import evaluated_models
from reelseek.components.pipeline.context import StageContext, track
from reelseek.components.pipeline.stage_runs import remember_run
from reelseek.components.runtime.files import write_json, write_text
from reelseek.components.stages import register
from tests.scenes import settings

RIGHT = {"uniform": 1, "retrieve": 4, "sft": 2, "rl": 3}


def finish_a_run(root, chosen):
    outputs, index = root / "outputs", root / "outputs" / "index"
    for side in ("train.jsonl", "test.jsonl"):
        write_samples(outputs / "curate" / side, read_samples(index / side))
    write_text(root / "params.yaml", params.dump(chosen.model_dump(mode="json")))
    write_json(root / "dvc.yaml", {"stages": {"rl": {"cmd": "reelseek stage rl"}}})
    write_json(root / "dvc.lock", {"stages": {"rl": {}}})
    write_json(outputs / "evaluate" / "sets.json", {})
    held_out = suites.held_out(index, chosen, root)
    for name, stage in evaluated_models(chosen).items():
        manifest_for(chosen, "base").write(outputs / stage)
        write_text(outputs / stage / "script", json.dumps([RIGHT[name], True]))
        candidate = suites.candidate_in(outputs / stage, chosen, name)
        suites.evaluate_on([held_out], candidate, outputs / "evaluate", root / "progress", None)


def test_a_version_is_linked_to_its_runs_and_first_faces_its_baselines(registry):
    root, chosen = registry.root, settings()
    finish_a_run(root, chosen)
    with track(rl := StageContext("rl", chosen, root, root / ".progress" / "rl")) as trained:
        remember_run(rl)
    for attempt in ("first", "again"):
        register.run(StageContext("register", chosen, root, root / ".progress" / attempt))
    (version,) = registry.store.search_model_versions()
    assert version.tags["run.rl"] == trained.id and trained.id in version.description
    assert version.tags["evaluation"] == version.run_id
    assert registry.store.get_run(trained.id).data.tags["versions"] == "1"

    registry.sections["promotion"] = {}
    recorded = registry.decide()
    assert recorded.decision == "refused"
    assert "75.0% against uniform's 25.0%" in str(recorded)
    assert "FAIL  held out: 75.0% against retrieve's 100.0%" in str(recorded)
    # The first release wrote neither tag, and the next run adds both.
    for tag in ("evaluation.baselines", "evaluation.digest"):
        registry.store.delete_model_version_tag("reelseek", "1", tag)
    assert "no baselines on record. Run the pipeline" in str(registry.decide())
    register.run(StageContext("register", chosen, root, root / ".progress" / "upgraded"))
    assert registry.decide().reasons == recorded.reasons
    registry.sections["promotion"] = {"margin": None}
    assert registry.decide().decision == "promoted"
