"""Reads and writes audio files."""

from pathlib import Path

import soundfile

from worker import UserError
from worker.audio import codec

# A clip is sent without waiting for it to play, and Twilio buffers ten minutes.
MAX_SECONDS = 540


def read_audio(path: Path, channel: int | None = None) -> bytes:
    """Wire audio from WAV, MP3, FLAC or Ogg, at any rate and width: one channel, or all mixed."""
    try:
        with path.open("rb") as raw, soundfile.SoundFile(raw) as file:
            if file.frames > MAX_SECONDS * file.samplerate:
                raise UserError(f"{path} is over the limit of {MAX_SECONDS} seconds. Split it between nodes.")
            samples = file.read(file.frames, dtype="float32", always_2d=True)
            mono = samples.mean(axis=1) if channel is None else samples[:, channel].copy()
            audio = codec.from_samples(mono, file.samplerate)
    except soundfile.LibsndfileError as error:
        raise UserError(
            f"Cannot read {path} as audio: {error.error_string} Save it as WAV or MP3."
        ) from error
    if not audio:
        raise UserError(f"{path} holds no audio.")
    return audio


def write_wav(path: Path, audio: bytes) -> None:
    path.write_bytes(codec.wav(codec.decode(audio)))
