"""Twilio's answer webhook: its signature, what it says about the call, and the TwiML that answers it."""

import base64
import hmac
import re
from collections.abc import Mapping
from urllib.parse import parse_qsl, urlsplit
from xml.etree.ElementTree import Element, SubElement, tostring

from worker import UserError

MAX_PARAMETER_CHARACTERS = 499
_NOT_XML = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ufffe\uffff]")

Pairs = list[tuple[str, str]]


def is_signed(secret: str, url: str, form: Pairs, headers: Mapping[str, str]) -> bool:
    """`url` is the public one that Twilio requested, not what a proxy made of it."""
    settings = headers.get("x-twilio-webhooks-signature-settings", "")
    digest = "sha256" if "HMAC_SHA256" in settings.upper() else "sha1"
    fields = "".join(name + value for name, value in sorted(set(form)))
    given = headers.get("x-twilio-signature", "").encode()
    # Twilio signs with the port on some requests and without it on others.
    parts = urlsplit(url)
    host = re.sub(r":\d+$", "", parts.netloc)
    port = parts.port or (443 if parts.scheme == "https" else 80)
    signed = (url.replace(parts.netloc, netloc, 1) + fields for netloc in (host, f"{host}:{port}"))
    expected = (base64.b64encode(hmac.digest(secret.encode(), text.encode(), digest)) for text in signed)
    return any(hmac.compare_digest(signature, given) for signature in expected)


def read_call(url: str, form: Pairs) -> tuple[str, dict[str, str]]:
    """The call's id and its variables: the numbers, and whatever the user put in the URL's query."""
    query = dict(parse_qsl(urlsplit(url).query, keep_blank_values=True))
    fields = dict(form) or query
    if not (call_id := fields.get("CallSid")):
        raise UserError("The request has no CallSid.")
    caller, called = fields.get("From", ""), fields.get("To", "")
    user = called if fields.get("Direction", "").startswith("outbound") else caller
    # A GET has Twilio's own fields in the query too, and they all begin with a capital.
    variables = {name: value for name, value in query.items() if form or not name[:1].isupper()}
    numbers = {"from_number": caller, "to_number": called, "user_number": user}
    return call_id, variables | {name: number for name, number in numbers.items() if number}


def connect(stream_url: str, parameters: Mapping[str, str]) -> str:
    """Nothing follows <Connect>, so closing the stream ends the phone call."""
    response = Element("Response")
    stream = SubElement(SubElement(response, "Connect"), "Stream", url=stream_url)
    for name, value in parameters.items():
        if len(name + value) > MAX_PARAMETER_CHARACTERS:
            raise UserError(f"Parameter {name!r:.60} is over Twilio's {MAX_PARAMETER_CHARACTERS} characters.")
        if _NOT_XML.search(name + value):
            raise UserError(f"Parameter {name!r:.60} has a control character, which XML cannot carry.")
        SubElement(stream, "Parameter", name=name, value=value)
    return tostring(response, encoding="unicode")
