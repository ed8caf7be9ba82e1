"""Converts a Hugging Face SigLIP tower to an ONNX graph that multiplies in 8 bits.

Plain 8-bit activations lose too much, because a few channels are far larger than the rest. As in
QuaRot (arXiv 2404.00456), every product's input is first rotated, which spreads those channels over
all the others and leaves the product unchanged. Most rotations fold into the weights, and none
needs calibration data. A graph takes one input, so no result depends on what shares its batch.
"""

import json
import math
from pathlib import Path
from typing import Any, BinaryIO, Literal

import numpy as np
from numpy.typing import NDArray
from onnx import TensorProto, helper, numpy_helper
from safetensors import safe_open
from scipy.fft import dct

Tower = Literal["vision", "text"]
Array = NDArray[np.float32]
_RUNTIME = "com.microsoft"
"""The domain of ONNX Runtime's fused operators."""
_ACTIVATIONS = {"gelu_pytorch_tanh": "FastGelu", "gelu": "Gelu"}
_DEFAULTS = {
    "hidden_size": 768,
    "num_hidden_layers": 12,
    "num_attention_heads": 12,
    "hidden_act": "gelu_pytorch_tanh",
    "layer_norm_eps": 1e-6,
    "image_size": 224,
}
"""What transformers leaves out of config.json."""
_MAX_WEIGHT = 63
"""Seven bits: with eight, sums saturate on x86 processors that lack VNNI, and only on those."""
_NORMED_STEP = np.float32(4 / 127)
"""Normalised and rotated, activations are close to standard normal, and 4 is far enough out."""
_BLOCK = 32
"""The MLP's hidden units are rotated at run time, in blocks of this many."""
_PAGE = 4096
_ZERO = np.uint8(128)
_TINY = np.float32(1e-12)


def convert(folder: Path, tower: Tower, weights: BinaryIO, weights_name: str) -> bytes:
    """A model from one picture (1, 3, H, W) or text (tokens,) to its embedding (1, D).

    Its weights are written to `weights`, which must end up beside the model as `weights_name`.
    """
    graph = _Siglip(folder, tower, weights, weights_name)
    return graph.vision_tower() if tower == "vision" else graph.text_tower()


def _rotated(values: Array, block: int | None = None, axis: int = -1) -> Array:
    """Times a fixed orthogonal matrix (random signs, then a DCT), whole or block by block."""
    block, after = block or values.shape[axis], math.prod(values.shape[axis:][1:])
    signs = np.random.default_rng(0).choice(np.array([-1, 1], np.float32), (block, 1))
    signed = values.reshape(-1, block, after) * signs
    rotated: Array = dct(signed, axis=1, norm="ortho", overwrite_x=True)
    return rotated.reshape(values.shape)


def _into_stream(values: Array, axis: int = -1) -> Array:
    """The residual stream is kept centred, so that LayerNorm is RMSNorm, which rotations pass."""
    return _rotated(values - values.mean(axis, keepdims=True), axis=axis)


class _Graph:
    """Values are named by strings. Any other input of an operator becomes a constant."""

    def __init__(self, weights: BinaryIO, weights_name: str) -> None:
        self._weights, self._weights_name = weights, weights_name
        opsets = [helper.make_opsetid("", 23), helper.make_opsetid(_RUNTIME, 1)]
        empty = helper.make_graph([], "siglip", [], [])
        self._model = helper.make_model(empty, opset_imports=opsets, ir_version=11)

    def op(self, kind: str, *inputs: Any, **attributes: Any) -> str:
        graph = self._model.graph
        names = [x if isinstance(x, str) else self._constant(np.asarray(x)) for x in inputs]
        output = f"value{len(graph.node)}"
        graph.node.append(helper.make_node(kind, names, [output], **attributes))
        return output

    def _constant(self, array: NDArray[Any]) -> str:
        """Large ones go straight to the file, which spares protobuf's several copies of them."""
        constants = self._model.graph.initializer
        name = f"constant{len(constants)}"
        if array.nbytes < _PAGE:
            constants.append(numpy_helper.from_array(array, name))
            return name
        self._weights.write(bytes(-self._weights.tell() % _PAGE))
        place = {"location": self._weights_name, "offset": self._weights.tell()}
        kind = helper.np_dtype_to_tensor_dtype(array.dtype)
        tensor = constants.add(
            name=name, data_type=kind, dims=array.shape, data_location=TensorProto.EXTERNAL
        )
        for key, value in {**place, "length": array.nbytes}.items():
            tensor.external_data.add(key=key, value=str(value))
        self._weights.write(np.ascontiguousarray(array).data)
        return name

    def product(self, quantized: str, step: float, weight: Array, bias: Array | str = "") -> str:
        """Activations in units of `step` times a weight (out, in), scaled for each output."""
        largest = np.maximum(weight.max(axis=1), -weight.min(axis=1))
        scales = np.maximum(largest / _MAX_WEIGHT, _TINY)
        scaled = weight / scales[:, None]
        integers = np.rint(scaled, out=scaled).astype(np.int8).T
        inputs = quantized, integers, np.float32(step), scales, _ZERO, "", bias
        return self.op("MatMulIntegerToFloat", *inputs, domain=_RUNTIME)

    def finished(self, kind: int, shape: list[int], output: str) -> bytes:
        graph = self._model.graph
        graph.input.append(helper.make_tensor_value_info("input", kind, shape))
        graph.output.append(helper.make_tensor_value_info(output, TensorProto.FLOAT, None))
        data: bytes = self._model.SerializeToString()
        return data


class _Siglip(_Graph):
    """Activations are (tokens, width)."""

    def __init__(self, folder: Path, tower: Tower, weights: BinaryIO, weights_name: str) -> None:
        super().__init__(weights, weights_name)
        written = json.loads((folder / "config.json").read_bytes()).get(f"{tower}_config", {})
        self._config: dict[str, Any] = _DEFAULTS | written
        self._width, self._heads = self._config["hidden_size"], self._config["num_attention_heads"]
        self._prefix = f"{tower}_model."
        self._normed: dict[str, str] = {}
        """Each value of the stream that has been normalised and quantized, and the result."""
        self._files: dict[str, Path] = {}
        for path in sorted(folder.glob("*.safetensors")):
            with safe_open(path, "np") as file:
                self._files |= dict.fromkeys(file.keys(), path)
        if not any(name.startswith(self._prefix) for name in self._files):
            raise FileNotFoundError(f"no .safetensors file in {folder} holds {self._prefix}*")
        self._positions = self._weight("embeddings.position_embedding.weight")

    def vision_tower(self) -> bytes:
        kernel, bias = self._layer("embeddings.patch_embedding")
        side, patch = self._config["image_size"], kernel.shape[-1]
        across = side // patch
        x = self.op("Slice", "input", [0, 0], [across * patch] * 2, [2, 3])
        x = self.op("Reshape", x, [3, across, patch, across, patch])
        x = self.op("Reshape", self.op("Transpose", x, perm=[1, 3, 0, 2, 4]), [across**2, -1])
        kernel = _into_stream(kernel.reshape(self._width, -1), axis=0)
        x = self.op("Gemm", x, kernel, _into_stream(self._positions + bias), transB=1)
        x = self._pooled(self._blocks(x))
        x = self._exact(x, "head.attention.out_proj")
        y = self._exact(self._layer_norm(x, "head.layernorm"), "head.mlp.fc1")
        x = self.op("Add", x, self._exact(self._activation(y), "head.mlp.fc2"))
        return self.finished(TensorProto.FLOAT, [1, 3, side, side], x)

    def _pooled(self, x: str) -> str:
        """The head's attention. It has one query, so it pools the tokens before projecting them."""
        weights, biases = (
            np.split(self._weight(f"head.attention.in_proj_{part}"), 3)
            for part in ("weight", "bias")
        )
        query = (weights[0] @ self._weight("head.probe").ravel() + biases[0]).reshape(
            self._heads, 1, -1
        )
        (gain, shift), size = self._layer("post_layernorm"), query.shape[-1]
        keys, values = (_rotated(w * gain).reshape(self._heads, size, -1) for w in weights[1:])
        x = self._rms_norm(x)
        scores = self.op("Gemm", (query @ keys)[:, 0], x, transB=1, alpha=size**-0.5)
        x = self.op("Unsqueeze", self.op("MatMul", self.op("Softmax", scores), x), [1])
        x = self.op("Reshape", self.op("MatMul", x, values.transpose(0, 2, 1)), [1, -1])
        return self.op("Add", x, biases[2] + weights[2] @ shift)

    def text_tower(self) -> bytes:
        table = self._weight("embeddings.token_embedding.weight").astype(np.float16)
        x = self.op("Cast", self.op("Gather", table, "input"), to=TensorProto.FLOAT)
        x = self.op("Add", x, self._positions)
        x = self.op("MatMul", x, _into_stream(np.eye(self._width, dtype=np.float32)))
        x = self._blocks(x, last_only=True)
        x = self.op("Gemm", x, _rotated(np.eye(self._width, dtype=np.float32)), transB=1)
        x = self._exact(self._layer_norm(x, "final_layer_norm"), "head")
        return self.finished(TensorProto.INT64, [len(self._positions)], x)

    def _blocks(self, x: str, last_only: bool = False) -> str:
        """With `last_only`, the last layer computes only the last token, and returns it."""
        layers, tokens = self._config["num_hidden_layers"], len(self._positions)
        for number in range(layers):
            block, asking = f"encoder.layers.{number}", x
            if last_only and number == layers - 1:
                asking, tokens = self.op("Gather", x, [tokens - 1]), 1
            x = self.op("Add", asking, self._self_attention(asking, x, block, tokens))
            x = self.op("Add", x, self._mlp(x, block, tokens))
        return x

    def _self_attention(self, asking: str, x: str, block: str, tokens: int) -> str:
        """Each head's values are rotated, and the output projection undoes it."""
        query, key, value, (out, out_bias) = (
            self._layer(f"{block}.self_attn.{part}_proj") for part in ("q", "k", "v", "out")
        )
        head, norm = self._width // self._heads, f"{block}.layer_norm1"
        value = _rotated(value[0], head, axis=0), _rotated(value[1], head)
        parts = [
            self.op("Unsqueeze", self._from_stream(source, norm, *layer), [0])
            for source, layer in ((asking, query), (x, key), (x, value))
        ]
        x = self.op("MultiHeadAttention", *parts, num_heads=self._heads, domain=_RUNTIME)
        return self._to_stream(self.op("Squeeze", x, [0]), _rotated(out, head), out_bias, tokens)

    def _mlp(self, x: str, block: str, tokens: int) -> str:
        x = self._from_stream(x, f"{block}.layer_norm2", *self._layer(f"{block}.mlp.fc1"))
        weight, bias = self._layer(f"{block}.mlp.fc2")
        size = math.gcd(weight.shape[1], _BLOCK)
        x = self.op("Reshape", self._activation(x), [-1, size])
        x = self.op("MatMul", x, _rotated(np.eye(size, dtype=np.float32)))
        x = self.op("Reshape", x, [-1, weight.shape[1]])
        return self._to_stream(x, _rotated(weight, size), bias, tokens)

    def _from_stream(self, x: str, norm: str, weight: Array, bias: Array) -> str:
        """A LayerNorm and the linear layer after it, into which its gain and shift are folded."""
        gain, shift = self._layer(norm)
        if x not in self._normed:
            self._normed[x] = self.op("QuantizeLinear", self._rms_norm(x), _NORMED_STEP, _ZERO)
        folded = _rotated(weight * gain), bias + weight @ shift
        return self.product(self._normed[x], float(_NORMED_STEP), *folded)

    def _to_stream(self, x: str, weight: Array, bias: Array, tokens: int) -> str:
        """A linear layer whose inputs vary in size, so that each token gets a scale of its own."""
        largest = self.op("Max", self.op("ReduceMax", self.op("Abs", x), [1], keepdims=0), _TINY)
        steps = self.op("Div", largest, np.float32(127))
        x = self.op("QuantizeLinear", x, steps, np.full(tokens, _ZERO), axis=0)
        x = self.product(x, 1, _into_stream(weight, axis=0))
        x = self.op("Mul", x, self.op("Unsqueeze", steps, [1]))
        return self.op("Add", x, _into_stream(bias))

    def _rms_norm(self, x: str) -> str:
        epsilon = self._config["layer_norm_eps"]
        return self.op("RMSNormalization", x, np.ones(self._width, np.float32), epsilon=epsilon)

    def _activation(self, x: str) -> str:
        return self.op(_ACTIVATIONS[self._config["hidden_act"]], x, domain=_RUNTIME)

    def _layer_norm(self, x: str, name: str) -> str:
        epsilon = self._config["layer_norm_eps"]
        return self.op("LayerNormalization", x, *self._layer(name), epsilon=epsilon)

    def _exact(self, x: str, name: str) -> str:
        """A linear layer in float32. Those of the heads see one token, and cost little."""
        return self.op("Gemm", x, *self._layer(name), transB=1)

    def _layer(self, name: str) -> tuple[Array, Array]:
        return self._weight(f"{name}.weight"), self._weight(f"{name}.bias")

    def _weight(self, name: str) -> Array:
        # Opened each time, so that the pages already read do not stay in this process's memory.
        with safe_open(self._files[self._prefix + name], "np") as file:
            return np.asarray(file.get_tensor(self._prefix + name), np.float32)
