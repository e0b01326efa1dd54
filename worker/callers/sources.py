"""Every kind of file that a synthetic caller can follow."""

from pathlib import Path

from worker import UserError
from worker.audio import codec
from worker.audio.files import read_audio
from worker.audio.formats import OURS, Transcoder
from worker.call.vocabulary import KeyPressed
from worker.carriers.streams import CODECS
from worker.carriers.wire import Started, StreamError
from worker.records import portable
from worker.simulate import script
from worker.simulate.script import Action, Script
from worker.simulate.script_writing import performance

AUDIO_SUFFIXES = (".wav", ".mp3", ".flac", ".ogg")
MAX_CAPTURE_BYTES = 200_000_000
# After the last of the caller's audio, for the answer to begin.
LINGER_SECONDS = 3.0


def load(path: Path) -> list[Script]:
    if path.suffix.lower() in AUDIO_SUFFIXES:
        track = read_audio(path, channel=0)
        return [Script(_leaving(len(track)), name=path.name, track=track)]
    if portable.is_recording(path):
        return list(map(performance, portable.read(path)))
    return [_capture(path)] if path.suffix.lower() in (".jsonl", ".ndjson") else script.load(path)


def _leaving(track_bytes: int) -> list[Action]:
    return [
        Action("at", seconds=track_bytes / codec.RATE + LINGER_SECONDS),
        Action("expect"),
        Action("hangup"),
    ]


def _capture(path: Path) -> Script:
    """A carrier's messages, one to a line. The audio before a key gives its time."""
    if path.stat().st_size > MAX_CAPTURE_BYTES:
        raise UserError(f"{path} is over the limit of {MAX_CAPTURE_BYTES:,} bytes.")
    data = path.read_bytes().removeprefix(b"\xef\xbb\xbf")
    # How each names its call.
    signs = {b'"callId"': "plivo", b'"call_control_id"': "telnyx", b'"stream_sid"': "exotel"}
    wire = CODECS[next((name for sign, name in signs.items() if sign in data[:20_000]), "twilio")]({})
    track, steps, start, inbound = bytearray(), [], None, Transcoder(OURS, OURS)
    for number, line in enumerate(data.splitlines(), 1):
        try:
            received = None if _is_the_agents(line) else wire.receive(line)
        except StreamError as error:
            raise UserError(f"{path}, line {number}: {error}.") from error
        if isinstance(received, Started):
            start, inbound = received, Transcoder(wire.inbound, OURS)
        elif isinstance(received, KeyPressed):
            steps += [Action("at", seconds=len(track) / codec.RATE), Action("tap", received.key)]
        elif isinstance(received, bytes):
            track += inbound.add(received)
    if not (track or steps):
        raise UserError(f"{path} has none of a caller's audio or keys.")
    given = start.parameters if start else {}
    variables = {name: value for name, value in given.items() if name.lower() not in ("token", "ticket")}
    return Script(steps + _leaving(len(track)), variables, path.name, track=bytes(track))


def _is_the_agents(line: bytes) -> bool:
    """A capture may have both directions. Only the carrier numbers its audio or names a track."""
    return not line.strip() or (b'"payload"' in line and not (b'"chunk"' in line or b'"track"' in line))
