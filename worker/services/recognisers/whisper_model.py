"""Converts OpenAI's Whisper weights for CTranslate2, once, and without PyTorch."""

import json
import shutil
import sys
import tempfile
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
from ctranslate2.specs import WhisperSpec
from safetensors.numpy import load_file
from tokenizers import Tokenizer

from worker.services.models import hub_file

_KEPT = ("tokenizer.json", "preprocessor_config.json")


def whisper_folder(size: str, model_dir: Path) -> Path:
    if not (folder := model_dir / f"whisper-{size}-int8").is_dir():
        names = (*_KEPT, "config.json", "generation_config.json", "model.safetensors")
        files = {name: hub_file(f"openai/whisper-{size}", name, model_dir) for name in names}
        print(f"Converting Whisper into {folder}", file=sys.stderr)
        with tempfile.TemporaryDirectory(dir=model_dir) as scratch:
            (draft := Path(scratch, "model")).mkdir()
            _convert(files).save(str(draft))
            for name in _KEPT:
                shutil.copy(files[name], draft)
            with suppress(OSError):  # Another worker got there first.
                draft.rename(folder)
    return folder


def _convert(files: dict[str, Path]) -> Any:
    config, generation = (
        json.loads(files[name].read_bytes()) for name in ("config.json", "generation_config.json")
    )
    weights = {
        name.removeprefix("model."): array for name, array in load_file(files["model.safetensors"]).items()
    }

    def linear(spec: Any, *names: str) -> None:
        """CTranslate2 stacks projections that share an input. Whisper's keys have no bias."""
        parts = [weights[f"{name}.weight"] for name in names]
        spec.weight = np.concatenate(parts)
        spec.bias = np.concatenate(
            [weights.get(f"{name}.bias", np.zeros(len(parts[0]), np.float32)) for name in names]
        )

    def norm(spec: Any, name: str) -> None:
        spec.gamma, spec.beta = weights[f"{name}.weight"], weights[f"{name}.bias"]

    def attention(spec: Any, name: str, *groups: str) -> None:
        norm(spec.layer_norm, f"{name}_layer_norm")
        for projection, group in zip(spec.linear, (*groups, "out"), strict=True):
            linear(projection, *(f"{name}.{part}_proj" for part in group.split()))

    model = WhisperSpec(
        *(config[f"{side}_{n}"] for side in ("encoder", "decoder") for n in ("layers", "attention_heads"))
    )
    for side, stack in (("encoder", model.encoder), ("decoder", model.decoder)):
        stack.position_encodings.encodings = weights[f"{side}.embed_positions.weight"]
        norm(stack.layer_norm, f"{side}.layer_norm")
        for number, layer in enumerate(stack.layer):
            prefix = f"{side}.layers.{number}"
            attention(layer.self_attention, f"{prefix}.self_attn", "q k v")
            if side == "decoder":
                attention(layer.attention, f"{prefix}.encoder_attn", "q", "k v")
            norm(layer.ffn.layer_norm, f"{prefix}.final_layer_norm")
            linear(layer.ffn.linear_0, f"{prefix}.fc1")
            linear(layer.ffn.linear_1, f"{prefix}.fc2")
    linear(model.encoder.conv1, "encoder.conv1")
    linear(model.encoder.conv2, "encoder.conv2")
    model.decoder.embeddings.weight = model.decoder.projection.weight = weights["decoder.embed_tokens.weight"]

    tokenizer = Tokenizer.from_file(str(files["tokenizer.json"])).compile()
    model.register_vocabulary([tokenizer.id_to_token(n) for n in range(config["vocab_size"])])
    model.config.suppress_ids = generation["suppress_tokens"]
    model.config.suppress_ids_begin = generation["begin_suppress_tokens"]
    model.config.lang_ids = sorted(generation["lang_to_id"].values())
    model.validate()
    model.optimize("int8")
    return model
