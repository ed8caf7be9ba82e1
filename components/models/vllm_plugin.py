"""vLLM calls `register` in each of its processes, through an entry point, `vllm serve` included."""


def register() -> None:
    from vllm import ModelRegistry

    ModelRegistry.register_model(
        "SmolVLMForConditionalGeneration", "reelseek.components.models.vllm_smolvlm:SmolVlmAnyTile"
    )
