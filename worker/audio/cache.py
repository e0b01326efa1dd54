"""The disk cache of speech that is the same for every caller."""

import hashlib
import json
import wave
from contextlib import suppress
from pathlib import Path

from worker.atomic import draft
from worker.audio import codec

MAX_BYTES = 1_000_000_000


class DiskCache:
    def __init__(self, folder: Path, max_bytes: int = MAX_BYTES) -> None:
        self._folder, self._max_bytes = folder, max_bytes

    def path(self, text: str, voice: str, format: str = codec.FORMAT) -> Path:
        """`voice` names everything about the voice that affects the sound, the model's weights included."""
        return self._folder / f"{hashlib.sha256(json.dumps([text, voice, format]).encode()).hexdigest()}.wav"

    def get(self, path: Path) -> bytes | None:
        """The clip, unless it is absent or damaged."""
        try:
            with wave.open(str(path)) as file:
                pcm = file.readframes(count := file.getnframes())
        except (OSError, EOFError, RuntimeError, wave.Error):
            return None
        with suppress(OSError):  # A deploy may mount a full cache read-only.
            path.touch()
        return codec.encode(pcm) if pcm and len(pcm) == 2 * count else None

    def put(self, path: Path, audio: bytes) -> None:
        self._folder.mkdir(parents=True, exist_ok=True)
        with draft(path, [codec.wav(codec.decode(audio))]) as finished:
            finished.replace(path)

    def trim(self) -> None:
        """Deletes the least recently used clips above the size limit, and no file that is not ours."""
        with suppress(FileNotFoundError):  # Another worker is trimming the same folder.
            clips = [(path.stat(), path) for path in self._folder.glob("[0-9a-f]" * 64 + ".wav")]
            total = 0
            for stat, path in sorted(clips, key=lambda clip: -clip[0].st_mtime):
                total += stat.st_size
                if total > self._max_bytes:
                    path.unlink()
