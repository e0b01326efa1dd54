"""Key to first audio, and CPU a call-second, on a keypad menu.

Each caller sends a 20 ms frame every 20 ms: line noise, with 1.2 s of speech every 10 s. It presses a key
every 2 to 6 s, hears a prompt of about 3 s, and returns marks at playout time.
"""

import argparse
import asyncio
import gc
import random
import time
from itertools import cycle, islice
from math import inf

import uvloop
from harness import TOKEN, Worker, milliseconds, on_a_line, serving

from worker.audio import codec
from worker.callers.caller import Caller
from worker.cli.options import MODEL_DIR
from worker.services import models
from worker.services.voices.piper import PiperModel

RAMP_SECONDS, SETTLE_SECONDS, SPEECH_SECONDS = 4, 3, 1.2
MENUS = ["accounts", "payments", "cards", "loans"]
GRAPH = {
    "current_node_id": MENUS[0],
    "nodes": [
        {
            "id": name,
            "node_type": "static",
            "static_message": f"You have reached {name}. Please press a key.",
            "repeat_after_silence_seconds": 8,
            "edges": [
                {"to_node_id": target, "condition_type": "event", "event_name": f"dtmf:{key}"}
                for key, target in enumerate(MENUS, 1)
            ],
        }
        for name in MENUS
    ],
}


async def call(caller: Caller, url: str, rng: random.Random, start: float, end: float) -> list[float]:
    """Each key's wait, from when it was due. One that is never answered waits for ever."""
    waits = []
    await asyncio.sleep(rng.uniform(0, RAMP_SECONDS))
    async with caller.dial(url, {"token": TOKEN}):
        due = time.monotonic() + rng.uniform(0.5, 6)
        while due < end:
            await asyncio.sleep(due - time.monotonic())
            answers, late = len(caller.answer_seconds), max(0, time.monotonic() - due)
            caller.press(rng.choice("1234"), caller.now - late)
            await asyncio.sleep(1)
            if due >= start:
                waits += caller.answer_seconds[answers:] or [inf]
            due += rng.uniform(2, 6)
        await asyncio.sleep(end + 1 - time.monotonic())
        return waits
    return [*waits, inf]  # The worker hung up.


async def measure(worker: Worker, frames: list[bytes], calls: int, seconds: float) -> None:
    rng, memory = random.Random(1), worker.process.memory_info().rss
    callers = [
        Caller(microphone=islice(cycle(frames), rng.randrange(len(frames)), None)) for _ in range(calls)
    ]
    start = time.monotonic() + RAMP_SECONDS + SETTLE_SECONDS
    running = asyncio.gather(
        *(
            call(caller, worker.url, random.Random(n), start, start + seconds)
            for n, caller in enumerate(callers)
        )
    )
    await asyncio.sleep(start - time.monotonic())
    cpu, own_cpu = worker.cpu_seconds(), time.process_time()
    await asyncio.sleep(seconds)
    cpu, own_cpu = worker.cpu_seconds() - cpu, time.process_time() - own_cpu
    memory = worker.process.memory_info().rss - memory
    waits = [wait for group in await running for wait in group]
    timings = [worker.result(caller.peer.call_id)["timings"] for caller in callers]
    speech = sum(t["caller_speech_seconds"] for t in timings) / sum(t["duration_seconds"] for t in timings)
    print(f"{calls} calls for {seconds:g} s")
    print(f"key to first audio      {milliseconds(waits)} keys, {waits.count(inf)} unanswered")
    print(f"start to first audio    {milliseconds([caller.answer_seconds[0] for caller in callers])} calls")
    share = cpu / seconds
    print(f"worker CPU              {share * 1000 / calls:.2f} ms a call-second, {share:.0%} of a core")
    print(f"worker memory           {memory / calls / 1000:.0f} kB a call")
    print(f"speech detected         {speech:.1%} of call time; {SPEECH_SECONDS / 10:.0%} was sent")
    lag = max(caller.worst_lag_seconds for caller in callers)
    print(f"callers                 {own_cpu / seconds:.0%} of a core, latest frame {lag * 1000:.1f} ms late")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--calls", type=int, default=300)
    parser.add_argument("--seconds", type=float, default=30)
    parser.add_argument("--noise", type=float, default=0.003, help="RMS of the hiss; 0.003 is -50 dBFS")
    options = parser.parse_args()
    words = PiperModel.load(models.piper_voice(models.DEFAULT_VOICE, MODEL_DIR)).speak(
        "Hold on a moment while I look for it"
    )
    line = on_a_line(words[: int(SPEECH_SECONDS * codec.RATE)], 10, options.noise)
    gc.disable()  # The callers' own pauses would count against the worker.
    with serving(GRAPH) as served:
        uvloop.run(measure(served, line, options.calls, options.seconds))
