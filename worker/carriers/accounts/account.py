"""What the carriers' HTTP sides have in common."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple
from urllib.parse import parse_qsl, urlencode, urlsplit
from xml.etree.ElementTree import Element, tostring

from worker import UserError
from worker.carriers.wire import Started, numbers

# For signatures that say when they were made.
MAX_AGE_SECONDS = 300
MAX_URL_CHARACTERS = 2048

_NOT_XML = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ufffe\uffff]")
_UNANSWERED = {"busy": "busy", "no-answer": "no_answer", "timeout": "no_answer", "failed": "dial_failed"}
_UNANSWERED |= dict.fromkeys(("cancel", "canceled"), "dial_failed") | {"completed": "caller_hung_up"}


class ForgedError(UserError):
    """A webhook cannot be shown to be the carrier's."""


@dataclass
class Hook:
    method: str
    url: str  # The public one that the carrier requested, not what a proxy made of it.
    headers: Mapping[str, str]
    body: bytes

    @cached_property
    def query(self) -> list[tuple[str, str]]:
        return parse_qsl(urlsplit(self.url).query, keep_blank_values=True)

    @cached_property
    def form(self) -> list[tuple[str, str]]:
        return parse_qsl(self.body.decode(errors="replace"), keep_blank_values=True)

    @cached_property
    def fields(self) -> dict[str, str]:
        return dict(self.form or self.query)


class Reply(NamedTuple):
    body: str
    media_type: str = "text/xml"
    status: int = 200


@dataclass
class Request:
    method: str
    url: str
    options: dict[str, Any] = field(repr=False)  # As an HTTP client takes them.


@dataclass
class Dial:
    to: str
    caller: str
    answer_url: str
    status_url: str
    detects_machines: bool


class Account:
    name: str
    api_url = ""
    call_id_field = "CallSid"
    # Each must be set for its webhooks, and for it to place calls.
    webhook_settings: tuple[str, ...] = ()
    dial_settings: tuple[str, ...] = ()
    screen_seconds = 6.0  # How long its machine detection may take, as we set it up, and a second more.
    signs_transfer_url = False  # It comes back to a URL that we gave it, with the number in that.

    def __init__(self, variables: Mapping[str, str], stream_token: str) -> None:
        self._variables, self._stream_token = variables, stream_token
        self._api = self._variables.get(self._full_name("URL"), self.api_url).rstrip("/")

    def unset(self, names: tuple[str, ...]) -> list[str]:
        return [self._full_name(name) for name in names if not self._value(name)]

    @property
    def secrets(self) -> list[str]:
        return [self._value(name) for name in ("AUTH_TOKEN", "API_KEY", "SIGNATURE_SECRET")]

    def verify(self, hook: Hook, now: float) -> str:
        """Returns what a replay of this request would have in common with it, and no other request."""
        raise ForgedError(f"{self.name} has no webhooks")

    def read_call(self, hook: Hook) -> tuple[str, dict[str, str]]:
        """The call's id and its variables: the numbers, and whatever the user put in the URL's query."""
        fields = hook.fields
        if not (call_id := fields.get(self.call_id_field)):
            raise UserError(f"The request has no {self.call_id_field}.")
        # A GET has the carrier's own fields in the query too, and they all begin with a capital.
        variables = {name: value for name, value in hook.query if hook.form or not name[:1].isupper()}
        is_outbound = fields.get("Direction", "").startswith("outbound") or "run_id" in variables
        return call_id, variables | numbers(
            self._number(fields.get("From")), self._number(fields.get("To")), is_outbound
        )

    def connect(self, stream_url: str, call_id: str, parameters: Mapping[str, str]) -> Reply:
        """The answer that opens a stream, and ends the phone call when that closes."""
        raise NotImplementedError

    def transfer(self, call: Started, number: str, public_url: str) -> Request | None:
        """None if the carrier's own flow does it, by asking for the `outcome`."""
        return None

    def outcome(self, number: str | None) -> Reply | None:
        """Tells a flow where the call is to be transferred, if anywhere."""
        return None

    def hang_up(self, call: Started) -> Request | None:
        """For a stream that our webhook did not open, if the call could outlive it."""
        return None

    def dial(self, dial: Dial) -> Request:
        raise NotImplementedError

    def is_machine(self, hook: Hook) -> bool | None:
        """None if the request is not a verdict."""
        answered_by = hook.fields.get("AnsweredBy")
        return answered_by.startswith(("machine", "fax")) if answered_by else None

    def ending(self, hook: Hook) -> str | None:
        """The end reason, supposing that the call never reached a stream."""
        return _UNANSWERED.get(hook.fields.get("CallStatus", ""))

    def _number(self, written: str | None) -> str | None:
        return written

    def _setting(self, name: str) -> str:
        if not (value := self._value(name)):
            raise UserError(f"{self._full_name(name)} is not set")
        return value

    def _value(self, name: str) -> str:
        """The carrier's own tools use the name without our prefix."""
        full = self._full_name(name)
        return (self._variables.get(full) or self._variables.get(full.removeprefix("DIALGRAPH_"), "")).strip()

    def _full_name(self, name: str) -> str:
        return f"DIALGRAPH_{self.name.upper()}_{name}"


def international(number: str | None) -> str | None:
    """For carriers that leave out the +."""
    return f"+{number}" if number and number.isdigit() else number


def with_query(url: str, parameters: Mapping[str, str]) -> str:
    if len(url := f"{url}?{urlencode(parameters)}") > MAX_URL_CHARACTERS:
        raise UserError(
            f"The variables make a URL of {len(url):,} characters, and the limit is {MAX_URL_CHARACTERS:,}."
        )
    return url


def element(tag: str, *children: Element, text: str = "", **attributes: str) -> Element:
    if _NOT_XML.search("".join([text, *attributes.values()])):
        raise UserError("A variable has a control character, which XML cannot carry.")
    made = Element(tag, attributes)
    made.text = text
    made.extend(children)
    return made


def document(*verbs: Element) -> str:
    return tostring(element("Response", *verbs), encoding="unicode")
