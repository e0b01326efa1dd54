"""The embedded Piper voice."""

import hashlib
import json
import logging
import re
import textwrap
from collections.abc import AsyncGenerator, Callable
from dataclasses import replace
from pathlib import Path

import numpy as np
import onnxruntime
from piper import PiperConfig, PiperVoice, SynthesisConfig

from worker import UserError
from worker.audio import codec
from worker.graph.messages import Phrase, base_language
from worker.services.models import piper_voice
from worker.services.queue import ModelQueue, Need
from worker.services.voices.spoken import spoken_english

log = logging.getLogger(__name__)

SENTENCE_PAUSE_SECONDS = 0.15
# The model's time and memory grow with the square of a sentence's length.
MAX_CHARACTERS = 300
# Piper peaks at full scale, and resampling overshoots that.
_SETTINGS = SynthesisConfig(volume=0.8)


class PiperModel:
    def __init__(self, piper: PiperVoice, language: str, model: str) -> None:
        self._piper, self.language, self._model = piper, language, model
        self.identity = f"{model} {piper.config.espeak_voice}"

    @classmethod
    def load(cls, weights: Path) -> "PiperModel":
        onnxruntime.set_seed(1)  # Piper samples noise, and a seeded synthetic caller should sound the same.
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = options.inter_op_num_threads = 1
        try:
            model, settings = weights.read_bytes(), Path(f"{weights}.json").read_bytes()
            config = PiperConfig.from_dict(json.loads(settings))
            session = onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])
        except Exception as error:  # onnxruntime's errors have no narrower base.
            raise UserError(f"Cannot load the voice {weights}: {error}. Replace or delete it.") from error
        digest = hashlib.sha256(model + settings).hexdigest()
        return cls(PiperVoice(session, config), base_language(config.espeak_voice), digest)

    def speaking(self, language: str) -> "PiperModel":
        """This voice with another language's pronunciation, if the phonemiser knows that language."""
        piper = replace(self._piper, config=replace(self._piper.config, espeak_voice=language))
        try:
            piper.phonemize("a")
        except RuntimeError:
            return self
        return PiperModel(piper, language, self._model)

    def script(self, text: str) -> str:
        """The text as the model will read it."""
        # Piper takes [[...]] as raw phonemes, and a caller's name must stay a name.
        text = re.sub(r"[\x00-\x20\[\]]+", " ", text).strip()
        return spoken_english(text) if self.language == "en" else text

    def speak(self, script: str) -> bytes:
        rate = self._piper.config.sample_rate
        pause = np.zeros(int(SENTENCE_PAUSE_SECONDS * rate), np.float32)
        sentences = (part for whole in _wrapped(script) for part in self._piper.synthesize(whole, _SETTINGS))
        parts = [part for sentence in sentences for part in (sentence.audio_float_array, pause)]
        return codec.from_samples(np.concatenate(parts or [pause]), rate)


def _wrapped(script: str) -> list[str]:
    sentences = re.split(r"(?<=[.!?]) (?![a-z])", script) if len(script) > MAX_CHARACTERS else [script]
    return [line for sentence in sentences for line in textwrap.wrap(sentence, MAX_CHARACTERS)]


class Piper:
    """A model for each language. The first also speaks text that names no language."""

    def __init__(self, names: list[str], model_dir: Path, queue: ModelQueue) -> None:
        loaded = [PiperModel.load(piper_voice(name, model_dir)) for name in names]
        self._by_language = {model.language: model for model in reversed(loaded)} | {"": loaded[0]}
        self._queue, self.concurrency = queue, queue.threads

    def cache_key(self, phrase: Phrase) -> tuple[str, str]:
        model = self._for_language(phrase.language)
        return model.script(phrase.text), model.identity

    async def stream(self, phrase: Phrase, need: Callable[[], Need]) -> AsyncGenerator[bytes, None]:
        def speak() -> bytes:
            model = self._for_language(phrase.language)
            return model.speak(model.script(phrase.text))

        yield await self._queue.run(speak, need)

    def _for_language(self, code: str) -> PiperModel:
        # A call's parameters can name the language, and the phonemiser takes it as a path.
        language = base_language(code) if re.fullmatch("[a-z]{2,3}", base_language(code)) else ""
        if language not in self._by_language:
            log.warning(
                "No voice is native in %r, so it will have a strong accent. Add a --voice for it.", code
            )
            self._by_language[language] = self._by_language[""].speaking(language)
        return self._by_language[language]
