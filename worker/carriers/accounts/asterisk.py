"""An Asterisk dialplan. It dials the stream itself, and has no webhook to answer."""

from collections.abc import Mapping

from worker import UserError
from worker.carriers.accounts.account import Reply
from worker.carriers.accounts.unsigned import Unsigned


class Asterisk(Unsigned):
    name, call_id_field = "asterisk", "call_id"

    def connect(self, stream_url: str, call_id: str, parameters: Mapping[str, str]) -> Reply:
        raise UserError(f"Asterisk needs no webhook. Give websocket_client.conf the uri {stream_url}")

    def outcome(self, number: str | None) -> Reply:
        return Reply(number or "", "text/plain")
