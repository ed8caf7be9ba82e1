import re

import pytest
from dvc.stage.exceptions import StageCmdFailedError

from reelseek.components.config.resources import memory_advice, resource_names
from reelseek.components.config.settings import Section, Settings
from reelseek.components.errors import ReelseekError
from reelseek.components.methods.method import manifest_for
from reelseek.components.pipeline.fingerprint import inputs
from reelseek.components.pipeline.graph import declarations
from reelseek.tasks.dvc.repository import _cause
from reelseek.tasks.dvc.stage_result import read_result, recording_result
from tests.commands import CHECKOUT
from tests.scenes import settings

SECTIONS = {name: type(section) for name, section in Settings() if isinstance(section, Section)}
RESOURCES = {f"{name}.{key}" for name, kind in SECTIONS.items() for key in resource_names(kind)}
STAGES = declarations(CHECKOUT)


def test_no_stage_reruns_for_a_setting_that_only_trades_memory_for_time():
    read = {(stage.name, key) for stage in STAGES.values() for key in RESOURCES if stage.reads(key)}
    assert read == {("index", "video.timeout_s")}  # It decides which videos are set aside.


def test_a_section_that_dvc_yaml_spells_out_lacks_no_other_setting():
    for stage in STAGES.values():
        for name in ("video", "encoder", "model", "baseline", "sft", "rl", "rft"):
            keys = {f"{name}.{key}" for key in SECTIONS[name].model_fields} - RESOURCES
            listed = set(filter(stage.reads, keys))
            untrained = keys - {"model.lora_rank"} if stage.name.startswith("filter") else keys
            assert len(listed) <= 2 or listed in (keys, untrained), (
                f"{stage.name} lacks {keys - listed}"
            )


def test_the_advice_on_memory_names_only_such_settings():
    for stage in (None, *STAGES):
        assert set() < set(re.findall(r"\w+\.\w+", memory_advice(stage))) <= RESOURCES
    assert "sft.examples_per_pass" in memory_advice("sft")


def test_a_stage_that_the_kernel_kills_gets_that_advice():
    error = ReelseekError("failed")
    error.__cause__ = Exception()
    error.__cause__.__cause__ = StageCmdFailedError("reelseek stage sft", -9)
    assert _cause("sft", error).endswith(memory_advice("sft"))


@pytest.mark.parametrize(
    "error", [MemoryError(), RuntimeError("DefaultCPUAllocator: can't allocate memory")]
)
def test_so_does_one_that_cannot_allocate_on_a_cpu(error, tmp_path):
    with pytest.raises(ReelseekError, match="examples_per_pass"), recording_result(tmp_path, "sft"):
        raise error
    assert read_result(tmp_path, "sft").cause.endswith(memory_advice("sft"))


def test_checkpoint_steps_count_where_the_best_checkpoint_is_kept(tmp_path):
    def differ(keep_best):
        pair = [settings(sft={"keep_best": keep_best, "checkpoint_steps": n}) for n in (2, 3)]
        one, other = (inputs(STAGES["sft"], each, tmp_path, {}) for each in pair)
        return one != other

    assert differ(True) and not differ(False)


@pytest.mark.parametrize(("method", "counts"), [("framethinker", True), ("longvt", False)])
def test_the_batch_size_counts_where_validation_samples_retries(tmp_path, method, counts):
    chosen = {"sft": {"keep_best": True}, "method": {"name": method}}
    pair = [settings(model={"batch_size": n}, **chosen) for n in (2, 3)]
    one, other = (inputs(STAGES["sft"], each, tmp_path, {}) for each in pair)
    assert (one != other) == counts


def test_a_trained_model_takes_the_batch_size_of_the_machine_at_hand():
    manifest = manifest_for(settings(model={"batch_size": 64, "frame_tokens": 9}), "base")
    model = manifest.apply_to(settings(model={"batch_size": 2})).model
    assert (model.batch_size, model.frame_tokens) == (2, 9)
