"""Fuzzes one reader of outside input with atheris. Exits with 1 if it finds a fault.

pip install atheris
python benchmarks/fuzz.py carriers|graphs|recordings SECONDS FOLDER

The folder gets the corpus, and an input for each place that raised what it should not, or was slow.
"""

import io
import json
import os
import random
import sys
import time
import traceback
from collections.abc import Callable, Iterator
from contextlib import redirect_stdout, suppress
from pathlib import Path
from typing import Any

import atheris

with atheris.instrument_imports(include=["worker"]):
    from worker import UserError
    from worker.audio.formats import OURS, Transcoder
    from worker.call import vocabulary as v
    from worker.call.session import Session
    from worker.callers.peers import PEERS
    from worker.carriers.pacer import Pacer
    from worker.carriers.parameters import as_text, as_variables, packed
    from worker.carriers.streams import CODECS
    from worker.carriers.wire import Started, StreamError
    from worker.cli import story
    from worker.graph.agent import Agent
    from worker.graph.loading import load
    from worker.graph.needs import needs
    from worker.records import exports, portable
    from worker.records.recorder import Recorder
    from worker.records.recording import Recording, Sound, decode_header, encode
    from worker.records.redaction import Redactor
    from worker.simulate.retake import compare
    from worker.simulate.virtual import VirtualCall

ROOT = Path(__file__).parent.parent
GRAPHS = [json.dumps(json.loads(path.read_bytes())).encode() for path in ROOT.glob("worker/examples/*.json")]
FORMAT_1 = (ROOT / "tests/records/format_1.jsonl").read_bytes()
SLOW_SECONDS, HUGE_BYTES = 2, 200_000_000
# As JSON text, since Python would not write most of them.
AWKWARD = ["NaN", "-Infinity", "1e999", "1e308", "-1", "0", "1e-320", "1e6", "9" * 30, "9" * 4000, "9" * 5000]
AWKWARD += [
    "null",
    "true",
    "[]",
    "{}",
    '""',
    '" "',
    r'"\ud800"',
    r'"\u0000"',
    r'"\u00b2"',
    '"{a.0}"',
    '"%(a)i"',
]
AWKWARD += [f'"{character * 5000}"' for character in "9.{[ "] + [json.dumps(r'{"a": "\ud800", "b": NaN}')]
AWKWARD += [text for n in (60, 400, 900, 5000) for text in ("[" * n + "]" * n, '{"a":' * n + "0" + "}" * n)]


class Call(VirtualCall):
    """A short one, with its log."""

    def __init__(self, agent: Agent, variables: dict[str, Any]) -> None:
        self.redactor, session = Redactor(agent), Session(agent, "run", variables, 0)
        self.recorder = Recorder(session, self.redactor)
        super().__init__(session)
        for key in "11234#":
            self.run(until=self.now + 3)
            self.feed(v.KeyPressed(key))
        self.feed(v.EventReceived("payment_received", {"reference": "A1"}))
        self.feed(v.Disconnected())

    def feed(self, fact: v.Input) -> None:
        facts = [fact]
        for fact in facts:
            for command in self.recorder.handle(fact, self.now):
                facts += self.obey(command)

    def file(self) -> bytes:
        header, *entries = bytes(self.recorder.lines).splitlines()
        recording = Recording(decode_header(header), self.redactor.graph, result=self.session.result())
        recording.add_entries(entries)
        recording.sounds = [Sound("agent", 0.5, b"abc"), Sound("caller", 1, b"abc")]
        return b"".join(portable.lines(recording))


def carriers(data: bytes) -> None:
    """The carrier's name, and then a message on each line."""
    name, *messages = data.split(b"\n")
    wire = CODECS.get(name.decode(errors="replace"), CODECS["twilio"])({})
    with suppress(StreamError):
        for received in map(wire.receive, messages):
            if isinstance(received, Started):
                encode([received.call_id, REDACTOR.variables(as_variables(received.parameters))])
                pacer = Pacer(wire)
                pacer.play(bytes(800))
                pacer.mark(1)
                assert list(iter(lambda: pacer.next(0), None)) or wire.is_paused  # noqa: B023
            elif isinstance(received, bytes):
                Transcoder(wire.inbound, OURS).add(received)


def graphs(data: bytes) -> None:
    """One that loads must also take a call, and leave a recording that can be read."""
    agent, report = load(data)
    encode(report.as_json())
    if agent:
        encode([needs(agent), agent.fixed_phrases()])
        SCRATCH.write_bytes(Call(agent, {}).file())
        (recording,) = portable.read(SCRATCH)
        assert not recording.problem
        compare(recording, agent)


def recordings(data: bytes) -> None:
    SCRATCH.write_bytes(data)
    with suppress(UserError):
        for recording in portable.read(SCRATCH):
            for use in (
                lambda one: [*exports.as_json([one]), *exports.as_csv([one]), *portable.lines(one)],
                lambda one: len(exports.as_wav(one)) < HUGE_BYTES or sys.exit("huge"),
                lambda one: compare(one, one.agent),
                story.show,
            ):
                with suppress(UserError), redirect_stdout(io.StringIO()):
                    use(recording)


def streams() -> Iterator[bytes]:
    variables = as_text({"name": "Ann", "order": {"id": 7}})
    for name, kind in PEERS.items():
        for format in kind.formats:
            peer = kind("call", format)
            opening = peer.opening(variables | packed(variables, ()))
            audio = [] if peer.is_binary else [peer.media(bytes(320)) for _ in range(5)]
            yield b"\n".join([name.encode(), *opening, *audio, peer.key("1"), peer.mark("1"), peer.stop()])


def slots(value: Any) -> Iterator[tuple[Any, Any]]:
    for key in value if isinstance(value, dict) else range(len(value)) if isinstance(value, list) else ():
        yield value, key
        yield from slots(value[key])


def mutate(data: bytes, limit: int, seed: int) -> bytes:
    """Mostly changes one value in one line of JSON, since few changes to its bytes get past the parser."""
    chance, lines = random.Random(seed), data.split(b"\n")
    number = chance.randrange(len(lines))
    if chance.random() < 0.1:
        lines.insert(chance.randrange(len(lines)), chance.choice([lines.pop, lines.__getitem__])(number))
        return b"\n".join(lines)[:limit]
    with suppress(ValueError, RecursionError, IndexError):
        if chance.random() < 0.8:
            holder, key = chance.choice(list(slots(document := json.loads(lines[number]))))
            alike = [pair for pair in PARTS if pair[0] == key]
            name, text = chance.choice(chance.choice([alike or PARTS, PARTS, [(key, x) for x in AWKWARD]]))
            if chance.random() < 0.1:
                del holder[key]
            else:
                holder[name if isinstance(holder, dict) and chance.random() < 0.3 else key] = "<here>"
            lines[number] = json.dumps(document).replace('"<here>"', text).encode()
            return b"\n".join(lines)[:limit]
    return bytes(atheris.Mutate(data, limit))


def attempt(data: bytes) -> None:
    global executions
    executions, began = executions + 1, time.process_time()
    try:
        TARGET(data)
        assert time.process_time() - began < SLOW_SECONDS, "slow"
    except BaseException as error:
        place = traceback.extract_tb(error.__traceback__)[-1]
        if (fault := f"{type(error).__name__}-{Path(place.filename).stem}-{place.lineno}") not in faults:
            faults.add(fault)
            (FOLDER / fault).write_bytes(data)
            print(fault, *traceback.format_exception(error, limit=-4), flush=True)
    if time.monotonic() > DEADLINE:
        print(f"{executions:,} executions, {len(faults)} faults", flush=True)
        os._exit(bool(faults))  # libFuzzer has no way to return.


AGENTS = [agent for graph in GRAPHS if (agent := load(graph)[0])]
REDACTOR = Redactor(AGENTS[0])
TARGETS: dict[str, tuple[Callable[[bytes], None], list[bytes]]] = {
    "carriers": (carriers, list(streams())),
    "graphs": (graphs, [*GRAPHS, FORMAT_1.splitlines()[2].removeprefix(b'{"graph":')[:-1]]),
    "recordings": (recordings, [FORMAT_1, *(Call(agent, {"amount_due": 5}).file() for agent in AGENTS)]),
}
(TARGET, SEEDS), DEADLINE, FOLDER = (
    TARGETS[sys.argv[1]],
    time.monotonic() + int(sys.argv[2]),
    Path(sys.argv[3]),
)
SCRATCH, CORPUS, executions, faults = FOLDER / "scratch.jsonl", FOLDER / "corpus", 0, set[str]()
DOCUMENTS = [json.loads(line) for seed in SEEDS for line in seed.splitlines() if line.startswith(b"{")]
PARTS = [(key, json.dumps(holder[key])) for holder, key in slots(DOCUMENTS)]
if TARGET is graphs:  # Every field of the format, and not only those that the examples use.
    for holder, key in slots(json.loads((ROOT / "docs/graph.schema.json").read_bytes())):
        for name, field in holder[key].items() if key == "properties" else ():
            PARTS += [(name, json.dumps(value)) for value in field.get("enum", [field.get("default"), {}])]

CORPUS.mkdir(parents=True, exist_ok=True)
for number, seed in enumerate(SEEDS):
    (CORPUS / f"seed-{number}").write_bytes(seed)
options = ["-max_len=60000", "-timeout=30", "-verbosity=0", f"-artifact_prefix={FOLDER}/"]
atheris.Setup([sys.argv[0], str(CORPUS), *options], attempt, custom_mutator=mutate)
atheris.Fuzz()
