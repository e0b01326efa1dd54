"""`dialgraph calls show`."""

from worker.cli.timeline import echo, printable, row_of, show_ending, show_rows
from worker.records.recording import Recording
from worker.simulate.story import few, tell


def show(recording: Recording) -> None:
    story, header = tell(recording), recording.header
    number = f", from {recording.number}" if recording.number else ""
    echo(printable(f"Call {header.run_id} to {header.agent}{number}, on graph {header.graph_version}"))
    if not story:
        return
    timings = story.result["timings"]
    echo(printable(f"Began {timings['started_at']} and lasted {timings['duration_seconds']:.1f} s") + "\n")
    rows = []
    for beat in story.beats:
        rows += [row_of(beat), *((beat.at, "", why) for why in beat.passed_over)]
    show_rows(rows)
    on_nodes = ", ".join(few([f"{node} {seconds:.1f} s" for node, seconds in story.seconds_on_nodes]))
    waited = [
        (f"Waited for {stage}", f"{sum(each):.0f} ms in {len(each)} requests, at most {max(each):.0f} ms")
        for stage, each in story.waits_ms.items()
    ]
    show_ending(story.result, ("Time on nodes", on_nodes), *waited)
