"""Small models of each family, and the plain transformers path that ours must agree with."""

import torch
import transformers

from reelseek.components.config.settings import Settings
from reelseek.components.models.toy.tiny import build_tiny_qwen
from reelseek.components.types import Frame

FAMILIES = ("qwen2_5_vl", "qwen3_vl", "smolvlm")


def build(family, folder):
    """SmolVLM2 keeps its real processor and config, shrunk and with random weights."""
    if family != "smolvlm":
        build_tiny_qwen(folder, family)
        return str(folder)
    name = Settings().model.name
    config = transformers.AutoConfig.from_pretrained(name)
    small = {"hidden_size": 48, "intermediate_size": 64, "num_hidden_layers": 2}
    config.text_config.update(small | {"head_dim": 32, "num_attention_heads": 6})
    config.vision_config.update(small)
    torch.manual_seed(0)
    transformers.AutoModelForImageTextToText.from_config(config).save_pretrained(folder)
    transformers.AutoProcessor.from_pretrained(name).save_pretrained(folder)
    return str(folder)


def sharpen(folder):
    """Fresh weights attend almost evenly, which would hide a wrong position."""
    model = transformers.AutoModelForImageTextToText.from_pretrained(folder)
    for name, weight in model.get_decoder().named_parameters():
        if name.endswith("_proj.weight"):
            weight.data *= 6
    model.save_pretrained(folder)
    return folder


def as_messages(conversation, library):
    return [
        {
            "role": message.role,
            "content": [
                {"type": "image", "image": library.image(part)}
                if isinstance(part, Frame)
                else {"type": "text", "text": part}
                for part in message.parts
            ],
        }
        for message in conversation
    ]


def plain_inputs(vlm, conversation, library):
    """What the model's own processor makes of the conversation, from text and pixels."""
    messages = as_messages(conversation, library)
    invite = conversation[-1].role != "assistant"
    text = vlm.processor.apply_chat_template(messages, tokenize=False, add_generation_prompt=invite)
    pictures = list(vlm.encoder.encode(conversation).pictures.values())
    images = [vlm.family.resize(library.image(p.frame), p.grid) for p in pictures]
    if vlm.model.config.model_type == "smolvlm":
        edge = {"longest_edge": images[0].width}
        vlm.processor.image_seq_len = pictures[0].tokens
        options = {"size": edge, "max_image_size": edge, "do_image_splitting": False}
    else:
        options = {"do_resize": False}
    text = text if invite else text.removesuffix("\n")
    return vlm.processor(text=[text], images=[images], return_tensors="pt", **options)


def plain_logprobs(vlm, conversation, library):
    inputs = plain_inputs(vlm, conversation, library)
    if any(message.token_ids for message in conversation):  # Sampled bytes may not be text.
        inputs["input_ids"] = ids = torch.tensor([vlm.encoder.encode(conversation).ids])
        inputs["mm_token_type_ids"] = (ids == vlm.family.placeholders[0]).long()
        inputs["attention_mask"] = torch.ones_like(ids)
    logits = vlm.model(**inputs).logits[0, :-1].clone()
    logits[:, vlm.family.placeholders] = -torch.inf
    logprobs = logits.log_softmax(-1).gather(1, inputs["input_ids"][0, 1:, None])[:, 0]
    return logprobs[torch.tensor(vlm.encoder.encode(conversation).loss_mask[1:])]
