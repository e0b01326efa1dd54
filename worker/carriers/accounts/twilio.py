"""Twilio's webhooks, TwiML and REST API."""

import base64
import hmac
import re
from collections.abc import Mapping
from urllib.parse import quote, urlsplit
from xml.etree.ElementTree import Element

from worker import UserError
from worker.carriers.accounts.account import (
    Account,
    Dial,
    ForgedError,
    Hook,
    Reply,
    Request,
    document,
    element,
)
from worker.carriers.wire import Started

MAX_PARAMETER_CHARACTERS = 499


class Twilio(Account):
    name, api_url = "twilio", "https://api.twilio.com"
    webhook_settings = ("AUTH_TOKEN",)
    dial_settings = ("ACCOUNT_SID", "AUTH_TOKEN")

    def verify(self, hook: Hook, now: float) -> str:
        settings = hook.headers.get("x-twilio-webhooks-signature-settings", "")
        digest, key = (
            "sha256" if "HMAC_SHA256" in settings.upper() else "sha1",
            self._setting("AUTH_TOKEN").encode(),
        )
        fields = "".join(name + value for name, value in sorted(set(hook.form)))
        given = hook.headers.get("x-twilio-signature", "")
        # Twilio signs with the port on some requests and without it on others.
        parts = urlsplit(hook.url)
        host = re.sub(r":\d+$", "", parts.netloc)
        port = parts.port or (443 if parts.scheme == "https" else 80)
        signed = (hook.url.replace(parts.netloc, netloc, 1) + fields for netloc in (host, f"{host}:{port}"))
        expected = (base64.b64encode(hmac.digest(key, text.encode(), digest)) for text in signed)
        if not any(hmac.compare_digest(signature, given.encode()) for signature in expected):
            raise ForgedError("the signature does not match")
        return given

    def connect(self, stream_url: str, call_id: str, parameters: Mapping[str, str]) -> Reply:
        return Reply(
            document(element("Connect", element("Stream", *as_elements(parameters), url=stream_url)))
        )

    def transfer(self, call: Started, number: str, public_url: str) -> Request:
        # The call may be a subaccount's.
        account = self._value("ACCOUNT_SID") or call.account or self._setting("ACCOUNT_SID")
        path = f"{quote(call.account or account, safe='')}/Calls/{quote(call.call_id, safe='')}"
        return self._post(path, account, {"Twiml": dial_document(number)})

    def dial(self, dial: Dial) -> Request:
        fields = dial_fields(dial) | (
            {"AsyncAmd": "true", "MachineDetectionTimeout": "5"} if dial.detects_machines else {}
        )
        return self._post(f"{(account := self._setting('ACCOUNT_SID'))}/Calls", account, fields)

    def _post(self, path: str, account: str, fields: dict[str, str]) -> Request:
        options = {"auth": (account, self._setting("AUTH_TOKEN")), "data": fields}
        return Request("POST", f"{self._api}/2010-04-01/Accounts/{path}.json", options)


# Telnyx's TeXML follows these three.


def as_elements(parameters: Mapping[str, str]) -> list[Element]:
    for name, value in parameters.items():
        if len(name + value) > MAX_PARAMETER_CHARACTERS:
            raise UserError(
                f"Variable {name!r:.60} is over the carrier's {MAX_PARAMETER_CHARACTERS} characters."
            )
    return [element("Parameter", name=name, value=value) for name, value in parameters.items()]


def dial_document(number: str) -> str:
    return document(element("Dial", element("Sip" if number.startswith("sip:") else "Number", text=number)))


def dial_fields(dial: Dial) -> dict[str, str]:
    fields = {"To": dial.to, "From": dial.caller, "Url": dial.answer_url, "StatusCallback": dial.status_url}
    detection = {"MachineDetection": "Enable", "AsyncAmdStatusCallback": dial.status_url}
    return fields | (detection if dial.detects_machines else {})
