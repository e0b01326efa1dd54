"""Who may open a stream or use the API."""

import base64
import hmac
import json
import secrets
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from cachetools import TTLCache

TICKET_SECONDS = 60


def same(given: Any, secret: str) -> bool:
    return isinstance(given, str) and hmac.compare_digest(given.encode(errors="replace"), secret.encode())


def credential(authorization: str) -> str:
    """The token in an Authorization header: bare, after Bearer, or as the Basic password."""
    scheme, _, value = authorization.strip().rpartition(" ")
    if scheme.strip().lower() == "basic":
        with suppress(ValueError):
            return base64.b64decode(value).decode().partition(":")[2]
    return value


class Tickets:
    """A ticket is signed and names its call, so any worker with the stream token can check it unaided."""

    def __init__(self, stream_token: str) -> None:
        self._key = hmac.digest(stream_token.encode(), b"dialgraph ticket", "sha256")
        self._used: TTLCache[str, bool] = TTLCache(100_000, TICKET_SECONDS)

    def issue(self, carrier: str, agent: str, call_id: str, now: float) -> str:
        return self._sign(f"{int(now) + TICKET_SECONDS}-{secrets.token_hex(4)}", carrier, agent, call_id)

    def refusal(self, ticket: Any, carrier: str, agent: str, call_id: str, now: float) -> str | None:
        """Uses the ticket up, or says what is wrong with it."""
        stamp = str(ticket).partition(".")[0]
        if not same(ticket, self._sign(stamp, carrier, agent, call_id)):
            return "the ticket is not for this call"
        if now > int(stamp.partition("-")[0]):
            return "the ticket has expired"
        if ticket in self._used:
            return "the ticket has been used"
        self._used[ticket] = True
        return None

    def _sign(self, stamp: str, *call: str) -> str:
        return f"{stamp}.{hmac.digest(self._key, json.dumps([stamp, *call]).encode(), 'sha256').hex()}"


def without_credentials(parameters: Mapping[str, Any], stream_token: str) -> dict[str, Any]:
    return {
        name: value
        for name, value in parameters.items()
        if name.lower() not in ("token", "ticket") and stream_token not in f"{name}{value}"
    }
