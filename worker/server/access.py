"""Who may open a stream, and who may use the API."""

import asyncio
import base64
import hmac
import json
import secrets
from collections.abc import Mapping
from contextlib import suppress
from typing import Annotated, Any

from cachetools import LRUCache, TTLCache
from fastapi import Depends, Header, HTTPException

from worker.credentials import credential, same
from worker.records.spent import spend
from worker.records.store import Store, StoreError

TICKET_SECONDS, PLACE_SECONDS = 60, 10
TICKET_CHARACTERS = 42  # Exotel has room for few.
REMEMBERED = 10_000
# A caller is waiting, so past this the worker goes by what it remembers itself.
STORE_SECONDS = 1.0


class Tickets:
    """A ticket is signed and names its call, so any worker with the stream token can check it unaided."""

    def __init__(self, stream_token: str) -> None:
        self._key = hmac.digest(stream_token.encode(), b"dialgraph ticket", "sha256")
        self._used: TTLCache[str, bool] = TTLCache(REMEMBERED, TICKET_SECONDS)
        # Those issued here and not yet used: all that are still good, and the recent ones that keep a place.
        self.owed: TTLCache[str, bool] = TTLCache(REMEMBERED, TICKET_SECONDS)
        self.placed: TTLCache[str, bool] = TTLCache(REMEMBERED, PLACE_SECONDS)

    def issue(self, carrier: str, agent: str, call_id: str, now: float, run_id: str = "") -> str:
        stamp = f"{int(now) + TICKET_SECONDS}-{secrets.token_hex(4)}"
        ticket = self._sign(stamp, carrier, agent, call_id, run_id)
        self.owed[ticket] = self.placed[ticket] = True
        return ticket

    def withdraw(self, ticket: str) -> None:
        self.owed.pop(ticket, None)
        self.placed.pop(ticket, None)

    def refusal(
        self, ticket: Any, carrier: str, agent: str, call_id: str, now: float, run_id: str = ""
    ) -> str | None:
        """Uses the ticket up, or says what is wrong with it."""
        stamp = str(ticket).partition(".")[0]
        if not same(ticket, self._sign(stamp, carrier, agent, call_id, run_id)):
            return "the ticket is not for this call"
        if now > int(stamp.partition("-")[0]):
            return "the ticket has expired"
        if ticket in self._used:
            return "the ticket has been used"
        self._used[ticket] = True
        self.withdraw(ticket)
        return None

    def _sign(self, stamp: str, *call: str) -> str:
        digest = hmac.digest(self._key, json.dumps([stamp, *call]).encode(), "sha256")
        return f"{stamp}.{base64.urlsafe_b64encode(digest).decode()[:22]}"


class Replays:
    def __init__(self, store: Store) -> None:
        self._store, self._seen = store, LRUCache[int, bool](REMEMBERED)

    async def is_replay(self, fingerprint: str) -> bool:
        """Whether any worker has been asked this before."""
        if hash(fingerprint) in self._seen:
            return True
        self._seen[hash(fingerprint)] = True
        with suppress(StoreError, TimeoutError):
            return not await asyncio.wait_for(
                asyncio.to_thread(spend, self._store, fingerprint), STORE_SECONDS
            )
        return False


def bearer(api_token: str) -> Any:
    """A dependency for the routes that need the API token."""

    async def check(authorization: Annotated[str, Header()] = "") -> None:
        if not same(credential(authorization), api_token):
            detail = "Send the header Authorization: Bearer $DIALGRAPH_API_TOKEN."
            raise HTTPException(401, detail, {"WWW-Authenticate": "Bearer"})

    return Depends(check)


def without_credentials(parameters: Mapping[str, Any], stream_token: str) -> dict[str, Any]:
    return {
        name: value
        for name, value in parameters.items()
        if name.lower() not in ("token", "ticket") and stream_token not in f"{name}{value}"
    }
