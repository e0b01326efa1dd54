"""Both sides of a call's audio. Times are seconds since it connected."""

from math import inf

from worker.audio import codec
from worker.audio.playout import Playout
from worker.audio.tones import WINDOW, without_tones
from worker.records.recording import Sound

# Frames further apart than this may have a hole between them. Less is jitter.
GAP_SECONDS = 0.06
# The last digit is reported as it goes down, and the caller may still be saying it.
HUSH_AFTER_SECONDS = 0.7


class Tape:
    def __init__(self, has_secrets: bool) -> None:
        self.agent = Playout()
        self._has_secrets = has_secrets
        self._hushed_until = -inf
        self._runs: list[Sound] = []
        # One frame is held back and two are remembered, to see a tone that spans two takes.
        self._held, self._held_at, self._before = b"", -inf, b""

    def hush(self, on: bool, now: float) -> None:
        """While a secret is asked for, the caller is recorded as silence."""
        self._hushed_until = inf if on else min(self._hushed_until, now + HUSH_AFTER_SECONDS)

    def hear(self, audio: bytes, now: float) -> None:
        if self._held:
            if (
                not self._runs
                or self._held_at - len(self._held) / codec.RATE - _end(self._runs[-1]) > GAP_SECONDS
            ):
                self._runs.append(Sound("caller", 0, b""))
            run = self._runs[-1]
            run.audio += self._held
            run.at = self._held_at - len(run.audio) / codec.RATE
        self._held, self._held_at = codec.SILENCE * len(audio) if now < self._hushed_until else audio, now

    def take(self, now: float, last: bool = False) -> list[Sound]:
        """What has been heard and played since the last time."""
        if last:
            self.hear(b"", now)
        runs, self._runs = self._runs, []
        if self._has_secrets and runs:
            heard = self._before + b"".join(run.audio for run in runs)
            cleaned, start = without_tones(heard + self._held), len(self._before)
            for run in runs:
                run.audio = cleaned[start : (start := start + len(run.audio))]
            self._before = heard[-2 * WINDOW :]
        at, played = self.agent.take(now)
        return [*runs, Sound("agent", at, played)] if played else runs


def track(sounds: list[Sound], side: str) -> bytes:
    """One side, from the start of the call."""
    sounds = [sound for sound in sounds if sound.side == side]
    # A burst after a stall belongs in the hole that the stall made.
    starts, following = [], inf
    for sound in reversed(sounds):
        starts.append(following := min(sound.at, following - len(sound.audio) / codec.RATE))
    audio = bytearray()
    for sound, start in zip(sounds, reversed(starts), strict=True):
        hole = round(start * codec.RATE) - len(audio)
        audio += codec.SILENCE * (hole if side == "agent" or hole > GAP_SECONDS * codec.RATE / 2 else 0)
        audio += sound.audio
    return bytes(audio)


def _end(sound: Sound) -> float:
    return sound.at + len(sound.audio) / codec.RATE
