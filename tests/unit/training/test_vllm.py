"""The vLLM adapter and TRL's weight sync, against vLLM's own arguments and input processing.

Those run without a GPU. The engine's kernels do not, so transformers stands in for them here.
tests/gpu runs the real engine.
"""

from types import SimpleNamespace

import pytest
import torch
import transformers

from reelseek.components.errors import ReelseekError
from reelseek.components.models import vllm_engine
from reelseek.components.policies.references import load_policies
from reelseek.components.training.weights import save_trained
from reelseek.components.types import Request
from tests.scenes import settings
from tests.vlms import FAMILIES, build


class Engine:
    def __init__(self, model, **options):
        from vllm import EngineArgs
        from vllm.config import DeviceConfig, VllmConfig
        from vllm.renderers import renderer_from_config

        options["mm_device_do_normalize"] = False  # Otherwise it is left to the kernels.
        self.model_config = EngineArgs(model=model, **options).create_model_config()
        config = VllmConfig(model_config=self.model_config, device_config=DeviceConfig("cpu"))
        config.model_config.multimodal_config.mm_processor_cache_gb = 0
        self.renderer = renderer_from_config(config)
        self.model = transformers.AutoModelForImageTextToText.from_pretrained(model)
        runner = SimpleNamespace(model_runner=SimpleNamespace(model=self))
        self.llm_engine = SimpleNamespace(model_executor=SimpleNamespace(driver_worker=runner))

    def load_weights(self, weights):
        for name, weight in weights:
            self.model.get_parameter(name).data.copy_(weight)

    def reset_prefix_cache(self):
        pass

    def generate(self, prompts, options, use_tqdm):
        return list(map(self._one, self.renderer.render_cmpl(prompts), options))

    @torch.no_grad()
    def _one(self, prompt, options):
        ids, reply, logprobs = prompt["prompt_token_ids"], [], []
        pixels = prompt["mm_kwargs"].get_data()
        if "num_patches" in pixels:
            pixels = {"pixel_values": pixels["pixel_values"][None]}
        random = torch.Generator().manual_seed(options.seed)
        while len(reply) < options.max_tokens and not set(reply) & set(options.stop_token_ids):
            tokens = torch.tensor([ids + reply])
            kinds = (tokens == self.model.config.image_token_id).long()
            logits = self.model(tokens, mm_token_type_ids=kinds, **pixels).logits[0, -1]
            logits[list(options.logit_bias)] += torch.tensor(list(options.logit_bias.values()))
            scores = (logits / (options.temperature or 1)).log_softmax(0)
            drawn = scores.exp().multinomial(1, generator=random)
            reply.append(token := int(drawn if options.temperature else scores.argmax()))
            logprobs.append({token: SimpleNamespace(logprob=scores[token].item())})
        outputs = [SimpleNamespace(token_ids=reply, logprobs=logprobs)]
        return SimpleNamespace(prompt_token_ids=ids, outputs=outputs)


@pytest.fixture
def engine(monkeypatch):
    vllm = pytest.importorskip("vllm", reason="the vllm extra is not installed")
    monkeypatch.setattr(vllm, "LLM", Engine)
    monkeypatch.setattr("trl.generation.vllm_generation.LLM", Engine)
    monkeypatch.setattr(vllm_engine, "check_vllm", lambda: None)


@pytest.mark.parametrize(("family", "lora_rank"), list(zip(FAMILIES, (0, 4, 4), strict=True)))
def test_rollouts_follow_the_weights_and_evaluation_agrees(
    engine, gym, tmp_path, family, lora_rank
):
    model = {"name": build(family, tmp_path / "base"), "lora_rank": lora_rank}
    run = gym(model=model, compute={"engine": "vllm"}, rl={"max_episode_tokens": 1024}).reinforce()
    assert run.logs[2]["search_turns"] > 0 and run.logs[2]["kl"] > 1e-6
    assert run.logs[2]["logprob_gap"] < 1e-4

    save_trained(run.vlm, run.settings, tmp_path / "trained", [])
    requests = [Request("q", conversation[:-1]) for conversation in run.conversations()]
    served, local = (
        load_policies(str(tmp_path / "trained"), own, run.library)(0.0, 0).reply(requests, 4)
        for own in (run.settings, settings(model=model))
    )
    assert [reply.token_ids for reply in served] == [reply.token_ids for reply in local]


@pytest.mark.skipif(torch.cuda.is_available(), reason="needs a machine without a GPU")
def test_without_a_gpu_the_setting_to_change_is_named():
    with pytest.raises(ReelseekError, match=r"needs a CUDA GPU.*compute.engine to transformers"):
        load_policies("tiny", settings(compute={"engine": "vllm"}), None)
