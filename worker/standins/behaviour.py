"""How the stand-ins answer: what they say, how late, and how badly."""

import asyncio
import random
from collections import Counter, deque
from collections.abc import AsyncIterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from fastapi import HTTPException, Response
from fastapi.responses import JSONResponse, StreamingResponse

KEY = "stand-in-key"
STAGES = ("transcript", "routing", "sentence", "audio", "dial", "transfer", "tool")
FAULTS = ("error", "hang", "cut", "empty")
HANG_SECONDS = 60
CHARACTERS_PER_SECOND = 15
CHUNK_SECONDS, TIMES_REAL_TIME = 0.2, 5


@dataclass
class Behaviour:
    delays: dict[str, float] = field(default_factory=dict)  # Seconds, by stage.
    faults: dict[str, tuple[str, float]] = field(default_factory=dict)  # A fault and its share of requests.
    transcripts: list[str] = field(default_factory=lambda: ["Yes."])
    reply: str = "This is reply {n} from the stand-in."  # The number keeps it out of the clip cache.
    voice_concurrency: int = 1000
    counts: Counter[str] = field(default_factory=Counter)
    requests: deque[tuple[str, Any]] = field(default_factory=lambda: deque(maxlen=100))
    _random: random.Random = field(default_factory=lambda: random.Random(0))

    async def begin(self, stage: str, request: Any) -> str:
        """Waits as long as the stage takes. Returns the fault that the answer is to have, if any."""
        self.counts[stage] += 1
        self.requests.append((stage, request))
        fault, share = self.faults.get(stage, ("", 0))
        fault = fault if self._random.random() < share else ""
        await asyncio.sleep(HANG_SECONDS if fault == "hang" else self.delays.get(stage, 0))
        if fault in ("error", "hang"):
            raise HTTPException(500, {"message": "The stand-in was told to fail.", "type": "server_error"})
        return fault

    def transcript(self, number: int) -> str:
        return self.transcripts[number % len(self.transcripts)]


class CutError(Exception):
    """Raised inside a streamed answer, so that the connection drops."""


def whole_or_cut(body: dict[str, Any], fault: str) -> Response:
    async def half() -> AsyncIterator[bytes | memoryview]:
        yield whole.body[: len(whole.body) // 2]
        raise CutError

    whole = JSONResponse(body)
    return StreamingResponse(half(), headers=whole.headers) if fault == "cut" else whole


async def tone(text: str, rate: int, fault: str) -> AsyncIterator[bytes]:
    """PCM that lasts as long as the text would, and arrives faster than it plays."""
    time = np.arange(0 if fault == "empty" else len(text) * rate // CHARACTERS_PER_SECOND) / rate
    pcm, size = (4000 * np.sin(2 * np.pi * 330 * time)).astype(np.int16), int(CHUNK_SECONDS * rate)
    for start in range(0, len(pcm), size):
        if fault == "cut" and start > len(pcm) / 2:
            raise CutError
        await asyncio.sleep(CHUNK_SECONDS / TIMES_REAL_TIME if start else 0)
        yield pcm[start : start + size].tobytes()
