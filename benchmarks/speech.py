"""From the caller's last word to our first audio, and whether we take our turn at the right moment.

Callers speak in two Piper voices other than the agent's, in real time, over hiss at -50 dBFS.
"""

import asyncio
from collections.abc import Iterator
from functools import cache
from itertools import cycle, islice

import httpx
import numpy as np
import uvloop
from harness import TOKEN, Worker, chosen, milliseconds, serving, standing_in

from worker.audio import codec
from worker.callers import line
from worker.callers.caller import Caller
from worker.callers.line import FRAME_BYTES
from worker.cli.options import MODEL_DIR
from worker.services import models
from worker.services.voices.piper import PiperModel

VOICES = ["en_US-john-medium", "en_GB-cori-high"]
NOISE_DBFS = -50
HISS = line.frames(line.over_hiss(codec.SILENCE * 5 * codec.RATE, NOISE_DBFS))
# No commas, because these voices can pause at one for longer than a turn takes to end.
REPLIES = [
    "Yes please.",
    "No thank you.",
    "Yes that would be fine.",
    "I don't want that.",
    "That sounds good to me.",
]
HALVES = [
    ("I would like to", "think about that"),
    ("Yes I think", "that would be fine"),
    ("Tell me", "more first"),
]
QUESTION = "Would you like a reminder?"
LONG = "Before we go on, this call is recorded for training. Would you like a reminder next week?"
HOSTED = {
    "transcriber": {"provider": "deepgram", "endpointing": 500},
    "synthesizer": {"provider": "elevenlabs", "provider_config": {"voice_id": "a" * 20}},
}
DELAYS = [f"--delay={delay}" for delay in ("transcript=150", "routing=300", "sentence=300", "audio=150")]


def graph(**node: str) -> dict:
    """Every answer leads to the other node, so one call can take any number of turns."""
    conditions = ("The caller accepts", "The caller declines")
    nodes = [
        {"id": here, **node, "edges": [{"to_node_id": there, "condition": text} for text in conditions]}
        for here, there in ("ab", "ba")
    ]
    return {"current_node_id": "a", "nodes": nodes, "hangup_after_silence": 0}


@cache
def voice(name: str) -> PiperModel:
    return PiperModel.load(models.piper_voice(name, MODEL_DIR))


def words(text: str, name: str) -> bytes:
    return codec.without_trailing_silence(codec.without_trailing_silence(voice(name).speak(text)[::-1])[::-1])


def over_hiss(audio: bytes, gain: float = 1) -> bytes:
    quieter = codec.from_samples(codec.to_samples(codec.decode(audio)) * gain, codec.RATE)
    return line.over_hiss(quieter, NOISE_DBFS)


def replies(count: int, gain: float = 1, texts: list[str] = REPLIES) -> list[bytes]:
    pairs = zip(cycle(texts), cycle(VOICES))
    return [over_hiss(words(text, name), gain) for text, name in islice(pairs, count)]


def new_caller() -> Caller:
    return Caller(microphone=cycle(HISS))


async def converse(worker: Worker, sounds: list[bytes]) -> tuple[Caller, int]:
    """Makes each sound after a prompt. Counts those that we spoke over."""
    caller, spoken_over = new_caller(), 0
    async with caller.dial(worker.url, {"token": TOKEN}):
        for sound in sounds:
            await caller.listen()
            quiet_since = caller.earpiece.playing_until
            await caller.say(sound)
            spoken_over += caller.earpiece.playing_until != quiet_since
            await asyncio.wait([asyncio.ensure_future(caller.agent_spoke.wait())], timeout=2)
            caller.agent_spoke.set()
        await asyncio.sleep(1)
    return caller, spoken_over


def report(label: str, worker: Worker, sounds: list[bytes]) -> None:
    caller, spoken_over = uvloop.run(converse(worker, sounds))
    result = worker.result(caller.peer.call_id)
    print(f"{label:<34}{milliseconds(caller.answer_seconds[1:])} of {len(sounds)} turns")
    print(
        f"{'':<34}{len(result['node_path']) - 1} moves, {spoken_over} cut off, warnings {result['warnings']}"
    )


def embedded() -> None:
    turns = options.turns
    with serving(graph(node_type="static", static_message=QUESTION), "--model=none") as worker:
        report("embedded, to a static node", worker, replies(turns))
        report("embedded, a quiet yes (-24 dB)", worker, replies(turns // 3, 1 / 16, ["Yes."]))
        pause = codec.SILENCE * int(0.4 * codec.RATE)
        halves = islice(zip(cycle(HALVES), cycle(VOICES)), turns)
        paused = [
            over_hiss(words(first, name) + pause + words(second, name)) for (first, second), name in halves
        ]
        report("embedded, a 400 ms pause inside", worker, paused)


def hosted() -> None:
    turns = options.turns
    static, llm = graph(node_type="static", static_message=QUESTION), graph(prompt="Offer a reminder.")
    for label, agent, heard in (
        ("to a static node", static, "She accepts."),
        ("staying on an LLM node", llm, "What was that?"),
        ("moving to an LLM node", llm, "She accepts."),
    ):
        flags = [*DELAYS, f"--transcript={heard}", "--reply=This is reply {n}."]
        with standing_in(*flags) as variables, serving(agent | HOSTED, **variables) as worker:
            url = variables["OPENAI_BASE_URL"].replace("openai/v1", "counts")
            before = httpx.get(url, trust_env=False).json()
            report(f"stand-ins, {label}", worker, replies(turns))
            opening = {"sentence": 1, "audio": 1} if agent is llm else {}
            counts = httpx.get(url, trust_env=False).json()
            each = {
                k: round((n - before.get(k, 0) - opening.get(k, 0)) / turns, 2) for k, n in counts.items()
            }
            print(f"{'':<34}requests a turn: {each}")


def noises() -> Iterator[bytes]:
    rng, time = np.random.default_rng(3), np.arange(2 * codec.RATE) / codec.RATE
    for level in (0.05, 0.3):
        hiss = rng.normal(0, level, len(time))
        cough = np.convolve(hiss, np.hanning(6), "same") * np.exp(-8 * (time % 0.45)) * (time < 0.9)
        chord = sum(
            np.sin(2 * np.pi * pitch * (1 + time // 0.25 % 3 / 8) * time) for pitch in (220, 277, 330)
        )
        keys = (np.sin(2 * np.pi * 697 * time) + np.sin(2 * np.pi * 1209 * time)) * (time % 0.3 < 0.15)
        knocks = hiss * 3 * (time % 0.4 < 0.02)
        buzz = np.sign(np.sin(2 * np.pi * 120 * time))
        for sound in (hiss, cough, level * chord / 2, level * keys, knocks, level * buzz):
            yield over_hiss(codec.from_samples(sound.astype(np.float32), codec.RATE))


async def over_a_prompt(worker: Worker, sound: bytes) -> float | None:
    """How long after the sound began the prompt stopped, if it did."""
    caller = new_caller()
    async with caller.dial(worker.url, {"token": TOKEN}):
        await asyncio.sleep(1)
        began, saying = caller.now, asyncio.create_task(caller.say(sound))
        while caller.agent_spoke.is_set() and caller.now < began + len(sound) / codec.RATE + 1:
            await asyncio.sleep(0.005)
        saying.cancel()
    first = worker.result(caller.peer.call_id)["transcript"][0]
    return (
        caller.now - began
        if caller.now < began + len(sound) / codec.RATE + 1 and first["interrupted"]
        else None
    )


async def with_echo(worker: Worker, gain: float, delay: float) -> dict:
    def microphone() -> Iterator[bytes]:
        for number, hiss in enumerate(cycle(HISS)):
            start = number * FRAME_BYTES - int(delay * codec.RATE)
            heard = caller.earpiece.heard[max(0, start) : max(0, start + FRAME_BYTES)].ljust(
                FRAME_BYTES, codec.SILENCE
            )
            mixed = sum(codec.to_samples(codec.decode(bytes(a))) * g for a, g in ((heard, gain), (hiss, 1)))
            yield codec.encode((mixed * 32767).astype(np.int16).tobytes())

    caller = Caller(microphone=microphone(), record=True)
    async with caller.dial(worker.url, {"token": TOKEN}):
        await asyncio.sleep(11)
    return worker.result(caller.peer.call_id)


def manners() -> None:
    sounds = list(noises())
    with serving(graph(node_type="static", static_message=QUESTION), "--model=none") as worker:
        caller, _ = uvloop.run(converse(worker, sounds))
        result = worker.result(caller.peer.call_id)
        moves, decisions = len(result["node_path"]) - 1, len(result["decisions"])
        print(f"{len(sounds)} noises after a question: {moves} moves, {decisions} decisions")
    with serving(graph(node_type="static", static_message=LONG), "--model=none") as worker:
        for label, group in (
            ("words", replies(12, texts=["Wait, who is this?", "Sorry, I am busy.", "No, thank you."])),
            ("nods", replies(6, texts=["Hmm.", "Okay.", "Right."])),
            ("noises", sounds),
        ):
            stops = [uvloop.run(over_a_prompt(worker, sound)) for sound in group]
            stopped = [seconds for seconds in stops if seconds]
            print(
                f"{len(group)} {label} over a prompt: {len(stopped)} stopped it",
                milliseconds(stopped) if stopped else "",
            )
        echoes = [
            uvloop.run(with_echo(worker, gain, delay)) for gain in (0.05, 0.15, 0.4) for delay in (0.1, 0.4)
        ]
        disturbed = sum(len(r["transcript"]) != 1 or r["transcript"][0]["interrupted"] for r in echoes)
        moves = sum(len(result["node_path"]) - 1 for result in echoes)
        print(f"{len(echoes)} echoing lines: {disturbed} disturbed, {moves} moves")


if __name__ == "__main__":
    parts, options = chosen(__doc__, [embedded, hosted, manners], turns=30)
    for part in parts:
        part()
