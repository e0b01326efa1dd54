"""Calls a core on a keypad menu, beside Pipecat, and how the worker behaves at and past its limit.

Each caller sends a 20 ms frame every 20 ms: hiss, with 1.2 s of speech every 10 s. It presses a key every
2 to 6 s, hears a 3 s prompt, and returns marks at playout time. All callers are `dialgraph load`.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
import venv
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import psutil
from harness import CALLER_CORE, TOKEN, WORKER_CORE, Worker, chosen, serving, standing_in
from matplotlib.figure import Figure
from speech import DELAYS, HOSTED, QUESTION, graph, words

from worker.audio import codec
from worker.audio.files import write_wav
from worker.audio.vad import Silero, Track, Voicing
from worker.callers import line
from worker.cli.options import MODEL_DIR
from worker.hosting import listening
from worker.services import models

HERE = Path(__file__).parent
PIPECAT = "pipecat-ai[websocket,silero]==1.15.0"
SHOWN = (
    "key_to_audio_p50",
    "key_to_audio_p99",
    "speech_to_audio_p50",
    "speech_to_audio_p99",
    "first_audio_p99",
)
SHOWN += ("gaps", "unanswered", "failed", "refused", "vad_lag_p99", "cpu_percent", "cpu_ms_per_call_second")
SHOWN += ("memory_kb_per_call",)

options = argparse.Namespace(seconds=15, pipecat_venv=MODEL_DIR.parent / "pipecat-1.15.0")
scratch = tempfile.TemporaryDirectory()
FILES = Path(scratch.name)
NODES = [
    {
        "id": here,
        "node_type": "static",
        "audio_file": str(FILES / "prompt.wav"),
        "repeat_after_silence_seconds": 8,
        "edges": [{"to_node_id": there, "condition_type": "event", "event_name": "dtmf:1"}],
    }
    for here, there in ("ab", "ba")
]
MENU = {"current_node_id": "a", "nodes": NODES}
KEYS = ["--script", "keys.yaml", "--chatter=0.12"]


def write_files() -> None:
    prompt = words(
        "You have reached the accounts menu, so please press any key to go on", "en_US-john-medium"
    )
    write_wav(FILES / "prompt.wav", prompt[: 3 * codec.RATE].ljust(3 * codec.RATE, codec.SILENCE))
    (FILES / "keys.yaml").write_text("- wait: 2-6\n- press: 1\n- repeat\n")
    (FILES / "short.yaml").write_text("- wait: 0.5\n- press: 1\n- wait: 0.5\n- hangup\n")
    (FILES / "talk.yaml").write_text("- listen\n- wait: 0.5-2.5\n- play: answer.wav\n- repeat\n")


def load(url: str, *flags: str) -> dict:
    command = [sys.executable, "-m", "worker", "load", url, "--json", f"--seconds={options.seconds}", *flags]
    environment = os.environ | {"DIALGRAPH_API_TOKEN": TOKEN, "DIALGRAPH_STREAM_TOKEN": TOKEN}
    done = subprocess.run(command, cwd=FILES, env=environment, capture_output=True, text=True)
    return json.loads(done.stdout or sys.exit(done.stderr))


def show(label: str, report: dict) -> dict:
    figures = " ".join(f"{name}={report['figures'][name]}" for name in SHOWN if name in report["figures"])
    state = "CALLERS BEHIND" if report["generator_fell_behind"] else report["broken_limits"] or "ok"
    print(f"{label}: {report['peak_calls']} calls, {state}, callers' lag {report['generator_lag_ms']} ms")
    print(f"    {figures}")
    return report


def climb(label: str, start, steps: list[int], *flags: str) -> list[dict]:
    """A fresh server for each step, until one breaks a limit."""
    reports = []
    for calls in steps:
        with start() as (url, watch):
            reports.append(show(label, load(url, f"--calls={calls}", *watch, *flags)))
        if not reports[-1]["passed"]:
            break
    return reports


def limits(**named: float) -> list[str]:
    return [
        f"--limit={name}={value}"
        for name, value in ({"gaps": 0, "unanswered": 0, "refused": 0} | named).items()
    ]


@contextmanager
def ours(agent: dict = MENU, *flags: str, **variables: str) -> Iterator[tuple[str, list[str]]]:
    with serving(agent, *flags, **variables) as worker:
        yield worker.url, ["--limit=vad_lag_p99=60", "--rate=50"]


def pipecat_python() -> Path:
    if not (installed := options.pipecat_venv / "installed").exists():
        venv.create(options.pipecat_venv, with_pip=True)
        subprocess.run(
            [options.pipecat_venv / "bin/pip", "install", "-q", PIPECAT, "uvloop", "uvicorn"], check=True
        )
        installed.touch()
    return options.pipecat_venv / "bin/python"


@contextmanager
def pipecat() -> Iterator[tuple[str, list[str]]]:
    with listening("127.0.0.1", 0) as (listener, url):
        command = [pipecat_python(), HERE / "pipecat_bot.py", str(fd := listener.fileno())]
        os.sched_setaffinity(0, {WORKER_CORE})
        with psutil.Popen([*command, FILES / "prompt.wav"], pass_fds=[fd], stdout=subprocess.PIPE) as process:
            os.sched_setaffinity(0, {CALLER_CORE})
            try:
                process.stdout.readline()
                yield (
                    f"ws{url.removeprefix('http')}/stream/twilio/agent",
                    [f"--pid={process.pid}", "--rate=5"],
                )
            finally:
                process.kill()


def keypad() -> None:
    """Pipecat is allowed 100 ms at p99, and we are allowed 20."""
    runs = {
        "Pipecat, tuned": climb(
            "Pipecat", pipecat, list(range(40, 200, 10)), *KEYS, *limits(key_to_audio_p99=100)
        ),
        "Dialgraph": climb(
            "Dialgraph", ours, [300, *range(700, 2000, 100)], *KEYS, *limits(key_to_audio_p99=20)
        ),
    }
    best = [
        max((r for r in reports if r["passed"]), key=lambda r: r["peak_calls"]) for reports in runs.values()
    ]
    cpu = [report["figures"]["cpu_ms_per_call_second"] for report in best]
    ratio = best[1]["peak_calls"] / best[0]["peak_calls"]
    print(f"Ratio: {ratio:.1f} times the calls, on 1/{cpu[0] / cpu[1]:.1f} of the CPU a call")
    figure = Figure((9, 3.2), layout="constrained")
    titles = {"cpu_percent": "CPU, % of one core", "key_to_audio_p99": "Key to audio p99, ms"}
    for axes, (name, title) in zip(figure.subplots(1, 2), titles.items(), strict=True):
        for label, reports in runs.items():
            held = [r for r in reports if r["passed"]]
            axes.plot([r["peak_calls"] for r in held], [r["figures"][name] for r in held], "o-", label=label)
        axes.set(title=title, xlabel="calls held within the limits", xlim=0, ylim=0)
        axes.legend()
    figure.savefig(HERE.parent / "docs/capacity.png", dpi=110)


def noisy() -> None:
    """Talk that never stops keeps the gate open, so every window goes to the model."""
    flags = ["--script", "keys.yaml", "--chatter=1", "--noise=-30", *limits(key_to_audio_p99=20)]
    climb("Gate never closes", ours, list(range(600, 1500, 100)), *flags)


def overload() -> None:
    with ours() as (url, watch):
        # A refused caller's place is dialled again, so calls go on arriving for the whole run.
        show(
            "Offered 3,000",
            load(
                url,
                *KEYS,
                *watch,
                "--calls=3000",
                "--rate=100",
                "--limit=key_to_audio_p99=20",
                "--limit=gaps=0",
            ),
        )


def generator() -> None:
    """One process of callers, with no talk, so that the worker is not what gives way."""
    with ours() as (url, _):
        show("One process", load(url, "--script", "keys.yaml", "--calls=1500", "--rate=50"))


def churn() -> None:
    def footprint(worker: Worker) -> str:
        time.sleep(3)
        tasks = worker.api.get("/metrics").text.split("\ndialgraph_tasks ")[1].split()[0]
        megabytes = worker.process.memory_info().rss / 1e6
        return f"{megabytes:.1f} MB, {float(tasks):.0f} tasks, {worker.process.num_fds()} files"

    with serving(MENU) as worker:
        print("    idle:", footprint(worker))
        show(
            "100 new calls a second",
            load(worker.url, "--script", "short.yaml", "--rate=100", *limits(first_audio_p99=50)),
        )
        print("    baseline:", footprint(worker))
        report = load(
            worker.url, "--script", "short.yaml", "--rate=200", "--seconds=102", "--hang-ups=0.2", *limits()
        )
        show(f"{report['calls_started']} short calls", report)
        print("    afterwards:", footprint(worker))


def pauses_ms(answer: bytes) -> set[int]:
    """How long after an answer's last frame a pause shows, and so work can start, on each of 40 lines."""
    vad, found = Silero(models.silero(MODEL_DIR)), set()
    for seed in range(40):
        track, hiss = Track(), line.frames(line.over_hiss(codec.SILENCE * 2 * codec.RATE, -50, seed + 1))
        before, pauses = hiss + line.frames(line.over_hiss(answer, -50)), []
        for number, frame in enumerate(before + hiss, 1 - len(before)):
            track.add(frame)
            while track.ready:
                (probability,), (track.state,) = vad.run(track.take_window(), [track.state])
                pauses += [20 * number] if track.judge(probability) is Voicing.PAUSED else []
        found.update(pauses)
    return found


def write_answer() -> int:
    """Finds one whose pause always shows at the same moment, so that any other delay is ours."""
    for _ in range(50):
        answer = words("Yes that would be fine.", "en_US-john-medium")[400:-1200]
        if len(found := pauses_ms(answer := codec.without_trailing_silence(answer))) == 1:
            write_wav(FILES / "answer.wav", answer)
            return found.pop()
    sys.exit("No rendering of the answer had a steady pause.")


def spoken() -> None:
    """Every turn moves to an LLM node: a transcript, a route, a draft, a reply and its audio."""
    ideal = write_answer() + 150 + 300 + 300 + 150
    print(f"With no delay of ours, an answer would take {ideal} ms")
    flags = ["--script", "talk.yaml", "--rate=25"]
    with standing_in(*DELAYS, "--transcript=She accepts.") as variables:
        start = lambda: ours(graph(prompt="Offer a reminder.") | HOSTED, **variables)  # noqa: E731
        climb("Stand-ins", start, options.spoken_steps, *flags, *limits(speech_to_audio_p99=ideal + 50))


def embedded() -> None:
    write_answer()
    flags = ["--script", "talk.yaml"]
    start = lambda: ours(graph(node_type="static", static_message=QUESTION), "--model=none")  # noqa: E731
    climb(
        "Embedded models",
        start,
        [4, 8, 12, 16, 24],
        *flags,
        "--rate=2",
        *limits(speech_to_audio_p99=1000),
    )


if __name__ == "__main__":
    parts, options = chosen(
        __doc__,
        [keypad, noisy, overload, generator, churn, spoken, embedded],
        spoken_steps=[250, 300, 350],
        **vars(options),
    )
    write_files()
    for part in parts:
        part()
