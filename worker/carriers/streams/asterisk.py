"""Asterisk's WebSocket channel. We answer in JSON or in plain text, whichever it speaks."""

from typing import Any

from worker.audio.formats import Encoding
from worker.carriers.wire import (
    Codec,
    Complaint,
    Pace,
    Received,
    Started,
    audio_format,
    encode,
    key_pressed,
    parse,
    played,
)

_ENCODINGS: dict[str, Encoding] = {"ulaw": "mulaw", "alaw": "alaw"}
_ENCODINGS |= dict.fromkeys(("slin", "slin16", "slin24"), "pcm16")
_RATES = {"slin16": 16_000, "slin24": 24_000}
MOST_BYTES = 16_000  # A message of 65,500 would hang up the call.


class Asterisk(Codec):
    is_binary = True
    _speaks_json = False

    def receive(self, text: bytes) -> Received:
        is_json = text.lstrip().startswith(b"{")
        match message := parse(text, dict[str, Any]) if is_json else _words(text):
            case {"event": "DTMF_END", "digit": str(digit)}:
                return key_pressed(digit)
            case {"event": "MEDIA_MARK_PROCESSED", "correlation_id": str(name)}:
                return played(name)
            case {"event": "MEDIA_XOFF" | "MEDIA_XON" as event}:
                self.is_paused = event == "MEDIA_XOFF"
            case {"event": "ERROR"}:
                return Complaint("ERROR")
            case {"event": "MEDIA_START"}:
                self._speaks_json = is_json
                return self._start(message)
        return None

    def mark(self, id: int) -> bytes:
        return self._command("MARK_MEDIA", correlation_id=str(id))

    def clear(self) -> bytes:
        self.is_paused = False  # Its queue is about to be empty.
        return self._command("FLUSH_MEDIA")

    def hang_up(self) -> bytes:
        return self._command("HANGUP")

    def _start(self, message: dict[str, Any]) -> Started:
        name = str(message.get("format", "ulaw"))
        self.inbound = self.outbound = audio_format(_ENCODINGS, name, _RATES.get(name, 8000))
        size = str(message.get("optimal_frame_size"))
        is_usable = (
            size.isascii() and size.isdigit() and len(size) < 5 and int(size) >= self.outbound.frame_bytes / 2
        )
        frame = int(size) if is_usable else self.outbound.frame_bytes
        # It stops taking audio at 900 frames.
        seconds = min(12, 600 * frame / self.outbound.bytes_a_second)
        self.pace = Pace(seconds, most_bytes=MOST_BYTES // frame * frame, least_bytes=frame, step_bytes=frame)
        variables = message.get("channel_variables")
        call_id = self._query.get("call_id") or str(message.get("channel_id", ""))
        return Started(call_id, variables if isinstance(variables, dict) else {})

    def _command(self, command: str, **fields: str) -> bytes:
        if self._speaks_json:
            return encode({"command": command, **fields})
        return " ".join([command, *fields.values()]).encode()


def _words(text: bytes) -> dict[str, Any]:
    event, *fields = text.decode(errors="replace").split(" ")
    # Some releases give a mark's name bare.
    pairs = ((field if ":" in field else f"correlation_id:{field}").partition(":") for field in fields)
    return {name: value for name, _, value in pairs} | {"event": event}
