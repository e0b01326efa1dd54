"""Telnyx's webhooks, TeXML and REST API."""

import base64
from collections.abc import Mapping
from typing import Any
from urllib.parse import quote

from cryptography.exceptions import InvalidSignature
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PublicKey

from worker.carriers.accounts.account import (
    MAX_AGE_SECONDS,
    Account,
    Dial,
    ForgedError,
    Hook,
    Reply,
    Request,
    document,
    element,
)
from worker.carriers.accounts.twilio import as_elements, dial_document, dial_fields
from worker.carriers.wire import Started

# Left to itself, it would expect MP3, and would connect again when we hang up.
_STREAM = {
    "codec": "PCMU",
    "bidirectionalMode": "rtp",
    "bidirectionalCodec": "PCMU",
    "enableReconnect": "false",
}


class Telnyx(Account):
    name, api_url = "telnyx", "https://api.telnyx.com"
    webhook_settings = ("PUBLIC_KEY",)
    dial_settings = ("API_KEY", "ACCOUNT_SID", "APPLICATION_SID", "PUBLIC_KEY")

    def verify(self, hook: Hook, now: float) -> str:
        if not hook.body:
            raise ForgedError("only a body is signed, so set the application's voice method to POST")
        stamp, key = hook.headers.get("telnyx-timestamp", ""), self._setting("PUBLIC_KEY")
        try:
            signature = base64.b64decode(hook.headers.get("telnyx-signature-ed25519", ""))
            Ed25519PublicKey.from_public_bytes(base64.b64decode(key)).verify(
                signature, f"{stamp}|".encode() + hook.body
            )
            age = abs(now - int(stamp))
        except (InvalidSignature, ValueError) as error:
            raise ForgedError("the signature does not match") from error
        if age > MAX_AGE_SECONDS:
            raise ForgedError(f"it was signed {age:.0f} s from now; check this machine's clock")
        return signature.hex()

    def connect(self, stream_url: str, call_id: str, parameters: Mapping[str, str]) -> Reply:
        stream = element("Stream", *as_elements(parameters), url=stream_url, **_STREAM)
        return Reply(document(element("Connect", stream), element("Hangup")))

    def transfer(self, call: Started, number: str, public_url: str) -> Request:
        account = quote(self._value("ACCOUNT_SID") or call.account or self._setting("ACCOUNT_SID"), safe="")
        path = f"texml/Accounts/{account}/Calls/{quote(call.call_id, safe=':')}"
        return self._post(path, data={"Texml": dial_document(number)})

    def hang_up(self, call: Started) -> Request | None:
        """Under Call Control, a stream is only a fork of the call."""
        path = f"calls/{quote(call.call_id, safe=':')}/actions/hangup"
        return self._post(path, json={}) if self._value("API_KEY") and call.call_id else None

    def dial(self, dial: Dial) -> Request:
        methods = {
            "UrlMethod": "POST",
            "StatusCallbackMethod": "POST",
            "AsyncAmdStatusCallbackMethod": "POST",
        }
        body = dial_fields(dial) | methods | {"ApplicationSid": self._setting("APPLICATION_SID")}
        detection = {"AsyncAmd": True, "MachineDetectionTimeout": 5000} if dial.detects_machines else {}
        return self._post(f"texml/Accounts/{self._setting('ACCOUNT_SID')}/Calls", json=body | detection)

    def _post(self, path: str, **body: Any) -> Request:
        headers = {"Authorization": f"Bearer {self._setting('API_KEY')}"}
        return Request("POST", f"{self._api}/v2/{path}", {"headers": headers, **body})
