"""A report for people: as rows for the terminal, and as one HTML page that needs no network."""

import io
from collections import Counter
from html import escape
from math import isfinite, nan

from worker.callers.load.report import RANKS, WAITS, Report, percentile

_LABELS = {
    "first_audio": "Time to first audio",
    "key_to_audio": "Key to audio",
    "speech_to_audio": "Speech to audio",
    "event_to_audio": "Event to audio",
    "silence_error": "Silence-timer error",
}
_STYLE = """body { font: 15px/1.5 system-ui; max-width: 60em; margin: 2em auto; padding: 0 1em; color: #222 }
th { text-align: left; padding-right: 2em; vertical-align: top } tr { border-bottom: 1px solid #ddd }
table { border-collapse: collapse; width: 100% } svg { width: 100%; height: auto; margin-top: 2em }"""


def verdict(report: Report) -> str:
    if report.fell_behind:
        lag = f"The callers fell {report.own_lag_ms:g} ms behind, so these figures say little of the server."
        return f"{lag} Add --processes or cores, or ask for fewer calls."
    return f"Failed: {'; '.join(broken)}." if (broken := report.broken()) else "Passed."


def rows(report: Report) -> list[tuple[str, str]]:
    figures, total = report.figures(), report.total
    table = [("Calls", f"{total.started} dialled, {report.peak_calls} at once, {total.refused} refused")]
    for kind in (kind for kind in WAITS if kind in total.waits):
        ranks = ", ".join(f"{rank} {_milliseconds(figures[f'{kind}_{rank}'])}" for rank in RANKS)
        table.append((_LABELS[kind], f"{ranks}, over {len(total.waits[kind])}"))
    gaps = total.waits.get("gap", [])
    table.append(("Unanswered inputs", f"{figures['unanswered']:g}"))
    table.append(
        ("Gaps in playback", f"{len(gaps)}" + (f", the longest {1000 * max(gaps):.0f} ms" if gaps else ""))
    )
    table += [("Failed", f"{n}: {cause}") for cause, n in Counter(total.failures).most_common(10)] or [
        ("Failed", "0")
    ]
    if "cpu_ms_per_call_second" in figures:
        table.append(
            (
                "Server CPU",
                "{cpu_percent:.0f}% of a core, {cpu_ms_per_call_second} ms a call-second".format_map(figures),
            )
        )
        table.append(
            (
                "Server memory",
                "{memory_mb:.0f} MB, {memory_kb_per_call:.0f} kB more a call".format_map(figures),
            )
        )
    else:
        table.append(
            ("Server CPU and memory", "Not measured. Give --api-token, or --pid for another server.")
        )
    if "vad_lag_p99" in figures:
        table.append(("Voice detection lag", f"p99 within {figures['vad_lag_p99']:g} ms"))
    return [*table, ("Callers' own lag", f"{report.own_lag_ms:g} ms")]


def page(headline: str, reports: list[Report]) -> str:
    parts = [
        f"<!doctype html><html lang=en><meta charset=utf-8><title>Load test</title><style>{_STYLE}</style>"
    ]
    parts.append(f"<h1>Load test</h1><p>{escape(headline)}")
    for report in reports:
        load = (
            f"{report.plan.calls} calls" if report.plan.calls else f"{report.plan.rate:g} new calls a second"
        )
        parts.append(
            f"<h2>{load}</h2>" + (f"<p>{escape(verdict(report))}" if len(reports) > 1 else "") + "<table>"
        )
        parts += [f"<tr><th>{escape(label)}<td>{escape(text)}" for label, text in rows(report)]
        parts.append(f"</table>{_plots(report)}")
    return "\n".join(parts)


def _milliseconds(value: float) -> str:
    return f"{value:.1f} ms" if isfinite(value) else "unanswered"


def _plots(report: Report) -> str:
    from matplotlib.figure import Figure

    seconds, times = [second for second, _ in report.seconds], range(1, len(report.seconds) + 1)
    panels: dict[str, dict[str, list[float]]] = {
        "Calls": {
            "live": [s.live for s in seconds],
            "refused": [s.refused for s in seconds],
            "failed": [len(s.failures) for s in seconds],
        }
    }
    for kind in (kind for kind in WAITS if kind in report.total.waits):
        panels[f"{_LABELS[kind]}, ms"] = {
            rank: [1000 * percentile(s.waits.get(kind, [nan]), share) for s in seconds]
            for rank, share in RANKS.items()
        }
    if shares := dict(report.cpu_shares()):
        panels["Server CPU, % of a core"] = {"CPU": [100 * shares.get(time, nan) for time in times]}
        panels["Server memory, MB"] = {
            "resident": [r.memory_bytes / 1e6 if r else nan for _, r in report.seconds]
        }
    panels["Callers' own lag, ms"] = {"p99": [1000 * s.lag for s in seconds]}
    figure = Figure((10, 2.4 * (height := (len(panels) + 1) // 2)), layout="constrained")
    for number, (title, lines) in enumerate(panels.items(), 1):
        axes = figure.add_subplot(height, 2, number, title=title, xlabel="seconds")
        for label, values in lines.items():
            axes.plot(times, values, ".-", label=label, markersize=4)
        axes.set(xlim=(0, len(times) + 1), ylim=(min(0, axes.get_ylim()[0]), 1.1 * axes.get_ylim()[1]))
        axes.legend(fontsize="small")
    figure.savefig(
        svg := io.StringIO(), format="svg", metadata=dict.fromkeys(("Creator", "Date", "Format", "Type"))
    )
    return svg.getvalue()[svg.getvalue().index("<svg") :]
