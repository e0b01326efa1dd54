"""Plivo's webhooks, XML and REST API."""

import base64
import hmac
from collections.abc import Mapping
from typing import Any
from urllib.parse import quote, unquote

from worker.carriers.accounts.account import (
    Account,
    Dial,
    ForgedError,
    Hook,
    Reply,
    Request,
    document,
    element,
    international,
    with_query,
)
from worker.carriers.wire import Started


class Plivo(Account):
    name, api_url, call_id_field = "plivo", "https://api.plivo.com", "CallUUID"
    webhook_settings = ("AUTH_TOKEN",)
    dial_settings = ("AUTH_ID", "AUTH_TOKEN")
    screen_seconds = 4.0  # It may report only a machine, so a person waits all of this.
    signs_transfer_url = True

    def verify(self, hook: Hook, now: float) -> str:
        # Of a name that the query repeats, only the first value is signed.
        if len(dict(hook.query)) < len(hook.query):
            raise ForgedError("the query repeats a name, which Plivo does not sign")
        query = "&".join(f"{name}={value}" for name, value in sorted(hook.query))
        form = "".join(name + value for name, value in sorted(hook.form))
        signed = (
            unquote(hook.url.partition("?")[0])
            + "?" * bool(query or form)
            + ".".join(filter(None, (query, form)))
        )
        signed += f".{hook.headers.get('x-plivo-signature-v3-nonce', '')}"
        expected = base64.b64encode(
            hmac.digest(self._setting("AUTH_TOKEN").encode(), signed.encode(), "sha256")
        )
        given = ",".join(hook.headers.get(f"x-plivo-signature-{kind}", "") for kind in ("v3", "ma-v3"))
        if not any(hmac.compare_digest(expected, each.strip().encode()) for each in given.split(",")):
            raise ForgedError("the signature does not match")
        return signed

    def connect(self, stream_url: str, call_id: str, parameters: Mapping[str, str]) -> Reply:
        """Nothing follows the stream, not even a hang-up, which would run ahead of a transfer."""
        settings = {
            "bidirectional": "true",
            "keepCallAlive": "true",
            "contentType": "audio/x-mulaw;rate=8000",
        }
        return Reply(document(element("Stream", text=with_query(stream_url, parameters), **settings)))

    def transfer(self, call: Started, number: str, public_url: str) -> Request:
        url = with_query(f"{public_url}/transfer/plivo", {"to": number})
        return self._post(
            f"{quote(call.call_id, safe='')}/", {"legs": "aleg", "aleg_url": url, "aleg_method": "POST"}
        )

    def outcome(self, number: str | None) -> Reply:
        dial = element(
            "Dial", element("User" if str(number).startswith("sip:") else "Number", text=number or "")
        )
        return Reply(document(dial if number else element("Hangup")))

    def dial(self, dial: Dial) -> Request:
        body = {
            "from": dial.caller,
            "to": dial.to,
            "answer_url": dial.answer_url,
            "hangup_url": dial.status_url,
        }
        detection = {
            "machine_detection": "true",
            "machine_detection_time": 3000,
            "machine_detection_url": dial.status_url,
        }
        return self._post("", body | (detection if dial.detects_machines else {}))

    def is_machine(self, hook: Hook) -> bool | None:
        return machine.lower() == "true" if (machine := hook.fields.get("Machine")) else None

    def _number(self, written: str | None) -> str | None:
        return international(written)

    def _post(self, path: str, body: Mapping[str, Any]) -> Request:
        account = self._setting("AUTH_ID")
        options = {"auth": (account, self._setting("AUTH_TOKEN")), "json": body}
        return Request("POST", f"{self._api}/v1/Account/{account}/Call/{path}", options)
