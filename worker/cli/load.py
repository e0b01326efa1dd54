"""`dialgraph load`."""

import json
import random
import re
import sys
from dataclasses import replace
from pathlib import Path

from rich.console import Console
from rich.table import Table
from rich.text import Text

from worker import UserError
from worker.audio import codec
from worker.callers import line, sources
from worker.callers.api import http_base
from worker.callers.load import trial, views, watch
from worker.callers.load.crowd import Plan
from worker.callers.load.report import FIGURES, Report
from worker.callers.wander import wander
from worker.cli.validate import load_agents
from worker.simulate.script import Action, Script, voiced

WANDERINGS = 200
BACKGROUND_SECONDS = 10
CHATTER = "Hold on a moment while I look for it, because I am sure that I had it here just a minute ago"
# What finding capacity means, unless a limit of the same name is given. Those not measured do not apply.
CAPACITY_LIMITS = {"refused": 0, "unanswered": 0, "gaps": 0, "key_to_audio_p99": 100, "vad_lag_p99": 60}
CAPACITY_LIMITS |= {"first_audio_p99": 2000, "speech_to_audio_p99": 2000}


def scripts(
    files: list[str], graph: Path | None, variables: dict[str, str], seed: int
) -> list[tuple[Script, float]]:
    if bool(files) == bool(graph):
        raise UserError("Give --graph for callers who wander it, or else one or more --script.")
    if graph:
        agent, rng = load_agents([graph])[0], random.Random(seed)
        return [(Script(wander(agent, variables, rng)), 1) for _ in range(WANDERINGS)]
    weighted = [re.fullmatch(r"(.+):(\d+\.?\d*)", file) or [file, file, "1"] for file in files]
    if not any(float(match[2]) for match in weighted):
        raise UserError("At least one script needs a weight above 0.")
    loaded = [(sources.load(Path(match[1])), float(match[2])) for match in weighted]
    return [(script, weight / len(scripts)) for scripts, weight in loaded for script in scripts]


def on_the_line(
    mix: list[Script], noise_dbfs: float, chatter: float, model_dir: Path
) -> tuple[list[Script], list[bytes]]:
    """The scripts with their speech over hiss, and the frames that go in between."""

    def adapted(action: Action) -> Action:
        # Talk holds the silence timer, so there is nothing to time it against.
        seconds = 0 if chatter and action.verb == "silence" else action.seconds
        return action._replace(audio=noisy.get(action.audio, b""), seconds=seconds)

    *mix, talk = voiced([*mix, Script([Action("say", text=CHATTER)] if chatter else [])], model_dir)
    size = BACKGROUND_SECONDS * codec.RATE
    background = (talk.steps[0].audio * 3 if chatter else b"")[: int(chatter * size)].ljust(
        size, codec.SILENCE
    )
    speech = {action.audio for script in mix for action in script.steps if action.audio}
    noisy = {audio: line.over_hiss(audio, noise_dbfs) for audio in speech}
    mix = [replace(script, steps=list(map(adapted, script.steps))) for script in mix]
    return mix, line.frames(line.over_hiss(background, noise_dbfs))


def limits(given: list[str]) -> dict[str, float]:
    matches = [re.fullmatch(rf"({'|'.join(FIGURES)})=(\d+\.?\d*)", limit) for limit in given]
    if not all(matches):
        raise UserError(f"--limit takes NAME=NUMBER, with times in ms. The names are {', '.join(FIGURES)}.")
    return {"failed": 0} | {match[1]: float(match[2]) for match in matches if match}


def watcher(url: str, pid: int | None, token: str) -> watch.Watch:
    if pid:
        return watch.by_pid(pid)
    if not token:
        return lambda: None
    return watch.by_metrics(f"{http_base(url)}/metrics", token)


def run(
    plan: Plan, watching: watch.Watch, asked: dict[str, float], find: bool, as_json: bool, html: Path | None
) -> int:
    """Returns the exit code."""

    def one(plan: Plan) -> Report:
        report = trial.run(plan, watching, asked, _show_progress)
        if find:
            report.limits = {
                name: n for name, n in CAPACITY_LIMITS.items() if name in report.figures()
            } | asked
            print(f"\r{plan.calls} calls: {views.verdict(report)}".ljust(90), file=sys.stderr)
        return report

    if html:
        html.touch()  # Fails now, rather than after the test.
    reports = trial.find_capacity(plan, one) if find else [one(plan)]
    best = max((r for r in reports if r.passed), key=lambda r: r.plan.calls, default=reports[-1])
    headline, result = views.verdict(best), best.as_json()
    if find:
        capacity = best.plan.calls if best.passed else 0
        above = min((r for r in reports if not r.passed), key=lambda r: r.plan.calls, default=None)
        headline = f"Capacity: {capacity} calls." + (
            f" At {above.plan.calls}: {views.verdict(above)}" if above else ""
        )
        result |= {"capacity": capacity, "trials": [report.as_json() for report in reports]}
    if html:
        html.write_text(views.page(headline, sorted(reports, key=lambda r: r is not best)), "utf-8")
    if as_json:
        print(json.dumps(result, indent=2))
    else:
        table = Table.grid(padding=(0, 3))
        for label, text in views.rows(best):
            table.add_row(Text(label, "bold"), Text(text))
        Console().print("", table, "", Text(headline, "green" if best.passed else "red"), sep="\n")
    return 3 if best.fell_behind else 0 if best.passed else 1


def _show_progress(report: Report) -> None:
    (second, _), total, at = report.seconds[-1], report.total, len(report.seconds)
    length = int(report.plan.ramp_seconds + report.plan.seconds)
    if at <= length and (sys.stderr.isatty() or at % 5 == 0):
        slowest = max((wait for waits in second.waits.values() for wait in waits), default=0)
        counts = f"{second.live} live, {total.refused} refused, {len(total.failures)} failed"
        text = f"{at} of {length} s: {counts}, slowest answer {1000 * slowest:.0f} ms"
        print(f"\r{text:<90}" if sys.stderr.isatty() else f"{text}\n", end="", file=sys.stderr, flush=True)
