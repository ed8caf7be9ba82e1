"""Every fast path, for every family, against plain transformers on pixels."""

import copy
import math
from collections import Counter
from dataclasses import replace
from types import SimpleNamespace
from unittest.mock import patch

import peft
import pytest
import torch
import transformers
from hypothesis import given
from hypothesis import strategies as st

from reelseek.components.errors import PolicyError, ReelseekError
from reelseek.components.models.encoding import ChatEncoder
from reelseek.components.models.families import fit_to_area
from reelseek.components.models.logprobs import token_logprobs
from reelseek.components.models.lora import fuse_lora
from reelseek.components.models.sampling import TokenGenerator
from reelseek.components.models.vlm import export, load_vlm
from reelseek.components.policies.local import LocalPolicy
from reelseek.components.runtime.kernels import _works, use_onednn
from reelseek.components.training.weights import make_trainable
from reelseek.components.types import Message, Request
from reelseek.components.video.library import VideoLibrary
from tests.scenes import SETTINGS, answer, conversation_of, scene, search, settings
from tests.vlms import FAMILIES, as_messages, build, plain_inputs, plain_logprobs

FIND = search(start_time=4, end_time=5)


@pytest.fixture(scope="module")
def library():
    return VideoLibrary(SETTINGS)


@pytest.fixture(scope="module", params=FAMILIES)
def folder(request, tmp_path_factory):
    return build(request.param, tmp_path_factory.mktemp(request.param))


@pytest.fixture(scope="module")
def vlm(folder, library):
    vlm = load_vlm(folder, SETTINGS, library)
    make_trainable(vlm, settings(model={"lora_rank": 0}))
    # Fresh weights attend almost evenly, which would hide a wrong position or mask.
    with torch.no_grad():
        for name, weight in vlm.model.named_parameters():
            if weight.requires_grad and name.endswith("_proj.weight"):
                weight.mul_(6)
    return vlm


@pytest.fixture(scope="module")
def talks(library, tmp_path_factory):
    """Conversations that share a prompt, a first search, everything, or nothing."""
    folder = tmp_path_factory.mktemp("scenes")
    red, blue = scene(folder), scene(folder, "blue", (0, 0, 255), duration_s=12)
    plays = [
        (red, FIND, search(start_time=7), answer("red")),
        (red, FIND, answer("blue")),
        (red, answer("green")),
        (red, FIND, answer("blue")),
        (blue, FIND, answer("blue")),
    ]
    return [conversation_of(*play, library=library) for play in plays]


def test_tokens_are_those_of_the_models_own_processor(vlm, talks, library):
    for conversation in (talks[0], talks[0][:3], talks[0][:1]):
        expected = plain_inputs(vlm, conversation, library)["input_ids"][0].tolist()
        assert vlm.encoder.encode(conversation).ids == expected


def test_only_the_assistants_tokens_carry_loss(vlm, talks):
    encoded = vlm.encoder.encode(talks[1])
    trained = [token for token, yes in zip(encoded.ids, encoded.loss_mask, strict=True) if yes]
    decode = vlm.processor.tokenizer.decode
    end = decode([vlm.encoder.end_of_turn])
    assert [turn.strip() for turn in decode(trained).split(end)] == [FIND, answer("blue"), ""]


def test_sampled_tokens_are_kept_even_where_the_tokenizer_would_split_otherwise(vlm, talks):
    prompt, reply, observation = talks[1][:3]
    usual = vlm.encoder.encode((prompt, reply, observation))
    start = len(vlm.encoder.encode((prompt,)).ids)
    decode = vlm.processor.tokenizer.decode
    text = decode(usual.ids[start : start + sum(usual.loss_mask) - 1])
    letters = [token for letter in text for token in vlm.encoder.text_ids(letter)]
    for sampled in (letters, [*letters, vlm.encoder.end_of_turn]):  # Cut short, or ended.
        odd = vlm.encoder.encode((prompt, replace(reply, token_ids=tuple(sampled)), observation))
        assert odd.ids != usual.ids and decode(odd.ids) == decode(usual.ids)
        assert [t for t, yes in zip(odd.ids, odd.loss_mask, strict=True) if yes] == sampled


def test_control_tokens_typed_in_a_question_stay_text(vlm):
    controls = [vlm.encoder.end_of_turn, *vlm.family.placeholders]
    typed = vlm.processor.tokenizer.decode(controls)
    ids, usual = (vlm.encoder.encode((Message("user", (text,)),)).ids for text in (typed, "Hi"))
    assert [t for t in ids if t in controls] == [t for t in usual if t in controls]
    assert typed in vlm.encoder.decode(ids)


def test_shared_prefixes_give_the_plain_log_probabilities_and_gradients(vlm, talks, library):
    weights = [weight for weight in vlm.model.parameters() if weight.requires_grad]
    scores = token_logprobs(vlm, vlm.model, [vlm.encoder.encode(talk) for talk in talks])
    fast = [logprobs for logprobs, _ in scores]
    plain = [plain_logprobs(vlm, talk, library) for talk in talks]
    torch.testing.assert_close(fast, plain, atol=1e-4, rtol=0)
    gradients = [
        torch.autograd.grad(sum((n - 1.5) * row.mean() for n, row in enumerate(rows)), weights)
        for rows in (fast, plain)
    ]
    torch.testing.assert_close(*gradients, atol=1e-4, rtol=1e-3)


@pytest.mark.parametrize("entropy_gradient", [False, True])
def test_the_loss_keeps_one_chunk_of_logits_and_has_the_same_gradients(
    vlm, talks, entropy_gradient
):
    weights = [weight for weight in vlm.model.parameters() if weight.requires_grad]
    sequences = [vlm.encoder.encode(talk) for talk in talks[1:4]]
    vocabulary = vlm.model.get_output_embeddings().out_features

    def run(rows_per_chunk):
        kept = []

        def note(tensor):
            kept.append(tensor.dim() == 2 and tensor.shape[1] == vocabulary and len(tensor) > 64)
            return tensor

        with (
            patch(
                "reelseek.components.models.logprobs.LOGITS_PER_CHUNK", rows_per_chunk * vocabulary
            ),
            torch.autograd.graph.saved_tensors_hooks(note, lambda tensor: tensor),
        ):
            scores = token_logprobs(vlm, vlm.model, sequences, 0.7, entropy_gradient)
        assert all(entropies.requires_grad == entropy_gradient for _, entropies in scores)
        loss = sum((n - 0.5) * (p + e).mean() for n, (p, e) in enumerate(scores))
        return any(kept), scores, torch.autograd.grad(loss, weights)

    (held_all, *whole), (held_some, *chunked) = run(10_000), run(65)
    assert held_all and not held_some
    torch.testing.assert_close(chunked, whole, atol=1e-5, rtol=1e-4)


def test_batched_greedy_decoding_equals_plain_generate(vlm, talks, library):
    decoder = TokenGenerator(vlm, temperature=0, seed=0)
    for length in (1, 3):  # The second round reuses the first one's states.
        prompts = [talk[:length] for talk in talks if len(talk) > length]
        replies = decoder.sample([vlm.encoder.encode(prompt) for prompt in prompts], 6)
        for prompt, reply in zip(prompts, replies, strict=True):
            inputs = plain_inputs(vlm, prompt, library)
            plain = vlm.model.generate(
                **inputs, max_new_tokens=6, do_sample=False, suppress_tokens=vlm.family.placeholders
            )
            assert reply.ids == plain[0, inputs["input_ids"].shape[1] :].tolist()


def altering_logits(vlm, alter):
    head = vlm.model.get_output_embeddings()
    stock = head.forward
    return patch.object(head, "forward", lambda hidden: alter(stock(hidden)))


def test_sampling_and_scoring_agree_when_replies_end_at_different_times(vlm, talks):
    def end_early(logits):
        end = torch.tensor([vlm.encoder.end_of_turn])
        return logits.index_copy(-1, end, (logits / 0.7).logsumexp(-1, keepdim=True) * 0.7 - 1.2)

    decoder = TokenGenerator(vlm, temperature=0.7, seed=0)
    conversations, sampled = [talk[:1] for talk in talks], [[] for _ in talks]
    with altering_logits(vlm, end_early):
        for observation in (talks[0][2:3], talks[0][4:5], ()):
            replies = decoder.sample(list(map(vlm.encoder.encode, conversations)), 8)
            for row, reply in enumerate(replies):
                conversations[row] += (Message("assistant", (), tuple(reply.ids)), *observation)
                sampled[row] += reply.logprobs
        scores = token_logprobs(vlm, vlm.model, list(map(vlm.encoder.encode, conversations)), 0.7)
    assert len({len(row) for row in sampled}) > 2
    for (logprobs, _), row in zip(scores, sampled, strict=True):
        torch.testing.assert_close(logprobs, torch.tensor(row), atol=1e-4, rtol=0)


def test_equal_prompts_draw_apart_at_the_models_odds_and_keep_their_own_states(vlm, talks):
    few = torch.tensor([40, 41, vlm.encoder.end_of_turn])

    def narrow(logits):
        return torch.full_like(logits, -1e4).index_copy(-1, few, logits[..., few])

    decoder, opening = TokenGenerator(vlm, temperature=1.0, seed=0), talks[0][:1]
    with altering_logits(vlm, narrow):
        firsts = decoder.sample([vlm.encoder.encode(opening)] * 600, 1)
        replies = decoder.sample([vlm.encoder.encode(opening)] * 12, 4)
        ended = [(*opening, Message("assistant", (), tuple(reply.ids))) for reply in replies]
        scores = token_logprobs(vlm, vlm.model, list(map(vlm.encoder.encode, ended)))
    for (token, logprob), count in Counter((r.ids[0], r.logprobs[0]) for r in firsts).items():
        assert token in few and count / 600 == pytest.approx(math.exp(logprob), abs=0.06)
    assert len({tuple(reply.ids) for reply in replies}) > 3
    for (logprobs, _), reply in zip(scores, replies, strict=True):
        torch.testing.assert_close(logprobs, torch.tensor(reply.logprobs), atol=1e-4, rtol=0)


def test_features_on_disk_spare_the_next_process_the_tower(folder, talks, library):
    first, second = (load_vlm(folder, SETTINGS, library) for _ in range(2))
    pictures = first.encoder.encode(talks[0]).pictures.values()
    computed = first.features.load(pictures)
    second.model.get_image_features = None
    torch.testing.assert_close(second.features.load(pictures), computed, atol=0, rtol=0)


def test_a_conversation_past_the_context_is_an_error_for_that_request_alone(vlm):
    requests = [Request("q", (Message("user", (text,)),)) for text in ("Hi", "1 " * 300)]
    short, long = LocalPolicy("test", vlm.encoder, TokenGenerator(vlm, 0, 0), 200).reply(
        requests, 3
    )
    assert len(short.token_ids) == 3 and short.truncated
    assert isinstance(long, PolicyError) and "method.preview_frames" in str(long)
    assert not long.retryable


def test_a_folder_without_a_model_is_named(tmp_path, library):
    with pytest.raises(ReelseekError, match=f"Cannot load the model '{tmp_path}'"):
        load_vlm(str(tmp_path), SETTINGS, library)


def test_an_exported_model_sizes_frames_as_trained_in_plain_transformers(
    folder, talks, library, tmp_path
):
    export(folder, SETTINGS, library, tmp_path)
    ours = load_vlm(folder, SETTINGS, library)
    processor = transformers.AutoProcessor.from_pretrained(tmp_path)
    opening = talks[0][:1]
    inputs = processor.apply_chat_template(
        as_messages(opening, library),
        add_generation_prompt=True,
        tokenize=True,
        return_dict=True,
        return_tensors="pt",
    )
    assert inputs["input_ids"][0].tolist() == ours.encoder.encode(opening).ids
    model = transformers.AutoModelForImageTextToText.from_pretrained(tmp_path)
    (reply,) = TokenGenerator(ours, 0, 0).sample([ours.encoder.encode(opening)], 1)
    logits = model(**inputs).logits[0, -1].detach()
    logits[ours.family.placeholders] = -torch.inf
    assert logits.log_softmax(0)[reply.ids[0]].item() == pytest.approx(reply.logprobs[0], abs=0.02)


@pytest.fixture
def avx512(monkeypatch):
    """oneDNN runs on any x86 processor, and is only used where it is the faster."""
    monkeypatch.setattr(torch.backends.cpu, "get_cpu_capability", lambda: "AVX512")


@pytest.mark.parametrize("bias", [True, False])
def test_onednn_layers_give_torchs_outputs_and_gradients(bias, avx512):
    torch.manual_seed(0)
    plain = torch.nn.Sequential(torch.nn.Linear(300, 70, bias)).requires_grad_(False)
    use_onednn(fast := copy.deepcopy(plain))
    inputs = torch.randn(300, 5, 2).permute(2, 1, 0).requires_grad_()
    outputs = [layer(inputs) for layer in (fast, plain)]
    torch.testing.assert_close(*outputs)
    torch.testing.assert_close(*(torch.autograd.grad(o.square().sum(), inputs) for o in outputs))


@pytest.mark.parametrize("autocast", [False, True])
def test_fused_lora_gives_pefts_outputs_and_gradients(autocast):
    torch.manual_seed(0)
    config = peft.LoraConfig(r=4, lora_alpha=8, target_modules=["0"], init_lora_weights=False)
    plain = peft.get_peft_model(torch.nn.Sequential(torch.nn.Linear(30, 7)), config)
    fuse_lora(fused := copy.deepcopy(plain))
    inputs, results = torch.randn(2, 5, 30, requires_grad=True), []
    for model in (fused, plain):
        with torch.autocast("cpu", enabled=autocast):
            outputs = model(inputs)
        trained = [inputs, *(weight for weight in model.parameters() if weight.requires_grad)]
        with model.disable_adapter():
            base = model(inputs)
        results.append([outputs, base, *torch.autograd.grad(outputs.sum(), trained)])
    tolerance = 0.05 if autocast else 1e-5
    torch.testing.assert_close(*results, atol=tolerance, rtol=tolerance)


@pytest.mark.parametrize("operator", [None, lambda inputs, *_: inputs])
def test_a_torch_without_onednns_operator_keeps_its_plain_layers(operator, avx512, monkeypatch):
    kernels = SimpleNamespace(_linear_pointwise=operator) if operator else SimpleNamespace()
    monkeypatch.setattr(torch.ops, "mkldnn", kernels)
    monkeypatch.setattr("reelseek.components.runtime.kernels._works", _works.__wrapped__)
    use_onednn(layer := torch.nn.Linear(300, 70))
    assert type(layer) is torch.nn.Linear


@pytest.mark.parametrize(
    ("low", "high", "pixels"), [(12, 256, (336, 588)), (12, 26, (84, 168)), (16, 62, (140, 280))]
)
def test_720p_is_resized_as_published(low, high, pixels):
    assert tuple(28 * side for side in fit_to_area(720, 1280, 28, low, high)) == pixels


@given(st.integers(20, 4000), st.integers(20, 4000), st.integers(1, 1024), st.floats(0, 1))
def test_a_resized_frame_is_never_empty_and_never_over_budget(height, width, high, share):
    rows, columns = fit_to_area(height, width, 28, max(1, int(share * high)), high)
    assert 1 <= rows * columns <= high


def test_a_template_that_opens_the_thought_keeps_each_turn_as_it_was_prompted(
    library, talks, tmp_path
):
    vlm = load_vlm(build("qwen3_vl", tmp_path), SETTINGS, library)
    processor, invited = vlm.processor, "<|im_start|>assistant\n<think>\n"
    # As in Qwen3-VL's Thinking models, only the invitation has the tag.
    processor.chat_template += "{% if add_generation_prompt %}{{ '<think>\\n' }}{% endif %}"
    encoder = ChatEncoder(vlm.encoder.config, processor, library, 6)
    whole = encoder.encode(talks[0]).ids
    for turns in (1, 3, 5):
        prompt = encoder.encode(talks[0][:turns]).ids
        assert whole[: len(prompt)] == prompt
    text = processor.tokenizer.decode(whole)
    assert text.count(invited) == text.count("<think>") == 3


@pytest.mark.parametrize("temperature", [0.0, 1.0])
def test_a_reply_with_choices_is_one_of_them_and_leaves_its_neighbours_free(vlm, temperature):
    asked, choices = (Message("user", ("Which?",)),), ("red", "red beet", "blue")
    requests = [Request("free", asked), *[Request("q", asked, choices=choices)] * 8]
    policy = LocalPolicy("test", vlm.encoder, TokenGenerator(vlm, temperature, 0))
    free, *bound = policy.reply(requests, 16)
    assert {reply.text for reply in bound} <= set(choices) and free.text not in choices
    assert not any(reply.truncated for reply in bound)
