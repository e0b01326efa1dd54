"""The drills' callers, who come as Twilio's do, by a signed webhook and a ticket, and what became of each."""

import asyncio
import json
import random
import time
import uuid
from collections import Counter
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass, field
from itertools import cycle
from xml.etree.ElementTree import fromstring

import aiomqtt
import httpx
from fastapi import FastAPI, Request
from fleet import Fleet
from speech import HISS, words
from twilio.request_validator import RequestValidator

from worker import UserError
from worker.audio import codec
from worker.callers.caller import Caller
from worker.callers.metronome import Metronome
from worker.hosting import hosting, listening


@dataclass
class Call:
    id: str = field(default_factory=lambda: f"CA{uuid.uuid4().hex}")
    expected: str = "completed"
    fault: str = ""
    longest_silence: float = 0.0
    began_at: float = field(default_factory=time.monotonic)
    ended_at: float = 0.0


class Inbox:
    """Results, as a customer's webhook and MQTT subscriber get them: the ending, and when it came."""

    def __init__(self) -> None:
        self.posted: dict[str, tuple[str, float]] = {}
        self.published: dict[str, tuple[str, float]] = {}
        self.repeats = 0

    def take(self, into: dict[str, tuple[str, float]], body: bytes) -> None:
        result = json.loads(body)
        self.repeats += result["run_id"] in into
        into[result["run_id"]] = result["end_reason"], time.monotonic()

    @asynccontextmanager
    async def webhook(self) -> AsyncIterator[str]:
        app = FastAPI()

        @app.post("/")
        async def posted(request: Request) -> None:
            self.take(self.posted, await request.body())

        with listening("127.0.0.1", 0) as (listener, url):
            async with hosting(app, listener):
                yield f"{url}/"

    async def subscribe(self, fleet: Fleet) -> None:
        login = {
            "username": "dialgraph",
            "password": fleet.secrets["MQTT_PASSWORD"],
            "identifier": "customer",
        }
        while True:
            with suppress(aiomqtt.MqttError):
                async with aiomqtt.Client(
                    "127.0.0.1", fleet.mqtt_port, clean_session=False, **login
                ) as client:
                    await client.subscribe("dialgraph/calls/+/result", qos=1)
                    async for message in client.messages:
                        self.take(self.published, message.payload)
            await asyncio.sleep(3)  # Later than the workers, so the broker has to keep results for it.

    async def endings(self, calls: list[Call]) -> Counter[str]:
        """Waits for the calls' results, and counts them. Any that is missing or unexpected is in capitals."""
        deadline, boxes = time.monotonic() + 60, (self.posted, self.published)
        while time.monotonic() < deadline and not all(call.id in box for call in calls for box in boxes):
            await asyncio.sleep(0.5)
        counts: Counter[str] = Counter()
        for call in calls:
            told = {box.get(call.id, ["missing"])[0] for box in boxes}
            ending = "/".join(sorted(told))
            counts[ending if len(told) == 1 and ending in call.expected.split() else ending.upper()] += 1
        return counts


Manner = Callable[[Caller, Call], Awaitable[None]]


async def typing(caller: Caller, call: Call) -> None:
    """About 20 s of keys. One in ten then hangs up, and the rest hear the goodbye."""
    for _ in range(random.randint(3, 7)):
        await asyncio.sleep(random.uniform(2, 5))
        caller.press("1")
    await asyncio.sleep(1)
    if random.random() < 0.1:
        call.expected = "caller_hung_up"
        return
    caller.press("2")
    await asyncio.Future()


async def talking(caller: Caller, call: Call) -> None:
    """Answers the first question, and then times every silence until the agent hangs up."""
    await caller.listen()
    await caller.say(SPEECH)
    spoke_at = caller.now
    while True:
        silence = caller.now - max(spoke_at, caller.earpiece.playing_until)
        call.longest_silence = max(call.longest_silence, silence)
        await asyncio.sleep(0.02)


SPEECH = codec.without_trailing_silence(words("Yes that would be fine", "en_US-john-medium"))


class Traffic:
    def __init__(self, fleet: Fleet, auth_token: str) -> None:
        self._fleet, self._signer, self._metronome = fleet, RequestValidator(auth_token), Metronome()
        self._http = httpx.AsyncClient(trust_env=False, limits=httpx.Limits(max_keepalive_connections=0))
        self.key_waits: list[tuple[float, float]] = []  # When, and how long.

    @asynccontextmanager
    async def flowing(self, agent: str, manner: Manner, rate: float) -> AsyncIterator[list[Call]]:
        """Calls arrive during the block, and run their course after it."""

        async def dial() -> None:
            while True:
                calls.append(call := Call())
                group.create_task(self.call(agent, manner, call))
                await asyncio.sleep(random.expovariate(rate))

        calls: list[Call] = []
        async with asyncio.TaskGroup() as group:
            dialling = group.create_task(dial())
            yield calls
            dialling.cancel()

    async def call(self, agent: str, manner: Manner, call: Call) -> None:
        url, form = f"{self._fleet.url}/answer/twilio/{agent}", {"CallSid": call.id, "From": "+15555550100"}
        caller = Caller(call.id, cycle(HISS), observe=self._observe, metronome=self._metronome)
        try:
            signature = {"X-Twilio-Signature": self._signer.compute_signature(url, form)}
            answer = fromstring(
                (await self._http.post(url, data=form, headers=signature)).raise_for_status().text
            )
            parameters = {item.get("name"): item.get("value") for item in answer.iter("Parameter")}
            await asyncio.sleep(0.3)  # As long as a carrier takes to open the stream.
            async with asyncio.timeout(120), caller.dial(answer.find(".//Stream").get("url"), parameters):
                await manner(caller, call)
        except (httpx.HTTPError, UserError, TimeoutError) as error:
            call.fault = f"{error}"[:60] or repr(error)
        call.ended_at = time.monotonic()

    def _observe(self, kind: str, seconds: float) -> None:
        if kind == "key_to_audio":
            self.key_waits.append((time.monotonic(), seconds))
