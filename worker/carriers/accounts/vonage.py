"""Vonage's webhooks, NCCOs and REST API."""

import hashlib
import json
import time
import uuid
from collections.abc import Mapping
from pathlib import Path
from typing import Any
from urllib.parse import quote

import jwt

from worker import UserError
from worker.carriers.accounts.account import (
    MAX_AGE_SECONDS,
    Account,
    ForgedError,
    Hook,
    Reply,
    Request,
    international,
    with_query,
)
from worker.carriers.wire import Started, numbers
from worker.credentials import credential

MAX_HEADER_BYTES = 512
_OWN_FIELDS = ("uuid", "from", "to", "conversation_uuid", "region_url", "endpoint_type", "from_user")


class Vonage(Account):
    name, api_url = "vonage", "https://api.nexmo.com"
    webhook_settings = ("SIGNATURE_SECRET",)

    def __init__(self, variables: Mapping[str, str], stream_token: str) -> None:
        super().__init__(variables, stream_token)
        self._private_key: jwt.Key | None = None
        if key := self._value("PRIVATE_KEY"):  # Now, since reading one takes long enough for calls to hear.
            try:
                pem = key.encode() if key.startswith("-----") else Path(key).read_bytes()
                self._private_key = jwt.Key.load(pem, "RS256")
            except (OSError, ValueError, jwt.PyJWTError):
                raise UserError(
                    f"{self._full_name('PRIVATE_KEY')} is neither a PEM key nor a file with one."
                ) from None

    def verify(self, hook: Hook, now: float) -> str:
        token, secret = credential(hook.headers.get("authorization", "")), self._setting("SIGNATURE_SECRET")
        try:
            claims = jwt.decode(
                token,
                jwt.Key.load(secret, "HS256"),
                ["HS256"],
                options={"require": ["iat"], "verify_iat": False},
            )
            age = abs(now - claims["iat"])
        except (jwt.PyJWTError, TypeError) as error:
            raise ForgedError("the signature does not match") from error
        if not age <= MAX_AGE_SECONDS:
            raise ForgedError(f"it was signed {age:.0f} s from now; check this machine's clock")
        compact = json.dumps(_fields(hook), separators=(",", ":"), ensure_ascii=False).encode(
            errors="replace"
        )
        hashes = [hashlib.sha256(payload).hexdigest() for payload in (hook.body, compact)]
        if (hook.body or "payload_hash" in claims) and claims.get("payload_hash") not in hashes:
            raise ForgedError("the payload is not the one that was signed; set the answer method to POST")
        return json.dumps(claims, sort_keys=True)

    def read_call(self, hook: Hook) -> tuple[str, dict[str, str]]:
        fields = {name: value for name, value in _fields(hook).items() if isinstance(value, str)}
        if not fields.get("uuid"):
            raise UserError("The request has no uuid.")
        variables = {name: value for name, value in hook.query if hook.body or name not in _OWN_FIELDS}
        return fields["uuid"], variables | numbers(
            international(fields.get("from")), international(fields.get("to"))
        )

    def connect(self, stream_url: str, call_id: str, parameters: Mapping[str, str]) -> Reply:
        """Its headers hold little, so variables go in the URL."""
        variables = dict(parameters)
        if (
            len(json.dumps(headers := {"uuid": call_id, "ticket": variables.pop("ticket")}))
            > MAX_HEADER_BYTES
        ):
            raise UserError("The uuid is too long for Vonage's headers.")
        uri = with_query(stream_url, variables).removesuffix("?")
        endpoint = {
            "type": "websocket",
            "uri": uri,
            "content-type": "audio/l16;rate=8000",
            "headers": headers,
        }
        return Reply(json.dumps([_connect(endpoint, parameters)]), "application/json")

    def transfer(self, call: Started, number: str, public_url: str) -> Request:
        is_sip = number.startswith("sip:")
        endpoint = (
            {"type": "sip", "uri": number} if is_sip else {"type": "phone", "number": number.lstrip("+")}
        )
        body = {
            "action": "transfer",
            "destination": {"type": "ncco", "ncco": [_connect(endpoint, call.parameters)]},
        }
        now = int(time.time())
        claims = {
            "application_id": self._setting("APPLICATION_ID"),
            "iat": now,
            "exp": now + 60,
            "jti": str(uuid.uuid4()),
        }
        if not self._private_key:
            raise UserError(f"{self._full_name('PRIVATE_KEY')} is not set")
        headers = {"Authorization": f"Bearer {jwt.encode(claims, self._private_key, 'RS256')}"}
        return Request(
            "PUT", f"{self._api}/v1/calls/{quote(call.call_id, safe='')}", {"headers": headers, "json": body}
        )


def _connect(endpoint: Mapping[str, Any], variables: Mapping[str, Any]) -> dict[str, Any]:
    """A new leg must come from one of the account's own numbers."""
    ours = str(variables.get("to_number", "")).lstrip("+")
    return {"action": "connect", "endpoint": [endpoint]} | (
        {"from": ours} if ours.isdigit() else {"randomFromNumber": True}
    )


def _fields(hook: Hook) -> dict[str, Any]:
    try:
        return dict(json.loads(hook.body) if hook.body else hook.query)
    except (ValueError, TypeError, RecursionError) as error:
        raise UserError("The request is not a JSON object.") from error
