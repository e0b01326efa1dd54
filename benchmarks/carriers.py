"""What each carrier costs beside Twilio, and whether Pipecat reads our callers as we do."""

import base64
import json
import subprocess
import sys

import capacity
import numpy as np
from capacity import HERE, KEYS, MENU, load, pipecat_python, show
from harness import chosen, serving

from worker.audio import codec
from worker.audio.formats import Format
from worker.callers import line
from worker.callers.peers import PEERS
from worker.carriers.streams import CODECS


def cost() -> None:
    """The keypad workload, at 8 kHz. Carriers take turns, so that the machine's moods are shared."""
    spent: dict[str, list[float]] = {name: [] for name in PEERS}
    for name in [*PEERS] * options.rounds:
        with serving(MENU) as worker:
            report = load(worker.url.replace("/twilio/", f"/{name}/"), *KEYS, "--calls=500", "--rate=100")
            spent[name].append(show(name, report)["figures"]["cpu_ms_per_call_second"])
    for name, each in spent.items():
        ratio = sum(each) / sum(spent["twilio"])
        print(f"{name}: {np.mean(each):.2f} CPU ms a call-second, {ratio:.2f} times Twilio's")


def pipecat() -> None:
    """It has no serializer for Asterisk."""
    tone = codec.from_samples(
        np.sin(np.arange(codec.RATE, dtype=np.float32) * 2 * np.pi * 440 / codec.RATE) / 4, codec.RATE
    )
    lines = [(name, None) for name in PEERS if name != "asterisk"]
    lines += [
        ("telnyx", Format("alaw")),
        ("exotel", Format("pcm16", 16_000)),
        ("vonage", Format("pcm16", 24_000)),
    ]
    peers, asked = [PEERS[name](None, format) for name, format in lines], []
    for (name, _), peer in zip(lines, peers, strict=True):
        media = list(filter(None, map(peer.media, line.frames(tone))))
        wrap = (
            (lambda m: {"data": base64.b64encode(m).decode()})
            if peer.is_binary
            else (lambda m: {"text": m.decode()})
        )
        messages = [*map(wrap, media), *({"text": peer.key(key).decode()} for key in "1*#")]
        settings = [peer.stream_id, peer.formats[peer.format], peer.format.rate]
        asked.append({"carrier": name, "settings": settings, "messages": messages})
    command = [pipecat_python(), HERE / "pipecat_serializers.py"]
    answers = json.loads(
        subprocess.run(command, input=json.dumps(asked), stdout=subprocess.PIPE, text=True, check=True).stdout
    )
    agreed = []
    for (name, _), peer, answer in zip(lines, peers, answers, strict=True):
        power = np.abs(np.fft.rfft(codec.to_samples(base64.b64decode(answer["pcm"]))[1000:5000])) ** 2
        wire = CODECS[name]({})
        wire.receive(peer.opening({})[-1])
        checks = {"tone": power[220] / power.sum() > 0.99, "keys": answer["keys"] == "1*#"}
        for kind, ours in (("clear", wire.clear()), ("media", wire.media(b""))):
            if answer[kind]:  # On Plivo, it adds a field that Plivo's own SDK does not.
                checks[kind] = _shape(json.loads(ours)).items() <= _shape(json.loads(answer[kind])).items()
        print(
            name,
            *peer.format,
            ", ".join(f"{check} {'agrees' if ok else 'DIFFERS'}" for check, ok in checks.items()),
        )
        if not all(checks.values()):
            print(f"    Pipecat sends {answer['clear']} and {_shape(json.loads(answer['media'] or '{}'))}")
        agreed += checks.values()
    if not all(agreed):
        sys.exit(1)


def _shape(message: dict) -> dict:
    return {k: _shape(v) if isinstance(v, dict) else "" if k == "payload" else v for k, v in message.items()}


if __name__ == "__main__":
    parts, options = chosen(__doc__, [cost, pipecat], rounds=2)
    capacity.write_files()
    for part in parts:
        part()
