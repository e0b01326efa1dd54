"""What every worker does for the store that they share: end dead workers' calls, and delete old ones."""

import asyncio
import logging
import time

from worker import UserError
from worker.metrics import Metrics
from worker.records.roll import Roll
from worker.records.search import LIVE, Filter
from worker.records.store import CALLS_A_TRANSACTION, Store, StoreError
from worker.records.tables import calls

log = logging.getLogger(__name__)

WATCH_SECONDS, EXPIRE_SECONDS = 1.0, 10.0


async def keep_watch(store: Store, metrics: Metrics) -> None:
    roll, fault = Roll(store), ""
    while True:
        try:
            while lost := await asyncio.to_thread(roll.settle_lost):
                metrics.lost.inc(lost)
                log.warning("%d calls were lost with their worker.", lost)
            fault = ""
        except (UserError, OSError) as error:
            if fault != (fault := str(error)):
                log.error("Cannot look for lost calls. %s", error)
        await asyncio.sleep(WATCH_SECONDS)


async def keep_expiring(store: Store, days: float) -> None:
    while days:
        try:
            while await asyncio.to_thread(_delete_some, store, time.time() - days * 86_400):
                await asyncio.sleep(0.1)  # In SQLite, live calls' logs wait for the same lock.
        except StoreError as error:
            log.error("Old calls were not deleted. %s", error)
        await asyncio.sleep(EXPIRE_SECONDS)


def _delete_some(store: Store, before: float) -> bool:
    expired = Filter(until=before).newest(CALLS_A_TRANSACTION).where(calls.c.seconds.is_not(None))
    with store.transaction() as db:
        old = list(db.scalars(expired))
    store.delete(old)
    # A busy worker soon overwrites those copies anyway.
    if old and not store.ids(Filter(end_reason=LIVE), 1):
        store.scrub()
    return bool(old)
