"""Builds an 8-bit ONNX graph from a DeBERTa-v3 classifier's weights, which CTranslate2 cannot run."""

from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from onnx import TensorProto, helper, numpy_helper
from safetensors.numpy import load_file

LAYERS, HEADS, HEAD_SIZE, EPSILON = 12, 12, 64, 1e-7
MAX_TOKENS = 80  # Beyond 128, distances would share rows of the position table.
NO_DISTANCE = 256  # The row of the position table for a token and itself.


class _Graph:
    def __init__(self, weights: Path) -> None:
        self.weights = {name.removeprefix("deberta."): array for name, array in load_file(weights).items()}
        self.nodes: list[Any] = []
        self.constants: list[Any] = []

    def op(self, kind: str, *inputs: Any, **attributes: Any) -> str:
        """Adds a node. An input is another node's name, or else a constant."""
        names = []
        for value in inputs:
            if not isinstance(value, str):
                self.constants.append(numpy_helper.from_array(np.asarray(value), f"c{len(self.constants)}"))
            names.append(value if isinstance(value, str) else self.constants[-1].name)
        self.nodes.append(helper.make_node(kind, names, [f"n{len(self.nodes)}"], **attributes))
        return f"n{len(self.nodes) - 1}"

    def layer(self, name: str) -> list[NDArray[np.float32]]:
        return [self.weights[f"{name}.{part}"].astype(np.float32) for part in ("weight", "bias")]

    def norm(self, x: str, name: str) -> str:
        return self.op("LayerNormalization", x, *self.layer(f"{name}.LayerNorm"), epsilon=EPSILON)

    def dense(self, x: str, name: str) -> str:
        weight, bias = self.layer(name)
        # Weights keep to 7 bits, or sums would saturate on processors without VNNI.
        step = np.abs(weight).max(axis=1) / 63
        # Each token has its own scale: under a shared one, DeBERTa's few huge activations erase the rest.
        scale = self.op("Div", self.op("ReduceMax", self.op("Abs", x), [-1]), np.float32(127))
        small = self.op("QuantizeLinear", self.op("Div", x, scale), np.float32(1), np.uint8(128))
        sums = self.op("MatMulInteger", small, np.round(weight.T / step).astype(np.int8), np.uint8(128))
        product = self.op("Mul", self.op("Cast", sums, to=TensorProto.FLOAT), scale)
        return self.op("Add", self.op("Mul", product, step), bias)

    def attention(self, x: str, name: str, positions: NDArray[np.float32]) -> str:
        def heads(part: str) -> str:
            split = self.op("Reshape", self.dense(x, f"{name}.{part}_proj"), [-1, HEADS, HEAD_SIZE])
            return self.op("Transpose", self.op("Gather", split, "padded"), perm=[0, 2, 1, 3])

        def by_distance(content: str, part: str, offsets: str) -> str:
            weight, bias = self.layer(f"{name}.{part}_proj")
            table = (positions @ weight.T + bias).reshape(-1, HEADS, HEAD_SIZE).transpose(1, 2, 0)
            near = self.op("Slice", table, "first", "last", [2])
            return self.op("GatherElements", self.op("MatMul", content, near), offsets, axis=3)

        query, key = heads("query"), heads("key")
        scores = self.op(
            "Sum",
            self.op("MatMul", query, self.op("Transpose", key, perm=[0, 1, 3, 2])),
            by_distance(query, "key", "ahead"),
            self.op("Transpose", by_distance(key, "query", "behind"), perm=[0, 1, 3, 2]),
            "mask",
        )
        shares = self.op("Softmax", self.op("Mul", scores, np.float32((3 * HEAD_SIZE) ** -0.5)))
        mixed = self.op("Transpose", self.op("MatMul", shares, heads("value")), perm=[0, 2, 1, 3])
        return self.op("Gather", self.op("Reshape", mixed, [-1, HEADS * HEAD_SIZE]), "unpadded")


def convert(weights: Path) -> bytes:
    graph = _Graph(weights)
    op = graph.op
    table = graph.weights["encoder.rel_embeddings.weight"].astype(np.float32)
    table = table[NO_DISTANCE - MAX_TOKENS : NO_DISTANCE + MAX_TOKENS]
    gain, bias = graph.layer("encoder.LayerNorm")
    positions = (table - table.mean(1, keepdims=True)) / np.sqrt(table.var(1, keepdims=True) + EPSILON)

    words = op("Gather", graph.weights["embeddings.word_embeddings.weight"], "tokens")
    x = graph.norm(op("Cast", words, to=TensorProto.FLOAT), "embeddings")
    for name in (f"encoder.layer.{index}" for index in range(LAYERS)):
        mixed = graph.attention(x, f"{name}.attention.self", positions * gain + bias)
        x = op("Add", x, graph.dense(mixed, f"{name}.attention.output.dense"))
        x = graph.norm(x, f"{name}.attention.output")
        if name.endswith(f".{LAYERS - 1}"):  # The classifier reads only each text's first token.
            x = op("Gather", x, "starts")
        wide = op("Gelu", graph.dense(x, f"{name}.intermediate.dense"))
        x = graph.norm(op("Add", x, graph.dense(wide, f"{name}.output.dense")), f"{name}.output")
    pooled = op("Gelu", op("Gemm", x, *graph.layer("pooler.dense"), transB=1))
    logits = op("Gemm", pooled, *graph.layer("classifier"), transB=1)

    inputs = [
        helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(array.dtype), [None] * array.ndim)
        for name, array in feed([[0]]).items()
    ]
    output = helper.make_tensor_value_info(logits, TensorProto.FLOAT, None)
    body = helper.make_graph(graph.nodes, "deberta", inputs, [output], graph.constants)
    model = helper.make_model(body, opset_imports=[helper.make_opsetid("", 20)], ir_version=9)
    return bytes(model.SerializeToString())


def feed(texts: list[list[int]]) -> dict[str, NDArray[Any]]:
    """The graph's inputs. Texts lie end to end, and are padded only for attention, the cheap part."""
    lengths = np.array([len(text) for text in texts])
    starts, width = lengths.cumsum() - lengths, lengths.max()
    places = np.arange(width)
    real = places < lengths[:, None]
    ahead = np.tile(places[:, None] - places + width, (len(texts), HEADS, 1, 1))
    return {
        "tokens": np.concatenate(texts),
        "starts": starts,
        "padded": (starts[:, None] + places) * real,
        "unpadded": np.flatnonzero(real),
        "mask": np.where(real, 0, -1e4).astype(np.float32)[:, None, None],
        "first": np.array([MAX_TOKENS - width]),
        "last": np.array([MAX_TOKENS + width]),
        "ahead": ahead,
        "behind": 2 * width - ahead,
    }
