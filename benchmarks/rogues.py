"""Peers that misbehave, for the drills. Prints what the worker did to each kind, and the longest it took."""

import asyncio
import json
import socket
import sys
import time
from collections import defaultdict
from contextlib import suppress
from urllib.parse import urlsplit

import uvloop
from websockets.asyncio.client import ClientConnection, connect
from websockets.exceptions import ConnectionClosed

from worker.callers.peers.twilio import Twilio

EACH_A_SECOND, PATIENCE_SECONDS = 1, 40


async def stops_reading(line: ClientConnection, peer: Twilio) -> None:
    line.transport.get_extra_info("socket").setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 4096)
    line.transport.pause_reading()
    for _ in range(PATIENCE_SECONDS * 10):
        await line.send(peer.key("3"), text=True)
        await asyncio.sleep(0.1)


async def floods_frames(line: ClientConnection, peer: Twilio) -> None:
    for _ in range(20_000):
        await line.send(peer.media(bytes(160)), text=True)


async def floods_keys(line: ClientConnection, peer: Twilio) -> None:
    for _ in range(20_000):
        await line.send(peer.key("1"), text=True)


async def never_starts(line: ClientConnection, peer: Twilio) -> None:
    pass


async def never_returns_marks(line: ClientConnection, peer: Twilio) -> None:
    await line.send(peer.key("2"), text=True)


async def sends_a_huge_message(line: ClientConnection, peer: Twilio) -> None:
    await line.send(bytes(20_000_000), text=True)


async def sends_a_deep_message(line: ClientConnection, peer: Twilio) -> None:
    await line.send(b'{"event": "x", "y": ' + b"[" * 200_000, text=True)


async def stream(url: str, misdeed) -> str:
    async with connect(url, proxy=None, max_queue=None, compression=None, ping_interval=None) as line:
        peer = Twilio()
        with suppress(ConnectionClosed):
            for message in [] if misdeed is never_starts else peer.opening({}):
                await line.send(message, text=True)
            await misdeed(line, peer)
            await line.wait_closed()
        return f"closed with {line.close_code}"


async def plain(url: str, data: bytes) -> str:
    reader, writer = await asyncio.open_connection(urlsplit(url).hostname, urlsplit(url).port)
    writer.write(data)
    with suppress(ConnectionError):
        await reader.read()
    writer.close()
    return "closed"


async def main(url: str, seconds: int) -> None:
    async def attempt(name: str, start) -> None:
        began = time.monotonic()
        try:
            outcome = await asyncio.wait_for(start(), PATIENCE_SECONDS)
        except TimeoutError:
            outcome = "STILL OPEN"
        outcomes[name].append((outcome, time.monotonic() - began))

    misdeeds = [stops_reading, floods_frames, floods_keys, never_starts, never_returns_marks]
    misdeeds += [sends_a_huge_message, sends_a_deep_message]
    kinds = {each.__name__: lambda each=each: stream(url, each) for each in misdeeds}
    kinds["sends_no_request"] = lambda: plain(url, b"")
    kinds["sends_a_huge_header"] = lambda: plain(url, b"GET / HTTP/1.1\r\nX: " + b"x" * 20_000_000)
    outcomes = defaultdict(list)
    async with asyncio.TaskGroup() as group:
        for _ in range(seconds * EACH_A_SECOND):
            for name, start in kinds.items():
                group.create_task(attempt(name, start))
                await asyncio.sleep(1 / EACH_A_SECOND / len(kinds))
    print(
        json.dumps(
            {name: [sorted({o for o, _ in all}), max(s for _, s in all)] for name, all in outcomes.items()}
        )
    )


if __name__ == "__main__":
    uvloop.run(main(sys.argv[1], int(sys.argv[2])))
