"""Faults, done to the fleet of docker-compose.yml while about 200 calls are live. Exits 1 if one fails."""

import asyncio
import json
import signal
import sys
import tempfile
import time
from collections import Counter
from collections.abc import AsyncIterator, Callable
from contextlib import AsyncExitStack, asynccontextmanager
from functools import partial
from pathlib import Path

import capacity
import numpy as np
import uvloop
from fleet import Fleet
from harness import chosen, milliseconds
from speech import HOSTED
from traffic import Call, Inbox, Traffic, talking, typing

from worker.audio import codec
from worker.audio.files import write_wav
from worker.standins.behaviour import Behaviour
from worker.standins.run import standing_in

RATE, WARM_SECONDS, OUTAGE_SECONDS = 10, 20, 60
SERVICES = {
    "transcript": "transcript",
    "routing": "routing",
    "sentence": "sentence",
    "audio": "voice",
    "tool": "tool",
}
# Seconds: the stated limit, and time for the close to arrive, or for the buffers to fill.
ROGUE_LIMITS = {"stops_reading": 16, "never_starts": 6, "never_returns_marks": 5, "sends_no_request": 11}


def graphs(webhook_url: str) -> dict[str, dict]:
    def edge(to: str, name: str) -> dict:
        return {"to_node_id": to, "condition_type": "event", "event_name": name}

    write_wav(long := capacity.FILES / "long.wav", codec.SILENCE * 60 * codec.RATE)
    bye = {"id": "bye", "node_type": "static", "static_message": "Goodbye."}
    menu = [bye, *capacity.NODES, {"id": "long", "node_type": "static", "audio_file": str(long)}]
    keys = [edge("bye", "dtmf:2"), edge("long", "dtmf:3")]
    menu[-1]["edges"] = [edge("a", "dtmf:1")]
    # It never waits for the caller for over 2 s, so every longer silence is the worker's.
    ask = {
        "id": "ask",
        "node_type": "static",
        "static_message": "Shall I?",
        "repeat_after_silence_seconds": 2,
    }
    ask["edges"] = [{"to_node_id": "send", "condition": "The caller says yes"}]
    send = {"id": "send", "node_type": "static", "function_call": "send_link", "wait_for_reply": False}
    send["edges"] = [{"to_node_id": "tell", "condition_type": "unconditional"}, edge("tell", "tool_failed")]
    tell = {"id": "tell", "prompt": "Say that the link is sent.", "fallback_message": "It is sent."}
    talk = {"current_node_id": "ask", "nodes": [ask, send, tell], "max_silence_repeats": 1}
    talk["api_tools"] = {
        "tools_params": {"send_link": {"url": "${PAYMENTS_URL}/links", "param": {"amount": 1}}}
    }
    openai = {"transcriber": {"provider": "openai"}, "synthesizer": {"provider": "openai"}}
    named = {"menu": capacity.MENU | {"nodes": menu, "global_edges": keys}}
    named |= {"vendors": talk | HOSTED, "openai": talk | openai}
    return {name: graph | {"webhook_url": webhook_url} for name, graph in named.items()}


class Drills:
    def __init__(self, fleet: Fleet, traffic: Traffic, inbox: Inbox, services: Behaviour) -> None:
        self.fleet, self.traffic, self.inbox, self.services = fleet, traffic, inbox, services
        self.failures = 0

    def check(self, holds: bool, what: str) -> None:
        self.failures += not holds
        print(f"  {'ok  ' if holds else 'FAIL'} {what}")

    async def check_calls(self, calls: list[Call]) -> None:
        faults = Counter(call.fault for call in calls if call.fault and call.expected != "worker_lost")
        self.check(
            not faults, f"{len(calls)} calls, {faults.total()} refused or dropped {dict(faults) or ''}"
        )
        endings = await self.inbox.endings(calls)
        self.check(all(map(str.islower, endings)), f"results by webhook and MQTT: {dict(endings)}")

    def key_waits(self, since: float, until: float = np.inf) -> list[float]:
        return [wait for at, wait in self.traffic.key_waits if since < at < until]

    @asynccontextmanager
    async def under_load(self, rate: float = RATE) -> AsyncIterator[list[Call]]:
        async with self.traffic.flowing("menu", typing, rate) as calls:
            await asyncio.sleep(WARM_SECONDS)
            began, repeats = time.monotonic(), self.inbox.repeats
            yield calls
        await self.check_calls(calls)
        print(f"       {self.inbox.repeats - repeats} results came twice")
        print(f"       key to audio: {milliseconds(self.key_waits(began))}")

    async def restart(self) -> None:
        async with self.under_load() as calls:
            for host, worker in list(self.fleet.workers.items()):
                worker.terminate()
                code, its_calls = await worker.wait(), self.fleet.calls_of(host)
                after = time.monotonic() - max(call.ended_at for call in calls if call.id in its_calls)
                self.check(
                    code == 0 and after < 3, f"{host} exited {code}, {after:.1f} s after its last call"
                )
                await self.fleet.start_worker(host)
                await asyncio.sleep(10)

    async def kill(self) -> None:
        async with self.under_load() as calls:
            (worker := self.fleet.workers[host := self.fleet.hosts[0]]).kill()
            killed_at = time.monotonic()
            await worker.wait()
            await asyncio.sleep(20)
            its_calls = self.fleet.calls_of(host)
            await self.fleet.start_worker(host)
            its = [call for call in calls if call.id in its_calls]
            # What it had not yet written goes with it.
            for call in (call for call in its if killed_at - 1 < call.ended_at):
                call.expected = "worker_lost" if call.fault else f"{call.expected} worker_lost"
            told = [self.inbox.posted.get(call.id, ("", 0)) for call in its]
            waits = [at - killed_at for ending, at in told if ending == "worker_lost"] or [np.inf]
            self.check(
                max(waits) < 15, f"{len(waits)} calls reported as worker_lost within {max(waits):.1f} s"
            )
            unknown = [c for c in its if c.id not in self.inbox.posted and c.began_at > killed_at - 1]
            print(f"       {len(unknown)} calls, under a second old, left no record")
            calls[:] = [call for call in calls if call not in unknown]

    async def outage(self, stop: Callable, start: Callable) -> None:
        async with self.under_load() as calls:
            lost = await self.fleet.figure("dialgraph_lost_calls_total")
            await stop()
            await asyncio.sleep(OUTAGE_SECONDS)
            held = [call for call in calls if call.ended_at]
            await start()
            back_at, _ = time.monotonic(), await self.inbox.endings(held)
            self.check(
                await self.fleet.figure("dialgraph_lost_calls_total") == lost, "no call was taken for lost"
            )
            print(f"       the backlog arrived within {time.monotonic() - back_at:.1f} s")

    async def database(self) -> None:
        server = self.fleet.postgres
        await self.outage(lambda: asyncio.to_thread(server.stop), lambda: asyncio.to_thread(server.start))

    async def frozen(self) -> None:
        """The database again, but its connections stay open and say nothing."""
        send = partial(asyncio.to_thread, self.fleet.postgres.signal)
        await self.outage(partial(send, signal.SIGSTOP), partial(send, signal.SIGCONT))

    async def broker(self) -> None:
        async def stop() -> None:
            self.fleet.broker.terminate()
            await self.fleet.broker.wait()

        await self.outage(stop, self.fleet.start_broker)

    async def hosted(self) -> None:
        """Ten callers for each fault: half on Deepgram and ElevenLabs, and half on OpenAI for everything."""
        async with self.under_load():
            for stage, name in SERVICES.items():
                for fault in ("slow", "error", "hang", "cut"):
                    self.services.delays = {stage: 1.8} if fault == "slow" else {}
                    self.services.faults = {} if fault == "slow" else {stage: (fault, 1)}
                    asked, errors = self.services.counts[stage], await self.errors(name)
                    calls = [Call(expected="completed silence") for _ in range(10)]
                    agents = zip(["vendors", "openai"] * 5, calls, strict=True)
                    await asyncio.gather(*(self.traffic.call(agent, talking, call) for agent, call in agents))
                    longest, errors = (
                        max(call.longest_silence for call in calls),
                        await self.errors(name) - errors,
                    )
                    endings = await self.inbox.endings(calls)
                    is_whole = not any(call.fault or call.id not in self.inbox.posted for call in calls)
                    is_fine = is_whole and self.services.counts[stage] > asked and longest <= 5
                    outcome = (
                        f"{errors:.0f} errors counted, {dict(Counter(map(str.lower, endings.elements())))}"
                    )
                    self.check(is_fine, f"{stage} {fault}: longest silence {longest:.1f} s, {outcome}")
            self.services.faults = {}

    async def errors(self, stage: str) -> float:
        return await self.fleet.figure("dialgraph_service_errors_total", stage=stage)

    async def rogues(self) -> None:
        """Straight at one worker, since the balancer's buffers and timeouts would hide the worker's own."""
        fleet = self.fleet
        url = f"ws://{fleet.hosts[0]}:{fleet.worker_port}/stream/twilio/menu"
        url += f"?token={fleet.secrets['DIALGRAPH_STREAM_TOKEN']}"
        async with self.under_load():
            calm = time.monotonic()
            await asyncio.sleep(30)
            began, command = (
                time.monotonic(),
                ["nice", sys.executable, capacity.HERE / "rogues.py", url, "30"],
            )
            process = await asyncio.create_subprocess_exec(*command, stdout=asyncio.subprocess.PIPE)
            for name, (outcomes, seconds) in json.loads((await process.communicate())[0]).items():
                self.check(seconds < ROGUE_LIMITS.get(name, 4), f"{name}: {outcomes} within {seconds:.1f} s")
            before, during = self.key_waits(calm, began), self.key_waits(began, began + 32)
            what = f"the others' keys: {milliseconds(during)}; before, {milliseconds(before)}"
            self.check(np.percentile(during, 99) < 0.02, what)

    async def soak(self) -> None:
        """With a spoken call a second. Replies repeat, since new ones would fill the 64 MB clip cache."""
        self.services.reply, readings = "The link is on its way.", []
        async with self.under_load(rate=15), self.traffic.flowing("vendors", talking, 1) as spoken:
            for minute in range(1, options.minutes + 1):
                await asyncio.sleep(60)
                readings.append(self.fleet.memory_mb())
                print(f"       minute {minute}: {np.round(readings[-1], 1)} MB")
        await self.check_calls(spoken)
        settled = np.array(readings[len(readings) // 3 :])
        slopes = 60 * np.polyfit(range(len(settled)), settled, 1)[0]
        self.check(
            max(slopes) < 5, f"over the last two thirds, memory grew by {np.round(slopes, 1)} MB an hour"
        )


async def main(parts: list[Callable]) -> int:
    inbox, services, folder = Inbox(), Behaviour(), Path(tempfile.mkdtemp(prefix="drills-"))
    print(f"Logs are in {folder}")
    async with AsyncExitStack() as stack:
        variables = await stack.enter_async_context(standing_in(services))
        (folder / "graphs").mkdir()
        for name, graph in graphs(await stack.enter_async_context(inbox.webhook())).items():
            (folder / f"graphs/{name}.json").write_text(json.dumps(graph))
        fleet = await stack.enter_async_context(Fleet(folder, variables).running())
        stack.callback(asyncio.create_task(inbox.subscribe(fleet)).cancel)
        drills = Drills(fleet, Traffic(fleet, variables["DIALGRAPH_TWILIO_AUTH_TOKEN"]), inbox, services)
        for part in parts:
            print(part.__name__)
            await part(drills)
    return drills.failures


if __name__ == "__main__":
    names = ("restart", "kill", "database", "frozen", "broker", "hosted", "rogues", "soak")
    parts, options = chosen(__doc__, [getattr(Drills, name) for name in names], minutes=30)
    capacity.write_files()
    sys.exit(bool(uvloop.run(main(parts))))
