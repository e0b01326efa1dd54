"""`dialgraph calls`, apart from `show`."""

import json
import sys
from collections.abc import Iterable
from datetime import UTC, datetime
from pathlib import Path

from worker import UserError
from worker.atomic import draft
from worker.cli.selection import Selection
from worker.cli.timeline import show_table
from worker.records import portable, search
from worker.records.search import LIVE, Filter

_FORMATS = {".json": "json", ".csv": "csv", ".wav": "wav", ".jsonl": "recording"}


def list_calls(selection: Selection, as_json: bool) -> None:
    with selection.store.transaction() as db:
        rows = search.summaries(db, selection.which, selection.limit)
    if as_json:
        print(json.dumps(list(map(search.dated, rows)), indent=2))
        return
    table = [["Run id", "Agent", "Began", "Seconds", "Number", "Ended", "On node"]]
    for row in rows:
        time = datetime.fromtimestamp(row["started_at"], UTC)
        began, seconds = f"{time.astimezone():%Y-%m-%d %H:%M:%S %Z}", row["seconds"]
        how = [row["number"] or "", row["end_reason"] or LIVE, row["last_node"] or ""]
        table.append([row["run_id"], row["agent"], began, "" if seconds is None else f"{seconds:.1f}", *how])
    show_table(table)
    if not rows or len(rows) == selection.limit:
        print(
            f"These are the newest {len(rows)}. --limit shows more." if rows else "No call matches.",
            file=sys.stderr,
        )


def funnel(selection: Selection, as_json: bool) -> None:
    with selection.store.transaction() as db:
        funnels = search.funnels(db, selection.which)
    if as_json:
        print(json.dumps({agent: vars(found) for agent, found in funnels.items()}, indent=2))
        return
    table = [["Agent", "Node", "Calls", "Share", "Ended there"]]
    for agent, found in funnels.items():
        for node, calls in found.reached.most_common():
            endings = ", ".join(f"{count} {why}" for why, count in found.ended.get(node, {}).items())
            table.append([agent, node, str(calls), f"{calls / found.calls:.1%}", endings])
    show_table(table)


def export(selection: Selection, form: str | None, output: Path | None) -> None:
    from worker.records import exports  # It loads NumPy, which a listing can do without.

    if not (form := form or (_FORMATS.get(output.suffix.lower()) if output else "json")):
        raise UserError(f"Give --format, or a file that ends in {', '.join(_FORMATS)}.")
    if form == "wav":
        save(output, [exports.as_wav(selection.only(audio=True))])
    elif form == "recording":
        save(output, (line for each in selection.recordings(audio=True) for line in portable.lines(each)))
    else:
        save(output, (exports.as_csv if form == "csv" else exports.as_json)(selection.recordings(log=False)))


def save(output: Path | None, chunks: Iterable[bytes]) -> None:
    """A file is for its owner alone, as the store is, and replaces another only once it is whole."""
    if output is None:
        sys.stdout.buffer.writelines(chunks)
    elif output.exists() and not output.is_file():
        with output.open("wb") as device:
            device.writelines(chunks)
    else:
        with draft(output := output.resolve(), chunks, 0o600) as finished:
            finished.replace(output)


def delete(selection: Selection) -> None:
    if not selection.names and selection.which == Filter():
        raise UserError("Name the calls to delete, by run_id or with a filter such as --number.")
    store = selection.store
    ids = (
        [id for name in selection.names for id in selection.ids(name)] if selection.names else selection.ids()
    )
    live = set(store.ids(Filter(end_reason=LIVE))).intersection(ids)
    store.delete(finished := [id for id in dict.fromkeys(ids) if id not in live])
    print(f"Deleted {len(finished)} call{'s' * (len(finished) != 1)}.")
    if not store.scrub():
        raise UserError(
            "The store was busy, so its write-ahead log may have copies. The next delete will empty it."
        )
    if live:
        raise UserError(f"{len(live)} more are still live. Delete them once they have ended.")
