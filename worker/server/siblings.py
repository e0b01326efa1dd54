"""In place of a broker, carries events between the processes of one worker."""

import asyncio
import socket
from contextlib import suppress

from worker.server.broker import Relay

MAX_BYTES = 200_000


def mailbox() -> tuple[socket.socket, socket.socket]:
    """The end to read, and the end to write to."""
    ends = socket.socketpair(type=socket.SOCK_DGRAM)
    for end, buffer in zip(ends, (socket.SO_RCVBUF, socket.SO_SNDBUF), strict=True):
        end.setsockopt(socket.SOL_SOCKET, buffer, 5 * MAX_BYTES)
    return ends


class Siblings(Relay):
    id = "0" * 32  # Everything goes to everyone, so nobody needs an address.

    def __init__(self, own: socket.socket, others: list[socket.socket]) -> None:
        self._own, self._others = own, others

    def send(self, topic: str, payload: bytes, keeps: bool = True) -> None:
        for other in self._others:
            with suppress(OSError):  # It is dead or far behind, and its silence will be reported.
                other.send(b"%b\n%b" % (topic.encode(), payload), socket.MSG_DONTWAIT)

    async def stay_connected(self) -> None:
        self._own.setblocking(False)
        while True:
            message = await asyncio.get_running_loop().sock_recv(self._own, MAX_BYTES)
            topic, _, payload = message.partition(b"\n")
            self._take(topic.decode(), payload)
