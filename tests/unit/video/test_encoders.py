import io
import json

import numpy as np
import open_clip
import pytest
import sentencepiece
import torch
import transformers
from huggingface_hub import try_to_load_from_cache
from PIL import Image
from safetensors.torch import save_file
from skimage import data

from reelseek.components.errors import ReelseekError
from reelseek.components.video import quantization
from reelseek.components.video.checkpoints import locate
from reelseek.components.video.encoders import Encoder
from reelseek.components.video.quantized_encoder import QuantizedEncoder
from tests.clips import write_clip, write_pictures

SIGLIP = "google/siglip-base-patch16-224"
TEXT = "A Red car, parked <here>!"
PHOTO = Image.fromarray(data.coffee())
needs_siglip = pytest.mark.skipif(
    not isinstance(try_to_load_from_cache(SIGLIP, "model.safetensors"), str),
    reason=f"{SIGLIP} has not been downloaded",
)


def save_siglip(folder, seed=0):
    """Odd as so400m is: heads 72 wide, an MLP of no whole ratio, patches that leave a margin."""
    torch.manual_seed(seed)
    shape = {
        "hidden_size": 144,
        "intermediate_size": 538,
        "num_attention_heads": 2,
        "num_hidden_layers": 2,
    }
    config = transformers.SiglipConfig(
        text_config={**shape, "vocab_size": 40},
        vision_config={**shape, "image_size": 48, "patch_size": 14},
    )
    model = transformers.SiglipModel(config)
    for parameter in model.parameters():
        parameter.data += 0.05 * torch.randn_like(parameter)
    model.save_pretrained(folder, max_shard_size="2MB")
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=iter(["a red car parked here", "the quick brown fox"]),
        model_writer=(pieces := io.BytesIO()),
        model_type="char",
        minloglevel=2,
    )
    (folder / "spiece.model").write_bytes(pieces.getvalue())
    transformers.SiglipTokenizer(str(folder / "spiece.model")).save_pretrained(folder)
    transformers.SiglipImageProcessor(size={"height": 48, "width": 48}).save_pretrained(folder)
    return str(folder)


def assert_equals_transformers(encoder, folder):
    processor = transformers.AutoProcessor.from_pretrained(folder)
    inputs = processor(text=[TEXT], images=[PHOTO], padding="max_length", return_tensors="pt")
    with torch.no_grad():
        model = transformers.SiglipModel.from_pretrained(folder)
        theirs = model(input_ids=inputs["input_ids"], pixel_values=inputs["pixel_values"])
    tolerance = 2e-3 if torch.cuda.is_available() else 1e-5
    assert np.abs(encoder.text(TEXT) - theirs.text_embeds[0].numpy()).max() < tolerance
    # Pillow and torchvision round a few resized pixels differently.
    assert np.abs(encoder.images([PHOTO]) - theirs.image_embeds.numpy()).max() < 2e-3


def assert_close(quantized, exact):
    texts = [TEXT, "who's at  the\tdoor / gate? " * 20]
    assert (quantized.texts(texts) * exact.texts(texts)).sum(axis=1).min() > 0.99
    assert quantized.images([PHOTO])[0] @ exact.images([PHOTO])[0] > 0.99


def test_a_checkpoint_shaped_like_so400m_equals_transformers(tmp_path, cache):
    folder = save_siglip(tmp_path / "model")
    assert_equals_transformers(exact := Encoder(locate(folder)), folder)
    assert_close(quantized := QuantizedEncoder(locate(folder), cache, "key"), exact)
    alone = quantized.images([PHOTO])[0]
    (cache / "encoders/key/vision.onnx").write_bytes(b"damaged")
    batch = QuantizedEncoder(locate(folder), cache, "key").images([PHOTO.rotate(90), PHOTO])
    assert np.array_equal(batch[1], alone)


def test_an_encoder_that_8_bits_would_spoil_is_refused(tmp_path, cache, monkeypatch):
    monkeypatch.setattr(quantization, "_MAX_WEIGHT", 1)
    encoder = QuantizedEncoder(locate(save_siglip(tmp_path / "model")), cache, "key")
    with pytest.raises(ReelseekError, match=r"cosine of only .*encoder\.quantize"):
        encoder.images([PHOTO])
    assert not list(cache.rglob("*.onnx"))


@needs_siglip
def test_siglip_base_equals_transformers_and_finds_a_one_second_needle(tmp_path, make_library):
    library = make_library({"name": SIGLIP})
    scene = PHOTO.resize((320, 240))
    needle = scene.copy()
    needle.paste(Image.fromarray(data.chelsea()).resize((90, 60)), (210, 20))
    pictures = [np.asarray(needle if 62 <= step < 72 else scene) for step in range(100)]
    video = library.open(write_pictures(tmp_path / "a.mp4", pictures))
    assert [frame.time_s for frame in video.search("a cat", count=1)] == [6.5]
    assert_equals_transformers(exact := Encoder(locate(SIGLIP)), locate(SIGLIP).model)
    assert_close(library.embedder.encoder, exact)


def test_the_cache_follows_new_weights_in_the_same_folder(tmp_path, make_library):
    path, results = write_clip(tmp_path / "a.mp4"), []
    for seed in (0, 1):
        library = make_library({"name": save_siglip(tmp_path / "model", seed)})
        frames = library.embeddings(library.open(path).id).vectors[0]
        results.append((frames, library.embedder.query("a car")))
    assert all(before @ after < 0.9 for before, after in zip(*results, strict=True))


def test_open_clip_models_load_by_folder_and_by_architecture(tmp_path):
    config = {
        "embed_dim": 16,
        "vision_cfg": {"image_size": 32, "patch_size": 16, "width": 64, "layers": 1},
        "text_cfg": {"width": 16, "heads": 2, "layers": 1},
    }
    model, folder = open_clip.CLIP(**config).eval(), tmp_path / "model"
    folder.mkdir()
    save_file(model.state_dict(), weights := folder / "open_clip_model.safetensors")
    (folder / "open_clip_config.json").write_text(json.dumps({"model_cfg": config}))
    (tmp_path / "Small.json").write_text(json.dumps(config))
    open_clip.add_model_config(tmp_path / "Small.json")
    with torch.no_grad():
        text = model.encode_text(open_clip.tokenize([TEXT]), normalize=True)[0]
        image = model.encode_image(
            open_clip.image_transform(32, False)(PHOTO)[None], normalize=True
        )
    for name in (f"local-dir:{folder}", f"open_clip:Small/{weights}"):
        encoder = Encoder(locate(name))
        assert np.allclose(encoder.text(TEXT), text, atol=2e-3)
        assert np.allclose(encoder.images([PHOTO]), image, atol=2e-3)


def test_a_wrong_encoder_is_refused_rather_than_left_untrained(tmp_path):
    with pytest.raises(ReelseekError, match="names no weights"):
        locate("open_clip:ViT-B-32")
    (tmp_path / "config.json").write_text('{"model_type": "clip"}')
    with pytest.raises(ReelseekError, match='model_type "siglip"'):
        locate(str(tmp_path))
    (tmp_path / "config.json").write_text('{"model_type": "siglip"}')
    with pytest.raises(ReelseekError, match=r"no \.safetensors file"):
        Encoder(locate(str(tmp_path))).text(TEXT)


def test_the_tiny_encoder_neither_follows_nor_disturbs_the_callers_state():
    torch.manual_seed(1)
    first = Encoder(locate("tiny")).text(TEXT)
    state = torch.manual_seed(2).get_state()
    with torch.autocast("cpu"):
        assert np.array_equal(Encoder(locate("tiny")).text(TEXT), first)
    assert torch.equal(torch.get_rng_state(), state)
