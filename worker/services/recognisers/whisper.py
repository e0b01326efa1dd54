"""The embedded recogniser."""

import json
from functools import partial
from pathlib import Path

import ctranslate2
import numpy as np
import soxr
from tokenizers import Tokenizer

from worker.audio import codec
from worker.graph.messages import base_language
from worker.services.queue import ModelQueue, Need
from worker.services.recognisers.ear import Ear, Heard, RecordingEar
from worker.services.recognisers.whisper_model import whisper_folder

RATE, WINDOW, HOP = 16_000, 400, 160
# Whisper was trained on 30 s of audio. Much less than this, and it repeats itself.
MIN_SECONDS, MAX_SECONDS = 12, 30
# It invents words for noise, and can go on doing so.
MAX_NO_SPEECH, MIN_LOG_PROBABILITY = 0.42, -1.5
SURE_NO_SPEECH, SURE_LOG_PROBABILITY = 0.25, -1.0
TOKENS_PER_SECOND = 8

_HANN = np.hanning(WINDOW + 1)[:-1].astype(np.float32)


class Whisper:
    def __init__(self, size: str, model_dir: Path, queue: ModelQueue) -> None:
        folder, self._queue = whisper_folder(size, model_dir), queue
        load = partial(ctranslate2.models.Whisper, str(folder), inter_threads=queue.threads, intra_threads=1)
        self._model = queue.run_now(load)
        self._tokenizer = Tokenizer.from_file(str(folder / "tokenizer.json")).compile()
        filters = json.loads((folder / "preprocessor_config.json").read_bytes())["mel_filters"]
        self._mel_filters = np.array(filters, np.float32)

    def ear(self, keywords: list[str], language: str) -> Ear:
        async def transcribe(pcm: bytes, final: bool) -> Heard:
            work = partial(self.transcribe, pcm, base_language(language), keywords)
            return await self._queue.run(work, lambda: Need.NOW if final else Need.SOON)

        return RecordingEar(transcribe)

    def transcribe(self, pcm: bytes, language: str, keywords: list[str]) -> Heard:
        samples = soxr.resample(codec.to_samples(pcm), codec.RATE, RATE)[-MAX_SECONDS * RATE :]
        samples *= 0.5 / max(np.abs(samples).max(), 0.02)  # It takes quiet speech for noise.
        encoded = self._model.encode(ctranslate2.StorageView.from_array(self._features(samples)))
        detected = ""
        if self._tokenizer.token_to_id(token := f"<|{language}|>") is None:
            token, probability = self._model.detect_language(encoded)[0][0]
            detected = token.strip("<|>") if probability > 0.7 else ""
        hint = f"<|startofprev|> {', '.join(keywords):.400}" if keywords else ""
        opening = f"{hint}<|startoftranscript|>{token}<|transcribe|><|notimestamps|>"
        prompt = list(self._tokenizer.encode(opening, add_special_tokens=False).ids)
        budget = int(10 + TOKENS_PER_SECOND * len(samples) / RATE) * (1 if token == "<|en|>" else 3)
        options = {"beam_size": 1, "max_length": min(448, 2 * budget + len(prompt)), "return_scores": True}
        (result,) = self._model.generate(encoded, [prompt], return_no_speech_prob=True, **options)
        text = self._tokenizer.decode(result.sequences_ids[0]).strip()
        no_speech, score = result.no_speech_prob, result.scores[0]
        if no_speech > MAX_NO_SPEECH and score < MIN_LOG_PROBABILITY:
            return Heard("")
        return Heard(text, detected, no_speech < SURE_NO_SPEECH and score > SURE_LOG_PROBABILITY)

    def _features(self, samples: codec.Samples) -> codec.Samples:
        """The log-mel spectrogram. Its padding is silence, which needs no transform."""
        padded = np.pad(samples, (WINDOW // 2, WINDOW))
        frames = np.lib.stride_tricks.sliding_window_view(padded, WINDOW)[::HOP]
        power = np.abs(np.fft.rfft(frames * _HANN)) ** 2
        # einsum, because a matrix product would wake a pool of threads that outrank the event loop.
        mel = np.log10(np.maximum(np.einsum("mf,tf->mt", self._mel_filters, power), 1e-10))
        seconds = min(MAX_SECONDS, max(MIN_SECONDS, len(samples) // RATE + 4))
        features = np.full((len(mel), seconds * RATE // HOP), floor := max(-10, mel.max() - 8), np.float32)
        features[:, : mel.shape[1]] = np.maximum(mel, floor)[:, : features.shape[1]]
        return ((features + 4) / 4).astype(np.float32)[np.newaxis]
