"""Logging that a blocked terminal cannot stall, and that no token gets through."""

import logging
import queue
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from logging.handlers import QueueHandler, QueueListener

MAX_WAITING_LINES = 100_000


class _Redacting(logging.Formatter):
    def __init__(self, secrets: list[str]) -> None:
        super().__init__("%(asctime)s %(levelname)s %(message)s")
        self._secrets = list(filter(None, secrets))

    def format(self, record: logging.LogRecord) -> str:
        line = super().format(record)
        for secret in self._secrets:
            line = line.replace(secret, "[token]")
        return line


class _Dropping(QueueHandler):
    def enqueue(self, record: logging.LogRecord) -> None:
        with suppress(queue.Full):
            super().enqueue(record)


@contextmanager
def logging_to_stderr(level: int, secrets: list[str]) -> Iterator[None]:
    lines: queue.Queue[logging.LogRecord] = queue.Queue(MAX_WAITING_LINES)
    handler = _Dropping(lines)
    handler.setFormatter(_Redacting(secrets))
    logging.getLogger("worker").setLevel(level)
    logging.root.addHandler(handler)
    try:
        listener = QueueListener(lines, logging.StreamHandler())
        listener.start()
        yield
    finally:
        logging.root.removeHandler(handler)
        listener.stop()
