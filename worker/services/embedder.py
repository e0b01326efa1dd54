"""A small sentence embedding model: texts about the same thing get vectors that point the same way."""

from pathlib import Path

import numpy as np
import onnxruntime
from numpy.typing import NDArray
from tokenizers import CompiledTokenizer, Tokenizer

from worker.services.models import hub_file

MODEL, DIMENSIONS, MAX_TOKENS = "Xenova/all-MiniLM-L6-v2", 384, 256


class Embedder:
    def __init__(self, model_dir: Path) -> None:
        self._model = one_thread(hub_file(MODEL, "onnx/model_quantized.onnx", model_dir))
        self._words = tokenizer(MODEL, model_dir)

    def embed(self, text: str, max_tokens: int = MAX_TOKENS) -> NDArray[np.float32]:
        ids = np.array([self._words.encode(text).ids[:max_tokens]], np.int64)
        feed = {"input_ids": ids, "attention_mask": np.ones_like(ids), "token_type_ids": np.zeros_like(ids)}
        vector: NDArray[np.float32] = self._model.run(None, feed)[0][0].mean(axis=0)
        return vector / np.linalg.norm(vector)


def one_thread(path: Path) -> onnxruntime.InferenceSession:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = options.inter_op_num_threads = 1
    return onnxruntime.InferenceSession(path, options, providers=["CPUExecutionProvider"])


def tokenizer(repository: str, model_dir: Path) -> CompiledTokenizer:
    loaded = Tokenizer.from_file(str(hub_file(repository, "tokenizer.json", model_dir)))
    loaded.padding = loaded.truncation = None
    return loaded.compile()
