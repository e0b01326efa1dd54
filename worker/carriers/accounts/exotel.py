"""Exotel's flow applets. It signs nothing, so its requests carry the stream token."""

import json
from collections.abc import Mapping
from urllib.parse import urlencode

from worker import UserError
from worker.carriers import parameters as carried
from worker.carriers.accounts.account import Hook, Reply
from worker.carriers.accounts.unsigned import Unsigned

MAX_PAIRS, MAX_CHARACTERS = 3, 256


class Exotel(Unsigned):
    name = "exotel"

    def read_call(self, hook: Hook) -> tuple[str, dict[str, str]]:
        """Its stream gives the numbers, so they need none of the little room that there is."""
        call_id, variables = super().read_call(hook)
        own = ("from_number", "to_number", "user_number", "flow_id", "tenant_id")
        return call_id, {name: value for name, value in variables.items() if name not in own}

    def connect(self, stream_url: str, call_id: str, parameters: Mapping[str, str]) -> Reply:
        query = urlencode(
            carried.packed(parameters, ("ticket", "sample-rate"))
            if len(parameters) > MAX_PAIRS
            else parameters
        )
        if len(query) > MAX_CHARACTERS:
            raise UserError(
                f"The ticket and variables take {len(query)} characters, and Exotel carries {MAX_CHARACTERS}."
            )
        return Reply(json.dumps({"url": f"{stream_url}?{query}"}), "application/json")

    def outcome(self, number: str | None) -> Reply:
        """A Passthru applet branches on the status, and a Connect applet reads the body."""
        body = {"fetch_after_attempt": False, "destination": {"numbers": [number] if number else []}}
        return Reply(json.dumps(body), "application/json", 200 if number else 302)
