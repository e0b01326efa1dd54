"""Logging that a blocked terminal cannot stall, and that no token gets through.

A line about a call begins "call %r", with its run_id, which JSON lines also give as a field.
"""

import json
import logging
import queue
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import UTC, datetime
from logging.handlers import QueueHandler, QueueListener

MAX_WAITING_LINES = 100_000


class _Redacting(logging.Formatter):
    def __init__(self, secrets: list[str], as_json: bool) -> None:
        super().__init__("%(message)s" if as_json else "%(asctime)s %(levelname)s %(message)s")
        self._secrets, self._as_json = list(filter(None, secrets)), as_json

    def format(self, record: logging.LogRecord) -> str:
        line = self._masked(super().format(record))
        if not self._as_json:
            return line
        time = datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds")
        fields = {"time": time, "level": record.levelname.lower(), "pid": record.process, "message": line}
        if str(record.msg).startswith("call %r") and isinstance(record.args, tuple):
            fields["run_id"] = self._masked(str(record.args[0]))
        return json.dumps(fields)

    def _masked(self, text: str) -> str:
        for secret in self._secrets:
            text = text.replace(secret, "[token]")
        return text


class _Dropping(QueueHandler):
    def enqueue(self, record: logging.LogRecord) -> None:
        with suppress(queue.Full):
            super().enqueue(record)


@contextmanager
def logging_to_stderr(level: int, secrets: list[str], as_json: bool = False) -> Iterator[None]:
    lines: queue.Queue[logging.LogRecord] = queue.Queue(MAX_WAITING_LINES)
    handler = _Dropping(lines)
    handler.setFormatter(_Redacting(secrets, as_json))
    logging.getLogger("worker").setLevel(level)
    logging.root.addHandler(handler)
    try:
        listener = QueueListener(lines, logging.StreamHandler())
        listener.start()
        yield
    finally:
        logging.root.removeHandler(handler)
        listener.stop()
