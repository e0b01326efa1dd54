"""Recordings in the forms that other programs read."""

import csv
import io
import json
from collections.abc import Iterable, Iterator
from typing import Any

from worker import UserError
from worker.audio import codec
from worker.records import tape
from worker.records.recording import Recording
from worker.records.rerun import result_of

_COLUMNS = ["run_id", "agent", "started_at", "duration_seconds", "number", "end_reason", "graph_version"]
_COLUMNS += ["transferred_to", "node_path", "node_extracted_data", "warnings", "transcript"]


def summary(recording: Recording) -> dict[str, Any]:
    header = recording.header
    return result_of(recording) | {"number": recording.number, "graph_version": header.graph_version}


def as_json(recordings: Iterable[Recording]) -> Iterator[bytes]:
    yield b"["
    for number, recording in enumerate(recordings):
        yield b",\n"[not number :] + json.dumps(summary(recording)).encode()
    yield b"\n]\n"


def as_csv(recordings: Iterable[Recording]) -> Iterator[bytes]:
    yield b"\xef\xbb\xbf" + _csv_row(_COLUMNS)  # Without the mark, Excel misreads UTF-8.
    for result in map(summary, recordings):
        cells = result | result["timings"]
        cells["node_path"], cells["warnings"] = (
            " -> ".join(result["node_path"]),
            "\n".join(result["warnings"]),
        )
        cells["node_extracted_data"] = json.dumps(result["node_extracted_data"], ensure_ascii=False)
        cells["transcript"] = "\n".join(f"{line['role']}: {line['text']}" for line in result["transcript"])
        yield _csv_row([cells.get(name) for name in _COLUMNS])


def _csv_row(cells: list[Any]) -> bytes:
    # A spreadsheet would run these as formulas, or take +1555... for a number.
    texts = (
        f"'{c}" if isinstance(c, str) and c.lstrip().startswith(("=", "+", "-", "@")) else c for c in cells
    )
    csv.writer(line := io.StringIO()).writerow(texts)
    return line.getvalue().encode(errors="replace")


def as_wav(recording: Recording) -> bytes:
    """The caller is on the left, and the agent on the right."""
    if not recording.sounds:
        raise UserError("That call has no audio. Audio is kept only by serve --record-audio.")
    return codec.stereo_wav(tape.track(recording.sounds, "caller"), tape.track(recording.sounds, "agent"))
