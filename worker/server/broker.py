"""The worker's MQTT connection. It is made again whenever it is lost, and no call ever waits for it."""

import asyncio
import logging
import socket
import ssl
import time
import uuid
from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from math import inf
from pathlib import Path
from urllib.parse import quote, unquote, urlsplit

import aiomqtt
from paho.mqtt.packettypes import PacketTypes
from paho.mqtt.properties import Properties
from paho.mqtt.subscribeoptions import SubscribeOptions

from worker import UserError

log = logging.getLogger(__name__)

CALLS, WORKERS = "dialgraph/calls", "dialgraph/workers"
RETRY_SECONDS, TIMEOUT_SECONDS, KEEPALIVE_SECONDS = 0.5, 5.0, 10
# The broker keeps events for us this long while we are away.
SESSION_SECONDS = 60
MAX_WAITING, MAX_IN_FLIGHT = 50_000, 200

# With the flag kept, a retained message can be told apart even if it comes while we are subscribed.
_FRESH_ONLY = SubscribeOptions(
    qos=1, retainAsPublished=True, retainHandling=SubscribeOptions.RETAIN_DO_NOT_SEND
)


def call_topic(run_id: str, kind: str) -> str:
    return f"{CALLS}/{quote(run_id, safe=':@=,')}/{kind}"


class Relay(ABC):
    """A way to whichever process has a call."""

    id: str
    on_event: Callable[[str, bytes], None]
    on_ack: Callable[[str, bytes], None]

    @property
    def is_settled(self) -> bool:
        """Whether silence from the others means that none has the call."""
        return True

    @abstractmethod
    def send(self, topic: str, payload: bytes, keeps: bool = True) -> None: ...

    @abstractmethod
    async def stay_connected(self) -> None: ...

    def _take(self, topic: str, payload: bytes) -> None:
        _, kind, name, last = topic.split("/")
        self.on_event(unquote(name), payload) if kind == "calls" else self.on_ack(last, payload)


class Broker(Relay):
    def __init__(self, url: str, ca_file: Path | None = None) -> None:
        try:
            self._url = parts = urlsplit(url)
            self._port = parts.port or (8883 if parts.scheme == "mqtts" else 1883)
            if (
                parts.scheme not in ("mqtt", "mqtts")
                or not parts.hostname
                or (ca_file and parts.scheme == "mqtt")
            ):
                raise ValueError
        except ValueError:
            raise UserError(
                "Give --mqtt as mqtt://HOST or mqtts://USER:PASSWORD@HOST:PORT. --mqtt-ca needs mqtts."
            ) from None
        self._tls = ssl.create_default_context(cafile=ca_file) if parts.scheme == "mqtts" else None
        self.id = uuid.uuid4().hex
        self._client: aiomqtt.Client | None = None
        self._connected_at = inf
        self._waiting: deque[tuple[str, bytes]] = deque(maxlen=MAX_WAITING)
        self._more = asyncio.Event()

    @property
    def is_connected(self) -> bool:
        return self._client is not None

    @property
    def is_settled(self) -> bool:
        """Whether every other worker has had time to connect too."""
        return time.monotonic() > self._connected_at + TIMEOUT_SECONDS

    def send(self, topic: str, payload: bytes, keeps: bool = True) -> None:
        """During an outage, what `keeps` waits, and the oldest gives way to the newest."""
        if keeps or self._client:
            self._waiting.append((topic, payload)) if keeps else self._waiting.appendleft((topic, payload))
            self._more.set()

    async def publish(self, topic: str, payload: bytes) -> None:
        """Returns once the broker has it."""
        try:
            if not self._client:
                raise aiomqtt.MqttError("not connected")
            await self._client.publish(topic, payload, qos=1)
        except (aiomqtt.MqttError, ValueError) as error:
            raise ConnectionError(str(error)) from error

    async def stay_connected(self) -> None:
        last_fault = ""
        while True:
            try:
                async with self._new_client() as client:
                    await self._subscribe(client)
                    self._client, self._connected_at, last_fault = client, time.monotonic(), ""
                    log.info("connected to the MQTT broker at %s", self._url.hostname)
                    await self._serve(client)
            except (aiomqtt.MqttError, OSError) as error:
                if last_fault != (last_fault := str(error)):
                    log.error(
                        "No MQTT broker at %s: %s. Calls go on, and we keep trying.",
                        self._url.hostname,
                        error,
                    )
            finally:
                self._client, self._connected_at = None, inf
            await asyncio.sleep(RETRY_SECONDS)

    def _new_client(self) -> aiomqtt.Client:
        url, session = self._url, Properties(PacketTypes.CONNECT)  # type: ignore[no-untyped-call]
        session.SessionExpiryInterval = SESSION_SECONDS
        client = aiomqtt.Client(
            url.hostname or "",
            self._port,
            username=url.username and unquote(url.username),
            password=url.password and unquote(url.password),
            identifier=f"dialgraph-{self.id}",
            protocol=aiomqtt.ProtocolVersion.V5,
            clean_start=False,
            properties=session,
            tls_context=self._tls,
            timeout=TIMEOUT_SECONDS,
            keepalive=KEEPALIVE_SECONDS,
            socket_options=[(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)],
        )
        client.pending_calls_threshold = MAX_WAITING
        return client

    async def _subscribe(self, client: aiomqtt.Client) -> None:
        topics = [(f"{CALLS}/+/events", _FRESH_ONLY), (f"{WORKERS}/{self.id}/+", _FRESH_ONLY)]
        if any(getattr(code, "is_failure", False) for code in await client.subscribe(topics)):
            raise aiomqtt.MqttError("it refused to let us subscribe to dialgraph/#")

    async def _serve(self, client: aiomqtt.Client) -> None:
        sending = asyncio.create_task(self._send_waiting())
        try:
            async for message in client.messages:
                if not message.retain:
                    self._take(message.topic.value, bytes(message.payload))
        finally:
            sending.cancel()

    async def _send_waiting(self) -> None:
        async def send(topic: str, payload: bytes) -> None:
            with suppress(ConnectionError):
                await self.publish(topic, payload)
            room.release()

        room = asyncio.Semaphore(MAX_IN_FLIGHT)
        async with asyncio.TaskGroup() as group:
            while True:
                await room.acquire()
                while not self._waiting:
                    self._more.clear()
                    await self._more.wait()
                group.create_task(send(*self._waiting.popleft()))
