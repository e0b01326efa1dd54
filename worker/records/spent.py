"""Webhooks and tickets that some worker has taken. Every function blocks."""

import hashlib

import sqlalchemy as sql

from worker.records.database import insert_new
from worker.records.store import Store
from worker.records.tables import spent


def spend(store: Store, fingerprint: str) -> bool:
    """Returns whether it was new. Twilio's and Plivo's signatures never expire, so each is kept for good."""
    with store.transaction(writes=True) as db:
        return bool(db.scalar(insert_new(db, spent).values(digest=_digest(fingerprint)).returning(spent)))


def spent_among(store: Store, fingerprints: list[str]) -> list[str]:
    named = {_digest(fingerprint): fingerprint for fingerprint in fingerprints}
    with store.transaction() as db:
        return [named[digest] for digest in db.scalars(sql.select(spent).where(spent.c.digest.in_(named)))]


def _digest(fingerprint: str) -> bytes:
    return hashlib.sha256(fingerprint.encode(errors="replace")).digest()[:16]
