"""The one file that takes recordings to another machine."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import msgspec
from msgspec import Struct

from worker import UserError
from worker.audio import RATE
from worker.call.journal import Decision, Utterance
from worker.call.vocabulary import Connected
from worker.graph.document import MAX_DEPTH, check_contents
from worker.records.recording import FORMAT_VERSION, Entry, Header, Recording, Sound, decode_entry, encode

MAX_LINE_BYTES, MAX_LINE_DEPTH = 32_000_000, 2 * MAX_DEPTH
# Between its sounds, a call is exported as silence, which a few bytes could otherwise make gigabytes of.
MAX_UNRECORDED_SECONDS = 3600
_MARK = b'"dialgraph_recording"'


class _Timings(Struct):
    started_at: str
    duration_seconds: float


class _Result(Struct):
    """What showing a result relies on."""

    node_path: list[str]
    node_extracted_data: dict[str, Any]
    end_reason: str | None
    transcript: list[Utterance]
    decisions: list[Decision]
    timings: _Timings
    warnings: list[str]
    transferred_to: str | None = None


def lines(recording: Recording) -> Iterator[bytes]:
    """The result comes early, so that a file that is cut short still tells the whole story."""
    yield encode(recording.header) + b"\n"
    yield json.dumps({"result": recording.result}).encode() + b"\n"
    yield b'{"graph":%b}\n' % recording.graph.encode()
    yield from (encode(part) + b"\n" for parts in (recording.entries, recording.sounds) for part in parts)
    yield b'{"end":%d}\n' % (len(recording.entries) + len(recording.sounds))


def is_recording(path: Path) -> bool:
    with path.open("rb") as file:
        return _MARK in file.read(4096)


def read(path: Path) -> Iterator[Recording]:
    """Everything that is intact. A recording with a part missing says so in its `problem`."""
    recording, ended = None, False
    with path.open("rb") as file:
        for number, raw in enumerate(iter(lambda: file.readline(MAX_LINE_BYTES), b""), 1):
            if not (line := raw.removeprefix(b"\xef\xbb\xbf").strip()):
                continue
            if not recording or ended or line.startswith(b"{" + _MARK):
                yield from [_closed(recording, ended)] if recording else []
                recording, ended = _opened(line, f"{path}, line {number}"), False
                continue
            try:
                ended = _add(recording, line)
            except (ValueError, TypeError, RecursionError):
                fault = "is damaged" if raw.endswith(b"\n") else "is cut short"
                recording.problem = recording.problem or f"the file {fault} at line {number}"
    if not recording:
        raise UserError(f"{path} is empty.")
    yield _closed(recording, ended)


def _opened(line: bytes, where: str) -> Recording:
    try:
        check_contents(msgspec.json.decode(line), MAX_LINE_DEPTH)
        recording = Recording(msgspec.json.decode(line, type=Header))
    except (ValueError, RecursionError) as error:
        why = "is cut short, damaged or from a newer Dialgraph" if _MARK in line else "is not there"
        raise UserError(f"{where}: the header of a recording {why} ({error}).") from error
    if (version := recording.header.dialgraph_recording) != FORMAT_VERSION:
        recording.problem = f"it is in format {version}, from a newer Dialgraph; upgrade to read all of it"
    return recording


def _add(recording: Recording, line: bytes) -> bool:
    """Returns whether the line was the last. An entry after a gap would mislead, so it is left out."""
    check_contents(msgspec.json.decode(line), MAX_LINE_DEPTH)
    parts = msgspec.json.decode(line, type=dict[str, msgspec.Raw])
    if "fact" in parts:
        entries: list[Entry] = [] if recording.problem else recording.entries
        if isinstance((entry := decode_entry(line)).fact, Connected) == bool(recording.entries):
            raise ValueError("a call connects once, and first")
        entries.append(entry)
    elif "audio" in parts:
        recording.sounds.append(msgspec.json.decode(line, type=Sound))
    elif "graph" in parts:
        recording.graph = bytes(parts["graph"]).decode()
    elif "result" in parts:
        msgspec.convert(result := json.loads(bytes(parts["result"])), _Result | None)
        recording.result = result
    elif "end" in parts and int(bytes(parts["end"])) != len(recording.entries) + len(recording.sounds):
        recording.problem = recording.problem or "some of its lines are missing"
    return "end" in parts


def _closed(recording: Recording, ended: bool) -> Recording:
    latest = sum(len(sound.audio) for sound in recording.sounds) / RATE + MAX_UNRECORDED_SECONDS
    if any(abs(sound.at) > latest for sound in recording.sounds):
        recording.sounds, recording.problem = [], recording.problem or "the times of its audio are damaged"
    if not (ended or recording.problem):
        recording.problem = "the file is cut short"
    return recording
