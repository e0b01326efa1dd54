"""Knowledge bases: passages and their vectors, in one SQLite file in the data folder."""

import shlex
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from worker import UserError

if TYPE_CHECKING:  # Both are slow to load, and listing or removing files needs neither.
    import faiss

    from worker.services.embedder import Embedder

FILE_NAME, FORMAT_VERSION = "knowledge.sqlite", 1


class Shelf:
    def __init__(self, data_dir: Path) -> None:
        self._path = data_dir / FILE_NAME

    def put(self, vector_id: str, source: str, passages: list[tuple[str, NDArray[np.float32]]]) -> int:
        """In place of whatever the source had before. Returns how many passages that was."""
        self._path.touch(0o600)
        with self._open() as db:
            before = db.execute(
                "DELETE FROM passages WHERE vector_id = ? AND source = ?", (vector_id, source)
            ).rowcount
            rows = ((vector_id, source, text, vector.astype("<f4").tobytes()) for text, vector in passages)
            db.executemany("INSERT INTO passages VALUES (?, ?, ?, ?)", rows)
        return before

    def vectors(self, vector_id: str, source: str) -> dict[str, NDArray[np.float32]]:
        """By passage, so that only the changed parts of a file need be embedded again."""
        query = "SELECT text, vector FROM passages WHERE vector_id = ? AND source = ?"
        return {text: np.frombuffer(vector, "<f4") for text, vector in self._select(query, vector_id, source)}

    def sources(self) -> list[tuple[str, str, int]]:
        return self._select("SELECT vector_id, source, count(*) FROM passages GROUP BY 1, 2")

    def base(self, vector_id: str) -> "Base":
        import faiss

        from worker.services.embedder import DIMENSIONS

        if not (rows := self._select("SELECT text, vector FROM passages WHERE vector_id = ?", vector_id)):
            fix = f"Make it with: dialgraph knowledge add {shlex.quote(vector_id)} FILES..."
            raise UserError(f"there is no knowledge base {vector_id!r} in {self._path.parent}. {fix}")
        index = faiss.IndexFlatIP(DIMENSIONS)
        index.add(np.frombuffer(b"".join(vector for _, vector in rows), "<f4").reshape(-1, DIMENSIONS))
        return Base([text for text, _ in rows], index)

    def _select(self, query: str, *values: str) -> list[Any]:
        if not self._path.exists():
            return []
        with self._open() as db:
            return db.execute(query, values).fetchall()

    @contextmanager
    def _open(self) -> Iterator[sqlite3.Connection]:
        try:
            with closing(sqlite3.connect(self._path)) as db, db:
                if (version := db.execute("PRAGMA user_version").fetchone()[0]) > FORMAT_VERSION:
                    raise UserError(
                        f"{self._path} is in format {version}, from a newer Dialgraph. Upgrade to open it."
                    )
                if not version:
                    db.execute("CREATE TABLE IF NOT EXISTS passages (vector_id, source, text, vector)")
                    db.execute("CREATE INDEX IF NOT EXISTS by_source ON passages (vector_id, source)")
                    db.execute(f"PRAGMA user_version = {FORMAT_VERSION}")
                yield db
        except sqlite3.Error as error:
            raise UserError(f"Cannot use {self._path}: {error}.") from error


class Base(NamedTuple):
    texts: list[str]
    vectors: "faiss.IndexFlatIP"


def nearest(embedder: "Embedder", bases: list[Base], query: str, count: int) -> list[str]:
    """An exact search. At this size it takes less time than embedding the query."""
    import faiss

    faiss.omp_set_num_threads(1)
    vector, found = embedder.embed(query)[None], list[tuple[float, str]]()
    for texts, vectors in bases:
        (scores,), (places,) = vectors.search(vector, min(count, len(texts)))
        found += zip(scores, (texts[place] for place in places), strict=True)
    return list(dict.fromkeys(text for _, text in sorted(found, reverse=True)))[:count]
